"""Which columns are compared, and which must agree."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxsp._io.inputs import require_count
from jaxsp.linking.tables.cells import Cells
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.headers import MissingColumn, Several, listed, positions_of

MOST_RULES = 64  # of same_if. A key's remainder on division by this is the number of its rule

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


def _rules(same_if: Any, on: list[ColumnNames]) -> list[list[ColumnNames]]:
    """A list holds several rules, and a tuple or "a+b" is one. A compared column keeps its pair."""

    def as_compared(names: ColumnNames) -> ColumnNames:
        found = (pair for pair in on if all(positions_of(name, pair) for name in names))
        return next(found, names)

    if same_if is None:
        return []
    given = same_if if isinstance(same_if, list) else [same_if]
    rules = [column_names(rule.split("+") if isinstance(rule, str) else rule) for rule in given]
    if not all(rules) or len(rules) > MOST_RULES:
        raise ValueError(f"same_if takes up to {MOST_RULES} rules, each of at least one column.")
    distinct = dict.fromkeys(tuple(map(as_compared, rule)) for rule in rules)
    return list(map(list, distinct))


class Table(NamedTuple):
    """A table, with its name for each of `Columns.all`; None for one that it lacks."""

    frame: Frame
    names: list[Any]
    side: int  # 0 for a left table, and 1 for a right one
    source: str | None = None  # its name, if it is one of several in an index

    def cells(self, k: int, separator: str, lists: bool) -> Cells:
        if (name := self.names[k]) is None:
            return Cells.one_each([""] * len(self.frame))
        if lists:
            return self.frame.alternatives(name, separator)
        return Cells.one_each(self.frame.texts(name))

    def sources(self, one_per: Any) -> list[str]:
        if self.source is not None and positions_of(one_per, ["source"]):
            return [self.source] * len(self.frame)
        return self.frame.texts(one_per)


class Columns(NamedTuple):
    """Candidates agree on every column of ``block``, and on at least one of ``block_any``."""

    on: list[ColumnNames]
    block: list[ColumnNames]
    block_any: list[ColumnNames]
    same_if: list[list[ColumnNames]]
    same_if_limit: int
    one_per: Any

    @classmethod
    def of(
        cls,
        on: Any,
        block: Any = None,
        block_any: Any = None,
        same_if: Any = None,
        same_if_limit: int = 0,
        one_per: Any = None,
    ) -> "Columns":
        if not (compared := column_names(on)):
            raise ValueError("Name at least one column to compare.")
        if isinstance(one_per, list | tuple | set):
            raise ValueError(f"one_per takes one column, not {one_per!r}.")
        require_count("same_if_limit", same_if_limit, least=0)
        blocking = column_names(block), column_names(block_any)
        return cls(compared, *blocking, _rules(same_if, compared), int(same_if_limit), one_per)

    @property
    def all(self) -> list[ColumnNames]:
        """The compared columns, the blocking ones, and those that only ``same_if`` names."""
        ruled = dict.fromkeys(n for rule in self.same_if for n in rule if n not in self.on)
        return [*self.on, *self.block, *self.block_any, *ruled]

    @property
    def blocking(self) -> range:
        """Their places in `all`."""
        return range(len(self.on), len(self.on) + len(self.block) + len(self.block_any))

    @property
    def described(self) -> dict[int, ColumnNames]:
        """The columns whose kinds and missing values the user may give, by their places."""
        return {k: names for k, names in enumerate(self.all) if k not in self.blocking}

    @property
    def rules(self) -> list[list[int]]:
        """The places of each rule's columns."""
        place_of = {names: k for k, names in self.described.items()}
        return [[place_of[names] for names in rule] for rule in self.same_if]

    @property
    def rule_names(self) -> list[str]:
        return ["+".join(str(left).strip() for left, _ in rule) for rule in self.same_if]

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

    def under_either_name(
        self, frame: Frame, side: int, warn: bool = True, source: str | None = None
    ) -> Table:
        """A column that the table lacks counts as missing values, unless it lacks them all."""
        found = [next(filter(frame.has, (pair[side], pair[1 - side])), None) for pair in self.all]
        lacking = [pair[side] for pair, name in zip(self.all, found, strict=True) if name is None]
        problem = f"{frame.name} has no column {listed(lacking)}"
        if all(found[k] is None for k in self.described):
            raise MissingColumn(f"{problem}. Its columns are {listed(frame.columns)}.")
        if lacking and warn:
            has = f"Its columns are {listed(frame.columns)}."
            warnings.warn(f"{problem}, so those values count as missing. {has}", stacklevel=4)
        return Table(frame, found, side, source)
