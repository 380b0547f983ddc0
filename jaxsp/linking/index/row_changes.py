"""Adds, replaces and erases rows, and says what became of each."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from jaxsp.linking.columns.same_if import warn_of_overshared
from jaxsp.linking.columns.values import Values
from jaxsp.linking.decide.stable_ids import NO_CLUSTER
from jaxsp.linking.index import cells, feed, rule_keys, stored_labels
from jaxsp.linking.index.contents import Contents
from jaxsp.linking.index.database import AMONG, as_list
from jaxsp.linking.index.new_rows import NewRows
from jaxsp.linking.index.reclustering import Reclustered, recluster
from jaxsp.linking.ragged import Numbers, Ragged

# A row needs review if its odds are within this factor of the threshold's: 0.2 to 0.8, at 0.5.
DOUBT = 4.0


def _rows_whose_rules_changed(contents: Contents, touched: Numbers, before: Numbers) -> Numbers:
    """Those with a key that has become a placeholder, or has ceased to be one."""
    rules = contents.rules(touched)
    limit, passed = contents.settings.columns.same_if_limit, np.setdiff1d(rules.overshared, before)
    warn_of_overshared(rules._replace(overshared=passed), limit)
    crossed = Ragged.of_each(np.setxor1d(before, rules.overshared))
    records = rule_keys.holders(contents.database, crossed, feed.NO_ROWS)[:, 1]
    return contents.rows_where("record", records)[0]


def _keys_of(contents: Contents, records: Numbers) -> Numbers:
    return (
        contents.values(records).keys.items if contents.settings.columns.same_if else feed.NO_ROWS
    )


def store(contents: Contents, new: NewRows, values: Values) -> tuple[Numbers, dict[str, Any]]:
    """Replaces the rows that have these ids, and adds the rest. Gives the rows, and their fate."""
    database, row_of = contents.database, contents.rows_named(new.keys)
    rows = np.array([row_of.get(key, -1) for key in new.keys], np.int64)
    is_new, first_cluster = rows < 0, database["next cluster"]
    known, (old_records, old_clusters) = rows[~is_new], contents.about(rows[~is_new])
    touched = np.append(values.keys.items, _keys_of(contents, old_records))
    overshared, records = contents.rules(touched).overshared, contents.records_for(values)

    added = [key for key in new.keys if key not in row_of]
    rows[is_new] = contents.store_rows(added, records[is_new], np.full(len(added), NO_CLUSTER))
    families = cells.families(database)
    table, is_changed = cells.conformed(database, rows, new.cells), is_new.copy()
    now = cells.families(database)
    if any(old not in ("null", now[k]) for k, old in enumerate(families)):
        feed.log_all_as_updated(database)  # their cells have become text, or lists
    is_changed[~is_new] = cells.differ(database, table.filter(~is_new))
    is_changed[~is_new] |= records[~is_new] != old_records
    cells.write(database, table.filter(is_changed))
    moves = zip(records[~is_new].tolist(), known.tolist(), strict=True)
    database.execute_many("UPDATE rows SET record = ? WHERE row = ?", moves)
    contents.drop_unused(old_records)

    changed = np.union1d(rows[is_changed], _rows_whose_rules_changed(contents, touched, overshared))
    found = recluster(contents, changed, updated=rows[is_changed & ~is_new])
    before = np.full(len(rows), NO_CLUSTER)
    before[~is_new] = old_clusters
    return rows, _fates(contents, rows, before, is_changed, found, first_cluster)


def _fates(
    contents: Contents,
    rows: Numbers,
    before: Numbers,
    is_changed: np.ndarray,
    found: Reclustered,
    first_new_cluster: int,
) -> dict[str, Any]:
    clusters, (means, bests) = contents.about(rows)[1], np.full((2, len(rows)), np.nan)
    places = np.searchsorted(found.rows, rows[is_changed])
    means[is_changed], bests[is_changed] = found.means[places], found.bests[places]
    is_alone, cut = np.isnan(means), logit(contents.settings.threshold)
    low, high = expit(cut - np.log(DOUBT)), expit(cut + np.log(DOUBT))
    regrouped = feed.clusters_moved_into(contents.database)
    is_first = np.isin(np.arange(len(rows)), np.unique(clusters, return_index=True)[1])
    statuses = {
        "unchanged": ~is_changed,
        "review": np.where(is_alone, bests > low, means < high) | np.isin(clusters, regrouped),
        "stayed": clusters == before,
        "began": (clusters >= first_new_cluster) & is_first,
    }
    return {
        "cluster_id": clusters,
        "probability": pa.array(np.where(is_alone, bests, means), from_pandas=True),
        "status": pa.array(
            np.select(list(statuses.values()), list(statuses), "joined"), pa.string()
        ),
    }


def erase(contents: Contents, rows: Numbers) -> None:
    database, (records, clusters) = contents.database, contents.about(rows)
    touched = _keys_of(contents, records)
    overshared = contents.rules(touched).overshared
    feed.log_removal(contents, rows)
    freed = stored_labels.erase(database, rows)
    database.execute(f"DELETE FROM rows WHERE row {AMONG}", [as_list(rows)])
    contents.drop_unused(records)
    cells.erase(database, rows)
    left = contents.rows_where("cluster", clusters)[0]
    ruled = _rows_whose_rules_changed(contents, touched, overshared)
    recluster(contents, np.unique(np.concatenate([left, freed, ruled])))
