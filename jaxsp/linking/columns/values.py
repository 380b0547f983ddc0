"""Rows as their values in the compared columns, and what the user's rules need of them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxsp.linking.columns.column import Column, column_of
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.ragged import Ragged, ragged_entries

# For each alternative, a hash that candidates must share; 0 where a blocking value is missing.
Blocks = Int[np.ndarray, "rows alternatives"]


class Values(NamedTuple):
    """Rows, as their places in each column's strings.

    Attributes:
        places: Where a cell has several values, that of `typical`.
        alternatives: Every value of each row, for the columns in which some cell has several.
        keys: Those of the rules of ``same_if``.
        sources: A hash of the value in the column of ``one_per``, or zero.
    """

    columns: list[Column]
    places: Int[np.ndarray, "rows columns"]
    blocks: Blocks
    alternatives: Mapping[int, Ragged]
    keys: Ragged
    sources: Int[np.ndarray, " rows"]

    @classmethod
    def of(
        cls,
        read: Sequence[tuple[Column, Ragged]],
        blocks: Blocks,
        keys: Ragged,
        sources: Int[np.ndarray, " rows"],
    ) -> "Values":
        places = np.stack([typical(values) for _, values in read], axis=1)
        several = {k: values for k, (_, values) in enumerate(read) if np.any(values.sizes > 1)}
        return cls([column for column, _ in read], places, blocks, several, keys, sources)

    def to_json(self) -> list[str]:
        """Each row, as a saved index stores it and Spark sends it."""
        texts = np.empty(self.places.shape, object)
        for k, column in enumerate(self.columns):
            texts[:, k] = np.array(column.strings, object)[self.places[:, k]]
        for k, values in self.alternatives.items():
            for row, ids in enumerate(values.tolist()):
                if len(ids) > 1:
                    texts[row, k] = [self.columns[k].strings[at] for at in ids]
        rows: Iterable[Any] = zip(texts.tolist(), self.blocks.tolist(), strict=True)
        if len(self.keys.items) or self.sources.any():
            ruled = zip(rows, self.keys.tolist(), self.sources.tolist(), strict=True)
            rows = ((*row, keys, source) if keys or source else row for row, keys, source in ruled)
        return list(map(json.dumps, rows))

    @classmethod
    def from_json(cls, contents: Iterable[str], formats: Sequence[ColumnFormat]) -> "Values":
        rows = json.loads(f"[{','.join(contents)}]")
        read = [_read([row[0][k] for row in rows], format) for k, format in enumerate(formats)]
        blocks = np.array([row[1] for row in rows] or np.zeros((0, 1)), np.int64)
        keys = Ragged.of_lists([row[2] if len(row) > 2 else () for row in rows])
        sources = np.array([row[3] if len(row) > 2 else 0 for row in rows], np.int64)
        return cls.of(read, blocks, keys, sources)

    def take(self, rows: Any) -> "Values":
        several = {k: values.take(rows) for k, values in self.alternatives.items()}
        ruled = self.keys.take(rows), self.sources[rows]
        return Values(self.columns, self.places[rows], self.blocks[rows], several, *ruled)

    def padded(self, count: int) -> "Values":
        """With that many blank rows after its own."""
        places, blocks = (np.pad(array, ((0, count), (0, 0))) for array in self[1:3])
        several = {k: values.padded(count) for k, values in self.alternatives.items()}
        ruled = self.keys.padded(count), np.pad(self.sources, (0, count))
        return Values(self.columns, places, blocks, several, *ruled)

    def variants(self) -> tuple["Values", Int[np.ndarray, " variants"]]:
        """Rows with one value in each cell, enough to show every value, and the row each is of."""
        counts = np.ones(len(self.places), int)
        if not self.alternatives:
            return self, np.arange(len(counts))
        for values in self.alternatives.values():
            counts = np.maximum(counts, values.sizes)
        turns, owners = ragged_entries(np.zeros_like(counts), counts)
        found = self._replace(alternatives={}).take(owners)
        for k, values in self.alternatives.items():
            sizes = values.sizes[owners]
            filled = np.flatnonzero(sizes)
            at = values.starts[owners[filled]] + turns[filled] % sizes[filled]
            found.places[filled, k] = values.items[at]
        return found, owners


def typical(values: Ragged) -> Int[np.ndarray, " rows"]:
    """Each row's value of middling length, which stands for its cell in facts about a table."""
    sizes = values.sizes
    middles = np.append(values.items, np.int32(0))[values.starts[:-1] + sizes // 2]
    return middles * (sizes > 0)


def _read(cells: list[Any], format: ColumnFormat) -> tuple[Column, Ragged]:
    if list not in set(map(type, cells)):
        column, ids = column_of(cells, format)
        return column, Ragged.of_each(ids)
    lists = [cell if isinstance(cell, list) else [cell] for cell in cells]
    column, ids = column_of([text for texts in lists for text in texts], format)
    owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    return column, Ragged.of(owners, ids, len(lists))
