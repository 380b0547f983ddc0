"""After a change, clusters anew only the rows that it can affect."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jaxsp.linking import pipeline
from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.compare.scored import Scored, score
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.decide.links import reaches
from jaxsp.linking.decide.stable_ids import NO_CLUSTER, carry_ids
from jaxsp.linking.index import postings
from jaxsp.linking.index.contents import Contents, Numbers
from jaxsp.linking.index.database import AMONG, as_list
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import NO_PAIRS, distinct_pairs, unordered
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.labels import Labels

QUERIES_AT_ONCE = 10_000


class Neighbourhood(NamedTuple):
    """Some rows as a small table, followed by one row for each other record that they resemble.

    Attributes:
        stored: The index's number for the record of each row of that table.
        outside: Which of that table's records are only neighbours.
    """

    scored: Scored
    stored: Numbers
    outside: Bool[np.ndarray, " records"]


def neighbourhood(contents: Contents, rows: Numbers) -> Neighbourhood:
    """``rows`` are sorted and distinct."""
    of_rows = contents.about(rows)[0]
    searched, firsts, places = np.unique(of_rows, return_index=True, return_inverse=True)
    found, spellings = [NO_PAIRS], contents.model.spellings
    for start in range(0, len(searched), QUERIES_AT_ONCE):
        queries = contents.values(searched[start : start + QUERIES_AT_ONCE])
        near = postings.nearest(contents.database, queries, spellings, contents.neighbours + 1)
        found.append(near + np.array([start, 0]))
    queries_at, neighbours = np.concatenate(found).T
    stored = np.concatenate([of_rows, np.setdiff1d(neighbours, of_rows)])
    distinct, row_of = np.unique(stored, return_index=True)
    # Each row is also a candidate for the first of its copies, which may be itself.
    lefts = np.concatenate([firsts[queries_at], np.arange(len(of_rows))])
    rights = np.concatenate([row_of[np.searchsorted(distinct, neighbours)], firsts[places]])

    labels = _labels_among(contents, rows)
    records = Records.of(contents.values(stored), [len(stored)], labels.rows)
    pairs = distinct_pairs(unordered(records.of_row[0][np.stack([lefts, rights], axis=1)]))[0]
    pairs, model = pairs[records.share_a_block(pairs)], contents.model.for_one_table()
    scored = score(model, Comparisons(model, records), pairs, labels)
    outside = np.bincount(records.of_row[0][: len(of_rows)], minlength=len(records)) == 0
    return Neighbourhood(scored, stored, outside)


def _labels_among(contents: Contents, rows: Numbers) -> Labels:
    query = f"SELECT * FROM labels WHERE first {AMONG}"
    found = contents.database.integers(query, as_list(rows)).T
    found = found[np.isin(found[:, 1], rows)]
    return Labels(np.searchsorted(rows, found[:, :2]), found[:, 2])


def _with_their_clusters(contents: Contents, rows: Numbers) -> Numbers:
    clusters = np.setdiff1d(contents.about(rows)[1], [NO_CLUSTER])
    return np.union1d(rows, contents.rows_where("cluster", clusters)[0])


def recluster(contents: Contents, changed: Numbers) -> None:
    """Clusters again the changed rows' clusters, and those of rows likely to match them."""
    threshold = contents.settings.threshold
    contents.database.count_on("revision", 1)
    if not len(changed):
        return
    rows = _with_their_clusters(contents, changed)
    near = neighbourhood(contents, rows)
    # A neighbour's rivals are not known yet, so a pair counts if it is likely without them.
    likely = reaches(np.maximum(near.scored.scores, near.scored.log_odds), threshold)
    touched = near.stored[np.isin(near.scored.records.of_row[0], near.scored.pairs[likely])]
    wider = _with_their_clusters(
        contents, np.union1d(rows, contents.rows_where("record", touched)[0])
    )
    if len(wider) > len(rows):
        rows, near = wider, neighbourhood(contents, wider)

    groups = cluster_rows(near.scored, threshold, outside=near.outside)[0][: len(rows)]
    _assign(contents, rows, groups)


def refit(contents: Contents, settings: Settings, model: LinkModel | None) -> LinkModel:
    """Clusters every row again, by the given model or else by one that it trains."""
    rows, stored = contents.database.integers("SELECT row, record FROM rows ORDER BY row")
    labels, threshold = _labels_among(contents, rows), contents.settings.threshold
    records = Records.of(contents.values(stored), [len(rows)], labels.rows)
    formats, start = contents.settings.formats, model and model.for_one_table()
    scored = pipeline.run(pipeline.with_model(records, formats, labels, settings, start), settings)
    contents.database.count_on("revision", 1)
    _assign(contents, rows, cluster_rows(scored, threshold, settings.verbose)[0])
    model = pipeline.given_model(model, records, settings) if model else scored.model
    contents.database["model"] = saving.model_bytes(model)
    return model


def _assign(contents: Contents, rows: Numbers, groups: Numbers) -> None:
    database = contents.database
    old, unused, revision = contents.about(rows)[1], database["next cluster"], database["revision"]
    new, changes = carry_ids(old, groups, unused)
    database["next cluster"] = max(unused, int(new.max(initial=-1)) + 1)
    moved = zip(new[new != old].tolist(), rows[new != old].tolist(), strict=True)
    database.execute_many("UPDATE rows SET cluster = ? WHERE row = ?", moved)
    logged = ((revision, *change) for change in changes)
    database.execute_many("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", logged)
