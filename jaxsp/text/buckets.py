"""Groups pairs of mixed lengths into batches of few shapes, since each shape is a compilation."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

# Coarse, so that different data sets meet the same shapes in the compilation cache.
SIZES = np.array(sorted(base << shift for base in (8, 12) for shift in range(21)))


class Budget(NamedTuple):
    """What suits the way that batches will be swept."""

    rows: int  # in one batch
    cells: int  # in one batch
    spare_cells: float  # of padding, worth accepting to save one shape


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
    tight: bool = False,
) -> list[Batch]:
    """Puts every pair in one batch. Pairs of like lengths are neighbours within it.

    Args:
        x_lengths, y_lengths: The lengths of each pair.
        budget: The limits on size and waste.
        tight: Whether to fit the rows closely, for batches that will be swept many times.
            Otherwise they are powers of four, which later calls are likely to meet again.
    """
    keys = np.searchsorted(SIZES, x_lengths) * len(SIZES) + np.searchsorted(SIZES, y_lengths)
    groups = {
        (int(SIZES[key // len(SIZES)]), int(SIZES[key % len(SIZES)])): np.flatnonzero(keys == key)
        for key in np.flatnonzero(np.bincount(keys))
    }
    _merge(groups, budget.spare_cells)
    batches = []
    for (x_size, y_size), pairs in sorted(groups.items()):
        # Near lengths of x form bands, so that both lengths change slowly from pair to pair.
        band = max(1, round(x_size * math.sqrt(16 / len(pairs))))
        order = (x_lengths[pairs] // band).astype(np.int64) * (y_size + 1) + y_lengths[pairs]
        pairs = pairs[np.argsort(order.astype(np.min_scalar_type(order.max())), kind="stable")]
        most = min(budget.rows, 2 ** int(math.log2(max(budget.cells / (x_size * y_size), 1))))
        if tight:
            needed = math.ceil(len(pairs) / math.ceil(len(pairs) / most))
            rows = int(SIZES[np.searchsorted(SIZES, needed)])
        else:
            rows = 4 ** math.ceil(math.log2(len(pairs)) / 2)
        rows = min(rows, most)
        for start in range(0, len(pairs), rows):
            batches.append(Batch(pairs[start : start + rows], rows, x_size, y_size))
    return batches


def _merge(groups: dict[tuple[int, int], np.ndarray], spare_cells: float) -> None:
    def cover(shapes: tuple[tuple[int, int], ...]) -> tuple[int, int]:
        return max(x for x, _ in shapes), max(y for _, y in shapes)

    def added_cells(shapes: tuple[tuple[int, int], ...]) -> int:
        area = math.prod(cover(shapes))
        return sum(len(groups[shape]) * (area - math.prod(shape)) for shape in shapes)

    while len(groups) > 1:
        cheapest = min(itertools.combinations(groups, 2), key=added_cells)
        if added_cells(cheapest) > spare_cells:
            return
        merged = [groups.pop(shape) for shape in {*cheapest, cover(cheapest)} if shape in groups]
        groups[cover(cheapest)] = np.sort(np.concatenate(merged))
