"""The labels and decisions in the database. Here, `Labels` hold the index's row numbers."""

import numpy as np

from jaxsp.linking.index.database import AMONG, Database, as_list
from jaxsp.linking.ragged import Numbers
from jaxsp.linking.tables.labels import WITHDRAWN, Labels

_NAMING_ONE_OF = f"WHERE first {AMONG} OR second {AMONG}"  # takes the same rows twice


def _selected(database: Database, where: str, *arguments: str) -> Labels:
    found = database.execute(f"SELECT *, '' FROM labels {where}", arguments).fetchall()
    if database.has("decisions"):
        found += database.execute(f"SELECT * FROM decisions {where}", arguments).fetchall()
    found.sort()
    numbers = np.array([row[:3] for row in found], np.int64).reshape(-1, 3)
    return Labels(numbers[:, :2], numbers[:, 2], False, np.array([r[3] for r in found], object))


def every(database: Database) -> Labels:
    return _selected(database, "")


def among(database: Database, rows: Numbers) -> Labels:
    """Those between these sorted rows, which they number by their places."""
    found = _selected(database, f"WHERE first {AMONG}", as_list(rows))
    found = found.take(np.isin(found.rows[:, 1], rows))
    return found._replace(rows=np.searchsorted(rows, found.rows))


def store(database: Database, labels: Labels) -> bool:
    """Says whether that withdrew or reversed an earlier label."""
    lines = zip(labels.rows.tolist(), labels.labels.tolist(), labels.decision_names, strict=True)
    undone = 0
    for pair, label, name in sorted(lines, key=lambda line: line[1] != WITHDRAWN):
        table, named = ("decisions", [name]) if name else ("labels", [])
        other = "first = ? AND second = ? AND label != ?" + " AND name = ?" * len(named)
        values = [*pair, label, *named]
        undone += database.execute(f"DELETE FROM {table} WHERE {other}", values).rowcount
        if label != WITHDRAWN:
            marks = ", ".join("?" * len(values))
            database.execute(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", values)
    return undone > 0


def matched_with(database: Database, rows: Numbers) -> Numbers:
    """Both rows of each match label that has one of these."""
    found = _selected(database, _NAMING_ONE_OF, *[as_list(rows)] * 2)
    return np.unique(found.rows[found.labels == 1])


def release(database: Database, rows: Numbers) -> None:
    """Deletes the match labels that decisions put on these rows.

    In each decision, a row's first match inherits its labels, so the decision holds for the rest.
    """
    where = "FROM decisions WHERE (first = ?1 OR second = ?1)"
    for row in rows.tolist():
        query = f"SELECT first + second - ?1, label, name {where} ORDER BY first, second"
        found = database.execute(query, [row]).fetchall()
        heirs = {name: other for other, label, name in reversed(found) if label}
        passed_on = [
            (*sorted([heirs[name], other]), label, name)
            for other, label, name in found
            if heirs.get(name, other) != other
        ]
        database.execute_many("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?)", passed_on)
        database.execute(f"DELETE {where} AND label = 1", [row])


def erase(database: Database, rows: Numbers) -> Numbers:
    """Erases the rows' labels, and gives the other rows that those named."""
    named = [as_list(rows)] * 2
    others = _selected(database, _NAMING_ONE_OF, *named).rows
    release(database, rows)
    for table in ("labels", "decisions"):
        database.execute(f"DELETE FROM {table} {_NAMING_ONE_OF}", named)
    return np.setdiff1d(others, rows)
