"""The values of the compared columns in their standard spelling, each distinct one held once."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Inexact, Int

from jaxsp._io.inputs import Reading, RowError, read_strings
from jaxsp.linking.columns import kinds, missing
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.knowledge import NO_KNOWLEDGE, Knowledge
from jaxsp.linking.columns.names import Columns, Table
from jaxsp.text.scripts import scripts_of
from jaxsp.text.symbols import normalize_all
from jaxsp.text.words import WordPool, checksums

# For each alternative, a hash that candidates must share; 0 where a blocking value is missing.
Blocks = Int[np.ndarray, "rows alternatives"]


@dataclasses.dataclass(frozen=True)
class Column:
    kind: kinds.Kind
    strings: list[Any]  # by length and then text; string 0 is empty
    hashes: Int[np.ndarray, " strings"]
    sizes: Inexact[np.ndarray, " strings"]  # of numbers, dates and coordinates; otherwise NaN

    @functools.cached_property
    def pool(self) -> WordPool:
        """Its strings, encoded once for rarity, the search, training and scoring."""
        return WordPool(self.strings)

    @functools.cached_property
    def scripts(self) -> tuple[list[str], Int[np.ndarray, " strings"]]:
        return scripts_of(self.strings)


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
    def from_json(cls, contents: Iterable[str], column_kinds: Sequence[kinds.Kind]) -> "Values":
        rows = json.loads(f"[{','.join(contents)}]")
        columns, places = [], []
        for k, kind in enumerate(column_kinds):
            column, ids = _column_of([texts[k] for texts, _ in rows], kind)
            columns.append(column)
            places.append(ids)
        blocks = np.array([blocks for _, blocks in rows] or np.zeros((0, 1)), np.int64)
        return cls(columns, np.stack(places, axis=1), blocks)

    def take(self, rows: Any) -> "Values":
        return Values(self.columns, self.places[rows], self.blocks[rows])


def sample_of(texts: Sequence[str]) -> list[str]:
    """Some distinct normalised values, from all through a column."""
    ignored = {"", *missing.ALWAYS, *missing.IF_REPEATED}
    spread = texts[:: 1 + len(texts) // (20 * kinds.SAMPLE)]
    distinct = [text for text in dict.fromkeys(normalize_all(spread)) if text not in ignored]
    return distinct[:: 1 + len(distinct) // kinds.SAMPLE]


def _column_of(
    cells: list[str], kind: kinds.Kind, size_of: dict[str, complex] | None = None
) -> tuple[Column, Int[np.ndarray, " rows"]]:
    """From cells that are in their standard spelling."""
    strings: Any
    strings, ids = read_strings(np.array(cells, object), Reading())
    sizes = np.broadcast_to(np.nan, len(strings))
    if kind in kinds.MEASURED:
        size_of = size_of or {text: kinds.standard(text, kind)[1] for text in strings}
        sizes = np.array([size_of.get(text, np.nan) for text in strings])
    return Column(kind, strings, checksums(strings), sizes), ids


def joined_columns(columns: Sequence[Column]) -> tuple[Column, list[Int[np.ndarray, " strings"]]]:
    """One column of all their strings, and where each one's strings are in it."""
    column, ids = _column_of([text for one in columns for text in one.strings], columns[0].kind)
    return column, np.split(ids, np.cumsum([len(one.strings) for one in columns])[:-1])


def read_column(
    tables: Sequence[list[str]], kind: kinds.Kind, conventions: Sequence[kinds.Convention]
) -> tuple[Column, Int[np.ndarray, " rows"]]:
    """One column of each table, and the value in each row, with the tables end to end."""
    size_of: dict[str, complex] = {}
    cells: list[str] = []
    for texts, convention in zip(tables, conventions, strict=True):
        if kind != "text":
            distinct = list(set(texts))
            standard = (kinds.standard(text, kind, convention) for text in normalize_all(distinct))
            read = dict(zip(distinct, standard, strict=True))
            size_of.update(read.values())
            texts = [read[text][0] for text in texts]
        cells += texts
    return _column_of(cells, kind, size_of)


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
        return *read_column(texts, found.kind, conventions), found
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
    return values_of(read, columns), formats
