"""Groups of duplicates, by average linkage, so that one link cannot chain two groups together."""

import warnings
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit

from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide.links import reaches
from jaxsp.linking.pairs import Pairs, groups_of, is_among, places_among
from jaxsp.progress import progress

MAX_GROUP = 1000  # distinct records that are all compared with each other
_NEVER = 1e9  # the distance of a labelled non-match, which no average can outweigh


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


def _probabilities(scored: Scored, wanted: Pairs, verbose: bool) -> Float[np.ndarray, " pairs"]:
    """Scores those that were no candidates, unless they are in different blocks."""
    swept = wanted[is_among(wanted, scored.pairs) | scored.records.share_a_block(wanted)]
    others = ~is_among(scored.pairs, wanted)
    with progress(verbose, "Checking clusters", len(swept)) as advance:
        exact = scored.comparisons.scores(scored.model, swept, advance=advance)
    pairs = np.concatenate([scored.pairs[others], swept])
    scores = np.append(scored.scores[others], exact)
    return _looked_up(wanted, pairs, expit(scored.model.log_odds(pairs, scores).astype(float)), 0)


def _looked_up(wanted: Pairs, pairs: Pairs, values: np.ndarray, otherwise: object) -> np.ndarray:
    places = places_among(wanted, pairs)
    return np.where(places >= 0, np.append(values, 0)[places], otherwise)  # type: ignore[call-overload]


def _cluster_records(
    scored: Scored, threshold: float, verbose: bool, outside: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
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
            stacklevel=4,
        )
    sets = list(_by_size(group))
    pairs = np.concatenate([np.zeros((0, 2), int), *map(_pairs_within, sets)])
    same = groups_of(matches, count)
    likely = np.where(
        same[pairs[:, 0]] == same[pairs[:, 1]], 1, _probabilities(scored, pairs, verbose)
    )
    # Doubt is never quite zero, so that labelled matches merge first.
    distances = np.where(same[pairs[:, 0]] == same[pairs[:, 1]], 0, np.maximum(1 - likely, 1e-12))
    distances = _looked_up(pairs, known, _NEVER * (1 - answers), distances)

    cluster, start = np.arange(count), 0
    for members in sets:
        size = members.shape[1] * (members.shape[1] - 1) // 2
        within = distances[start : (start := start + len(members) * size)].reshape(-1, size)
        cluster[members] = members[:, :1]
        for k in np.flatnonzero(within.max(axis=1) > max(1 - threshold, 1e-12)):
            from scipy.cluster import hierarchy  # slow to import, and often not needed

            tree = hierarchy.linkage(within[k], "average")
            parts = hierarchy.fcluster(tree, 1 - threshold, "distance") - 1
            cluster[members[k]] = members[k][np.unique(parts, return_index=True)[1]][parts]

    rows, totals = np.bincount(scored.records.of_row[0], minlength=count), np.zeros(count)
    together = likely * (cluster[pairs[:, 0]] == cluster[pairs[:, 1]])
    for own, other in (pairs.T, pairs.T[::-1]):
        totals += np.bincount(own, together * rows[other], count)
    return cluster, totals


def cluster_rows(
    scored: Scored,
    threshold: float,
    verbose: bool = False,
    outside: Bool[np.ndarray, " records"] | None = None,
) -> tuple[Int[np.ndarray, " rows"], Float[np.ndarray, " rows"]]:
    """Each row's cluster, numbered as they first appear, and its mean probability with the rest.

    Records that are ``outside`` count as rivals, but join no cluster.
    """
    cluster, totals = _cluster_records(scored, threshold, verbose, outside)
    record, count = scored.records.of_row[0], len(cluster)
    own = np.stack([np.arange(count)] * 2, axis=1)
    with_copy = _looked_up(own, scored.pairs, scored.log_odds, -np.inf)
    totals += expit(with_copy) * (np.bincount(record, minlength=count) - 1)
    # Equal rows that say too little, such as empty ones, are not duplicates of each other.
    alone = (np.bincount(cluster)[cluster] == 1) & ~reaches(with_copy, threshold)
    found = np.where(alone[record], count + np.arange(len(record)), cluster[record])
    _, first, found, sizes = np.unique(found, True, True, True)
    others = np.where(sizes > 1, sizes - 1, np.nan)[found]
    return np.argsort(np.argsort(first))[found], totals[record] / others
