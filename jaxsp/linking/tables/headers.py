"""Finding columns by their names."""

from collections.abc import Iterable, Sequence
from typing import Any


class MissingColumn(ValueError):
    pass


class Several(tuple):
    """Columns whose cells are joined by spaces, and compared as one."""

    def __str__(self) -> str:
        return "+".join(map(str, self))


def listed(names: Iterable[Any], most: int = 20) -> str:
    texts = [str(name) for name in names]
    shown = ", ".join(repr(text if len(text) <= 40 else text[:40] + "…") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def positions_of(name: Any, columns: Sequence[Any]) -> list[int]:
    """The columns of that name; failing an exact match, in any letter case."""
    wanted, names = str(name).strip(), [str(column).strip() for column in columns]
    exact = [k for k, found in enumerate(names) if found == wanted]
    return exact or [k for k, found in enumerate(names) if found.casefold() == wanted.casefold()]


def position_of(name: Any, columns: Sequence[Any], table: str) -> int:
    found = positions_of(name, columns)
    if len(found) != 1:
        error, problem = (ValueError, "more than one") if found else (MissingColumn, "no")
        raise error(f"{table} has {problem} column {name!r}. Its columns are {listed(columns)}.")
    return found[0]


def parts_of(name: Any, columns: Sequence[Any]) -> Sequence[Any]:
    """The columns that a name stands for. "first+last" is two, unless a column has that name."""
    if isinstance(name, Several):
        return name
    if isinstance(name, str) and "+" in name and not positions_of(name, columns):
        parts = name.split("+")
        if all(parts) and any(positions_of(part, columns) for part in parts):
            return parts
    return [name]


def is_named(name: Any, columns: Sequence[Any]) -> bool:
    return all(positions_of(part, columns) for part in parts_of(name, columns))


def require_named(name: Any, columns: Sequence[Any], table: str) -> None:
    for part in parts_of(name, columns):
        position_of(part, columns, table)


def distinct_names(names: Iterable[Any]) -> list[Any]:
    """A name that is already taken gets a number."""
    taken: dict[Any, None] = {}
    for name in names:
        free, number = name, 1
        while free in taken:
            free = f"{name}_{(number := number + 1)}"
        taken[free] = None
    return list(taken)
