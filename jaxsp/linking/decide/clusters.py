"""Clusters by average linkage, so that a single link cannot join two clusters."""

import warnings
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit

from jaxsp._runtime.progress import progress
from jaxsp.linking.compare.comparisons import FORBIDDEN
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide.links import reaches
from jaxsp.linking.decide.merging import Groups, merge
from jaxsp.linking.pairs import Pairs, groups_of, is_among, places_among
from jaxsp.matching.comparers import MISSING_LOG_ODDS

MAX_GROUP = 1000  # distinct records that are all compared with each other


def _linked_groups(pairs: Pairs, log_odds: np.ndarray, count: int) -> tuple[np.ndarray, bool]:
    """Connected groups, and whether any was too large and lost its weakest links."""
    cut = False
    while np.any(oversize := np.bincount(group := groups_of(pairs, count)) > MAX_GROUP):
        inside = np.flatnonzero(oversize[group[pairs[:, 0]]])
        weakest = inside[np.argsort(log_odds[inside], kind="stable")[: 1 + len(inside) // 10]]
        pairs, log_odds, cut = np.delete(pairs, weakest, 0), np.delete(log_odds, weakest), True
    return group, cut


def _by_size(group: np.ndarray) -> Iterator[Int[np.ndarray, "groups size"]]:
    order, sizes = np.argsort(group, kind="stable"), np.bincount(group)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 1]):
        yield order[starts[sizes == size, None] + np.arange(size)]


def _pairs_within(members: Int[np.ndarray, "groups size"]) -> Pairs:
    return members[:, np.stack(np.triu_indices(members.shape[1], 1), axis=1)].reshape(-1, 2)


def _log_odds(scored: Scored, wanted: Pairs, verbose: bool) -> Float[np.ndarray, " pairs"]:
    """Also scores wanted pairs that were not candidates, if they share a block."""
    compared = wanted[is_among(wanted, scored.pairs) | scored.records.share_a_block(wanted)]
    others = ~is_among(scored.pairs, wanted)
    with progress(verbose, "Checking clusters", len(compared)) as advance:
        found = scored.comparisons.scores(scored.model, compared, advance)
    pairs = np.concatenate([scored.pairs[others], compared])
    scores = np.append(scored.scores[others], found)
    return _looked_up(wanted, pairs, scored.model.log_odds(pairs, scores), MISSING_LOG_ODDS)


def _looked_up(wanted: Pairs, pairs: Pairs, values: np.ndarray, otherwise: object) -> np.ndarray:
    places = places_among(wanted, pairs)
    return np.where(places >= 0, np.append(values, 0)[places], otherwise)  # type: ignore[call-overload]


def linked_groups(
    scored: Scored, threshold: float, verbose: bool = False, outside: np.ndarray | None = None
) -> list[Groups]:
    """The records that links and labels connect, with all their pairs scored, by group size."""
    count, answers = len(scored.records), scored.labels.labels
    known = scored.records.pairs_of(scored.labels.rows)
    strong, matches = reaches(scored.log_odds, threshold), known[answers == 1]
    if outside is not None:
        strong &= ~outside[scored.pairs].any(axis=1)
    strengths = np.append(scored.log_odds[strong], np.full(len(matches), np.inf))
    group, cut = _linked_groups(np.concatenate([scored.pairs[strong], matches]), strengths, count)
    if cut:
        warnings.warn(
            f"Links joined more than {MAX_GROUP:,} different records, so the weakest were cut. "
            "Raise the threshold, compare more columns or add labels.",
            stacklevel=5,
        )
    sets = list(_by_size(group))
    pairs = np.concatenate([np.zeros((0, 2), int), *map(_pairs_within, sets)])
    same, log_odds = groups_of(matches, count), _log_odds(scored, pairs, verbose)
    confirmed = same[pairs[:, 0]] == same[pairs[:, 1]]
    forbidden = (log_odds < (FORBIDDEN + MISSING_LOG_ODDS) / 2) & ~confirmed
    refused = forbidden | is_among(pairs, known[answers == 0])
    likely = np.where(confirmed, 1, expit(log_odds.astype(float)))
    found, start = [], 0
    for members in sets:
        part = slice(start, start + members.size * (members.shape[1] - 1) // 2)
        start = part.stop
        squares = (_as_squares(array[part], members) for array in (likely, confirmed, refused))
        found.append(Groups(members, *squares))
    return found


def _as_squares(of_pairs: np.ndarray, members: np.ndarray) -> np.ndarray:
    """A value for each of `_pairs_within`, as a symmetric matrix for each group."""
    squares = np.zeros((*members.shape, members.shape[1]), of_pairs.dtype)
    a, b = np.triu_indices(members.shape[1], 1)
    squares[:, a, b] = squares[:, b, a] = of_pairs.reshape(len(members), -1)
    return squares


def cluster_rows(
    scored: Scored,
    threshold: float,
    verbose: bool = False,
    outside: Bool[np.ndarray, " records"] | None = None,
) -> tuple[Int[np.ndarray, " rows"], Float[np.ndarray, " rows"]]:
    """Each row's cluster, numbered as they first appear, and its mean probability with the rest.

    Records that are ``outside`` count as rivals, but join no cluster.
    """
    record, count = scored.records.of_row[0], len(scored.records)
    cluster, totals, rows = np.arange(count), np.zeros(count), np.bincount(record, minlength=count)
    for groups in linked_groups(scored, threshold, verbose, outside):
        merged = merge(scored.model.params["head"], groups, rows[groups.members], threshold)
        cluster[groups.members] = np.take_along_axis(groups.members, merged.clusters, axis=1)
        totals[groups.members] = merged.totals
    self_pairs = np.stack([np.arange(count)] * 2, axis=1)
    with_copy = _looked_up(self_pairs, scored.pairs, scored.log_odds, -np.inf)
    totals += expit(with_copy) * (rows - 1)
    # Equal rows that say too little, such as empty ones, are not duplicates of each other.
    alone = (np.bincount(cluster)[cluster] == 1) & ~reaches(with_copy, threshold)
    found = np.where(alone[record], count + np.arange(len(record)), cluster[record])
    _, first, found, sizes = np.unique(
        found, return_index=True, return_inverse=True, return_counts=True
    )
    others = np.where(sizes > 1, sizes - 1, np.nan)[found]
    return np.argsort(np.argsort(first))[found], totals[record] / others
