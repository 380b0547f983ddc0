"""The values of the compared columns in their standard spelling, each distinct one held once."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Inexact, Int

from jaxsp._io.inputs import Reading, RowError, read_strings
from jaxsp.linking.columns import dates, kinds, missing
from jaxsp.linking.columns.amounts import with_standard_amounts
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.knowledge import NO_KNOWLEDGE, Knowledge
from jaxsp.linking.columns.names import Columns, Table
from jaxsp.linking.columns.statements import Statements, statements_of
from jaxsp.text.scripts import scripts_of
from jaxsp.text.symbols import normalize_all
from jaxsp.text.words import WordPool, checksums

# For each alternative, a hash that candidates must share; 0 where a blocking value is missing.
Blocks = Int[np.ndarray, "rows alternatives"]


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
    def date_parts(self) -> Int[np.ndarray, "strings 3"]:
        return dates.parts_of(self.strings)


def in_order(columns: Sequence[Column]) -> list[int]:
    """The columns' places, by rank."""
    return sorted(range(len(columns)), key=lambda k: columns[k].format.rank)


class Values(NamedTuple):
    """Rows, as their places in each column's strings."""

    columns: list[Column]
    places: Int[np.ndarray, "rows columns"]
    blocks: Blocks

    def to_json(self) -> list[str]:
        """Each row's values and blocks, as a saved index stores them and Spark sends them."""
        by_column = zip(self.columns, self.places.T, strict=True)
        texts = np.stack([np.array(c.strings, object)[at] for c, at in by_column], axis=1)
        return list(map(json.dumps, zip(texts.tolist(), self.blocks.tolist(), strict=True)))

    @classmethod
    def from_json(cls, contents: Iterable[str], formats: Sequence[ColumnFormat]) -> "Values":
        rows = json.loads(f"[{','.join(contents)}]")
        columns, places = [], []
        for k, format in enumerate(formats):
            column, ids = _column_of([texts[k] for texts, _ in rows], format)
            columns.append(column)
            places.append(ids)
        blocks = np.array([blocks for _, blocks in rows] or np.zeros((0, 1)), np.int64)
        return cls(columns, np.stack(places, axis=1), blocks)

    def take(self, rows: Any) -> "Values":
        return Values(self.columns, self.places[rows], self.blocks[rows])


def sample_of(texts: Sequence[str]) -> list[str]:
    """Some distinct normalised values. They are chosen by hash, so the rows' order is no matter."""
    ignored, distinct = {"", *missing.ALWAYS, *missing.IF_REPEATED}, list(set(texts))
    chosen = np.argsort(checksums(distinct))[: kinds.SAMPLE]
    return sorted(set(normalize_all([distinct[k] for k in chosen.tolist()])) - ignored)


def _column_of(
    cells: list[str], format: ColumnFormat, size_of: dict[str, complex] | None = None
) -> tuple[Column, Int[np.ndarray, " rows"]]:
    """From cells that are in their standard spelling."""
    strings: Any
    strings, ids = read_strings(np.array(cells, object), Reading())
    sizes = np.broadcast_to(np.nan, len(strings))
    if format.kind in kinds.MEASURED:
        size_of = size_of or {text: kinds.in_format(text, format)[1] for text in strings}
        sizes = np.array([size_of.get(text, np.nan) for text in strings])
    return Column(format, strings, checksums(strings), sizes), ids


def joined_columns(columns: Sequence[Column]) -> tuple[Column, list[Int[np.ndarray, " strings"]]]:
    """One column of all their strings, and where each one's strings are in it."""
    strings = [text for one in columns for text in one.strings]
    column, ids = _column_of(strings, columns[0].format)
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
    return _column_of(cells, format, size_of)


def values_of(read: Sequence[tuple[Column, np.ndarray]], columns: Columns) -> Values:
    """From `read_column`'s result for each of ``columns.all``."""
    compared, blocking = read[: len(columns.on)], read[len(columns.on) :]
    required, alternatives = blocking[: len(columns.block)], blocking[len(columns.block) :]
    places = np.stack([at for _, at in compared], axis=1)
    choices = [[*required, one] for one in alternatives] or [list(required)]
    blocks = [_block_numbers(choice, len(places), k) for k, choice in enumerate(choices)]
    return Values([column for column, _ in compared], places, np.stack(blocks, axis=1))


def _block_numbers(
    columns: Sequence[tuple[Column, np.ndarray]], rows: int, seed: int
) -> np.ndarray:
    """A 63-bit hash of the blocking columns' values."""
    blocks = np.full(rows, 1 + seed, np.int64)
    for column, ids in columns:
        second = checksums([text[::-1] for text in column.strings]).astype(np.int64)
        mixed = blocks * 0x2545F4914F6CDD1D + (second << 32 | column.hashes)[ids]
        blocks = np.where((ids > 0) & (blocks > 0), np.maximum(mixed & 2**63 - 1, 1), 0)
    return blocks


def _column_with_rows(
    tables: Sequence[Table], k: int, known: ColumnFormat | None
) -> tuple[Column, np.ndarray, ColumnFormat]:
    texts = [
        [""] * len(frame) if names[k] is None else frame.texts(names[k])
        for frame, names, _ in tables
    ]
    samples = [sample_of(cells) if needs_sample(known) else [] for cells in texts]
    found, conventions = kinds.column_format(samples, [table.side for table in tables], known)
    try:
        return *read_column(texts, found, conventions), found
    except RowError as error:
        starts = np.cumsum([0, *map(len, texts)])
        at = int(np.searchsorted(starts, error.row, "right")) - 1
        where = tables[at].frame.where(error.row - int(starts[at]))
        raise ValueError(f"{where}: in column {tables[at].names[k]!r}, {error.problem}") from None


def needs_sample(known: ColumnFormat | None) -> bool:
    """Whether a column's kind, or its way of writing dates or numbers, must be guessed."""
    return known is None or known.kind in ("date", "number")


def read_values(
    tables: Sequence[Table],
    columns: Columns,
    saved: Sequence[ColumnFormat] = (),
    knowledge: Knowledge = NO_KNOWLEDGE,
) -> tuple[Values, list[ColumnFormat]]:
    """The tables end to end, and each column's format. ``saved`` has those of the first columns."""
    read, formats = [], []
    for k in range(len(columns.all)):
        said = ColumnFormat(knowledge.kinds[k]) if k in knowledge.kinds else None
        column, ids, found = _column_with_rows(tables, k, saved[k] if k < len(saved) else said)
        found = expected = missing.with_markers(found, knowledge.missing.get(k, ()))
        if len(saved) <= k < len(columns.on):
            found = missing.with_markers(found, missing.common_markers(column.strings, ids))
        absent = missing.are_missing(column.strings, found)[ids]
        if found != expected:
            unasked = ids[absent & ~missing.are_missing(column.strings, expected)[ids]]
            values = [column.strings[at] for at in np.unique(unasked)]
            missing.report_missing(columns.compared_names[k], values, len(unasked))
        read.append((column, ids * ~absent))
        formats.append(found)
    if not saved:
        for rank, k in enumerate(_most_distinct_first(read, columns.compared_names)):
            formats[k] = formats[k]._replace(rank=rank)
    read = [
        (dataclasses.replace(column, format=format), ids)
        for (column, ids), format in zip(read, formats, strict=True)
    ]
    return values_of(read, columns), formats


def _most_distinct_first(read: Sequence[tuple[Column, np.ndarray]], names: list[str]) -> list[int]:
    return sorted(range(len(names)), key=lambda k: (-len(read[k][0].strings), names[k]))
