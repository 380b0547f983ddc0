"""After a change, clusters anew only the rows that it can affect."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from jaxsp.linking import pipeline
from jaxsp.linking.columns.records import Records
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.index import feed, stored_labels
from jaxsp.linking.index.contents import Contents
from jaxsp.linking.index.neighbourhood import widened, with_their_clusters
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.ragged import Numbers
from jaxsp.linking.settings import Settings


class Reclustered(NamedTuple):
    """For each row, its mean probability with the rest of its cluster, or NaN if it is alone; and
    its best probability with any other row."""

    rows: Numbers
    means: Float[np.ndarray, " rows"]
    bests: Float[np.ndarray, " rows"]


def recluster(contents: Contents, changed: Numbers, updated: Numbers = feed.NO_ROWS) -> Reclustered:
    """Clusters again the changed rows' clusters, and those of rows likely to match them."""
    if not len(changed):
        return Reclustered(changed, np.zeros(0), np.zeros(0))
    threshold = contents.settings.threshold
    # A match label that could not hold may do so now.
    matched = stored_labels.matched_with(contents.database, with_their_clusters(contents, changed))
    rows, scored, _, outside, _ = widened(contents, np.union1d(changed, matched), threshold)
    groups, means = cluster_rows(scored, threshold, outside=outside)
    feed.assign(contents, rows, groups[: len(rows)], updated)
    best, others = np.zeros(len(scored.records)), scored.pairs[:, 0] != scored.pairs[:, 1]
    for side in scored.pairs[others].T:
        np.maximum.at(best, side, expit(scored.log_odds[others]))
    return Reclustered(rows, means[: len(rows)], best[scored.records.of_row[0][: len(rows)]])


def refit(contents: Contents, settings: Settings, model: LinkModel | None) -> None:
    """Clusters every row again, by the given model or else by one that it trains."""
    rows, stored = contents.database.integers("SELECT row, record FROM rows ORDER BY row")
    labels, threshold = stored_labels.among(contents.database, rows), contents.settings.threshold
    records = Records.of(contents.values(stored), [len(rows)])
    formats, start = contents.settings.formats, model and model.for_one_table()
    scored = pipeline.run(pipeline.with_model(records, formats, labels, settings, start), settings)
    feed.assign(contents, rows, cluster_rows(scored, threshold, settings.verbose)[0])
    contents.replace_model(
        pipeline.given_model(model, records, settings) if model else scored.model
    )
