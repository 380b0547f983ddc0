"""Clusters, by the mean probability between them, adjusted for best link, size and tightness."""

import warnings

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit

from jaxsp._runtime.progress import progress
from jaxsp.linking.compare.comparisons import LEAST_ALLOWED
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide.links import reaches
from jaxsp.linking.decide.merging import Groups, merge
from jaxsp.linking.decide.overruling import overruled
from jaxsp.linking.pairs import (
    Pairs,
    groups_of,
    is_among,
    members_by_size,
    pairs_in_groups,
    places_among,
)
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


def _log_odds(scored: Scored, wanted: Pairs, verbose: bool) -> Float[np.ndarray, " pairs"]:
    """Also scores wanted pairs that were not candidates, if they share a block."""
    compared = wanted[is_among(wanted, scored.pairs) | scored.records.may_match(wanted)]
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
    """The records that links connect, with all their pairs scored, by group size."""
    strong = reaches(scored.log_odds, threshold)
    if outside is not None:
        strong &= ~outside[scored.pairs].any(axis=1)
    group, cut = _linked_groups(scored.pairs[strong], scored.log_odds[strong], len(scored.records))
    if cut:
        warnings.warn(
            f"Links joined more than {MAX_GROUP:,} different records, so the weakest were cut. "
            "Raise the threshold, compare more columns or add labels.",
            stacklevel=5,
        )
    pairs = pairs_in_groups(group)
    log_odds = _log_odds(scored, pairs, verbose)
    refused = (log_odds < LEAST_ALLOWED) | scored.records.share_a_source(pairs)
    found, start, likely = [], 0, expit(log_odds.astype(float))
    for members in members_by_size(group):
        part = slice(start, start + members.size * (members.shape[1] - 1) // 2)
        start = part.stop
        squares = (_as_squares(array[part], members) for array in (likely, refused))
        found.append(Groups(members, *squares))
    return found


def _as_squares(of_pairs: np.ndarray, members: np.ndarray) -> np.ndarray:
    """A value for each of `pairs_in_groups`, as a symmetric matrix for each group."""
    squares = np.zeros((*members.shape, members.shape[1]), of_pairs.dtype)
    a, b = np.triu_indices(members.shape[1], 1)
    squares[:, a, b] = squares[:, b, a] = of_pairs.reshape(len(members), -1)
    return squares


def _by_the_model(
    scored: Scored, threshold: float, verbose: bool, outside: np.ndarray | None
) -> tuple[Int[np.ndarray, " rows"], Float[np.ndarray, " rows"]]:
    records, record, count = scored.records, scored.records.of_row[0], len(scored.records)
    # Under one_per, only the first of a record's rows can be in its cluster.
    is_spare = records.sources[record] > 0
    is_spare[records.first_rows()] = False
    rows = np.bincount(record[~is_spare], minlength=count)
    cluster, totals = np.arange(count), np.zeros(count)
    for groups in linked_groups(scored, threshold, verbose, outside):
        merged = merge(scored.model.params["head"], groups, rows[groups.members], threshold)
        cluster[groups.members] = np.take_along_axis(groups.members, merged.clusters, axis=1)
        totals[groups.members] = merged.totals
    self_pairs = np.stack([np.arange(count)] * 2, axis=1)
    with_copy = _looked_up(self_pairs, scored.pairs, scored.log_odds, -np.inf)
    totals += expit(with_copy) * (rows - 1)
    # Equal rows that say too little, such as empty ones, are not duplicates of each other.
    alone = (np.bincount(cluster)[cluster] == 1) & ~reaches(with_copy, threshold)
    alone[scored.pairs[scored.by_rule]] = False
    found = np.where(alone[record] | is_spare, count + np.arange(len(record)), cluster[record])
    _, found, sizes = np.unique(found, return_inverse=True, return_counts=True)
    return found, totals[record] / np.where(sizes > 1, sizes - 1, np.nan)[found]


def cluster_rows(
    scored: Scored,
    threshold: float,
    verbose: bool = False,
    outside: Bool[np.ndarray, " records"] | None = None,
) -> tuple[Int[np.ndarray, " rows"], Float[np.ndarray, " rows"]]:
    """Each row's cluster, numbered as they first appear, and its mean probability with the rest.

    Records that are ``outside`` count as rivals, but join no cluster.
    """
    found, means = overruled(scored, *_by_the_model(scored, threshold, verbose, outside), outside)
    _, first, found = np.unique(found, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[found], means
