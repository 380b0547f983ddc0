"""Delimited text files, with every cell kept as it was typed."""

import codecs
import contextlib
import csv
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from jaxsp.linking.tables.headers import is_named, listed

SEPARATORS = ",;\t|"
OPENING_LINES = 100  # among which the header is looked for
_MANY_LINES = 5  # in one cell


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


def delimited_rows(
    path: Path, columns: Sequence[str], encoding: str, separator: str | None
) -> Iterator[list[str]]:
    """The rows that are not blank, from the one that names ``columns``. Any title is skipped."""
    separator = {"tab": "\t", "\\t": "\t"}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"A separator is one character, or the word tab, not {separator!r}.")
    csv.field_size_limit(2**31 - 1)
    with open_text(path, encoding) as file:
        opening = [line.removeprefix("\ufeff") for line in itertools.islice(file, OPENING_LINES)]
        if opening:
            start, separator = _header(opening, columns, separator or SEPARATORS)
            yield from _parse(path, itertools.chain(opening[start:], file), separator)


def _header(lines: list[str], columns: Sequence[str], separators: str) -> tuple[int, str]:
    """The first line, and the separator, with which a record names the most columns."""

    def merit(choice: tuple[int, str]) -> tuple[int, bool, int, int]:
        start, separator = choice
        cells = next(csv.reader(lines[start:], delimiter=separator, skipinitialspace=True))
        named = sum(is_named(name, cells) for name in columns)
        return named, bool(lines[start].strip(f" \r\n{separators}")), -start, len(cells)

    return max(itertools.product(range(len(lines)), separators), key=merit)


def _rows_in(cell: str, separator: str, width: int) -> int:
    """How many further lines it has, if they have the separators of that many rows. Else zero."""
    lines = sum(bool(line.strip()) for line in cell.splitlines()) - 1
    if lines >= _MANY_LINES:
        return lines if cell.count(separator) >= lines * (width - 1) else 0
    # An address has a few lines, but it has a space after each comma.
    bare = len(re.findall(rf"{re.escape(separator)}(?!\s)", cell))
    return lines if bare >= lines * max(width - 1, 1) else 0


def _parse(path: Path, lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    count, last_line, doubtful = 0, 0, []
    try:
        for row in reader:
            spans_lines = reader.line_num > last_line + 1
            if spans_lines and (taken := max(_rows_in(c, separator, len(row)) for c in row)) > 0:
                doubtful.append((count, taken))
            last_line = reader.line_num
            if any(map(str.strip, row)):
                count += 1
                yield row
    except csv.Error as error:
        where = f"row {count} after the header" if count else "the header"
        raise ValueError(
            f"{path}, {where}: {error}. Look for a quote that is never closed; text with a quote "
            'in it goes in quotes, and that quote is written twice, as "".'
        ) from error
    if doubtful:
        (first, taken), others = doubtful[0], [str(row) for row, _ in doubtful[1:]]
        warnings.warn(
            f"{path}, row {first} after the header: a quoted cell runs over {taken + 1:,} lines, "
            "which look like rows. If they are, remove the stray quote."
            + (f" The same goes for the rows {listed(others)}." if others else ""),
            stacklevel=2,
        )
