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
    rows: list[tuple[str, ...]]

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
    header, *rows = _parse(path, text[_header_start(text, columns) :].lstrip("\n"))
    width = max((k + 1 for k, name in enumerate(header) if name is not None), default=1)
    rows = [row for row in rows if any(cell and cell.strip() for cell in row)]
    table = Table(
        path,
        [name or "" for name in header[:width]],
        [tuple(cell or "" for cell in row[:width]) for row in rows],
    )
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


def _parse(path: Path, text: str) -> list[tuple[str | None, ...]]:
    """Cells by row, with None where a row is shorter than the longest."""
    fixed = "header=false, skip=0, all_varchar=true, comment='', quote='\"', escape='\"'"
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        copy = Path(folder, "table.csv")
        try:
            # The header alone shows the separator; cells full of commas could mislead.
            copy.write_text(text.partition("\n")[0] + "\n", "utf-8")
            query = f"select Delimiter from sniff_csv(?, {fixed})"
            ((separator,),) = database.execute(query, [str(copy)]).fetchall()
            copy.write_text(text, "utf-8")
            query = (
                f"from read_csv(?, {fixed}, delim=?, nullstr=?, null_padding=true, "
                "parallel=false, sample_size=-1)"
            )
            return database.execute(query, [str(copy), separator, "\uffff"]).fetchall()
        except duckdb.Error as error:
            line = re.search(r"Line: (\d+)", str(error))
            where = f" near row {int(line[1]) - 1} after the header" if line else ""
            raise ValueError(
                f"{path} cannot be read as a table{where}. Look for a quote that is never "
                'closed; a quote inside quoted text is written twice, as "".'
            ) from error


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
