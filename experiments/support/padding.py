"""Stacks sentences in a few padded lengths, since each length compiles separately."""

import collections

import numpy as np

PADDED_LENGTHS = (8, 16, 32, 96)


def by_length(rows: list[list], padding: int) -> dict[tuple[int, ...], np.ndarray]:
    """Stacks the rows, padded to a few lengths. A stack's key is the indices of its rows."""
    groups = collections.defaultdict(list)
    for index, row in enumerate(rows):
        groups[min(size for size in PADDED_LENGTHS if size >= len(row))].append(index)
    stacks = {}
    for size, indices in groups.items():
        stack = np.full((len(indices), size, *np.shape(rows[0])[1:]), padding, np.int32)
        for padded, index in zip(stack, indices, strict=True):
            padded[: len(rows[index])] = rows[index]
        stacks[tuple(indices)] = stack
    return stacks
