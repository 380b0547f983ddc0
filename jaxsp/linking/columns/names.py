"""Which columns are compared, and which must agree."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.headers import MissingColumn, Several, listed

ColumnNames = tuple[Any, Any]  # in the left table and in the right


def column_names(on: Any) -> list[ColumnNames]:
    """From a name, a list of names and (left, right) pairs, or a mapping of left to right.

    In a pair, a list stands for several columns joined.
    """
    items = on.items() if isinstance(on, Mapping) else on if isinstance(on, list | tuple) else [on]
    names = [tuple(item) if isinstance(item, list | tuple) else (item, item) for item in items]
    if any(len(pair) != 2 for pair in names):
        raise ValueError(f"Name a column once, or once for each table, not as in {on!r}.")
    if on is None:
        return []
    return list(dict.fromkeys((_name(left), _name(right)) for left, right in names))


def _name(given: Any) -> Any:
    return Several(given) if isinstance(given, list) else given


class Table(NamedTuple):
    """A table, with its name for each of `Columns.all`; None for one that it lacks."""

    frame: Frame
    names: list[Any]
    side: int  # 0 for a left table, and 1 for a right one


class Columns(NamedTuple):
    """Candidates agree on every column of ``block``, and on at least one of ``block_any``."""

    on: list[ColumnNames]
    block: list[ColumnNames]
    block_any: list[ColumnNames]

    @classmethod
    def of(cls, on: Any, block: Any = None, block_any: Any = None) -> "Columns":
        if not column_names(on):
            raise ValueError("Name at least one column to compare.")
        return cls(*map(column_names, (on, block, block_any)))

    @property
    def all(self) -> list[ColumnNames]:
        return [*self.on, *self.block, *self.block_any]

    @property
    def compared_names(self) -> list[str]:
        return [str(left).strip() for left, _ in self.on]

    def require_one_table(self) -> None:
        for left, right in self.all:
            if left != right:
                raise ValueError(f"In one table, name one column, not {left!r} and {right!r}.")

    def in_table(self, frame: Frame, side: int) -> Table:
        for names in self.all:
            frame.require(names[side])
        return Table(frame, [names[side] for names in self.all], side)

    def under_either_name(self, frame: Frame, side: int, warn: bool = True) -> Table:
        """A column that the table lacks counts as missing values, unless it lacks them all."""
        found = [next(filter(frame.has, (pair[side], pair[1 - side])), None) for pair in self.all]
        lacking = [pair[side] for pair, name in zip(self.all, found, strict=True) if name is None]
        problem = f"{frame.name} has no column {listed(lacking)}"
        if found[: len(self.on)].count(None) == len(self.on):
            raise MissingColumn(f"{problem}. Its columns are {listed(frame.columns)}.")
        if lacking and warn:
            warnings.warn(f"{problem}, so those values count as missing.", stacklevel=4)
        return Table(frame, found, side)
