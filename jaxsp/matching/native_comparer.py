"""The word CRF in the native library. Nothing here traces or compiles."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from jaxsp._runtime.cpus import in_threads
from jaxsp._runtime.progress import Advance, no_progress
from jaxsp.csrc.library import PoolPointers, library
from jaxsp.matching.comparers import CLASHES, OVERLAPS, Aligned, Ids, Outline, Scores
from jaxsp.models.word_crf import weights as word_weights
from jaxsp.models.word_crf.weights import UNIT_VECTOR, Params
from jaxsp.text.nicknames import nickname_table
from jaxsp.text.words import WordPool, spelt_pieces

# A part is a few milliseconds of work: enough to repay a thread, and soon over on Ctrl-C. Parts
# depend only on the pairs, so results do not depend on the number of threads.
CELLS_IN_A_PART = 4_000_000
GRADIENT_COST = 8  # beside a score. It errs high, so that a small training set fills two cores
_CELLS_FOR_EVIDENCE = 400  # a pair's other work, as that many cells of a sweep
_OVERLAPS_IN_A_PART = 16_384
_LANES = 16  # of the widest vectors. A part of fewer pairs would leave some empty

Result = TypeVar("Result")


class NativeComparer:
    pieces = staticmethod(spelt_pieces)
    edit_names = staticmethod(word_weights.edit_names)

    def __init__(self, pool: WordPool, viterbi: bool) -> None:
        self.library: Any = library()
        self.pool, self.viterbi = pool, viterbi
        arrays = pool.arrays | {"nicknames": nickname_table()}
        self.pointers = PoolPointers.of(arrays, pool.corpus_size)

    def similarities(self, params: Params, ids: Ids, advance: Advance = no_progress) -> Scores:
        def of_part(rows: np.ndarray, *arguments: Any) -> np.ndarray:
            found = np.empty(len(rows), np.float32)
            self.library.log_odds(*arguments, self.viterbi, found)
            return found

        scores = np.empty(len(ids), np.float32)
        for rows, found in self._in_parts(of_part, params, ids):
            scores[rows] = found
            advance(len(rows))
        return scores

    def outline(self, params: Params, ids: Ids) -> Outline:
        def of_part(rows: np.ndarray, *arguments: Any) -> np.ndarray:
            found = np.empty((len(rows), size), np.float32)
            self.library.outline(*arguments, found)
            return found

        size = self.library.outline_size()
        outlines = np.empty((len(ids), size), np.float32)
        for rows, found in self._in_parts(of_part, params, ids):
            outlines[rows] = found
        return Outline(outlines[:, 0], outlines[:, 1:])

    def overlaps(self, ids: Ids) -> np.ndarray:
        _require_ids(ids)
        own = np.ascontiguousarray(ids, np.int32)
        found = np.empty((len(ids), len(OVERLAPS + CLASHES)), np.float32)

        def of_part(start: int) -> None:
            part = slice(start, start + _OVERLAPS_IN_A_PART)
            self.library.overlaps(self.pointers, own[part], len(own[part]), found[part])

        list(in_threads(of_part, range(0, len(ids), _OVERLAPS_IN_A_PART)))
        return found

    def gradient(self, params: Params, ids: Ids, slopes: Scores) -> Params:
        def of_part(rows: np.ndarray, *arguments: Any) -> np.ndarray:
            found = np.zeros(len(UNIT_VECTOR))
            own = slopes[rows].astype(np.float32)
            self.library.add_gradient(*arguments, self.viterbi, own, found)
            return found

        parts = self._in_parts(of_part, params, ids, GRADIENT_COST)
        return word_weights.from_vector(UNIT_VECTOR * sum(found for _, found in parts))

    def align(self, params: Params, ids: Ids) -> list[Aligned]:
        def of_part(rows: np.ndarray, *arguments: Any) -> list[Aligned]:
            starts = np.append(0, np.cumsum(self.pool.lengths[ids[rows]].sum(axis=1)))
            steps = np.full((starts[-1], 3), -1, np.int32)
            shares, totals = np.zeros(starts[-1], np.float32), np.empty(len(rows), np.float32)
            self.library.align(*arguments, self.viterbi, starts, steps, shares, totals)
            taken = [a + np.flatnonzero(steps[a:b, 0] >= 0) for a, b in itertools.pairwise(starts)]
            return [
                Aligned(steps[own, 0], steps[own, 1:], shares[own], float(total))
                for own, total in zip(taken, totals, strict=True)
            ]

        by_row: dict[int, Aligned] = {}
        for rows, found in self._in_parts(of_part, params, ids):
            by_row.update(zip(rows.tolist(), found, strict=True))
        return [by_row[row] for row in range(len(ids))]

    def differentiable(self, ids: Ids) -> "_Differentiable":
        return _Differentiable(self, ids)

    def _in_parts(
        self, function: Callable[..., Result], params: Params, ids: Ids, cost: int = 1
    ) -> Iterator[tuple[np.ndarray, Result]]:
        """``function(rows, *the first arguments of a native call)`` for some rows at a time."""
        _require_ids(ids)
        weights = (word_weights.as_vector(params) * UNIT_VECTOR).astype(np.float32)

        def run(rows: np.ndarray) -> Result:
            own = ids.take(rows, axis=0).astype(np.int32, copy=False)
            return function(rows, self.pointers, weights, own, len(rows))

        x_lengths, y_lengths = self.pool.lengths[ids.T]
        parts = _parts(x_lengths, y_lengths, CELLS_IN_A_PART // cost)
        return zip(parts, in_threads(run, parts), strict=True)


def _require_ids(ids: Ids) -> None:
    if len(ids) and ids.min() < 0:  # NumPy would wrap round, and the library would not
        raise IndexError("A string's id is negative.")


def _parts(x_lengths: np.ndarray, y_lengths: np.ndarray, cells_each: int) -> list[np.ndarray]:
    """Rows of pairs with like lengths of x, in parts of about equal work, the longest first."""
    cells = x_lengths.astype(np.int64) * y_lengths + _CELLS_FOR_EVIDENCE
    if cells.sum() <= cells_each:
        return [np.arange(len(cells))]
    order = np.argsort(np.minimum(x_lengths, 2**16 - 1).astype(np.uint16), kind="stable")[::-1]
    done = np.cumsum(cells[order])
    cuts = np.searchsorted(done, np.arange(cells_each, done[-1], cells_each)) // _LANES * _LANES
    return np.split(order, np.unique(cuts[cuts > 0]))


@dataclasses.dataclass(frozen=True)
class _Differentiable:
    comparer: NativeComparer
    ids: Ids

    def similarities(self, params: Params) -> Scores:
        return self.comparer.similarities(params, self.ids)

    def gradient(self, params: Params, slopes: Scores) -> Params:
        return self.comparer.gradient(params, self.ids, slopes)
