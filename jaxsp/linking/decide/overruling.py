"""Labels and ``same_if`` as edits to the model's clusters, so that they change no other cluster.

A *region* is the clusters that matches and rules connect. If nothing in it must stay apart, it
becomes one cluster. Otherwise its links are taken one at a time, the surest first.
"""

import warnings
from collections import defaultdict

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxsp.linking.compare.comparisons import LEAST_ALLOWED
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.pairs import (
    Pairs,
    distinct_pairs,
    groups_of,
    pairs_in_groups,
)

Clusters = Int[np.ndarray, " rows"]

MAX_REGION = 5000  # different rows, all of whose pairs are scored if some must stay apart


def overruled(
    scored: Scored,
    clusters: Clusters,
    probabilities: Float[np.ndarray, " rows"],
    outside: Bool[np.ndarray, " records"] | None = None,
) -> tuple[Clusters, Float[np.ndarray, " rows"]]:
    """The new clusters, and each row's mean probability with the rest of its new cluster."""
    by_rule = scored.pairs[scored.by_rule]
    if outside is not None:
        by_rule = by_rule[~outside[by_rule].any(axis=1)]
    if not len(by_rule) + len(scored.labels.rows):
        return clusters, probabilities
    matches = scored.labels.rows[scored.labels.labels == 1]
    certain = np.concatenate([matches, scored.records.first_rows()[by_rule]])
    joins = np.concatenate([certain, _with_copies(scored, np.unique(matches))])
    regions = groups_of(clusters[joins], clusters.max() + 1)[clusters]

    found = regions.astype(np.int64)
    rows = np.flatnonzero(np.isin(regions, _contested(scored, regions, clusters)))
    if len(rows):
        found[rows] = len(found) + _split(scored, rows, regions, clusters)
    # The model's probability stands for the pairs that it joined and that nobody confirmed.
    confirmed = groups_of(joins, len(found))
    by_model = _alike(found, clusters) - _alike(found, clusters, confirmed)
    others = _alike(found) - 1
    doubt = (1 - np.nan_to_num(probabilities)) * by_model
    return found, 1 - doubt / np.where(others > 0, others, np.nan)


def _numbered(*keys: np.ndarray) -> Int[np.ndarray, " rows"]:
    """The same number for the rows that agree in all these arrays."""
    numbers = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        key = np.unique(key, return_inverse=True)[1]
        numbers = np.unique(numbers << 32 | key, return_inverse=True)[1]
    return numbers


def _alike(*keys: np.ndarray) -> Int[np.ndarray, " rows"]:
    """For each row, how many agree with it in all these arrays, itself included."""
    numbers = _numbered(*keys)
    return np.bincount(numbers)[numbers]


def have_copies(scored: Scored) -> Bool[np.ndarray, " records"]:
    """Whose rows are one thing. Blank rows are not, and nor are two rows of one source."""
    return (scored.records.values.max(axis=1) > 0) & (scored.records.sources == 0)


def _with_copies(scored: Scored, rows: Int[np.ndarray, " labelled"]) -> Pairs:
    """Pairs of these rows and their copies, which their labels cover."""
    record, labelled = scored.records.of_row[0], np.full(len(scored.records), -1)
    labelled[record[rows]] = rows
    copies = np.flatnonzero((labelled[record] >= 0) & have_copies(scored)[record])
    return np.stack([labelled[record[copies]], copies], axis=1)


def _scores(scored: Scored, rows: Pairs) -> Float[np.ndarray, " pairs"]:
    distinct, places = distinct_pairs(scored.records.pairs_of(rows))
    return scored.comparisons.scores(scored.model, distinct)[places]


def _pairs_to_check(rows: np.ndarray, regions: Clusters) -> Pairs:
    if np.bincount(regions[rows]).max(initial=0) > MAX_REGION:
        raise ValueError(
            f"Labels and rules join more than {MAX_REGION:,} different rows, too many to check for "
            "those that must stay apart. Look for a placeholder in the columns of same_if."
        )
    return rows[pairs_in_groups(regions[rows])]


