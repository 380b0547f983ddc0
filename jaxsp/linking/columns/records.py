"""Rows with equal values are one record, so copies add no work and take no candidate's place."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Int

from jaxsp.linking.columns.column import Column, in_order
from jaxsp.linking.columns.same_if import NO_RULES, Rules
from jaxsp.linking.columns.values import Blocks, Values
from jaxsp.linking.pairs import NO_PAIRS, Pairs
from jaxsp.linking.ragged import Ragged, ragged_entries


@dataclasses.dataclass(frozen=True)
class Records:
    """The left table's records come first. A pair is two record numbers, the lower first.

    Attributes:
        values: Each record's place in each column's strings. It and the next are as in `Values`.
        of_row: For each table, the record of each row.
    """

    columns: list[Column]
    values: Int[np.ndarray, "records columns"]
    blocks: Blocks
    alternatives: Mapping[int, Ragged]
    keys: Ragged
    sources: Int[np.ndarray, " records"]
    of_row: list[Int[np.ndarray, " rows"]]
    rules: Rules = NO_RULES

    @classmethod
    def of(cls, values: Values, sizes: Sequence[int], labelled: Pairs = NO_PAIRS) -> "Records":
        """``sizes`` counts the rows of the one table, or of the left and the right.

        ``labelled`` is for two tables. A label on a row covers its copies, but a second labelled
        copy gets a separate record, since their labels may differ. So does a labelled blank row.
        """
        record = np.repeat(range(len(sizes)), sizes)
        for part in _what_tells_rows_apart(values):
            first, record = _split_by(record, part)
        rows = np.unique(labelled + np.array([0, len(record) - sizes[-1]]))
        filled = rows[values.places[rows].max(axis=1) > 0]
        first_copies = filled[np.unique(record[filled], return_index=True)[1]]
        if len(separate := np.setdiff1d(rows, first_copies)):
            apart = np.zeros(len(record), int)
            apart[separate] = separate + 1
            first, record = _split_by(record, apart)
        of_row = np.split(record.astype(np.int32), sizes[:-1])
        return cls(*values.take(first), of_row)

    @classmethod
    def one_for_each_row(cls, values: Values) -> "Records":
        return cls(*values, [np.arange(len(values.places), dtype=np.int32)])

    def __len__(self) -> int:
        return len(self.values)

    @property
    def one_table(self) -> bool:
        return len(self.of_row) == 1

    @property
    def column_order(self) -> list[int]:
        return in_order(self.columns)

    @property
    def left(self) -> range:
        return range(self.of_row[0].max(initial=-1) + 1)

    @property
    def right(self) -> range:
        return self.left if self.one_table else range(len(self.left), len(self))

    def part(self, records: slice | Int[np.ndarray, " chosen"]) -> Values:
        every = self.values, self.blocks, self.alternatives, self.keys, self.sources
        return Values(self.columns, *every).take(records)

    def entries(self, k: int, span: range) -> tuple[np.ndarray, np.ndarray]:
        """All of these records' values in a column, and the place in the span of each's record."""
        if k not in self.alternatives:
            return self.values[span.start : span.stop, k], np.arange(len(span))
        values = self.alternatives[k].take(slice(span.start, span.stop))
        return values.items, values.owners

    def may_match(self, pairs: Pairs) -> Bool[np.ndarray, " pairs"]:
        """Whether they share a block, and are not of one source."""
        left, right = self.blocks[pairs[:, 0]], self.blocks[pairs[:, 1]]
        return ((left == right) & (left > 0)).any(axis=1) & ~self.share_a_source(pairs)

    def share_a_source(self, pairs: Pairs) -> Bool[np.ndarray, " pairs"]:
        left, right = self.sources[pairs.T]
        return (left == right) & (left > 0)

    def fired_rules(self, pairs: Pairs) -> Bool[np.ndarray, "pairs rules"]:
        return self.rules.fired(self.keys, pairs)

    def pairs_of(self, rows: Pairs) -> Pairs:
        return np.sort(np.stack([self.of_row[0][rows[:, 0]], self.of_row[-1][rows[:, 1]]], 1), 1)

    def first_rows(self) -> Int[np.ndarray, " records"]:
        return np.concatenate([np.unique(found, return_index=True)[1] for found in self.of_row])

    def rows_of(
        self, side: int, records: Int[np.ndarray, " records"], most: int | None, limit: int
    ) -> tuple[Int[np.ndarray, " rows"], Int[np.ndarray, " rows"]]:
        """The first rows of each of these records, and which of them each row is of."""
        of_row = self.of_row[-1 if side else 0]
        counts = np.bincount(of_row, minlength=len(self))
        sizes = np.minimum(counts[records], most) if most else counts[records]
        if sizes.sum() > limit:
            raise ValueError(
                f"Rows that are alike make more than {limit:,} pairs. Compare more columns, "
                "or ask for the best links of each row."
            )
        places, owners = ragged_entries((np.cumsum(counts) - counts)[records], sizes)
        return np.argsort(of_row, kind="stable")[places], owners


def _what_tells_rows_apart(values: Values) -> Iterator[Int[np.ndarray, " rows"]]:
    """Arrays of small numbers, in the order that records are sorted by."""
    order = in_order(values.columns)
    yield from values.places.T[order]
    yield from (values.alternatives[k].numbered() for k in order if k in values.alternatives)
    yield from (np.unique(block, return_inverse=True)[1] for block in values.blocks.T)
    if len(values.keys.items):
        yield values.keys.numbered()
    if values.sources.any():
        yield np.unique(values.sources, return_inverse=True)[1]


def _split_by(record: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Splits records whose rows differ in ``part``. Gives first rows, and each row's record."""
    return np.unique(record << 32 | part, return_index=True, return_inverse=True)[1:]
