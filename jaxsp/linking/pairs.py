"""Arrays of pairs of numbers, such as rows or records."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Int

Pairs = Int[np.ndarray, "pairs 2"]

NO_PAIRS = np.zeros((0, 2), np.int32)


def pair_keys(pairs: Pairs) -> Int[np.ndarray, " pairs"]:
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


def is_among(pairs: Pairs, others: Pairs) -> Bool[np.ndarray, " pairs"]:
    """Several times faster than ``np.isin`` on their keys."""
    keys, sought = np.sort(pair_keys(others)), pair_keys(pairs)
    return np.append(keys, -1)[np.searchsorted(keys, sought)] == sought


def places_among(pairs: Pairs, others: Pairs) -> Int[np.ndarray, " pairs"]:
    """Where each pair is among the others, or -1."""
    keys, sought = np.append(pair_keys(others), 2**62), pair_keys(pairs)
    order = np.argsort(keys)
    places = order[np.searchsorted(keys[order], sought)]
    return np.where(keys[places] == sought, places, -1)


def unordered(pairs: Pairs) -> Pairs:
    """The lower number first."""
    return np.stack([np.minimum(*pairs.T), np.maximum(*pairs.T)], axis=1)


def distinct_pairs(pairs: Pairs) -> tuple[Pairs, Int[np.ndarray, " pairs"]]:
    """The distinct pairs, sorted, and each given pair's place among them."""
    keys, places = np.unique(pair_keys(pairs), return_inverse=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1).astype(np.int32), places


def groups_of(pairs: Pairs, count: int) -> Int[np.ndarray, " count"]:
    """The same number for the items that a chain of these pairs joins."""
    links = scipy.sparse.coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def ranks_within(groups: Int[np.ndarray, " items"]) -> Int[np.ndarray, " items"]:
    """For sorted groups, each item's rank in its group."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def members_by_size(group: Int[np.ndarray, " items"]) -> Iterator[Int[np.ndarray, "groups size"]]:
    """The groups of each size above one."""
    order, sizes = np.argsort(group, kind="stable"), np.bincount(group)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 1]):
        yield order[starts[sizes == size, None] + np.arange(size)]


def pairs_in_groups(group: Int[np.ndarray, " items"]) -> Pairs:
    """Every two items of one group, in the order of `members_by_size`."""
    found = [np.zeros((0, 2), int)]
    for members in members_by_size(group):
        places = np.stack(np.triu_indices(members.shape[1], 1), axis=1)
        found.append(members[:, places].reshape(-1, 2))
    return np.concatenate(found)


def count_pairs_within(group: Int[np.ndarray, " items"]) -> int:
    """How many `pairs_in_groups` there are."""
    sizes = np.unique(group, return_counts=True)[1]
    return int(np.sum(sizes * (sizes - 1) // 2))
