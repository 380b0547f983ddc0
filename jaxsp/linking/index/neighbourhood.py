"""Some of an index's rows as a small table, scored beside the records that they resemble."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.compare.scored import Scored, score
from jaxsp.linking.decide.links import reaches
from jaxsp.linking.decide.stable_ids import NO_CLUSTER
from jaxsp.linking.index import stored_labels
from jaxsp.linking.index.contents import Contents
from jaxsp.linking.pairs import NO_PAIRS, Pairs, distinct_pairs, unordered
from jaxsp.linking.ragged import Numbers

QUERIES_AT_ONCE = 10_000


class Neighbourhood(NamedTuple):
    """The rows, followed by one row for each other record that they resemble.

    Attributes:
        stored: The index's number for the record of each row of that table.
        outside: Which of that table's records are only neighbours.
        near: Pairs of the index's records: one of the rows', and one that a search for it found.
    """

    rows: Numbers
    scored: Scored
    stored: Numbers
    outside: Bool[np.ndarray, " records"]
    near: Pairs

    def likely(self, threshold: float) -> Numbers:
        """The index's records that are in a pair that might reach the threshold."""
        # A neighbour's rivals are not known yet, so a pair counts if it is likely without them.
        likely = reaches(np.maximum(self.scored.scores, self.scored.log_odds), threshold)
        return self.stored[np.isin(self.scored.records.of_row[0], self.scored.pairs[likely])]


def with_their_clusters(contents: Contents, rows: Numbers) -> Numbers:
    clusters = np.setdiff1d(contents.about(rows)[1], [NO_CLUSTER])
    return np.union1d(rows, contents.rows_where("cluster", clusters)[0])


def _searched(contents: Contents, records: Numbers) -> Pairs:
    found = [NO_PAIRS]
    for start in range(0, len(records), QUERIES_AT_ONCE):
        part = records[start : start + QUERIES_AT_ONCE]
        query, record = contents.candidates(contents.values(part), contents.neighbours + 1).T
        found.append(np.stack([part[query], record], axis=1))
    return np.concatenate(found)


def neighbourhood(
    contents: Contents, rows: Numbers, known: Pairs = NO_PAIRS, closed: bool = False
) -> Neighbourhood:
    """``rows`` are sorted and distinct. ``known`` is the `near` of some of them.

    If ``closed``, the table has those rows alone.
    """
    of_rows = contents.about(rows)[0]
    near = np.concatenate([known, _searched(contents, np.setdiff1d(of_rows, known[:, 0]))])
    near = near[np.isin(near[:, 1], of_rows)] if closed else near
    stored = np.concatenate([of_rows, np.setdiff1d(near[:, 1], of_rows)])
    distinct, row_of = np.unique(stored, return_index=True)
    records = contents.with_rules(Records.of(contents.values(stored), [len(stored)]))
    # Each record is also a candidate for itself, which stands for its copies.
    of_stored = np.concatenate([near, np.stack([of_rows, of_rows], axis=1)])
    pairs = records.of_row[0][row_of[np.searchsorted(distinct, of_stored)]]
    pairs, model = distinct_pairs(unordered(pairs))[0], contents.model.for_one_table()
    labels = stored_labels.among(contents.database, rows)
    scored = score(model, Comparisons(model, records), pairs[records.may_match(pairs)], labels)
    outside = np.bincount(records.of_row[0][: len(of_rows)], minlength=len(records)) == 0
    return Neighbourhood(rows, scored, stored, outside, near)


def widened(
    contents: Contents, changed: Numbers, threshold: float, closed: bool = False
) -> Neighbourhood:
    """That of the changed rows' clusters, and of the clusters of rows that might match those."""
    rows = with_their_clusters(contents, changed)
    first = neighbourhood(contents, rows)
    touched = contents.rows_where("record", first.likely(threshold))[0]
    wider = with_their_clusters(contents, np.union1d(rows, touched))
    if len(wider) == len(rows) and not closed:
        return first
    return neighbourhood(contents, wider, first.near, closed)
