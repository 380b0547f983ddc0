"""Rows with equal values are one record, so copies add no work and take no candidate's place."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

from jaxsp.linking.columns.values import Blocks, Column, Values, in_order
from jaxsp.linking.pairs import NO_PAIRS, Pairs, ragged_entries


@dataclasses.dataclass(frozen=True)
class Records:
    """The left table's records come first. A pair is two record numbers, the lower first.

    Attributes:
        values: Each record's place in each column's strings.
        of_row: For each table, the record of each row.
    """

    columns: list[Column]
    values: Int[np.ndarray, "records columns"]
    blocks: Blocks
    of_row: list[Int[np.ndarray, " rows"]]

    @classmethod
    def of(cls, values: Values, sizes: Sequence[int], labelled: Pairs = NO_PAIRS) -> "Records":
        """``sizes`` counts the rows of the one table, or of the left and the right.

        A label on a row covers its copies. But a second labelled copy gets a separate record,
        since the two rows' labels may differ. So does a labelled blank row.
        """
        record = np.repeat(range(len(sizes)), sizes)
        blocks = (np.unique(block, return_inverse=True)[1] for block in values.blocks.T)
        for part in (*values.places.T[in_order(values.columns)], *blocks):
            first, record = _split_by(record, part)
        rows = np.unique(labelled + np.array([0, len(record) - sizes[-1]]))
        filled = rows[values.places[rows].max(axis=1) > 0]
        first_copies = filled[np.unique(record[filled], return_index=True)[1]]
        if len(separate := np.setdiff1d(rows, first_copies)):
            apart = np.zeros(len(record), int)
            apart[separate] = separate + 1
            first, record = _split_by(record, apart)
        of_row = np.split(record.astype(np.int32), sizes[:-1])
        return cls(values.columns, values.places[first], values.blocks[first], of_row)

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
        return Values(self.columns, self.values[records], self.blocks[records])

    def share_a_block(self, pairs: Pairs) -> Bool[np.ndarray, " pairs"]:
        left, right = self.blocks[pairs[:, 0]], self.blocks[pairs[:, 1]]
        return np.asarray(((left == right) & (left > 0)).any(axis=1))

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


def _split_by(record: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Splits records whose rows differ in ``part``. Gives first rows, and each row's record."""
    return np.unique(record << 32 | part, return_index=True, return_inverse=True)[1:]
