"""One column's values in their standard spelling, each distinct one held once."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Inexact, Int

from jaxsp._io.inputs import Reading, read_strings
from jaxsp.linking.columns import dates, kinds, missing
from jaxsp.linking.columns.amounts import with_standard_amounts
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.numbers import with_plain_digits
from jaxsp.linking.columns.statements import Initials, Statements, initials_of, statements_of
from jaxsp.text.scripts import scripts_of
from jaxsp.text.symbols import normalize_all
from jaxsp.text.words import WordPool, checksums


@dataclasses.dataclass(frozen=True)
class Column:
    format: ColumnFormat
    strings: list[Any]  # by length and then text; string 0 is empty
    hashes: Int[np.ndarray, " strings"]
    sizes: Inexact[np.ndarray, " strings"]  # of numbers, dates and coordinates; otherwise NaN

    @property
    def kind(self) -> kinds.Kind:
        return self.format.kind

    @functools.cached_property
    def pool(self) -> WordPool:
        """Its strings, encoded once for rarity, the search, training and scoring."""
        return WordPool(self.strings)

    @functools.cached_property
    def scripts(self) -> tuple[list[str], Int[np.ndarray, " strings"]]:
        return scripts_of(self.strings)

    @functools.cached_property
    def statements(self) -> Statements:
        return statements_of(self.pool)

    @functools.cached_property
    def initials(self) -> Initials:
        return initials_of(self.pool)

    @functools.cached_property
    def date_parts(self) -> Int[np.ndarray, "strings 3"]:
        return dates.parts_of(self.strings)


def in_order(columns: Sequence[Column]) -> list[int]:
    """The columns' places, by rank."""
    return sorted(range(len(columns)), key=lambda k: columns[k].format.rank)


def sample_of(texts: Sequence[str]) -> list[str]:
    """Some distinct normalised values. They are chosen by hash, so the rows' order is no matter."""
    ignored, distinct = {"", *missing.ALWAYS, *missing.IF_REPEATED}, list(set(texts))
    chosen = np.argsort(checksums(distinct))[: kinds.SAMPLE]
    values = set(normalize_all([distinct[k] for k in chosen.tolist()])) - ignored
    return list(map(with_plain_digits, sorted(values)))


def column_of(
    cells: list[str], format: ColumnFormat, size_of: dict[str, complex] | None = None
) -> tuple[Column, Int[np.ndarray, " rows"]]:
    """From cells that are in their standard spelling."""
    strings: Any
    strings, ids = read_strings(np.array(cells, object), Reading())
    sizes = np.full(len(strings), np.nan, np.float32)
    if format.kind in kinds.MEASURED:
        size_of = size_of or {text: kinds.in_format(text, format)[1] for text in strings}
        sizes = np.array([size_of.get(text, np.nan) for text in strings])
    return Column(format, strings, checksums(strings), sizes), ids


def joined_columns(columns: Sequence[Column]) -> tuple[Column, list[Int[np.ndarray, " strings"]]]:
    """One column of all their strings, and where each one's strings are in it."""
    strings = [text for one in columns for text in one.strings]
    column, ids = column_of(strings, columns[0].format)
    return column, np.split(ids, np.cumsum([len(one.strings) for one in columns])[:-1])


def read_column(
    tables: Sequence[list[str]], format: ColumnFormat, conventions: Sequence[kinds.Convention]
) -> tuple[Column, Int[np.ndarray, " rows"]]:
    """One column of each table, and the value in each row, with the tables end to end."""
    size_of: dict[str, complex] = {}
    cells: list[str] = []
    for texts, convention in zip(tables, conventions, strict=True):
        if format.kind != "text":
            distinct = list(set(texts))
            standard = (kinds.in_format(t, format, convention) for t in normalize_all(distinct))
            read = dict(zip(distinct, standard, strict=True))
            size_of.update(read.values())
            texts = [read[text][0] for text in texts]
        elif not format.legacy:
            texts = list(map(with_standard_amounts, texts))
        cells += texts
    return column_of(cells, format, size_of)


def hashed_with(
    hashes: Int[np.ndarray, " rows"], column: Column, ids: Int[np.ndarray, " rows"]
) -> Int[np.ndarray, " rows"]:
    """Mixes each row's value into its 63-bit hash. A missing value makes it zero for good."""
    second = checksums([text[::-1] for text in column.strings]).astype(np.int64)
    mixed = hashes * 0x2545F4914F6CDD1D + (second << 32 | column.hashes)[ids]
    return np.where((ids > 0) & (hashes > 0), np.maximum(mixed & 2**63 - 1, 1), 0)
