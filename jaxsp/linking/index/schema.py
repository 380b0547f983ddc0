"""The tables of an index's database."""

import sqlite3
from pathlib import Path

from jaxsp._io import archive
from jaxsp._io.archive import ModelFileError

APPLICATION_ID = int.from_bytes(b"jxsp")

_TABLES = {
    "settings": "(name TEXT PRIMARY KEY, value)",
    "records": "(record INTEGER PRIMARY KEY, hash INTEGER, content TEXT)",
    "rows": "(row INTEGER PRIMARY KEY, key TEXT UNIQUE, record INTEGER, cluster INTEGER)",
    "terms": "(term INTEGER PRIMARY KEY, count INTEGER, postings BLOB)",
    "cells": "(chunk INTEGER PRIMARY KEY, data BLOB)",
    "labels": "(first INTEGER, second INTEGER, label INTEGER, PRIMARY KEY (first, second))",
    "changes": "(revision INTEGER, old_id INTEGER, new_id INTEGER, change TEXT, rows INTEGER)",
}
# An earlier file lacks these until it is first changed.
_LATER_TABLES = {
    "decisions": "(first INTEGER, second INTEGER, label INTEGER, name TEXT, "
    "PRIMARY KEY (first, second, name))",
    "feed": "(revision INTEGER, change TEXT, row INTEGER, key TEXT, old INTEGER, new INTEGER)",
    "recent_terms": _TABLES["terms"],
    "keys": "(key INTEGER, record INTEGER, PRIMARY KEY (key, record)) WITHOUT ROWID",
}
_INDEXED = [
    *(("records", "hash"), ("rows", "record"), ("rows", "cluster"), ("labels", "second")),
    *(("decisions", "second"), ("feed", "revision")),
]


def _statements(tables: dict[str, str]) -> list[str]:
    found = [f"CREATE TABLE {name} {columns}" for name, columns in tables.items()]
    return found + [f"CREATE INDEX {t}_by_{c} ON {t} ({c})" for t, c in _INDEXED if t in tables]


_REQUIRED, _EVERY = _statements(_TABLES), _statements(_TABLES | _LATER_TABLES)


def _present(connection: sqlite3.Connection) -> set[str]:
    """Without the tables of statistics that SQLite's ANALYZE adds."""
    query = "SELECT sql FROM sqlite_master WHERE sql NOT NULL"
    found = {sql for (sql,) in connection.execute(query)}
    return {sql for sql in found if not sql.startswith("CREATE TABLE sqlite_stat")}


def tables_in(connection: sqlite3.Connection) -> list[str]:
    found = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    return [name for name in _TABLES | _LATER_TABLES if name in found]


def complete(connection: sqlite3.Connection, indexes: bool = True) -> None:
    """Creates whatever is lacking, and marks the file as of today's format."""
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {archive.VERSION}")
    present = _present(connection)
    for statement in _EVERY:
        if statement not in present and (indexes or statement.startswith("CREATE TABLE")):
            connection.execute(statement)


def check(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
        raise ModelFileError(f"{path} is not a jaxsp index.")
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > archive.VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, and this jaxsp reads up to "
            f"{archive.VERSION}. Upgrade jaxsp."
        )
    # Refuse any other schema, so that no view or trigger in the file can run.
    if _present(connection) not in (set(_REQUIRED), set(_EVERY)):
        raise ModelFileError(f"{path} is damaged (its tables have been altered).")
