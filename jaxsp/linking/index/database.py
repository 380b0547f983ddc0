"""The SQLite database behind an index: its transactions, and its saving."""

import contextlib
import json
import secrets
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxsp._io import archive
from jaxsp._io.atomic import replacing
from jaxsp.linking.index import schema, sqlite_file
from jaxsp.linking.index.sqlite_file import connect, errors_of, signature

AMONG = "IN (SELECT value FROM json_each(?))"  # takes `as_list`, which has no limit on its length
# Every change renews the stamp. Earlier releases have none, but they count revisions.
_STAMP = "SELECT value FROM settings WHERE name IN ('stamp', 'revision') ORDER BY name"


def as_list(values: Iterable[Any]) -> str:
    return json.dumps(values.tolist() if isinstance(values, np.ndarray) else list(values))


def _saved_stamp(path: Path) -> list[Any] | None:
    """None if there is no index there."""
    if path.is_file():
        with contextlib.closing(connect(path)) as file, contextlib.suppress(sqlite3.DatabaseError):
            return file.execute(_STAMP).fetchall()
    return None


class Database:
    """In memory, or on a file. A file's changes stay in one open transaction until `save`.

    Attributes:
        openings: Goes up whenever the file may hold another model.
        has_changes: Whether its file is yet to get some.
    """

    def __init__(self, path: archive.Path | None = None) -> None:
        self.path, self.openings = None if path is None else Path(path).resolve(), 0
        self._turn, self._writer = threading.RLock(), contextlib.ExitStack()
        self._stamps: dict[Path, Any] = {}  # of each file, when this last agreed with it
        self._given_path = None if path is None else Path(path)  # which may be relative
        self.has_changes, self._unusable = False, ""
        if path is not None:
            Path(path).stat()  # SQLite's error for a missing file gives no reason
        with errors_of(self.path):
            self._open()

    def _open(self) -> None:
        found, connection = self.path and signature(self.path), connect(self.path)
        if self.path is None:
            schema.complete(connection)
        else:
            schema.check(connection, self.path)
        if self.openings:
            self.connection.close()
        self.connection: sqlite3.Connection = connection
        self.execute, self.execute_many = connection.execute, connection.executemany
        self._signature, self.openings = found, self.openings + 1

    def _is_stale(self) -> bool:
        return self.path is not None and signature(self.path) not in (None, self._signature)

    def one(self, query: str, *arguments: Any) -> Any:
        return self.execute(query, arguments).fetchone()[0]

    def integers(self, query: str, *arguments: Any) -> np.ndarray:
        """A query's result, as one array for each of its columns."""
        cursor = self.execute(query, arguments)
        return np.array(cursor.fetchall(), np.int64).reshape(-1, len(cursor.description)).T

    def has(self, table: str) -> bool:
        return table in schema.tables_in(self.connection)

    def __getitem__(self, name: str) -> Any:
        return self.one("SELECT (SELECT value FROM settings WHERE name = ?)", name)

    def __setitem__(self, name: str, value: Any) -> None:
        self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    def count_on(self, name: str, amount: int) -> int:
        """Adds to a counter, and gives what it was."""
        self[name] = (before := self[name] or 0) + int(amount)
        return before

    @contextlib.contextmanager
    def _in_use(self, path: Path | None) -> Iterator[None]:
        """Follows what others have saved. ``path`` is the file that an error is about."""
        with self._turn:
            if self._unusable:
                raise ValueError(self._unusable)
            try:
                with errors_of(path):
                    if not self.connection.in_transaction and self._is_stale():
                        self._open()
                    yield
            except BaseException as error:
                # SQLite undoes the whole transaction after some errors, such as a full disk.
                if self.has_changes and not self.connection.in_transaction:
                    self._check_for_loss(error)
                raise
            finally:
                if not self.connection.in_transaction:
                    self.has_changes = False
                    self._writer.close()

    def _check_for_loss(self, error: BaseException) -> None:
        if isinstance(error, OSError):
            self._unusable = (
                f"The unsaved changes were undone, and {self.path} is as it was last saved. "
                "Load it again, and repeat them."
            )
            cause = error.strerror or str(error).rstrip(".")
            raise OSError(error.errno, f"{cause}. {self._unusable[:-1]}", str(self.path)) from error

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Sees one state of the index throughout."""
        with self._in_use(self.path):
            self.execute("SAVEPOINT reading")
            try:
                yield
            finally:
                if self.connection.in_transaction:
                    self.execute("RELEASE reading")

    def _claim(self, path: Path) -> None:
        if signature(path) is None:
            raise FileNotFoundError(f"{path} has been moved or deleted. Save the index first.")
        sqlite_file.claim(self.connection, path)
        while self._is_stale():
            self._open()
            sqlite_file.claim(self.connection, path)
        self._stamps[path] = self.execute(_STAMP).fetchall()
        schema.complete(self.connection)
        self._writer.enter_context(sqlite_file.journal_locked(path))

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """An error or an interrupt undoes all of the block."""
        with self._in_use(self.path), contextlib.ExitStack() as undoing:
            if self.path is not None and not self.connection.in_transaction:
                undoing.callback(lambda: self.connection.rollback())
                self._claim(self.path)
            self.execute("SAVEPOINT writing")
            undoing.callback(self._undo)
            self["stamp"] = secrets.token_hex(8)
            yield
            undoing.pop_all()
            self.execute("RELEASE writing")
            self.has_changes = self.path is not None

    def _undo(self) -> None:
        if self.connection.in_transaction:
            self.execute("ROLLBACK TO writing")
            self.execute("RELEASE writing")

    def save(self, path: archive.Path) -> None:
        """Commits to the file that is open. Any other file is written whole, and atomically."""
        # The name that it was loaded by still means its file, in any working directory.
        target = self.path if self.path and Path(path) == self._given_path else Path(path).resolve()
        with self._in_use(target):
            found = signature(target)
            is_own = found and self._signature and found.identity == self._signature.identity
            if self.path is None or not (target == self.path or is_own) or found is None:
                self._move_to(target)
                self._given_path = Path(path)
            elif self.connection.in_transaction:
                if not is_own or _saved_stamp(target) != self._stamps[self.path]:
                    raise _changed_meanwhile(target)
                self.connection.commit()

    def _move_to(self, target: Path) -> None:
        if self.path is not None and not self.connection.in_transaction:
            self._stamps[self.path] = self.execute(_STAMP).fetchall()
        self._replace(target)
        if self.path is not None:
            self.path, self.has_changes = target, False
            self._open()

    def backup(self, path: archive.Path) -> None:
        target = Path(path).resolve()
        if target == self.path:
            raise ValueError(f"{path} is the index's own file. Give the copy another name.")
        with self._in_use(target):
            self._replace(target)

    def _replace(self, target: Path) -> None:
        with sqlite_file.held(target):
            if target in self._stamps and _saved_stamp(target) not in (None, self._stamps[target]):
                raise _changed_meanwhile(target)
            self._stamps[target] = self._copy_to(target)

    def _copy_to(self, target: Path) -> list[Any]:
        """Row by row, since SQLite's backup refuses unsaved changes. Gives the copy's stamp."""
        with (
            self.reading(),
            errors_of(target),
            replacing(target) as file,
            contextlib.closing(connect(Path(file.name))) as copy,
        ):
            for setting in ("journal_mode = OFF", "cache_spill = ON", "cache_size = -2000"):
                copy.execute(f"PRAGMA {setting}")
            copy.execute("BEGIN")
            schema.complete(copy, indexes=False)
            for table in schema.tables_in(self.connection):
                rows = self.execute(f"SELECT * FROM {table}")
                marks = ", ".join("?" * len(rows.description))
                copy.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
            schema.complete(copy)
            copy.commit()
            return self.execute(_STAMP).fetchall()

    def close(self) -> None:
        with self._turn:
            self.connection.close()
            self._writer.close()
            self.has_changes, self._unusable = False, "The index cannot be used: it is closed."


def _changed_meanwhile(path: Path) -> OSError:
    return OSError(
        f"{path} has been changed or replaced since this index read or wrote it, and saving would "
        "lose that. Load it again and repeat your changes, or save under another name."
    )
