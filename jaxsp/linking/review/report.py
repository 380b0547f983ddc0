"""One self-contained page, on which a person reviews the result and labels pairs."""

import base64
import hashlib
import json
import string
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, logit

from jaxsp._io import archive
from jaxsp._io.atomic import replacing
from jaxsp.linking.columns.names import ColumnNames
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.review import charts
from jaxsp.linking.review.excerpt import Excerpts, best_log_odds
from jaxsp.linking.review.outcome import Clustered, Linked, Outcome
from jaxsp.linking.review.thresholds import AtThreshold, at_each_threshold
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.headers import parts_of
from jaxsp.linking.tables.labels import Ids
from jaxsp.linking.tables.truth import Truth
from jaxsp.linking.training.questions import choose_questions

QUESTIONS = 100
# So that the page stays under 20 MB, and opens at once.
MOST_ROWS, EXCERPT_BYTES, LABEL_BYTES = 30_000, 14_000_000, 5_000_000
_PAGE = Path(__file__).with_name("page")
_SCRIPTS = (
    *("elements", "state", "decisions", "data", "session", "search", "differences", "reasons"),
    *("cards", "questions", "records", "members", "clusters", "thresholds", "labels"),
    *("download", "main"),
)


def _as_json(value: Any) -> bytes:
    """With no "<", so that a cell cannot end the element that holds it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.replace("<", "\\u003c").encode("utf-8", "replace")


def _places(frame: Frame, names: Sequence[Any]) -> list[int]:
    """An index may hold a compared column under each of its two names."""
    parts = (part for name in filter(frame.has, names) for part in parts_of(name, frame.columns))
    return list(dict.fromkeys(map(frame.position, parts)))


def _tables(ids: Sequence[Ids], on: Sequence[ColumnNames]) -> list[dict[str, Any]]:
    return [
        {
            "name": Path(frame.name).name if frame.from_file else frame.name.lower(),
            "total": len(frame),
            "columns": list(map(str, frame.columns)),
            "idColumn": position,
            "compared": [_places(frame, [names[side]] if ids[1:] else names) for names in on],
        }
        for side, (frame, position, *_) in enumerate(ids)
    ]


def _earlier_labels(scored: Scored, ids: Sequence[Ids]) -> list[tuple[str, str, int, str]] | None:
    """None if they are too many for a page."""
    labels = scored.labels
    left, right = ids[0].texts.take(labels.rows[:, 0]), ids[-1].texts.take(labels.rows[:, 1])
    columns = left.to_pylist(), right.to_pylist(), labels.labels.tolist(), labels.decision_names
    found = list(zip(*columns, strict=True))
    return found if len(_as_json(found)) <= LABEL_BYTES else None


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def _fingerprint(scored: Scored, ids: Sequence[Ids]) -> str:
    """It changes with the rows, so a stored mark can be trusted even if they are off the page."""
    records, texts = scored.records, _as_json([table.texts.to_pylist() for table in ids])
    record = np.concatenate(records.of_row)
    values = (c.hashes[records.values[record, k]] for k, c in enumerate(records.columns))
    return _digest([texts, *(hashes.tobytes() for hashes in values)])


def _largest_excerpt(excerpts: Excerpts, cut: float) -> bytes:
    rows = excerpts.by_importance(cut)[:MOST_ROWS]
    while len(found := _as_json(excerpts.of(rows))) > EXCERPT_BYTES:
        rows = rows[: int(0.9 * len(rows) * EXCERPT_BYTES / len(found))]
    return found


def _charts(scored: Scored, outcome: Outcome, thresholds: list[AtThreshold]) -> str:
    best = expit(best_log_odds(scored)[scored.records.of_row[0]])
    found = charts.histogram(best, outcome.have_partners(scored), outcome.threshold)
    counts = [(at.threshold, at.evaluation.counts) for at in thresholds if at.evaluation.counts]
    if counts:
        found += charts.precision_and_recall(counts, outcome.threshold)
    return found


def _for_the_page(at: AtThreshold) -> dict[str, Any]:
    figures = {name: f"{count:,}" for name, count in at.counts.items()}
    if counts := at.evaluation.counts:
        for name, whole in {"precision": counts.judged, "recall": counts.true}.items():
            figures[name] = f"{counts.right / whole:.3f}" if whole else "undefined"
    totals = {name: count for name, (_, count) in at.lists.items()}
    return {"threshold": at.threshold, "inUse": at.in_use, "figures": figures, "totals": totals}


def write_report(
    path: archive.Path,
    scored: Scored,
    ids: Sequence[Ids],
    on: Sequence[ColumnNames],
    outcome: Outcome,
    truth: Truth | None,
    figures: dict[str, str],
) -> None:
    # Pairs near this cut count as doubtful. With a threshold of zero, it is at 0.5.
    cut = float(logit(np.clip(outcome.threshold or 0.5, 0.01, 0.99)))
    about = outcome.changed if isinstance(outcome, Clustered) else None
    questions = choose_questions(scored, cut, QUESTIONS, about)
    thresholds = at_each_threshold(scored, outcome, ids, truth)
    lists = [pairs for at in thresholds for pairs, _ in at.lists.values()]
    excerpts = Excerpts(scored, ids, outcome, scored.pairs[questions.places], lists)
    run = {
        "rowsKey": _fingerprint(scored, ids),
        "labelsKey": _digest(array.tobytes() for array in scored.labels[:2]),
        "tables": _tables(ids, on),
        "compared": [column.name for column in scored.model.columns],
        "rules": list(scored.records.rules.names),
        "withSources": ids[0].with_sources,
        "ofAnIndex": ids[0].of_an_index,
        "threshold": float(outcome.threshold),
        "thresholds": list(map(_for_the_page, thresholds)),
        "labels": _earlier_labels(scored, ids),
        "changes": np.diff(questions.changes, prepend=0).round(2).tolist(),
    }
    if isinstance(outcome, Linked):
        run |= {"top": outcome.top, "oneToOne": outcome.one_to_one}
    run["onlyChanges"] = about is not None
    script = "\n".join((_PAGE / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    names = " and ".join(Path(table.frame.name).name for table in ids if table.frame.from_file)
    job = "Duplicates" if scored.records.one_table else "Links"
    page = string.Template((_PAGE / "report.html").read_text("utf-8")).substitute(
        title=escape(f"{job}: {names}" if names else job),
        style=(_PAGE / "report.css").read_text("utf-8"),
        summary="".join(
            f"<tr><th>{name}</th><td>{escape(value)}</td></tr>" for name, value in figures.items()
        ),
        figures=_charts(scored, outcome, thresholds),
        run=_as_json(run).decode(),
        excerpt=_largest_excerpt(excerpts, cut).decode(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))
