"""Lists of numbers, one for each row, held end to end."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

Numbers = Int[np.ndarray, " entries"]


def ragged_entries(
    starts: Int[np.ndarray, " lists"], sizes: Int[np.ndarray, " lists"]
) -> tuple[Numbers, Numbers]:
    """The places of some lists' entries in a flat array, and which of the lists each is in."""
    owners = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    return np.arange(len(owners)) + (starts - sizes.cumsum() + sizes)[owners], owners


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Row k's items run from ``starts[k]`` to ``starts[k + 1]``."""

    starts: Int[np.ndarray, " rows+1"]
    items: Numbers

    @classmethod
    def of(cls, owners: Numbers, items: Numbers, rows: int) -> "Ragged":
        """Each row's distinct items other than zero, sorted.

        >>> Ragged.of(np.array([2, 0, 2, 2, 1]), np.array([7, 4, 5, 7, 0]), rows=3).tolist()
        [[4], [], [5, 7]]
        """
        order = np.lexsort((items, owners))
        owners, items = owners[order], items[order]
        is_new = (np.diff(owners, prepend=-1) != 0) | (np.diff(items, prepend=0) != 0)
        kept = is_new & (items != 0)
        return cls(np.searchsorted(owners[kept], np.arange(rows + 1)), items[kept])

    @classmethod
    def of_each(cls, items: Numbers) -> "Ragged":
        """One item for each row, or none where it is zero."""
        starts, is_item = np.zeros(len(items) + 1, np.int64), items != 0
        is_item.cumsum(out=starts[1:])
        return cls(starts, items[is_item])

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[int]]) -> "Ragged":
        items = np.fromiter(itertools.chain.from_iterable(lists), np.int64)
        return cls(np.cumsum([0, *map(len, lists)]), items)

    @classmethod
    def empty(cls, rows: int) -> "Ragged":
        return cls(np.zeros(rows + 1, np.int64), np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Int[np.ndarray, " rows"]:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> Numbers:
        """The row of each item."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, rows: Any) -> "Ragged":
        starts = self.starts[:-1][rows]
        if not len(self.items):
            return Ragged.empty(len(starts))
        sizes = self.starts[1:][rows] - starts
        return Ragged(np.append(0, np.cumsum(sizes)), self.items[ragged_entries(starts, sizes)[0]])

    def padded(self, count: int) -> "Ragged":
        return Ragged(np.pad(self.starts, (0, count), "edge"), self.items)

    def tolist(self) -> list[list[int]]:
        items = self.items.tolist()
        return [items[start:stop] for start, stop in itertools.pairwise(self.starts.tolist())]

    def numbered(self) -> Int[np.ndarray, " rows"]:
        """The same number for equal lists. The numbers do not depend on the order of the rows."""
        if not len(self.items):
            return np.zeros(len(self), np.int64)
        lists = list(map(tuple, self.tolist()))
        number_of = {items: number for number, items in enumerate(sorted(set(lists)))}
        return np.array([number_of[items] for items in lists], np.int64)

    def crossed(self, other: "Ragged") -> tuple[Numbers, Numbers, Numbers]:
        """Every way to take one item of a row from each: the row, this item and the other's.

        >>> found = Ragged.of_lists([[1, 2], [3]]).crossed(Ragged.of_lists([[8, 9], []]))
        >>> [part.tolist() for part in found]
        [[0, 0, 0, 0], [1, 1, 2, 2], [8, 9, 8, 9]]
        """
        owners = self.owners
        places, mine = ragged_entries(other.starts[owners], other.sizes[owners])
        return owners[mine], self.items[mine], other.items[places]
