"""Excel workbooks, with cells read as they show and written as text."""

import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

from jaxsp.cli.delimited import OPENING_LINES
from jaxsp.linking.tables.frames import cell_text, listed, positions_of

MAX_ROWS, MAX_CHARACTERS = 2**20, 2**15 - 1
MAX_UNPACKED = 2**31


def _shown(cell: Any, typed: Any) -> str:
    """A formula that was never calculated has only its text."""
    value = typed if cell.value is None else cell.value
    if type(value) in (int, float) and (form := re.fullmatch(r"(0+)(\.0+)?", cell.number_format)):
        padded = f"{value:0{len(form[0])}.{max(len(form[2] or '') - 1, 0)}f}"
        return padded if float(padded) == value else str(value)
    text = cell_text(value)
    return str(value) if text is None else text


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
            named = [sum(bool(positions_of(name, row)) for name in columns) for row in opening]
            if opening:
                start = named.index(max(named))
                found[values.title] = max(named), itertools.chain(opening[start:], rows)
        most = max((count for count, _ in found.values()), default=0)
        sheets = [title for title, (count, _) in found.items() if count == most]
        if len(sheets) > 1 and most == len(columns):
            raise ValueError(
                f"{path} has these columns on more than one sheet: {listed(sheets)}. "
                "Save the one that you mean as a file of its own."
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
        if len(value) > MAX_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(value):
            raise ValueError(
                f"Row {row} of the output has a control character or over {MAX_CHARACTERS:,} "
                "characters in a cell, which a sheet cannot hold. Write CSV or Parquet."
            )
        made = WriteOnlyCell(sheet, value)
        made.data_type = "s"  # or text that begins with = would be a formula
        return made

    try:
        for number, row in enumerate(rows):
            sheet.append([cell(value, number) for value in row])
    finally:
        book.save(file)
