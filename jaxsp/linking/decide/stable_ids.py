"""Cluster ids that last while rows come and go."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

NO_CLUSTER = -1


class Change(NamedTuple):
    """Some rows went from one cluster to another. In a merge, the old id is given up for good."""

    old_id: int
    new_id: int
    change: str
    rows: int


def carry_ids(
    old: Int[np.ndarray, " rows"],
    groups: Int[np.ndarray, " rows"],
    unused: int,
    updated: Bool[np.ndarray, " rows"] | None = None,
) -> tuple[Int[np.ndarray, " rows"], list[Change]]:
    """Ids for new groups of rows. An old id goes to the group with the most of its rows.

    A group that could take several takes that of the most rows, and then the oldest. A group that
    takes none gets an id from ``unused`` on. In a tie, the group with fewer ``updated`` rows wins.

    >>> ids, changes = carry_ids(np.array([4, 4, 4, 7, -1]), np.array([0, 0, 1, 0, 2]), unused=8)
    >>> ids.tolist(), [tuple(change) for change in changes]
    ([4, 4, 8, 4, 9], [(4, 8, 'split', 1), (7, 4, 'merge', 1)])
    """
    both = np.stack([old, groups], axis=1)[old != NO_CLUSTER]
    overlaps, places, sizes = np.unique(both, return_inverse=True, return_counts=True, axis=0)
    newness = np.zeros(len(both)) if updated is None else updated[old != NO_CLUSTER]
    order = np.lexsort((np.bincount(places.ravel(), newness), -sizes))
    id_of: dict[int, int] = {}
    kept: set[int] = set()
    for old_id, group in overlaps[order].tolist():
        if group not in id_of and old_id not in kept:
            id_of[group] = old_id
            kept.add(old_id)
    for group in groups.tolist():
        if group not in id_of:
            id_of[group], unused = unused, unused + 1
    changes = [
        Change(old_id, id_of[group], "split" if old_id in kept else "merge", size)
        for (old_id, group), size in zip(overlaps.tolist(), sizes.tolist(), strict=True)
        if id_of[group] != old_id
    ]
    return np.array([id_of[group] for group in groups.tolist()], int), changes
