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


def read_any(
    path: Path,
    headers: Sequence[Sequence[str]],
    encoding: str,
    separator: str | None,
    advice: str = "",
) -> "Frame":
    """Reads a table by the first of these lists of columns that its header has."""
    from jaxsp.linking.tables.headers import MissingColumn

    errors = []
    for columns in headers:
        try:
            return read_table(path, columns, encoding, separator)
        except MissingColumn as error:
            errors.append(error)
    raise ValueError(f"{errors[0]} {advice}")


def read_pairs(path: Path, encoding: str) -> "Frame":
    from jaxsp.linking.tables.labels import PAIR_COLUMNS

    return read_table(path, PAIR_COLUMNS, encoding)


def read_truth(path: Path, encoding: str) -> "Frame":
    from jaxsp.linking.tables.labels import PAIR_COLUMNS
    from jaxsp.linking.tables.truth import CLUSTER_COLUMNS

    headers = [PAIR_COLUMNS, *(("id", name) for name in CLUSTER_COLUMNS)]
    advice = "A truth has left_id and right_id, or id and cluster."
    return read_any(path, headers, encoding, None, advice)
