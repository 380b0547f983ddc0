"""The SQLite database behind an index: its file, transactions and locks."""

import contextlib
import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxsp._io import archive
from jaxsp._io.archive import ModelFileError
from jaxsp._io.atomic import replacing

APPLICATION_ID = int.from_bytes(b"jxsp")
WAIT_SECONDS = 60  # for a save and the searches of other processes to take turns
AMONG = "IN (SELECT value FROM json_each(?))"  # takes `as_list`, which has no limit on its length

_TABLES = {
    "settings": "(name TEXT PRIMARY KEY, value)",
    "records": "(record INTEGER PRIMARY KEY, hash INTEGER, content TEXT)",
    "rows": "(row INTEGER PRIMARY KEY, key TEXT UNIQUE, record INTEGER, cluster INTEGER)",
    "terms": "(term INTEGER PRIMARY KEY, count INTEGER, postings BLOB)",
    "cells": "(chunk INTEGER PRIMARY KEY, data BLOB)",
    "labels": "(first INTEGER, second INTEGER, label INTEGER, PRIMARY KEY (first, second))",
    "changes": "(revision INTEGER, old_id INTEGER, new_id INTEGER, change TEXT, rows INTEGER)",
}
_INDEXED = [("records", "hash"), ("rows", "record"), ("rows", "cluster"), ("labels", "second")]
_CREATE_TABLES = [f"CREATE TABLE {name} {columns}" for name, columns in _TABLES.items()]
_CREATE_INDEXES = [f"CREATE INDEX {t}_by_{column} ON {t} ({column})" for t, column in _INDEXED]


def as_list(values: Iterable[Any]) -> str:
    return json.dumps(values.tolist() if isinstance(values, np.ndarray) else list(values))


def _connect(path: Path | None) -> sqlite3.Connection:
    address = ":memory:" if path is None else f"{path.resolve().as_uri()}?mode=rw"
    return sqlite3.connect(
        address, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


def _create(connection: sqlite3.Connection, statements: list[str]) -> None:
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {archive.VERSION}")
    for statement in statements:
        connection.execute(statement)


def _claim(connection: sqlite3.Connection, path: Path) -> None:
    """Begins a transaction as the file's only writer, without waiting for another."""
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        connection.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise BlockingIOError(
            f"Another writer is changing {path}. Try again when it has saved or closed the index."
        ) from None
    finally:
        connection.execute(f"PRAGMA busy_timeout = {1000 * WAIT_SECONDS}")


@contextlib.contextmanager
def _errors_of(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.ProgrammingError as error:
        raise ValueError(f"The index cannot be used: {error}") from error
    except sqlite3.OperationalError as error:
        raise OSError(f"Cannot use {path or 'the index'}: {error}.") from error
    except sqlite3.DatabaseError as error:
        foreign = error.sqlite_errorcode == sqlite3.SQLITE_NOTADB
        problem = "not a jaxsp index" if foreign else f"damaged ({error})"
        raise ModelFileError(f"{path} is {problem}.") from error


class Database:
    """In memory, or on a file. A file's changes stay in one open transaction until `save`."""

    def __init__(self, path: archive.Path | None = None) -> None:
        self.path, self._lock = None if path is None else Path(path), threading.RLock()
        if self.path is not None:
            self.path.stat()  # SQLite's error for a missing file gives no reason
        with _errors_of(self.path):
            self._open()

    def _open(self) -> None:
        self.connection = connection = _connect(self.path)
        self.execute, self.execute_many = connection.execute, connection.executemany
        # Spilling unsaved changes to the file would lock other processes' searches out.
        for setting in ("trusted_schema = OFF", "cache_spill = OFF", "secure_delete = ON"):
            self.execute(f"PRAGMA {setting}")
        if self.path is None:
            return _create(connection, _CREATE_TABLES + _CREATE_INDEXES)
        if self.one("PRAGMA application_id") != APPLICATION_ID:
            raise ModelFileError(f"{self.path} is not a jaxsp index.")
        if (version := self.one("PRAGMA user_version")) > archive.VERSION:
            raise ModelFileError(
                f"{self.path} has format version {version}, and this jaxsp reads up to "
                f"{archive.VERSION}. Upgrade jaxsp."
            )
        # Refuse any other schema, so that no view or trigger in the file can run.
        statements = {sql for (sql,) in self.execute("SELECT sql FROM sqlite_master") if sql}
        if statements != {*_CREATE_TABLES, *_CREATE_INDEXES}:
            raise ModelFileError(f"{self.path} is damaged (its tables have been altered).")

    def one(self, query: str, *arguments: Any) -> Any:
        return self.execute(query, arguments).fetchone()[0]

    def integers(self, query: str, *arguments: Any) -> np.ndarray:
        """A query's result, as one array for each of its columns."""
        cursor = self.execute(query, arguments)
        return np.array(cursor.fetchall(), np.int64).reshape(-1, len(cursor.description)).T

    def __getitem__(self, name: str) -> Any:
        return self.one("SELECT (SELECT value FROM settings WHERE name = ?)", name)

    def __setitem__(self, name: str, value: Any) -> None:
        self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    def count_on(self, name: str, amount: int) -> int:
        """Adds to a counter, and gives what it was."""
        self[name] = (before := self[name] or 0) + int(amount)
        return before

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Sees one state of the index throughout."""
        with self._lock, _errors_of(self.path):
            self.execute("SAVEPOINT reading")
            try:
                yield
            finally:
                if self.connection.in_transaction:
                    self.execute("RELEASE reading")

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """An error or an interrupt undoes all of the block."""
        with self._lock, _errors_of(self.path):
            claims = self.path is not None and not self.connection.in_transaction
            if self.path is not None and claims:
                _claim(self.connection, self.path)
            self.execute("SAVEPOINT writing")
            try:
                yield
            except BaseException:
                if self.connection.in_transaction:
                    self.execute("ROLLBACK TO writing")
                    self.execute("ROLLBACK" if claims else "RELEASE writing")
                raise
            self.execute("RELEASE writing")

    def save(self, path: archive.Path) -> None:
        """Commits to the file that is open. Any other file is written whole, and atomically."""
        target = Path(path)
        with self._lock, _errors_of(target):
            if self.path and self.path.exists() and target.exists() and self.path.samefile(target):
                return self.connection.commit()
            with _held(target), self.reading(), replacing(target) as file:
                self._copy_to(Path(file.name))
            if self.path is not None:
                self.connection.close()
                self.path = target
                self._open()

    def _copy_to(self, path: Path) -> None:
        """Row by row, since SQLite's backup refuses a database with unsaved changes."""
        with contextlib.closing(_connect(path)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            copy.execute("BEGIN")
            _create(copy, _CREATE_TABLES)
            for table in _TABLES:
                rows = self.execute(f"SELECT * FROM {table}")
                marks = ", ".join("?" * len(rows.description))
                copy.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
            _create(copy, _CREATE_INDEXES)
            copy.commit()

    def close(self) -> None:
        with self._lock:
            self.connection.close()


@contextlib.contextmanager
def _held(path: Path) -> Iterator[None]:
    """Keeps writers from a file that is to be replaced. This also clears a killed one's journal."""
    with contextlib.ExitStack() as held:
        if os.path.isfile(path):
            connection = held.enter_context(contextlib.closing(_connect(path)))
            with contextlib.suppress(sqlite3.DatabaseError):  # it is no database, so has no writer
                _claim(connection, path)
        yield
