"""The spelling lattice's totals and expected counts, from the native library or else from JAX."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxsp._runtime.cpus import in_threads
from jaxsp.csrc.library import SegmentedPointers, library
from jaxsp.models.spelling.segments import Segmented

# Each edit's probability. A last row and column of zeros are for the runs that are no segment.
Probabilities = Float[np.ndarray, "left+1 right+1"]
Ids = Int[np.ndarray, "pairs 2"]
Totals = Float[np.ndarray, " pairs"]

_PAIRS_IN_A_PART = 2**15  # some milliseconds of work: enough to repay a thread
_EMPTY_WORD = Segmented(np.array([0, 1], np.int64), np.array([[0, 1, 1]], np.int32))


def _sweep(
    table: Probabilities, xs: Segmented, ys: Segmented, ids: Ids, weights: np.ndarray | None
) -> tuple[Totals, Any]:
    if (native := library()) is None:
        from jaxsp.models.spelling.traced import sweep

        return sweep(table, xs, ys, ids, weights)
    table, ids = np.ascontiguousarray(table, np.float32), np.ascontiguousarray(ids, np.int32)
    words = [SegmentedPointers(*(array.ctypes.data for array in side)) for side in (xs, ys)]

    def of_part(start: int) -> tuple[Totals, Any]:
        part = ids[start : start + _PAIRS_IN_A_PART]
        found = np.empty(len(part))
        arguments = table, table.shape[1], *words, part, len(part), found
        if weights is None:
            native.sweep_spellings(*arguments, None, None)
            return found, 0
        of_pairs, counts = weights[start : start + len(part)].astype(float), np.zeros(table.shape)
        native.sweep_spellings(*arguments, of_pairs.ctypes.data, counts.ctypes.data)
        return found, counts

    starts = range(0, len(ids) or 1, _PAIRS_IN_A_PART)
    found, counts = zip(*in_threads(of_part, starts), strict=True)
    return np.concatenate(found), sum(counts)


def totals(table: Probabilities, xs: Segmented, ys: Segmented, ids: Ids) -> Totals:
    """The log of each pair's sum over alignments."""
    return _sweep(table, xs, ys, ids, None)[0]


def expected_counts(
    table: Probabilities, xs: Segmented, ys: Segmented, ids: Ids, weights: Totals
) -> Float[np.ndarray, "left+1 right+1"]:
    """Each edit's expected count in each pair's alignments, times the pair's weight, summed."""
    return _sweep(table, xs, ys, ids, weights)[1]


def marginal_problem(
    table: Probabilities, xs: Segmented
) -> tuple[Probabilities, Segmented, Segmented, Ids]:
    """Summing over every y leaves a lattice of x against the empty word, with deletions alone.

    Any number of insertions can come before each deletion, which gives a geometric series.
    """
    by_segment = table.sum(axis=1, dtype=float)
    deletions = np.zeros((len(table), 2))
    deletions[1:, 0] = by_segment[1:] / (1 - by_segment[0])
    ids = np.arange(len(xs.lengths))[:, None] * (1, 0)
    return deletions, xs, _EMPTY_WORD, ids


def marginals(table: Probabilities, xs: Segmented) -> Float[np.ndarray, " words"]:
    """The log of each x's sum over every y and alignment."""
    return totals(*marginal_problem(table, xs)) - np.log1p(-table[0].sum())


def log_ratio(together: np.ndarray, x_alone: np.ndarray, y_alone: np.ndarray) -> np.ndarray:
    """A word of many unknown symbols can underflow. Its pairs then do too, and get -inf."""
    return together - np.where(together > -np.inf, x_alone + y_alone, 0)


def log_ratios(table: Probabilities, xs: Segmented, ys: Segmented, ids: Ids) -> Totals:
    """log p(x, y) − log p(x) − log p(y), all three under the one table."""
    alone = marginals(table, xs)[ids[:, 0]], marginals(table.T, ys)[ids[:, 1]]
    return log_ratio(totals(table, xs, ys, ids), *alone)
