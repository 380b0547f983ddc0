"""One self-contained page, on which a person reviews the result and labels pairs."""

import base64
import hashlib
import json
import string
from collections.abc import Sequence
from html import escape
from pathlib import Path

import numpy as np
from scipy.special import expit

from jaxsp import archive
from jaxsp.atomic import replacing
from jaxsp.inputs import string_cells
from jaxsp.linking.columns.names import ColumnNames
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide.links import reaches
from jaxsp.linking.pairs import is_among
from jaxsp.linking.review import charts
from jaxsp.linking.review.evaluation import Evaluation
from jaxsp.linking.tables.frames import Frame, cell_text
from jaxsp.linking.tables.labels import Ids
from jaxsp.matching.decisions import worth_labelling
from jaxsp.matching.explanation import align, steps_as_html

REVIEWED = 100
_LONGEST_ALIGNED = 256  # nobody reads a longer alignment
_PAGE = Path(__file__).with_name("page")


def _cells(frame: Frame, name: object, rows: np.ndarray) -> list[str]:
    column = frame.gather(frame.column(frame.position(name)), rows)
    return [cell_text(cell) or "" for cell in string_cells(column)]


def _alignments(scored: Scored, k: int, pairs: np.ndarray) -> list[str]:
    """Of one column, in one batch."""
    scorer, ids = scored.comparisons.scorers[k], scored.records.values[pairs, k]
    lengths = scorer.oriented.lengths[ids]
    notes = np.where(lengths.min(axis=1) > 0, "too long to show", "missing, so no evidence")
    cells = [f'<span class="note">{note}</span>' for note in notes]
    shown = np.flatnonzero((lengths.min(axis=1) > 0) & (lengths.max(axis=1) <= _LONGEST_ALIGNED))
    for row, (steps, _) in zip(shown, align(scorer, ids[shown]), strict=True):
        cells[row] = steps_as_html(steps)
    return cells


def _cards(
    scored: Scored, ids: Sequence[Ids], on: Sequence[ColumnNames], places: np.ndarray
) -> str:
    pairs = scored.pairs[places]
    rows, sides = scored.records.first_rows()[pairs], (ids[0], ids[-1])
    texts = [
        [_cells(side.frame, name, at) for side, name, at in zip(sides, names, rows.T, strict=True)]
        for names in on
    ]
    aligned = [_alignments(scored, k, pairs) for k in range(len(on))]
    cards = []
    for n, probability in enumerate(expit(scored.log_odds[places])):
        named = [side.texts[int(row)].as_py() for side, row in zip(sides, rows[n], strict=True)]
        lines = "".join(
            f"<tr><th>{escape(scored.model.columns[k].name)}</th><td>{escape(left[n])}</td>"
            f"<td>{escape(right[n])}</td>"
            f'<td class="aligned">{aligned[k][n]}</td></tr>'
            for k, (left, right) in enumerate(texts)
        )
        cards.append(
            f'<article tabindex="0" data-ids="{escape(json.dumps(named))}"><table><tr class="top">'
            f"<th>p = {probability:.2f}</th>"
            f"<td>id {escape(named[0])}</td><td>id {escape(named[1])}</td>"
            '<td><button data-label="1" aria-pressed="false">Match</button> '
            '<button data-label="0" aria-pressed="false">Not a match</button></td></tr>'
            f"{lines}</table></article>"
        )
    return "\n".join(cards) or "<p>There are no unlabelled candidates.</p>"


def _least_certain(scored: Scored, threshold: float) -> np.ndarray:
    known = scored.records.pairs_of(scored.labels.rows)
    open_ = reaches(scored.log_odds, 0) & (scored.pairs[:, 0] != scored.pairs[:, 1])
    places = np.flatnonzero(open_ & ~is_among(scored.pairs, known))
    doubt = scored.log_odds[places] - np.log(threshold / max(1 - threshold, 1e-6))
    nearest = np.argsort(abs(doubt), kind="stable")[: 3 * REVIEWED]
    return places[
        nearest[worth_labelling(doubt[nearest], scored.pairs[places[nearest]] + 1, REVIEWED)]
    ]


def write_report(
    path: archive.Path,
    scored: Scored,
    ids: Sequence[Ids],
    on: Sequence[ColumnNames],
    evaluation: Evaluation,
    threshold: float,
) -> None:
    best = np.zeros(len(scored.records))
    for side in scored.pairs.T:
        np.maximum.at(best, side, expit(scored.log_odds))
    figures = charts.histogram(best[: len(scored.records.left)], threshold)
    if evaluation.labels.any():
        figures += charts.precision_and_recall(
            evaluation.labels, expit(evaluation.log_odds), threshold
        )
    rows, labels, _ = scored.labels
    sides = zip((ids[0], ids[-1]), rows.T, strict=True)
    earlier = zip(
        *(own.texts.take(at).to_pylist() for own, at in sides), labels.tolist(), strict=True
    )
    script = (_PAGE / "review.js").read_text("utf-8")
    names = " and ".join(Path(own.frame.name).name for own in ids if own.frame.from_file)
    page = string.Template((_PAGE / "report.html").read_text("utf-8")).substitute(
        title=escape(
            f"{'Duplicates' if scored.records.one_table else 'Links'}{names and ': '}{names}"
        ),
        summary="".join(
            f"<tr><th>{name}</th><td>{escape(value)}</td></tr>"
            for name, value in evaluation.figures.items()
        ),
        figures=figures,
        cards=_cards(scored, ids, on, _least_certain(scored, threshold)),
        earlier=escape(json.dumps(list(earlier))),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))
