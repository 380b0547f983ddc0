"""A cheap first pass over candidates whose values are so long that aligning them would be slow."""

import warnings

import numpy as np
from jaxtyping import Float

from jaxsp.linking.columns.records import Records
from jaxsp.linking.pairs import Pairs
from jaxsp.matching.comparers import OVERLAPS, word_comparer

CELLS_IN_A_SECOND = 1e9  # of lattices, on two cores
PATIENCE = 10  # seconds of aligning, past which the first pass runs, and then the time is announced
LONG_PAIR = 200**2  # cells. The first pass would save little on a shorter pair
# Unrelated texts of 2,000 random letters share a tenth of their trigrams, and matches far more.
LEAST_COSINE = 0.25


def _cells(records: Records, pairs: Pairs) -> Float[np.ndarray, " pairs"]:
    cells = np.zeros(len(pairs))
    for column, values in zip(records.columns, records.values.T, strict=True):
        lengths = column.pool.lengths[values].astype(float)
        cells += lengths[pairs[:, 0]] * lengths[pairs[:, 1]]
    return cells


def _best_cosines(records: Records, pairs: Pairs) -> Float[np.ndarray, " pairs"]:
    """The highest in any column."""
    best = np.zeros(len(pairs))
    for column, values in zip(records.columns, records.values.T, strict=True):
        present = np.flatnonzero(values[pairs].min(axis=1) > 0)
        overlaps = word_comparer(column.pool.with_rarity(None)).overlaps(values[pairs[present]])
        best[present] = np.maximum(best[present], overlaps[:, OVERLAPS.index("cosine")])
    return best


def worth_aligning(records: Records, pairs: Pairs, keep_all: bool) -> Pairs:
    """Drops long pairs that are unlike in every column, and warns if the rest will be slow."""
    longest = sum(float(column.pool.lengths.max()) ** 2 for column in records.columns)
    if longest < LONG_PAIR:
        return pairs
    cells = _cells(records, pairs)
    is_long = cells >= LONG_PAIR
    if cells[is_long].sum() > PATIENCE * CELLS_IN_A_SECOND and not keep_all:
        dropped = np.flatnonzero(is_long)[_best_cosines(records, pairs[is_long]) < LEAST_COSINE]
        if len(dropped):
            warnings.warn(
                f"{len(dropped):,} candidates have long values with little in common, and are not "
                "aligned. Give the number of neighbours to align them all.",
                stacklevel=2,
            )
        is_long[dropped], pairs = False, np.delete(pairs, dropped, axis=0)
    if (seconds := cells[is_long].sum() / CELLS_IN_A_SECOND) > PATIENCE:
        warnings.warn(
            f"Aligning {is_long.sum():,} pairs of long values will take about {seconds:,.0f} "
            "seconds on two cores. Fewer neighbours, or shorter columns, would take less.",
            stacklevel=2,
        )
    return pairs
