"""The indexed rows that match some queries."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.values import Values
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.decide.links import Links, best_links, reaches
from jaxsp.linking.decide.reasons import Reasons, reasons
from jaxsp.linking.index import postings
from jaxsp.linking.index.contents import Contents, Numbers
from jaxsp.linking.index.reclustering import QUERIES_AT_ONCE
from jaxsp.linking.model.formulas import NO_RIVAL, best_rivals, in_context
from jaxsp.linking.pairs import places_among, ranks_within


class Found(NamedTuple):
    """In order of the queries, and the likeliest first."""

    queries: Numbers
    rows: Numbers
    clusters: Numbers
    log_odds: Float[np.ndarray, " matches"]
    reasons: Reasons


def look_up(
    contents: Contents, queries: Values, top: int | None, threshold: float, explain: bool
) -> Found:
    parts = []
    for start in range(0, len(queries.places) or 1, QUERIES_AT_ONCE):
        part = queries.take(slice(start, start + QUERIES_AT_ONCE))
        found = _look_up(contents, part, top, threshold, explain)
        parts.append(found._replace(queries=found.queries + start))
    *arrays, named = zip(*parts, strict=True)
    joined = {name: np.concatenate([part[name] for part in named]) for name in named[0]}
    return Found._make([*map(np.concatenate, arrays), joined])


def _look_up(
    contents: Contents, queries: Values, top: int | None, threshold: float, explain: bool
) -> Found:
    model, count = contents.model, len(queries.places)
    neighbours = max(contents.neighbours, top or 0)
    near = postings.nearest(contents.database, queries, model.spellings, neighbours)
    stored, places = np.unique(near[:, 1], return_inverse=True)
    records = Records.one_for_each_row(contents.values(stored, after=queries))
    pairs = np.stack([near[:, 0], count + places], axis=1)
    pairs, comparisons = pairs[records.share_a_block(pairs)], Comparisons(model, records)
    scores = comparisons.scores(model, pairs)
    # Other queries are no rivals, so that an answer does not depend on what else was asked.
    rivals = best_rivals(pairs, scores)
    rivals[:, 1] = NO_RIVAL
    links = Links(pairs, in_context(model.params["head"], scores, rivals))
    links = best_links(links.take(reaches(links.log_odds, threshold)), top)

    query = "SELECT row, cluster FROM rows WHERE record = ? ORDER BY row LIMIT ?"
    copies = [
        (link, *row)
        for link, record in enumerate(stored[links.pairs[:, 1] - count].tolist())
        for row in contents.database.execute(query, (record, int(top or -1)))
    ]
    owners, rows, clusters = np.array(copies, np.int64).reshape(-1, 3).T
    kept = ranks_within(links.pairs[owners, 0]) < (top or np.inf)
    links = links.take(owners[kept])
    why = {}
    if explain:
        why = reasons(model, comparisons, links.pairs, rivals[places_among(links.pairs, pairs)])
    return Found(links.pairs[:, 0], rows[kept], clusters[kept], links.log_odds, why)
