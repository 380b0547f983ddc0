"""A table to a file, whose format is known from its name."""

import codecs
import contextlib
import csv
import json
import math
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from jaxsp._io.atomic import replacing
from jaxsp._io.inputs import string_cells
from jaxsp.cli.reading import JSON_LINES, PARQUET
from jaxsp.linking.columns.numbers import read_coordinates, read_number
from jaxsp.linking.tables.arrow import is_list
from jaxsp.linking.tables.cells import cell_text
from jaxsp.linking.tables.headers import distinct_names

_LOOKS_LIKE_A_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Signs alone, or a phone number, whose spaces no formula allows.
_NO_FORMULA = re.compile(r"[ +-]*|\+\d+ [\d(][\d ().-]*")
_PLAIN_NUMBER = re.compile(r"[+-][\d.,]+(e[+-]?\d+)?")
_CELL_OR_NAME = re.compile(r"[ +-]*[a-z]")  # as in -usd5
_ROUNDED = ("probability", "cost")


def _as_text_in_a_spreadsheet(cell: str) -> str:
    if not _LOOKS_LIKE_A_FORMULA.match(cell):
        return cell
    text = cell.strip(" ").lower()
    is_number = read_number(text, False) and not _CELL_OR_NAME.match(text)
    is_place = "," in text and read_coordinates(text)
    is_safe = is_number or is_place or _NO_FORMULA.fullmatch(text) or _PLAIN_NUMBER.fullmatch(text)
    return cell if is_safe else "'" + cell


def _text(value: Any) -> str:
    text = cell_text(value)
    return json.dumps(value, ensure_ascii=False, default=str) if text is None else text


def _plain(name: str, column: pa.Array, as_text: bool, exact: bool) -> list[Any]:
    """Text; or, unless ``as_text``, None and the numbers that a double can hold."""
    if as_text and pa.types.is_integer(column.type):
        return column.cast(pa.string()).fill_null("").to_pylist()
    cells = string_cells(column).tolist()
    if name in _ROUNDED and pa.types.is_floating(column.type):
        cells = [cell and float(f"{cell:.6g}") for cell in cells]

    def plain(cell: Any) -> Any:
        number = isinstance(cell, int | float) and math.isfinite(cell) and abs(cell) < 1e15
        return cell if not as_text and (cell is None or number) else _text(cell)

    cells = cells if set(map(type, cells)) <= {str} else list(map(plain, cells))
    risky = as_text and not exact and any(map(_LOOKS_LIKE_A_FORMULA.match, cells))
    return list(map(_as_text_in_a_spreadsheet, cells)) if risky else cells


def _rows(table: pa.Table, as_text: bool, exact: bool = True) -> Iterator[Sequence[Any]]:
    """The header, and then the rest."""
    yield _plain("", pa.array(table.column_names), as_text, exact)
    for batch in table.to_batches(20_000):
        named = zip(table.column_names, batch.columns, strict=True)
        yield from zip(*(_plain(*one, as_text, exact) for one in named), strict=True)


def _json_lines(table: pa.Table) -> Iterator[str]:
    """A list stays one, so that it is read again as alternatives."""
    rows, are_lists = _rows(table, as_text=False), list(map(is_list, table.schema.types))
    names = distinct_names(next(rows))
    for row in rows:
        cells = (
            json.loads(cell) if cell and listed else cell
            for cell, listed in zip(row, are_lists, strict=True)
        )
        yield json.dumps(dict(zip(names, cells, strict=True)), ensure_ascii=False) + "\n"


def write_table(path: Path | None, table: pa.Table, exact: bool) -> None:
    """All at once or not at all. Without a path, as CSV to standard output."""
    suffix = path.suffix.lower() if path else ""
    with replacing(path) if path else contextlib.nullcontext(sys.stdout.buffer) as file:
        text = codecs.getwriter("utf-8")(file)
        if suffix in PARQUET:
            import pyarrow.parquet

            pyarrow.parquet.write_table(
                table.rename_columns(distinct_names(table.column_names)), file
            )
        elif suffix == ".xlsx":
            from jaxsp.cli.workbooks import write_workbook

            write_workbook(file, _rows(table, as_text=False), len(table))
        elif suffix in JSON_LINES:
            for line in _json_lines(table):
                text.write(line)
        else:
            # With "\n" alone as the line ending, Python before 3.13 leaves a lone "\r" unquoted.
            writer = csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",")
            writer.writerows(_rows(table, True, exact))
        file.flush()
