"""Reading and writing tables, with Arrow imported only then. So ``--help`` answers at once."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxsp.linking.tables.frames import Frame


def read_table(
    path: Path, columns: Sequence[str], encoding: str, separator: str | None = None
) -> "Frame":
    from jaxsp.cli import reading

    return reading.read_table(path, columns, encoding, separator)


def write_table(path: Path | None, table: Any, exact: bool) -> None:
    from jaxsp.cli import writing

    writing.write_table(path, table, exact)
