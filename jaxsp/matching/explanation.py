"""The best alignment of a pair, and what each part adds to the log-odds."""

import dataclasses
import html
import itertools
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jaxsp.matching.comparers import Aligned, Ids
from jaxsp.matching.scoring import Scorer
from jaxsp.models.base import Model
from jaxsp.text.symbols import as_string

_SHADES = {"|": "#4caf5030", "~": "#ffb30060", "-": "#f4433650", "+": "#03a9f450"}


class Step(NamedTuple):
    """An edit, the text that it takes from each string, and what it adds to the log-odds."""

    edit: str
    left: str
    right: str
    contribution: float

    @property
    def mark(self) -> str:
        if self.edit == "copy":
            return "|"
        return "-" if not self.right else "+" if not self.left else "~"

    def cells(self) -> tuple[str, str, str]:
        """Its left text, its mark and its right text, printable and of one width."""
        left, right = _printable(self.left), _printable(self.right)
        width = max(_width(left), _width(right))
        return (
            left + "·" * (width - _width(left)),
            self.mark * width,
            right + "·" * (width - _width(right)),
        )


@dataclasses.dataclass(frozen=True)
class Explanation:
    """Why a pair might match. It prints as text, and shows as HTML in a notebook.

    Attributes:
        left, right: The strings as compared, after normalising.
        log_odds: The log-odds of a match.
        steps: The best alignment on the match side. Joined, its texts give ``left`` and ``right``.
            Equal text is a "copy", and a token is followed by a space. For a respelling they are
            the words as the spelling model reads and pairs them.
        contributions: Named amounts that add up to the log-odds.
    """

    left: str
    right: str
    log_odds: float
    steps: tuple[Step, ...]
    contributions: tuple[tuple[str, float], ...]

    @property
    def probability(self) -> float:
        return float(expit(self.log_odds))

    @property
    def headline(self) -> str:
        return f"match probability {self.probability:.3f}, log-odds {self.log_odds:+.2f}"

    def __str__(self) -> str:
        lines = ["".join(row) for row in zip(*(step.cells() for step in self.steps), strict=True)]
        parts = [f"{value:+8.2f}  {name}" for name, value in self.contributions]
        return "\n".join([self.headline, *lines, *parts])

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><td style="text-align:right">{value:+.2f}</td>'
            f'<td style="text-align:left;white-space:pre-wrap">{html.escape(name)}</td></tr>'
            for name, value in self.contributions
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{self.headline}</p>'
            f'<div style="font-family:monospace;font-size:120%">{_steps_as_html(self.steps)}</div>'
            f"<table>{rows}</table></div>"
        )


def _steps_as_html(steps: Sequence[Step]) -> str:
    """Two rows of shaded text that wrap together. It needs a monospaced font around it."""
    return "".join(
        f'<span title="{html.escape(step.edit)}: {step.contribution:+.2f}" style="display:'
        f'inline-block;white-space:pre;margin-bottom:4px;background:{_SHADES[step.mark]}">'
        f"{html.escape(step.cells()[0])}<br>{html.escape(step.cells()[2])}</span>"
        for step in steps
    )


def _printable(text: str) -> str:
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return "◌" + shown if shown and not _width(shown) else shown


def _width(text: str) -> int:
    spacing = [c for c in text if unicodedata.category(c) not in ("Mn", "Me")]
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def _steps(model: Model, scorer: Scorer, ids: Ids, best: Aligned) -> list[Step]:
    exchanged = bool(scorer.oriented.exchanged(ids)[0])
    names, shares = model.edit_names(exchanged), (scorer.slope * best.shares).tolist()
    left, right = (model.pieces(scorer.strings[k]) for k in ids[0])
    cells = itertools.pairwise([[0, 0], *(best.ends[:, ::-1] if exchanged else best.ends).tolist()])
    steps: list[Step] = []
    carried = 0.0  # the shares of steps that show no text, being inside a transliteration
    for edit, (start, end), share in zip(best.edits, cells, shares, strict=True):
        a, b = "".join(left[start[0] : end[0]]), "".join(right[start[1] : end[1]])
        if a or b:
            steps.append(Step("copy" if a == b else names[edit], a, b, carried + share))
        carried = 0.0 if a or b else carried + share
    return steps


def explain(model: Model, scorer: Scorer, left: int, right: int) -> Explanation:
    """``scorer`` runs the model, and ``left`` and ``right`` are ids of its strings."""
    ids, strings = np.array([[left, right]]), scorer.strings
    (log_odds,) = scorer.log_odds(ids)
    (best,) = scorer.comparer.align(scorer.params, scorer.oriented(ids))
    steps, aligned = _steps(model, scorer, ids, best), scorer.slope * best.total
    parts = [("a string is missing", log_odds)]
    if left and right:
        others = aligned - sum(step.contribution for step in steps)
        parts = [*_by_edit(steps), ("other alignments", others)]
        parts.append((model.remainder, log_odds - aligned))
    texts = as_string(strings[left]), as_string(strings[right])
    contributions = tuple((name, float(value)) for name, value in parts)
    return Explanation(*texts, float(log_odds), tuple(steps), contributions)


def _by_edit(steps: list[Step]) -> list[tuple[str, float]]:
    """Sums the contributions of each run of steps with the same edit."""
    parts = []
    for edit, group in itertools.groupby(steps, lambda step: step.edit):
        _, lefts, rights, shares = zip(*group, strict=True)
        texts = dict.fromkeys(repr("".join(side)) for side in (lefts, rights) if any(side))
        parts.append((f"{edit} {' → '.join(texts)}", sum(shares)))
    return parts
