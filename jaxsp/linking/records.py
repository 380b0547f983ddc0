"""The compared columns of one or two tables, with each distinct value and record held once."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxsp.linking import kinds
from jaxsp.linking.frames import Frame
from jaxsp.matching.inputs import Reading, RowError, read_strings
from jaxsp.text.symbols import normalize_all
from jaxsp.text.words import WordPool, checksums

Pairs = Int[np.ndarray, "pairs 2"]
ColumnNames = tuple[Any, Any]  # in the left table and in the right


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


@dataclasses.dataclass(frozen=True)
class Records:
    """The left table's records come first. A pair is two record numbers, the lower first.

    Attributes:
        values: Each record's place in each column's strings.
        blocks: A number that candidates must share; 0 where a blocking column is missing.
        of_row: For each table, the record of each row.
    """

    columns: list[Column]
    values: Int[np.ndarray, "records columns"]
    blocks: Int[np.ndarray, " records"]
    of_row: list[Int[np.ndarray, " rows"]]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def one_table(self) -> bool:
        return len(self.of_row) == 1

    @property
    def left(self) -> range:
        return range(self.of_row[0].max(initial=-1) + 1)

    @property
    def right(self) -> range:
        return self.left if self.one_table else range(len(self.left), len(self))

    def pairs_of(self, rows: Pairs) -> Pairs:
        return np.sort(np.stack([self.of_row[0][rows[:, 0]], self.of_row[-1][rows[:, 1]]], 1), 1)

    def first_rows(self) -> Int[np.ndarray, " records"]:
        return np.concatenate([np.unique(found, return_index=True)[1] for found in self.of_row])


def pair_keys(pairs: Pairs) -> Int[np.ndarray, " pairs"]:
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


def is_among(pairs: Pairs, others: Pairs) -> Bool[np.ndarray, " pairs"]:
    """Several times faster than ``np.isin`` on their keys."""
    keys, sought = np.sort(pair_keys(others)), pair_keys(pairs)
    return np.append(keys, -1)[np.searchsorted(keys, sought)] == sought


def unordered(pairs: Pairs) -> Pairs:
    """The lower number first."""
    return np.stack([np.minimum(*pairs.T), np.maximum(*pairs.T)], axis=1)


def distinct_pairs(pairs: Pairs) -> tuple[Pairs, Int[np.ndarray, " pairs"]]:
    """Sorted, and where each of those given is among them."""
    keys, places = np.unique(pair_keys(pairs), return_inverse=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1).astype(np.int32), places


def column_names(on: Any) -> list[ColumnNames]:
    """From a name, a list of names and (left, right) pairs, or a mapping of left to right."""
    items = on.items() if isinstance(on, Mapping) else on if isinstance(on, list | tuple) else [on]
    names = [tuple(item) if isinstance(item, list | tuple) else (item, item) for item in items]
    if any(len(pair) != 2 for pair in names):
        raise ValueError(f"Name a column once, or once for each table, not as in {on!r}.")
    return [] if on is None else list(dict.fromkeys(names))  # type: ignore[arg-type]


def sample_of(texts: Sequence[str]) -> list[str]:
    """Some distinct normalised values, from all through a column."""
    spread = texts[:: 1 + len(texts) // (20 * kinds.SAMPLE)]
    distinct = [text for text in dict.fromkeys(normalize_all(spread)) if text]
    return distinct[:: 1 + len(distinct) // kinds.SAMPLE]


def read_column(
    sides: Sequence[list[str]], kind: kinds.Kind, habits: Sequence[bool]
) -> tuple[Column, Int[np.ndarray, " rows"]]:
    """One column of each table, and the value in each row, with the tables end to end."""
    size_of: dict[Any, float] = {}
    cells: list[str] = []
    for texts, habit in zip(sides, habits, strict=True):
        if kind != "text":
            distinct = list(set(texts))
            standard = (kinds.standard(text, kind, habit) for text in normalize_all(distinct))
            read = dict(zip(distinct, standard, strict=True))
            size_of.update(read.values())
            texts = [read[text][0] for text in texts]
        cells += texts
    strings: Any
    strings, ids = read_strings(np.array(cells, object), Reading())
    sizes = [size_of.get(text, np.nan) for text in strings] if size_of else np.nan
    return Column(kind, strings, checksums(strings), np.broadcast_to(sizes, len(strings))), ids


def _read(
    frames: Sequence[Frame], names: ColumnNames, kind: kinds.Kind | None
) -> tuple[Column, np.ndarray]:
    sides = [frame.texts(name) for frame, name in zip(frames, names, strict=False)]
    samples = list(map(sample_of, sides))
    kind = kind or kinds.kind_of_column(samples)
    try:
        return read_column(sides, kind, kinds.habits(samples, kind))
    except RowError as error:
        side = int(error.row >= len(frames[0]))
        where = frames[side].where(error.row - side * len(frames[0]))
        raise ValueError(f"{where}: in column {names[side]!r}, {error.problem}") from None


def block_numbers(columns: Sequence[tuple[Column, np.ndarray]], rows: int) -> np.ndarray:
    """A 63-bit hash of the blocking columns' values."""
    blocks = np.ones(rows, np.int64)
    for column, ids in columns:
        second = checksums([text[::-1] for text in column.strings]).astype(np.int64)
        mixed = blocks * 0x2545F4914F6CDD1D + (second << 32 | column.hashes)[ids]
        blocks = np.where((ids > 0) & (blocks > 0), np.maximum(mixed & 2**63 - 1, 1), 0)
    return blocks


def read_records(
    frames: Sequence[Frame],
    on: Sequence[ColumnNames],
    block: Sequence[ColumnNames],
    column_kinds: Sequence[kinds.Kind | None],
    apart: Pairs,
) -> Records:
    """Rows that read the same are one record, but for the left and right rows in ``apart``."""
    read = [_read(frames, names, kind) for names, kind in zip(on, column_kinds, strict=True)]
    values = np.stack([ids for _, ids in read], axis=1)
    blocks = block_numbers([_read(frames, names, None) for names in block], len(values))
    table, own = np.repeat(range(len(frames)), list(map(len, frames))), np.zeros(len(values), int)
    singled = (apart + np.array([0, len(values) - len(frames[-1])])).ravel()
    own[singled] = singled + 1
    record = table
    for part in (*values.T, np.unique(blocks, return_inverse=True)[1], own):
        _, first, record = np.unique(record << 32 | part, return_index=True, return_inverse=True)
    of_row = np.split(record.astype(np.int32), [len(frames[0])])[: len(frames)]
    return Records([column for column, _ in read], values[first], blocks[first], of_row)
