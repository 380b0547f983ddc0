"""The word CRF in NumPy and the native library. Nothing here traces or compiles."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int

from jaxsp._runtime.cpus import in_threads
from jaxsp._runtime.progress import Advance, no_progress
from jaxsp.matching.comparers import CLASHES, OVERLAPS, Aligned, Ids, Outline, Scores
from jaxsp.models.word_crf import scorers
from jaxsp.models.word_crf import weights as word_weights
from jaxsp.models.word_crf.native import NativePool
from jaxsp.models.word_crf.overlaps import overlaps
from jaxsp.models.word_crf.scorers import Features, Weights
from jaxsp.models.word_crf.weights import EDIT_FEATURES, POSITION_FEATURES, Params
from jaxsp.text.words import WordPool

# A part is a few milliseconds of work: enough to repay a thread, and soon over on Ctrl-C. Parts
# depend only on the pairs, so results do not depend on the number of threads.
CELLS_IN_A_PART = 4_000_000
_CELLS_FOR_EVIDENCE = 800  # a pair's other work takes as long as this many cells of a sweep
_LANES = 16  # of the widest vectors. A part of fewer pairs would leave some empty
_TRAINING_COST = 4  # training takes smaller parts, so that a small training set fills two cores

# `outline` predicts the lattice's total from these columns of `Features.positions`.
_PREDICTORS = [
    side * len(POSITION_FEATURES) + POSITION_FEATURES.index(name)
    for name in (*EDIT_FEATURES, "shared trigram")
    for side in (0, 1)
]


class NativeComparer:
    def __init__(self, pool: WordPool, viterbi: bool) -> None:
        self.pool, self.native, self.viterbi = pool, NativePool(pool), viterbi

    def similarities(self, params: Params, ids: Ids, advance: Advance = no_progress) -> Scores:
        weights = _weights(params)

        def of_part(part: Ids) -> Scores:
            totals = self.native.totals(weights, part, self.viterbi)
            return _log_odds(weights, self.native.features(part), totals)

        return self._in_parts(of_part, ids, advance=advance)

    def outline(self, params: Params, ids: Ids) -> Outline:
        weights = _weights(params)

        def of_part(part: Ids) -> np.ndarray:
            features = self.native.features(part)
            x_lengths, y_lengths = self.pool.lengths[part.T].astype(np.float32)
            sums = features.positions[:, _PREDICTORS], np.sqrt(x_lengths * y_lengths)
            scale = scorers.scale(np, weights, features.length)
            predictors = np.column_stack(sums) * scale[:, None]
            return np.column_stack([_log_odds(weights, features, 0), predictors, scale])

        found = self._in_parts(of_part, ids, (len(_PREDICTORS) + 3,))
        return Outline(found[:, 0], found[:, 1:])

    def overlaps(self, ids: Ids) -> Float[np.ndarray, "pairs 6"]:
        shape = (len(OVERLAPS + CLASHES),)
        return self._in_parts(lambda part: overlaps(np, self.native.features(part)), ids, shape)

    def similarities_and_overlaps(self, params: Params, ids: Ids) -> tuple[Scores, np.ndarray]:
        weights = _weights(params)

        def of_part(part: Ids) -> np.ndarray:
            totals = self.native.totals(weights, part, self.viterbi)
            features = self.native.features(part)
            return np.column_stack([_log_odds(weights, features, totals), overlaps(np, features)])

        found = self._in_parts(of_part, ids, (1 + len(OVERLAPS + CLASHES),))
        return found[:, 0], found[:, 1:]

    def align(self, params: Params, ids: Ids) -> list[Aligned]:
        weights, found = _weights(params), []
        for pair in _checked(ids):
            scale = scorers.scale(np, weights, self.pool.lengths[pair].sum())
            steps, scores = self.native.best_path(weights, pair)
            (total,) = self.native.totals(weights, pair[None], self.viterbi)
            on_x, on_y = map(np.vecdot, self.native.position_features(pair), weights["positions"])
            found.append(Aligned.of(steps[:, 0], steps[:, 1:], scores, total, on_x, on_y, scale))
        return found

    def differentiable(self, ids: Ids) -> "_Differentiable":
        return _Differentiable(self, ids)

    def parts(self, ids: Ids, cost: int = 1) -> list[tuple[Int[np.ndarray, " pairs"], Ids]]:
        """Each part's rows among the pairs, and its ids as the library takes them."""
        ids = _checked(ids)
        x_lengths, y_lengths = self.pool.lengths[ids.T]
        parts = _parts(x_lengths, y_lengths, CELLS_IN_A_PART // cost)
        return [(rows, ids.take(rows, axis=0)) for rows in parts]

    def _in_parts(
        self,
        function: Callable[[Ids], np.ndarray],
        ids: Ids,
        shape: Sequence[int] = (),
        advance: Advance = no_progress,
    ) -> np.ndarray:
        """Calls ``function`` on each part, in threads. ``shape`` is that of one pair's result."""
        found = np.empty((len(ids), *shape), np.float32)
        rows, parts = zip(*self.parts(ids), strict=True)
        for at, values in zip(rows, in_threads(function, parts), strict=True):
            found[at] = values
            advance(len(at))
        return found


class _Differentiable:
    """Keeps the pairs' features, so that each step of training only sweeps their lattices."""

    def __init__(self, comparer: NativeComparer, ids: Ids) -> None:
        self.native, self.viterbi, self.size = comparer.native, comparer.viterbi, len(ids)
        self.rows, self.ids = zip(*comparer.parts(ids, _TRAINING_COST), strict=True)
        self.features = list(in_threads(self.native.features, self.ids))

    def similarities(self, params: Params) -> Scores:
        weights, found = _weights(params), np.empty(self.size, np.float32)

        def of_part(k: int) -> None:
            totals = self.native.totals(weights, self.ids[k], self.viterbi)
            found[self.rows[k]] = _log_odds(weights, self.features[k], totals)

        list(in_threads(of_part, range(len(self.rows))))
        return found

    def gradient(self, params: Params, slopes: Scores) -> Params:
        weights = _weights(params)

        def of_part(k: int) -> np.ndarray:
            features, of_pairs = self.features[k], slopes[self.rows[k]].astype(np.float32)
            of_totals = of_pairs * scorers.scale(np, weights, features.length)
            totals, of_lattice = self.native.totals_and_gradient(
                weights, self.ids[k], self.viterbi, of_totals
            )
            of_others = scorers.gradient(weights, features, totals, of_pairs)
            return word_weights.as_vector(of_lattice | of_others)

        summed = sum(in_threads(of_part, range(len(self.rows))))
        # `weights_of` is linear and equals its transpose, so the chain rule applies it again.
        return scorers.weights_of(np, word_weights.from_vector(np.asarray(summed)))


def _weights(params: Params) -> Weights:
    weights = scorers.weights_of(np, params)
    word_weights.require_shapes(weights)
    return weights


def _log_odds(weights: Weights, features: Features, totals: Scores | float) -> Scores:
    return np.asarray(sum(scorers.scorers(np, weights, features, totals).values()))


def _checked(ids: Ids) -> Ids:
    if len(ids) and ids.min() < 0:  # the library would read outside its arrays
        raise IndexError("A string's id is negative.")
    return np.ascontiguousarray(ids, np.int32)


def _parts(x_lengths: np.ndarray, y_lengths: np.ndarray, cells_each: int) -> list[np.ndarray]:
    """Splits the rows into parts of about equal work, by falling length of x."""
    cells = x_lengths.astype(np.int64) * y_lengths + _CELLS_FOR_EVIDENCE
    if cells.sum() <= cells_each:
        return [np.arange(len(cells))]
    order = np.argsort(np.minimum(x_lengths, 2**16 - 1).astype(np.uint16), kind="stable")[::-1]
    done = np.cumsum(cells[order])
    cuts = np.searchsorted(done, np.arange(cells_each, done[-1], cells_each)) // _LANES * _LANES
    return np.split(order, np.unique(cuts[cuts > 0]))
