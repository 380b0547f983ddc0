"""Binary trees over a sentence: their inside pass, and what else `SpanTree` and `Grammar` share."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsp.lattice.alignment import require_one
from jaxsp.structures import checks
from jaxsp.structures.algebra import Algebra, Values, concatenate
from jaxsp.structures.chart import Chart, choices_in
from jaxsp.structures.widths import over_widths, pushed, shifted


class Bracketing(NamedTuple):
    """A binary tree over a sentence, with a label on each span, single words included.

    Attributes:
        score: The sum of its log-weights; -inf, with no spans, if there is no tree.
        labels: ``labels[first, last]`` is that span's label, or -1 if the tree lacks the span.
    """

    score: Float[Array, ""]
    labels: Int[Array, "n n"]

    def spans(self) -> list[tuple[int, int, int]]:
        """Each span's first word, last word and label. A parent comes before its children."""
        require_one(self.score, "trees")
        labels = np.asarray(self.labels)
        spans = sorted(np.argwhere(labels >= 0).tolist(), key=lambda span: (span[0], -span[1]))
        return [(first, last, int(labels[first, last])) for first, last in spans]


def cky(
    algebra: Algebra,
    words: Values,
    rows: Any,
    combine: Callable[[Values, Values, Any], Values],
    zero: Values,
    stages: int = 2,
) -> Values:
    """The inside values of the spans that start at the first word, by their last word.

    Args:
        algebra: It runs the loop.
        words: The inside values of single words.
        rows: Values [width, start] for ``combine``.
        combine: From left parts, right parts [split, start] and a row, to inside values [start].
        zero: The inside value of no trees.
        stages: See `over_widths`.
    """

    def step(charts: Any, width: Array, row: Any) -> tuple[Any, Values]:
        left, right = charts
        inside = combine(left, right, row)
        return (left.with_row(width, inside), shifted(pushed(right, inside))), inside

    charts = words[None], shifted(words[None])
    found = over_widths(algebra, step, charts, rows, zero, stages)
    return concatenate([words[:1], *(stage[:, 0] for stage in found)])


def is_span(kept: Bool[Array, " n"]) -> Bool[Array, "n n"]:
    firsts, lasts = jnp.indices((len(kept),) * 2, sparse=True)
    return (firsts <= lasts) & kept


def crosses(brackets: Bool[Array, "n n"]) -> Bool[Array, "n n"]:
    """Whether each span overlaps one of the brackets, with neither inside the other."""
    n = len(brackets)
    firsts, lasts = jnp.indices((n, n), sparse=True)
    latest_last = jnp.where(brackets, lasts, -1).max(axis=1)
    earliest_first = jnp.where(brackets, firsts, n).min(axis=0)
    # A bracket starts after the span's first word and within it, and ends after it; or the reverse.
    reach_right = jax.lax.cummax(jnp.where(lasts > firsts, latest_last, -1), axis=1)
    leftwards = jnp.where(firsts < lasts, earliest_first[:, None], n)
    return (reach_right > lasts) | (jax.lax.cummin(leftwards, reverse=True) < firsts)


@dataclasses.dataclass(frozen=True)
class TreeChart(Chart):
    """Its first weights are [first, last, label]."""

    path = Bracketing

    def decode(self, used: Bool[Array, "n n labels"]) -> tuple[Int[Array, "n n"]]:
        return (choices_in(used, axis=2),)

    def score(self, *path: Array) -> Float[Array, ""]:
        (labels,), scores = path, self.weights[0]
        present = (labels >= 0) & is_span(self.kept)
        # No more than 2n - 1 spans fit without crossing, and that many make a binary tree.
        valid = jnp.sum(present) == jnp.maximum(2 * self.length - 1, 0)
        valid &= ~jnp.any(crosses(present) | (labels >= scores.shape[2]), where=present)
        chosen = jnp.take_along_axis(scores, labels[:, :, None], axis=2, mode="clip")
        return jnp.where(valid, jnp.sum(chosen[:, :, 0], where=present), -np.inf)


def allowed_spans(known: Any, chart: Chart) -> Bool[Array, "n n #labels"]:
    """From Booleans like the marginals, or from the brackets or labels that a tree must have."""
    known, shape = jnp.asarray(known), chart.weights[0].shape
    if known.dtype == bool and known.ndim == 3:
        checks.require_shape("A Boolean known", known, shape)
        return known
    checks.require_shape("known", known, shape[:2])
    if known.dtype == bool:
        return ~crosses(known & is_span(chart.kept))[:, :, None]
    labelled = checks.allowed_choices(known.ravel(), known.size, shape[2]).reshape(shape)
    # A binary tree with no span that crosses a bracket has that bracket.
    return labelled & allowed_spans(known >= 0, chart)
