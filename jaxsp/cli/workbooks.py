"""Excel workbooks, with cells read as they show and written as text."""

import io
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl
from openpyxl.cell.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from jaxsp.cli.delimited import OPENING_LINES
from jaxsp.cli.number_formats import formatted
from jaxsp.linking.tables.cells import shown_text
from jaxsp.linking.tables.headers import is_named, listed

MAX_ROWS, MAX_CHARACTERS = 2**20, 2**15 - 1
MAX_UNPACKED = 2**31
# What XML cannot hold, and text that would be read as the escape of such a character.
_TO_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def _shown(cell: Any, typed: Any) -> str:
    """A formula that was never calculated has only its text."""
    value = cell.value
    if value is None and cell.data_type != "str":  # that type marks a formula whose result is ""
        value = getattr(typed, "text", typed)
    if type(value) in (int, float):
        return formatted(value, cell.number_format) or shown_text(value)
    return unescape(shown_text(value))


def _sheet_rows(values: Any, formulas: Any) -> Iterator[list[str]]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some programs write a size that is too small
    for cells, typed in zip(values.rows, formulas.values, strict=True):
        if any(map(str.strip, row := list(map(_shown, cells, typed)))):
            yield row


def workbook_rows(path: Path, columns: Sequence[str]) -> Iterator[list[str]]:
    """The rows that are not blank, from the header that names ``columns``, on whichever sheet."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise ValueError(f"{path} unpacks to more than 2 GiB. Save it as CSV.")
        books = [openpyxl.load_workbook(path, True, data_only=only) for only in (True, False)]
        found = {}
        for values, formulas in zip(*(book.worksheets for book in books), strict=True):
            rows = _sheet_rows(values, formulas)
            opening = list(itertools.islice(rows, OPENING_LINES))
            named = [sum(is_named(name, row) for name in columns) for row in opening]
            if opening:
                start = named.index(max(named))
                merit = max(named), values.sheet_state == "visible"
                found[values.title] = merit, itertools.chain(opening[start:], rows)
        best = max((merit for merit, _ in found.values()), default=(0, False))
        sheets = [title for title, (merit, _) in found.items() if merit == best]
        if len(sheets) > 1 and best[0] == len(columns):
            raise ValueError(
                f"{path} has these columns on more than one sheet: {listed(sheets)}. "
                "Save the one that you mean as a separate file."
            )
        yield from found[sheets[0]][1] if sheets else ()
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(
            f"{path} is not an xlsx workbook, or is damaged or locked ({error})."
        ) from error


def write_workbook(file: BinaryIO, rows: Iterable[Sequence[Any]], count: int) -> None:
    """Cells are text, None or floats."""
    if count >= MAX_ROWS:
        raise ValueError(f"A sheet cannot hold {count:,} rows. Write CSV or Parquet.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("jaxsp")

    def cell(value: Any, row: int) -> Any:
        if not isinstance(value, str):
            return value
        value = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(value) > MAX_CHARACTERS:
            raise ValueError(
                f"Row {row} of the output has over {MAX_CHARACTERS:,} characters in a cell, "
                "which a sheet cannot hold. Write CSV or Parquet."
            )
        made = WriteOnlyCell(sheet, value)
        made.data_type = "s"  # or text that begins with = would be a formula
        return made

    packed = io.BytesIO()  # if a write fails, openpyxl leaves its archive open on the file
    try:
        for number, row in enumerate(rows):
            sheet.append([cell(value, number) for value in row])
    finally:
        book.save(packed)
    file.write(packed.getvalue())