def _contested(scored: Scored, regions: Clusters, clusters: Clusters) -> np.ndarray:
    """The regions with two rows that a non-match, ``one_per`` or ``must_agree`` keeps apart."""
    record, (rows, answers) = scored.records.of_row[0], scored.labels[:2]
    one, other = regions[rows[answers == 0].T]
    found, sources = [one[one == other]], scored.records.sources[record]
    if sources.any():
        found.append(regions[(sources > 0) & (_alike(regions, sources) > 1)])
    if any(column.must_agree for column in scored.model.columns):
        joined = np.flatnonzero(_alike(regions) > _alike(clusters))
        firsts = np.unique(_numbered(record[joined], clusters[joined]), return_index=True)[1]
        pairs = _pairs_to_check(joined[firsts], regions)
        pairs = pairs[clusters[pairs[:, 0]] != clusters[pairs[:, 1]]]
        found.append(regions[pairs[_scores(scored, pairs) < LEAST_ALLOWED, 0]])
    return np.concatenate(found)


class _Groups:
    """Disjoint sets of rows, which join unless they have enemies or a source in common."""

    def __init__(self, rows: list[int], sources: list[int]) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # here, since it takes long to import

        self.sets, self._enemies = DisjointSet(rows), defaultdict[int, set[int]](set)
        self._sources = {row: {source} - {0} for row, source in zip(rows, sources, strict=True)}

    def keep_apart(self, pairs: Pairs) -> None:
        for one, other in pairs.tolist():
            if (a := self.sets[one]) != (b := self.sets[other]):
                self._enemies[a].add(b)
                self._enemies[b].add(a)

    def join(self, pairs: Pairs) -> int:
        """Takes the pairs in turn, and counts those that it must refuse."""
        return sum(
            not self._join(self.sets[one], self.sets[other]) for one, other in pairs.tolist()
        )

    def _join(self, a: int, b: int) -> bool:
        if a == b:
            return True
        if b in self._enemies[a] or self._sources[a] & self._sources[b]:
            return False
        self.sets.merge(a, b)
        kept, gone = (a, b) if self.sets[a] == a else (b, a)
        self._sources[kept] |= self._sources[gone]
        self._enemies[kept] |= self._enemies[gone]
        for enemy in self._enemies[gone]:
            self._enemies[enemy].add(kept)
        return True


def _split(scored: Scored, rows: np.ndarray, regions: Clusters, clusters: Clusters) -> np.ndarray:
    """For all the rows of some regions, the number of one row in the same new cluster."""
    records, (labelled, answers) = scored.records, scored.labels[:2]
    record, inside = records.of_row[0], np.isin(labelled, rows).all(axis=1)
    # One row stands for the copies that nothing tells apart.
    is_own = np.isin(rows, labelled) | (records.sources[record[rows]] > 0)
    numbers = _numbered(record[rows], clusters[rows], np.where(is_own, rows, -1))
    units = rows[np.unique(numbers, return_index=True)[1]]
    groups = _Groups(units.tolist(), records.sources[record[units]].tolist())

    groups.keep_apart(labelled[inside & (answers == 0)])
    if refused := groups.join(labelled[inside & (answers == 1)]):
        message = f"{refused:,} match labels do not hold, since non-matches or one_per forbid them."
        warnings.warn(message, stacklevel=2)

    pairs = _pairs_to_check(units, regions)
    scores, of_records = _scores(scored, pairs), records.pairs_of(pairs)
    were_together = clusters[pairs[:, 0]] == clusters[pairs[:, 1]]
    are_copies = (of_records[:, 0] == of_records[:, 1]) & have_copies(scored)[of_records[:, 0]]
    by_rule = records.fired_rules(of_records).any(axis=1) & records.may_match(of_records)
    groups.keep_apart(pairs[(scores < LEAST_ALLOWED) & ~were_together])
    # Of equal choices, a row that has been taken out of a cluster is the last.
    refusals = np.bincount(labelled[answers == 0].ravel(), minlength=len(record))[pairs].max(axis=1)
    order = np.lexsort((*of_records.T, refusals, -scores, ~by_rule, ~are_copies))
    groups.join(pairs[order[(were_together | are_copies | by_rule)[order]]])
    return np.array([groups.sets[row] for row in units.tolist()])[numbers]
