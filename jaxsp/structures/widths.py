"""The loop over the widths of spans, which CKY and Eisner's algorithm share.

A step combines, for all spans of one width, each split's left part with its right part. Both are
held as charts [split, start], so that this is one product and one sum. A chart of left parts gains
a row at each step. A chart of right parts moves along by one split and one start.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxsp.structures.algebra import Algebra, Values, concatenate


def by_width(values: Values) -> Values:
    """From [first, last] to [last - first, first]. Spans past the end repeat other entries."""
    n = values.size(0)
    widths, firsts = jnp.indices((n, n), sparse=True)
    return values[firsts, (firsts + widths) % n]


def pushed(chart: Values, row: Values) -> Values:
    """Puts a row first, and drops the last."""
    return concatenate([row[None], chart[:-1]])


def shifted(chart: Values) -> Values:
    """Moves each entry one start earlier. The last start has no span at the next width."""
    return concatenate([chart[:, 1:], chart[:, -1:]], axis=1)


def over_widths(
    algebra: Algebra,
    step: Callable[[Any, Int[Array, ""], Any], tuple[Any, Any]],
    charts: Any,
    rows: Any,
    zero: Values,
    stages: int = 2,
) -> Any:
    """Runs ``charts, found = step(charts, width, row)`` for each ``last - first`` from 1.

    Args:
        algebra: It runs the loop.
        step: It reads and returns a tree of charts [split, start]. It finds values [start].
        charts: The charts for width 1, with one split each.
        rows: Values [width, start], of which each step gets its own.
        zero: The value that fills a chart's new splits.
        stages: Narrow spans have few splits and wide ones few starts, so the loop runs in stages,
            each on charts of its own size. Two halve the work, and each takes as long to compile.

    Returns:
        A list of what the steps found, as values [width, start], to be joined along axis 0.
    """
    n = jax.tree.leaves(rows)[0].shape[0]
    found = []

    def resized(chart: Values, splits: int, starts: int) -> Values:
        def grown(array: Array, fill: Array) -> Array:
            kept = array[:, :starts]
            spare = jnp.full((splits - len(array), *kept.shape[1:]), fill, kept.dtype)
            return jnp.concatenate([kept, spare])

        return chart.map(grown, zero)

    def at_all_starts(array: Array) -> Array:
        return jnp.pad(array, [(0, 0), (0, n - array.shape[1])] + [(0, 0)] * (array.ndim - 2))

    bounds = np.unique(np.linspace(1, n, stages + 1).astype(int)).tolist()
    for first, stop in itertools.pairwise(bounds):
        charts = tuple(resized(chart, stop, n - first) for chart in charts)
        of_stage = operator.itemgetter(np.s_[first:stop, : n - first])
        entries = jnp.arange(first, stop), jax.tree.map(of_stage, rows)
        charts, results = algebra.scan(lambda carry, entry: step(carry, *entry), charts, entries)
        found.append(jax.tree.map(at_all_starts, results))
    return found
