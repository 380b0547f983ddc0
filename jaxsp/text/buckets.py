"""Groups pairs of mixed lengths into batches of few shapes, because JAX compiles each shape.

Whatever the data, a batch has one of three numbers of rows, and is square or has one thin side.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxsp._runtime.budget import Budget

# 6,144 holds the longest strings that users may give, and their spellings.
SIZES = np.array(sorted([6144, *(2**power for power in range(4, 25))]))
FINE_SIZES = np.array(sorted([6, 8, 10, 12, 24, 48, *SIZES]))  # for long training on costly cells
THIN = 32  # a string this short is not padded to the size of a far longer one
LEAST_BESIDE_THIN = 256  # a smaller square wastes too little to be worth another shape


class Batch(NamedTuple):
    """Some pairs, and the shape that they are padded to."""

    pairs: Int[np.ndarray, " pairs"]
    rows: int
    x_size: int
    y_size: int


def plan_batches(
    x_lengths: Int[np.ndarray, " pairs"],
    y_lengths: Int[np.ndarray, " pairs"],
    budget: Budget,
    sizes: np.ndarray = SIZES,
) -> list[Batch]:
    """Puts every pair in one batch. Pairs of similar lengths are neighbours within it."""
    longer = sizes[np.searchsorted(sizes, np.maximum(x_lengths, y_lengths))]
    x_sizes, y_sizes = (
        np.where((lengths <= THIN) & (longer >= LEAST_BESIDE_THIN), THIN, longer)
        for lengths in (x_lengths, y_lengths)
    )
    keys = x_sizes << 32 | y_sizes
    groups = {divmod(int(key), 2**32): np.flatnonzero(keys == key) for key in np.unique(keys)}
    _merge(groups, budget.spare_cells)
    batches = []
    for (x_size, y_size), pairs in sorted(groups.items()):
        # Sort by bands of x's length and then by y's, so that neighbours are close in both.
        band = max(1, round(x_size * math.sqrt(16 / len(pairs))))
        order = (x_lengths[pairs] // band).astype(np.int64) * (y_size + 1) + y_lengths[pairs]
        pairs = pairs[np.argsort(order.astype(np.min_scalar_type(order.max())), kind="stable")]
        counts = budget.row_counts(x_size * y_size)
        rows = max((count for count in counts if count <= len(pairs)), default=counts[0])
        for start in range(0, len(pairs), rows):
            batches.append(Batch(pairs[start : start + rows], rows, x_size, y_size))
    return batches


def _merge(groups: dict[tuple[int, int], np.ndarray], spare_cells: float) -> None:
    """Moves each group into the smallest other that holds it, if the padding costs little."""
    for shape in sorted(groups, key=math.prod):
        holders = [o for o in groups if o != shape and o[0] >= shape[0] and o[1] >= shape[1]]
        holder = min(holders, key=math.prod, default=None)
        if holder and len(groups[shape]) * (math.prod(holder) - math.prod(shape)) <= spare_cells:
            groups[holder] = np.concatenate([groups.pop(shape), groups[holder]])
