"""Delimited text files, with every cell kept as it was typed."""

import csv
import dataclasses
import io
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import duckdb

from jaxsp.matching.atomic import replacing

_SEPARATOR = r"[,;\t|]"
_LOOKS_LIKE_A_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*")


@dataclasses.dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]

    def find(self, name: str) -> list[int]:
        """The columns of that name; failing an exact match, in any letter case."""
        exact = [k for k, cell in enumerate(self.header) if cell.strip() == name]
        folded = name.strip().casefold()
        return exact or [k for k, c in enumerate(self.header) if c.strip().casefold() == folded]

    def column(self, name: str) -> list[str]:
        found = self.find(name)
        if len(found) != 1:
            problem = "more than one column" if found else "no column"
            raise ValueError(
                f"{self.path} has {problem} {name!r}. Its columns are {_listed(self.header)}."
            )
        return [row[found[0]] for row in self.rows]


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name if len(name) <= 40 else name[:40] + "…") for name in names[:20])
    return shown + (f" and {len(names) - 20} more" if len(names) > 20 else "")


def read_table(path: Path, columns: Sequence[str], encoding: str) -> Table:
    """Reads from the line that names ``columns``, so a title above it does no harm."""
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Name its encoding, as in --encoding cp1252 or "
            "--encoding utf-16, or save it as CSV in UTF-8."
        ) from error
    except LookupError as error:
        raise ValueError(f"Unknown encoding {encoding!r}.") from error
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    header, *rows = _parse(path, text[_header_start(text, columns) :].lstrip("\n")) or [[]]
    width = len(header)
    table = Table(path, header, [row[:width] + [""] * (width - len(row)) for row in rows])
    for name in columns:
        table.column(name)
    for number, row in enumerate(rows, 1):
        if any(row[width:]):
            raise ValueError(
                f"{path}, row {number} after the header: it has more cells than the header's "
                f"{width}. Put quotes around text that holds the separator."
            )
    return table


def _header_start(text: str, columns: Sequence[str]) -> int:
    """The first of the opening lines that names the most columns."""
    cells = [
        re.compile(rf'(^|{_SEPARATOR})\s*"?\s*{re.escape(name)}\s*"?\s*({_SEPARATOR}|$)', re.I)
        for name in columns
    ]
    lines = text[:100_000].split("\n")
    named = [sum(bool(cell.search(line)) for cell in cells) for line in lines]
    return sum(len(line) + 1 for line in lines[: named.index(max(named))])


def _sniff_separator(header: str) -> str:
    """The header alone shows the separator; cells full of commas could mislead."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        copy = Path(folder, "header.csv")
        copy.write_text(header + "\n", "utf-8")
        query = "select Delimiter from sniff_csv(?, header=false, all_varchar=true, comment='')"
        try:
            return database.execute(query, [str(copy)]).fetchall()[0][0]
        except duckdb.Error as error:
            raise csv.Error("its separator is not clear") from error


def _parse(path: Path, text: str) -> list[list[str]]:
    """The rows that are not blank. DuckDB's own reader drops all that follows an open quote."""
    rows: list[list[str]] = []
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    try:
        separator = _sniff_separator(text.partition("\n")[0])
        reader = csv.reader(
            io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=True
        )
        rows.extend(row for row in reader if any(map(str.strip, row)))
    except csv.Error as error:
        where = f"row {len(rows)} after the header" if rows else "the header"
        raise ValueError(
            f"{path}, {where}: {error}. Look for a quote that is never closed; text with a quote "
            'in it goes in quotes, with its own written twice, as "".'
        ) from error
    return rows


def _as_text_in_a_spreadsheet(cell: str) -> str:
    risky = _LOOKS_LIKE_A_FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return "'" + cell if risky else cell


def write_table(path: Path | None, rows: Iterable[Sequence[str]], exact: bool) -> None:
    """Writes UTF-8 CSV, or TSV if the name says so; without a path, to standard output."""
    text = io.StringIO()
    separator = "\t" if path and path.suffix.lower() == ".tsv" else ","
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerows(rows if exact else (map(_as_text_in_a_spreadsheet, row) for row in rows))
    if path is None:
        sys.stdout.buffer.write(text.getvalue().encode())
        sys.stdout.buffer.flush()
    else:
        with replacing(path) as file:
            file.write(text.getvalue().encode())
