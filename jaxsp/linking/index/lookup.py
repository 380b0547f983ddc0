"""The indexed rows that match some queries."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.values import Values
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.compare.scored import fired_rules, raised_by_rules
from jaxsp.linking.decide.links import Links, are_given, best_links
from jaxsp.linking.decide.reasons import Reasons, reasons
from jaxsp.linking.index.contents import Contents
from jaxsp.linking.index.neighbourhood import QUERIES_AT_ONCE
from jaxsp.linking.model.formulas import NO_RIVAL, best_rivals, in_context
from jaxsp.linking.pairs import Pairs, distinct_pairs, places_among, ranks_within
from jaxsp.linking.ragged import Numbers
from jaxsp.linking.search.widening import CROWDED, WIDENING, sought_threshold


class Wanted(NamedTuple):
    top: int | None
    threshold: float
    explain: bool
    screening: bool
    lenient: bool


class Found(NamedTuple):
    """In order of the queries, and the likeliest first."""

    queries: Numbers
    rows: Numbers
    clusters: Numbers
    log_odds: Float[np.ndarray, " matches"]
    reasons: Reasons


def look_up(contents: Contents, queries: Values, wanted: Wanted) -> Found:
    neighbours, sought = max(contents.neighbours, wanted.top or 0), None
    if wanted.top is not None and wanted.screening:  # many candidates may be one entity
        sought = wanted.threshold
    elif wanted.top is None and contents.settings.neighbours is None:
        is_small = contents.database["records"] <= neighbours
        sought = None if is_small else sought_threshold(wanted.threshold, neighbours)
    parts = []
    for start in range(0, len(queries.places) or 1, QUERIES_AT_ONCE):
        part = queries.take(slice(start, start + QUERIES_AT_ONCE))
        found = _look_up(contents, part, wanted, neighbours, sought)
        parts.append(found._replace(queries=found.queries + start))
    *arrays, named = zip(*parts, strict=True)
    joined = {name: np.concatenate([part[name] for part in named]) for name in named[0]}
    return Found._make([*map(np.concatenate, arrays), joined])


def _look_up(
    contents: Contents, queries: Values, wanted: Wanted, neighbours: int, sought: float | None
) -> Found:
    """A query gets more candidates while most of them reach the ``sought`` probability."""
    near, count = contents.candidates(queries, neighbours), len(queries.places)
    while True:
        found, scored, records = _matches(contents, queries, near, wanted)
        if sought is None:
            return found
        likely = scored.pairs[are_given(scored, records, sought, wanted.lenient)]
        matches = np.bincount(likely[:, 0], minlength=count)
        wants_more = np.bincount(found.queries, minlength=count) < (wanted.top or np.inf)
        if not len(crowded := np.flatnonzero(wants_more & (matches >= CROWDED * neighbours))):
            return found
        neighbours *= WIDENING
        query, record = contents.candidates(queries.take(crowded), neighbours).T
        near = distinct_pairs(np.vstack([near, np.stack([crowded[query], record], axis=1)]))[0]


def _matches(
    contents: Contents, queries: Values, near: Pairs, wanted: Wanted
) -> tuple[Found, Links, Records]:
    """Also gives all the candidates, scored."""
    model = contents.model.without_rivals() if wanted.screening else contents.model
    count, (stored, places) = len(queries.places), np.unique(near[:, 1], return_inverse=True)
    records = contents.with_rules(Records.one_for_each_row(contents.values(stored, after=queries)))
    pairs = np.stack([near[:, 0], count + places], axis=1)
    pairs, comparisons = pairs[records.may_match(pairs)], Comparisons(model, records)
    scores = comparisons.scores(model, pairs)
    # Other queries are no rivals, so that an answer does not depend on what else was asked.
    rivals = best_rivals(pairs, scores)
    rivals[:, 1] = NO_RIVAL
    log_odds = in_context(model.params["head"], scores, rivals)
    scored = Links(pairs, raised_by_rules(log_odds, fired_rules(records, pairs, scores)))
    links = scored.take(are_given(scored, records, wanted.threshold, wanted.lenient))
    links = best_links(links, None if wanted.screening else wanted.top)
    owners, rows, clusters = _rows(contents, stored[links.pairs[:, 1] - count], wanted)
    kept = np.arange(len(owners))
    if wanted.screening:
        entities = np.stack([links.pairs[owners, 0], clusters], axis=1)
        kept = np.sort(np.unique(distinct_pairs(entities)[1], return_index=True)[1])
    kept = kept[ranks_within(links.pairs[owners[kept], 0]) < (wanted.top or np.inf)]
    links, why = links.take(owners[kept]), {}
    if wanted.explain:
        why = reasons(model, comparisons, links.pairs, rivals[places_among(links.pairs, pairs)])
    found = Found(links.pairs[:, 0], rows[kept], clusters[kept], links.log_odds, why)
    return found, scored, records


def _rows(contents: Contents, records: Numbers, wanted: Wanted) -> np.ndarray:
    """The place of a record, one of its first rows, and that row's cluster."""
    query = "SELECT row, cluster FROM rows WHERE record = ? ORDER BY row LIMIT ?"
    most = -1 if wanted.screening or wanted.top is None else int(wanted.top)
    found = [
        (place, *row)
        for place, record in enumerate(records.tolist())
        for row in contents.database.execute(query, (record, most))
    ]
    return np.array(found, np.int64).reshape(-1, 3).T
