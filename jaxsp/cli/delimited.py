"""Delimited text files, with every cell kept as it was typed."""

import codecs
import contextlib
import csv
import itertools
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import duckdb

_SEPARATOR = r"[,;\t|]"
OPENING_LINES = 100  # among which the header is looked for


@contextlib.contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        codecs.lookup(encoding)
    except LookupError as error:
        raise ValueError(f"Unknown encoding {encoding!r}.") from error
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Name its encoding, as in --encoding cp1252 or "
            "--encoding utf-16, or save it as CSV in UTF-8."
        ) from error


def delimited_rows(path: Path, columns: Sequence[str], encoding: str) -> Iterator[list[str]]:
    """The rows that are not blank, from the line that names ``columns``: a title does no harm."""
    with open_text(path, encoding) as file:
        opening = [line.removeprefix("\ufeff") for line in itertools.islice(file, OPENING_LINES)]
        if opening := opening[_header_line(opening, columns) :]:
            yield from _parse(path, opening[0], itertools.chain(opening, file))


def _header_line(lines: list[str], columns: Sequence[str]) -> int:
    """The first of the opening lines that names the most columns."""
    cells = [
        re.compile(rf'(^|{_SEPARATOR})\s*"?\s*{re.escape(name)}\s*"?\s*({_SEPARATOR}|$)', re.I)
        for name in columns
    ]
    named = [sum(bool(cell.search(line)) for cell in cells) - line.isspace() for line in lines]
    return named.index(max(named)) if lines else 0


def _sniff_separator(header: str) -> str:
    """The header alone shows the separator; cells full of commas could mislead."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        copy = Path(folder, "header.csv")
        copy.write_text(header.rstrip("\r\n") + "\n", "utf-8")
        query = "select Delimiter from sniff_csv(?, header=false, all_varchar=true, comment='')"
        try:
            return database.execute(query, [str(copy)]).fetchall()[0][0]
        except duckdb.Error as error:
            raise csv.Error("its separator is not clear") from error


def _parse(path: Path, header: str, lines: Iterator[str]) -> Iterator[list[str]]:
    """Python's parser, because DuckDB's drops all that follows an open quote."""
    count = 0
    csv.field_size_limit(2**31 - 1)
    try:
        separator = _sniff_separator(header) if header.strip() else ","
        for row in csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True):
            if any(map(str.strip, row)):
                count += 1
                yield row
    except csv.Error as error:
        where = f"row {count} after the header" if count else "the header"
        raise ValueError(
            f"{path}, {where}: {error}. Look for a quote that is never closed; text with a quote "
            'in it goes in quotes, with its own written twice, as "".'
        ) from error
