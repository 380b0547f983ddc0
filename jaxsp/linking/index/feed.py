"""The log of changes to rows and clusters."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxsp.linking.decide.stable_ids import NO_CLUSTER, Change, carry_ids
from jaxsp.linking.index import cells
from jaxsp.linking.index.contents import Contents
from jaxsp.linking.index.database import Database
from jaxsp.linking.ragged import Numbers
from jaxsp.linking.tables.arrow import table_of
from jaxsp.linking.tables.labels import SOURCE_MARK

NO_ROWS = np.zeros(0, np.int64)
_LOG = "INSERT INTO feed VALUES (?, ?, ?, ?, ?, ?)"
# Within a revision, a cluster is made before rows enter it, and deleted after they have left.
_ORDER = "revision, (change = 'deleted cluster') - (change = 'new cluster'), rowid"


class Line(NamedTuple):
    revision: int
    change: str
    row: int | None = None
    key: str | None = None
    old: int | None = None  # cluster id
    new: int | None = None


def begin_revision(database: Database) -> None:
    before = database.count_on("revision", 1)
    if database["feed from"] is None:
        database["feed from"] = before


def _log_rows(
    contents: Contents, change: str, rows: Numbers, old: Numbers, new: Numbers | None
) -> None:
    revision, keys = contents.database["revision"], contents.keys_of(rows)
    olds = [None if cluster == NO_CLUSTER else cluster for cluster in old.tolist()]
    news = itertools.repeat(None) if new is None else new.tolist()
    lines = zip(rows.tolist(), keys, olds, news, strict=False)
    contents.database.execute_many(_LOG, ((revision, change, *line) for line in lines))


def log_removal(contents: Contents, rows: Numbers) -> None:
    """Call it while the rows are still there."""
    old = contents.about(rows)[1]
    _log_rows(contents, "removed", rows, old, None)
    members, _, clusters = contents.rows_where("cluster", old)
    _log_clusters(contents.database, NO_ROWS, np.setdiff1d(old, clusters[~np.isin(members, rows)]))


def log_all_as_updated(database: Database) -> None:
    lines = "SELECT ?, 'updated', row, key, cluster, cluster FROM rows WHERE cluster != ?"
    database.execute(f"INSERT INTO feed {lines} ORDER BY row", [database["revision"], NO_CLUSTER])


def clusters_moved_into(database: Database) -> Numbers:
    """In this revision, by rows that were not themselves changed."""
    query = "SELECT new FROM feed WHERE revision = ? AND change = 'moved'"
    return database.integers(query, database["revision"])[0]


def _log_clusters(database: Database, made: Numbers, deleted: Numbers) -> None:
    revision = database["revision"]
    lines = [Line(revision, "new cluster", new=cluster) for cluster in made.tolist()]
    lines += [Line(revision, "deleted cluster", old=cluster) for cluster in deleted.tolist()]
    database.execute_many(_LOG, lines)


def assign(contents: Contents, rows: Numbers, groups: Numbers, updated: Numbers = NO_ROWS) -> None:
    """Gives whole clusters' rows the ids of their new groups, and logs what that changes."""
    database = contents.database
    old, unused, revision = contents.about(rows)[1], database["next cluster"], database["revision"]
    is_added, is_updated = old == NO_CLUSTER, np.isin(rows, updated)
    new, changes = carry_ids(old, groups, unused, is_updated)
    database["next cluster"] = max(unused, int(new.max(initial=-1)) + 1)
    moved = zip(new[new != old].tolist(), rows[new != old].tolist(), strict=True)
    database.execute_many("UPDATE rows SET cluster = ? WHERE row = ?", moved)
    logged = ((revision, *change) for change in changes)
    database.execute_many("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", logged)

    is_moved = (new != old) & ~is_added & ~is_updated
    for change, chosen in {"added": is_added, "updated": is_updated, "moved": is_moved}.items():
        _log_rows(contents, change, rows[chosen], old[chosen], new[chosen])
    _log_clusters(database, np.setdiff1d(new, old), np.setdiff1d(old[~is_added], new))


def merges_and_splits(database: Database, since: int) -> pa.Table:
    query = "SELECT * FROM changes WHERE revision > ? ORDER BY rowid"
    found = database.execute(query, [since]).fetchall()
    columns = {
        name: pa.array([row[k] for row in found], pa.string() if name == "change" else pa.int64())
        for k, name in enumerate(("revision", *Change._fields))
    }
    return pa.table(columns)


def lines_since(database: Database, since: int | None) -> list[Line]:
    """From nothing if ``since`` is None: every cluster as new, and every row as added."""
    revision, first = database["revision"] or 0, database["feed from"]
    if since is None:
        rows = database.execute("SELECT row, key, cluster FROM rows ORDER BY row").fetchall()
        made = [Line(revision, "new cluster", new=c) for c in sorted({c for _, _, c in rows})]
        return made + [Line(revision, "added", row, key, new=c) for row, key, c in rows]
    if not (first := revision if first is None else first) <= since <= revision:
        raise ValueError(
            f"The index has the changes to its rows from revision {first} to {revision}, and not "
            f"from {since}. Give no revision, to start from every row."
        )
    query = f"SELECT * FROM feed WHERE revision > ? ORDER BY {_ORDER}"
    return list(map(Line._make, database.execute(query, [since]))) if since < revision else []


def changed_rows(contents: Contents, since: int | None) -> Numbers:
    """Those that are still there."""
    lines = lines_since(contents.database, since)
    return contents.rows_where("row", {line.row for line in lines} - {None})[0]


def table_of_lines(contents: Contents, lines: Sequence[Line]) -> pa.Table:
    """Each row's cells are as they are now, so a row that has since been erased has none."""
    database, with_sources = contents.database, contents.settings.with_sources
    named = np.array([-1 if line.row is None else line.row for line in lines], np.int64)
    present = contents.rows_where("row", np.unique(named))[0]
    places = pa.array(np.searchsorted(present, named), mask=~np.isin(named, present))
    table = cells.read(database, present).take(places)

    def column(field: str, dtype: pa.DataType) -> Any:
        return pa.array([getattr(line, field) for line in lines], dtype)

    found = {"revision": column("revision", pa.int64()), "change": column("change", pa.string())}
    keys = [
        [None] if line.key is None else line.key.split(SOURCE_MARK, with_sources) for line in lines
    ]
    if with_sources:
        found["source"] = pa.array([key[0] for key in keys], pa.string())
    found["id"] = _ids([key[-1] for key in keys], table[int(with_sources)])
    found |= {"cluster_id": column("new", pa.int64()), "old_cluster_id": column("old", pa.int64())}
    others = table.select(range(1 + with_sources, table.num_columns))
    return table_of([*found, *others.column_names], [*found.values(), *others.columns])


def _ids(texts: list[Any], stored: pa.ChunkedArray) -> Any:
    """An erased row has left only the text of its id."""
    ids = pa.array(texts, pa.string())
    try:
        return pc.coalesce(stored, ids.cast(stored.type))
    except pa.ArrowException:
        return ids
