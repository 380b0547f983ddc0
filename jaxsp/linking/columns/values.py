"""The values of the compared columns in their one spelling, with each distinct one held once."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxsp.inputs import Reading, RowError, read_strings
from jaxsp.linking.columns import kinds
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.names import Columns, Table
from jaxsp.text.symbols import normalize_all
from jaxsp.text.words import WordPool, checksums

# For each alternative, a hash that candidates must share; 0 where a blocking value is missing.
Blocks = Int[np.ndarray, "rows alternatives"]


@dataclasses.dataclass(frozen=True)
class Column:
    kind: kinds.Kind
    strings: list[Any]  # by length and then text; string 0 is empty
    hashes: Int[np.ndarray, " strings"]
    sizes: Float[np.ndarray, " strings"]  # of numbers and dates; otherwise NaN

    @functools.cached_property
    def pool(self) -> WordPool:
        """Its strings, encoded once for rarity, the search, training and scoring."""
        return WordPool(self.strings)


class Values(NamedTuple):
    """Rows, as their places in each column's strings."""

    columns: list[Column]
    places: Int[np.ndarray, "rows columns"]
    blocks: Blocks

    @classmethod
    def of_texts(
        cls, texts: Sequence[Sequence[str]], column_kinds: Sequence[kinds.Kind], blocks: Blocks
    ) -> "Values":
        """From rows that `texts` gave."""
        read = [
            read_column([[row[k] for row in texts]], kind, [None])
            for k, kind in enumerate(column_kinds)
        ]
        return cls([column for column, _ in read], np.stack([at for _, at in read], axis=1), blocks)

    def texts(self) -> list[list[str]]:
        by_column = zip(self.columns, self.places.T, strict=True)
        return np.stack([np.array(c.strings, object)[at] for c, at in by_column], axis=1).tolist()


def sample_of(texts: Sequence[str]) -> list[str]:
    """Some distinct normalised values, from all through a column."""
    spread = texts[:: 1 + len(texts) // (20 * kinds.SAMPLE)]
    distinct = [text for text in dict.fromkeys(normalize_all(spread)) if text]
    return distinct[:: 1 + len(distinct) // kinds.SAMPLE]


def read_column(
    tables: Sequence[list[str]], kind: kinds.Kind, conventions: Sequence[kinds.Convention]
) -> tuple[Column, Int[np.ndarray, " rows"]]:
    """One column of each table, and the value in each row, with the tables end to end."""
    size_of: dict[Any, float] = {}
    cells: list[str] = []
    for texts, convention in zip(tables, conventions, strict=True):
        if kind != "text":
            distinct = list(set(texts))
            standard = (kinds.standard(text, kind, convention) for text in normalize_all(distinct))
            read = dict(zip(distinct, standard, strict=True))
            size_of.update(read.values())
            texts = [read[text][0] for text in texts]
        cells += texts
    strings: Any
    strings, ids = read_strings(np.array(cells, object), Reading())
    sizes = np.array([size_of.get(text, np.nan) for text in strings] if size_of else np.nan)
    return Column(kind, strings, checksums(strings), np.broadcast_to(sizes, len(strings))), ids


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


def read_values(
    tables: Sequence[Table], columns: Columns, known: Sequence[ColumnFormat] = ()
) -> tuple[Values, list[ColumnFormat]]:
    """The tables end to end, and each column's format. ``known`` has those of the first columns."""
    read, formats = [], []
    for k in range(len(columns.all)):
        texts = [
            [""] * len(frame) if names[k] is None else frame.texts(names[k])
            for frame, names, _ in tables
        ]
        given = known[k] if k < len(known) else None
        samples = [[] if given and given.kind == "text" else sample_of(own) for own in texts]
        found, conventions = kinds.column_format(samples, [table.side for table in tables], given)
        formats.append(found)
        try:
            read.append(read_column(texts, found.kind, conventions))
        except RowError as error:
            starts = np.cumsum([0, *map(len, texts)])
            at = int(np.searchsorted(starts, error.row, "right")) - 1
            where = tables[at].frame.where(error.row - int(starts[at]))
            raise ValueError(
                f"{where}: in column {tables[at].names[k]!r}, {error.problem}"
            ) from None
    return values_of(read, columns), formats
