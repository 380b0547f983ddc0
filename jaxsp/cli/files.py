"""The flags for files that commands read and write.

Arrow is imported only when a file is opened, so that ``--help`` answers at once.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from jaxsp.linking.tables.frames import Frame


@dataclasses.dataclass
class Reader:
    encoding: Annotated[str, typer.Option(help="The encoding of text files that are read.")] = (
        "utf-8"
    )
    separator: Annotated[
        str | None,
        typer.Option(
            help="The separator in the tables that are read: one character, or tab.",
            show_default="the one under which the header names the columns",
        ),
    ] = None

    def read(self, path: Path, *headers: Sequence[str], advice: str = "") -> "Frame":
        """Reads a table that has all the columns of one of the headers, tried in turn."""
        from jaxsp.cli.reading import read_table
        from jaxsp.linking.tables.headers import MissingColumn

        errors, named = [], [name for columns in headers for name in columns]
        for columns in headers:
            try:
                return read_table(path, columns, self.encoding, self.separator, named)
            except MissingColumn as error:
                errors.append(error)
        raise ValueError(f"{errors[0]} {advice}")

    def read_pairs(self, path: Path) -> "Frame":
        """A file of ids need not have the tables' separator."""
        from jaxsp.linking.tables.labels import PAIR_COLUMNS

        return Reader(self.encoding).read(path, PAIR_COLUMNS)

    def read_truth(self, path: Path) -> "Frame":
        from jaxsp.linking.tables.labels import PAIR_COLUMNS
        from jaxsp.linking.tables.truth import CLUSTER_COLUMNS

        headers = [PAIR_COLUMNS, *(("id", name) for name in CLUSTER_COLUMNS)]
        advice = "A truth has left_id and right_id, or id and cluster."
        return Reader(self.encoding).read(path, *headers, advice=advice)


@dataclasses.dataclass
class Writer:
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="The file to write: .csv, .tsv, .parquet, .jsonl or .xlsx.",
            show_default="print CSV",
        ),
    ] = None
    exact: Annotated[
        bool,
        typer.Option("--exact", help="Put no ' before CSV cells that a spreadsheet would run."),
    ] = False

    def write(self, table: Any, path: Path | None = None) -> None:
        """Writes to the output, unless another path is given."""
        from jaxsp.cli.writing import write_table

        write_table(path or self.output, table, self.exact)
