"""Links and clusters as tables of the user's kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide.links import Links, as_rows, best_links, reaches
from jaxsp.linking.decide.reasons import reasons_among
from jaxsp.linking.pairs import unordered
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import PAIR_COLUMNS, Ids

ADDED_COLUMNS = ("cluster_id", "cluster_size", "probability")  # by deduplication
LEAST_SHOWN = 0.05  # the probability from which a deduplication's pairs are given

Clusters = Int[np.ndarray, " rows"]
# A left row, a right row and a place among the links. -1 stands for none.
OutputRows = Int[np.ndarray, "rows 3"]


def table_of_links(
    scored: Scored, links: Links, ids: Sequence[Ids], how: str, explain: bool
) -> Any:
    """In order of the left rows. Unlinked right rows go last."""

    def unlinked(side: int) -> OutputRows:
        lone = np.setdiff1d(np.arange(len(ids[side].frame)), links.pairs[:, side])
        rows = np.full((len(lone), 3), -1)
        rows[:, side] = lone
        return rows

    rows = _linked_rows(links)
    if how != "inner":
        rows = np.concatenate([rows, unlinked(0)])
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    if how == "outer":
        rows = np.concatenate([rows, unlinked(1)])
    return _joined(ids, rows, _measures(scored, links, explain))


def table_of_clusters(
    frame: Frame, cluster: Clusters, probability: Float[np.ndarray, " rows"]
) -> Any:
    sizes, rows = np.bincount(cluster), np.arange(len(frame))
    added = [frame.gather(column, rows) for column in (cluster, sizes[cluster])]
    added.append(frame.gather(probability, np.where(np.isnan(probability), -1, rows)))
    table = frame.assemble([*ADDED_COLUMNS, *frame.data_columns], added + frame.take(rows))
    return table.set_axis(frame.table.index) if frame.kind == "pandas" else table


def table_of_pairs(
    scored: Scored, ids: Ids, cluster: Clusters, threshold: float, explain: bool
) -> Any:
    """The likelier candidates within one table, and whether each is in one cluster."""
    shown = reaches(scored.log_odds, min(threshold, LEAST_SHOWN))
    links = as_rows(scored.records, Links(scored.pairs, scored.log_odds).take(shown))
    # A record that is paired with itself gives each pair of its rows twice.
    record = scored.records.of_row[0][links.pairs]
    links = links.take((record[:, 0] != record[:, 1]) | (links.pairs[:, 0] < links.pairs[:, 1]))
    links = best_links(links._replace(pairs=unordered(links.pairs)), None)
    measures = _measures(scored, links, explain)
    measures["same_cluster"] = cluster[links.pairs[:, 0]] == cluster[links.pairs[:, 1]]
    return _joined([ids, ids], _linked_rows(links), measures)


def _linked_rows(links: Links) -> OutputRows:
    return np.column_stack([links.pairs, np.arange(len(links.pairs))]).astype(int)


def _measures(scored: Scored, links: Links, explain: bool) -> dict[str, np.ndarray]:
    reasons = reasons_among(scored, scored.records.pairs_of(links.pairs)) if explain else {}
    return {"probability": expit(links.log_odds.astype(float)), **reasons}


def _joined(ids: Sequence[Ids], rows: OutputRows, measures: dict[str, np.ndarray]) -> Any:
    """The two ids, the measures of the link, and both rows' other columns."""
    first, names = ids[0].frame, [*PAIR_COLUMNS, *measures]
    columns = [table.frame.gather(table.column(), rows[:, k]) for k, table in enumerate(ids)]
    columns += [first.gather(values, rows[:, 2]) for values in measures.values()]
    for side, table, at in zip(("left", "right"), ids, rows.T, strict=False):
        for k, column in enumerate(table.frame.take(at)):
            if k != table.position:
                names.append(f"{side}_{table.frame.data_columns[k]}")
                columns.append(column)
    return first.assemble(names, columns)
