"""The word CRF's features and lattices from the native library, as NumPy arrays."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxsp.csrc.library import BucketRows, PoolPointers, library
from jaxsp.models.word_crf.scorers import Features, Weights
from jaxsp.models.word_crf.weights import LATTICE_SHAPES, MOST_WORDS, SHAPES, from_vector
from jaxsp.text.nicknames import nickname_table
from jaxsp.text.words import WordPool

Ids = Int[np.ndarray, "pairs 2"]  # int32 and contiguous
Totals = Float[np.ndarray, " pairs"]

# The layout of evidence.h's Evidence, which holds the dense fields of `Features`.
EVIDENCE = np.dtype(
    [
        ("inputs", np.float32, SHAPES["linear"][0] + SHAPES["aligned"][0]),
        ("positions", np.float32, math.prod(SHAPES["positions"])),
        ("length", np.float32),
        ("equal", np.float32),
        ("one_slip", np.float32),
    ]
)


class NativePool:
    """Calls the library on a pool's strings. Each call uses one thread, and releases the GIL."""

    def __init__(self, pool: WordPool) -> None:
        self.library: Any = library()
        self.pool = pool  # keeps the arrays alive
        arrays = pool.arrays | {"nicknames": nickname_table()}
        self.pointers = PoolPointers.of(arrays, pool.corpus_size)
        first_runs = arrays["first_runs"]
        self.word_counts = first_runs[1:] - first_runs[:-1] - 1

    def features(self, ids: Ids) -> Features:
        counts = self.word_counts.take(ids)
        aligned = np.minimum(counts, MOST_WORDS)
        words = _SparseRows(len(ids), counts.sum())
        word_pairs = _SparseRows(len(ids), aligned[:, 0] @ aligned[:, 1])
        found = np.empty(len(ids), EVIDENCE)
        outputs = found.ctypes.data, words.pointers, word_pairs.pointers
        self.library.observe(self.pointers, ids, len(ids), *outputs)
        dense = {name: found[name] for name in EVIDENCE.names or ()}
        return Features(**dense, words=words, word_pairs=word_pairs)

    def totals(self, weights: Weights, ids: Ids, viterbi: bool) -> Totals:
        totals = np.empty(len(ids), np.float32)
        self.library.totals(self.pointers, ids, len(ids), _packed(weights), viterbi, totals)
        return totals

    def totals_and_gradient(
        self, weights: Weights, ids: Ids, viterbi: bool, slopes: Float[np.ndarray, " pairs"]
    ) -> tuple[Totals, Weights]:
        """The gradient is of the sum of each slope times its total."""
        packed, totals = _packed(weights), np.empty(len(ids), np.float32)
        slopes, gradient = slopes.astype(np.float32), np.zeros(len(packed))
        self.library.add_gradient(
            self.pointers, ids, len(ids), packed, viterbi, totals, slopes, gradient
        )
        return totals, from_vector(gradient, LATTICE_SHAPES)

    def best_path(
        self, weights: Weights, pair: Int[np.ndarray, " 2"]
    ) -> tuple[Int[np.ndarray, "n+m 3"], Float[np.ndarray, " n+m"]]:
        """Each step's (edit, i, j) and its score. After the last step, the edit is -1."""
        most = self.pool.lengths[pair].sum()
        steps, scores = np.full((most, 3), -1, np.int32), np.zeros(most, np.float32)
        self.library.best_path(self.pointers, pair, _packed(weights), steps, scores)
        return steps, scores

    def position_features(self, pair: Int[np.ndarray, " 2"]) -> list[np.ndarray]:
        """For x and for y, a row of `POSITION_FEATURES` for each position."""
        sizes = self.pool.lengths[pair] + 1
        rows = np.zeros((sizes.sum(), SHAPES["positions"][1]), np.float32)
        self.library.position_features(self.pointers, pair, rows)
        return np.split(rows, sizes[:1])


def _packed(weights: Weights) -> Float[np.ndarray, " weights"]:
    return np.concatenate([weights[name] for name in LATTICE_SHAPES], axis=None, dtype=np.float32)


class _SparseRows:
    """A sparse matrix that the library fills in. SciPy's would slow a one-pair call by a sixth.

    Row k holds ``values[k]`` in the columns ``buckets[starts[k]:starts[k + 1]]``.
    """

    def __init__(self, rows: int, most_entries: int) -> None:
        self.buckets = np.empty(most_entries + 1, np.int64)
        self.starts, self.values = np.zeros(rows + 1, np.int64), np.empty(rows, np.float32)
        arrays = self.buckets, self.starts, self.values
        self.pointers = BucketRows(*(array.ctypes.data for array in arrays))

    def __matmul__(self, table: Float[np.ndarray, " buckets"]) -> Float[np.ndarray, " rows"]:
        # `reduceat` needs a spare last entry. It gives an empty row the next entry, which the row's
        # value of zero cancels.
        entries = table.take(self.buckets[: self.starts[-1] + 1], mode="clip")
        return np.add.reduceat(entries, self.starts)[:-1] * self.values

    def column_sums(self, slopes: Float[np.ndarray, " rows"], columns: int) -> np.ndarray:
        """``slopes @ self``."""
        entries = np.repeat(slopes * self.values, np.diff(self.starts))
        return np.bincount(self.buckets[: len(entries)], entries, columns)
