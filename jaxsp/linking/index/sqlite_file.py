"""An SQLite file: connecting to it, being its only writer, and what its errors mean."""

import contextlib
import errno
import os
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from jaxsp._io.archive import ModelFileError

WAIT_SECONDS = 60  # for a save and the searches of other processes to take turns
# SQLite reports a full disk as such, but a quota or a limit on a file's size as a failed write.
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
_SETTINGS = (
    "trusted_schema = OFF",
    "secure_delete = ON",
    "cache_spill = OFF",  # unsaved changes in the file would lock other processes' searches out
    "cache_size = -200000",  # kB, at most. Adding 1,000 rows to a million reads about half of it
    "temp_store = MEMORY",  # where the pages to undo a failed change are kept
)


class Signature(NamedTuple):
    """What changes when a file is replaced, and what changes when it is written."""

    identity: tuple[int, int]
    contents: tuple[int, int]


def signature(path: Path) -> Signature | None:
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return None
    return Signature((found.st_dev, found.st_ino), (found.st_size, found.st_mtime_ns))


def address_of(path: PurePath) -> str:
    """SQLite takes no host in a URI, so a UNC path keeps its server in the URI's path."""
    rest = path.as_uri().removeprefix("file://")
    return f"file://{rest if rest.startswith('/') else '//' + rest}?mode=rw"


def connect(path: Path | None) -> sqlite3.Connection:
    address = ":memory:" if path is None else address_of(path.resolve())
    connection = sqlite3.connect(
        address, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    for setting in _SETTINGS:
        with contextlib.suppress(sqlite3.DatabaseError):  # its first real use will say the same
            connection.execute(f"PRAGMA {setting}")
    return connection


def _another_writer(path: Path) -> BlockingIOError:
    return BlockingIOError(
        f"Another writer is changing {path}. Try again when it has saved or closed the index."
    )


@contextlib.contextmanager
def journal_locked(path: Path) -> Iterator[None]:
    """A second lock for the writer, on the journal that its first change creates.

    POSIX drops SQLite's lock when the process closes any handle to the file, as copying it does.
    A lock by ``flock`` belongs to its own handle. On Windows, so does SQLite's.
    """
    with contextlib.ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            try:
                journal = held.enter_context(open(f"{path}-journal", "rb"))
                fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise _another_writer(path) from None
            except FileNotFoundError:
                pass
        yield


def claim(connection: sqlite3.Connection, path: Path) -> None:
    """Begins a transaction as the file's only writer, without waiting for another."""
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        connection.execute("BEGIN IMMEDIATE")
        with journal_locked(path):
            pass
    except BlockingIOError:
        connection.rollback()
        raise
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise _another_writer(path) from None
    finally:
        connection.execute(f"PRAGMA busy_timeout = {1000 * WAIT_SECONDS}")


@contextlib.contextmanager
def held(path: Path) -> Iterator[None]:
    """Keeps writers from a file that is to be replaced. This also clears a killed one's journal."""
    with contextlib.ExitStack() as opened:
        if os.path.isfile(path):
            connection = opened.enter_context(contextlib.closing(connect(path)))
            with contextlib.suppress(sqlite3.DatabaseError):  # it is no database, so has no writer
                claim(connection, path)
        yield


@contextlib.contextmanager
def errors_of(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.ProgrammingError as error:
        raise ValueError(f"The index cannot be used: {error}") from error
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode in _NO_ROOM:
            cause = "The disk is full or failing, or a quota or a limit on file size was reached"
            raise OSError(errno.ENOSPC, cause, str(path or "the index")) from error
        raise OSError(f"Cannot use {path or 'the index'}: {error}.") from error
    except sqlite3.DatabaseError as error:
        foreign = error.sqlite_errorcode == sqlite3.SQLITE_NOTADB
        problem = "not a jaxsp index" if foreign else f"damaged ({error})"
        raise ModelFileError(f"{path} is {problem}.") from error
