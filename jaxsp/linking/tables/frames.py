"""pandas, Polars and Arrow tables behind one face. Cells pass through as they are."""

import dataclasses
import datetime
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from jaxsp.inputs import as_text, string_cells


class MissingColumn(ValueError):
    pass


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


def distinct_names(names: Iterable[Any]) -> list[Any]:
    """A name that is already taken gets a number."""
    taken: dict[Any, None] = {}
    for name in names:
        free, number = name, 1
        while free in taken:
            free = f"{name}_{(number := number + 1)}"
        taken[free] = None
    return list(taken)


def cell_text(value: Any) -> str | None:
    """Like `as_text`, and dates too."""
    text = as_text(value)
    if text is None and isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00").replace("T", " ")
    return text


def _library(table: Any) -> str | None:
    if isinstance(table, pa.Table):
        return "arrow"
    loaded = (name for name in ("pandas", "polars") if name in sys.modules)
    return next((name for name in loaded if isinstance(table, sys.modules[name].DataFrame)), None)


@dataclasses.dataclass(frozen=True)
class Frame:
    """A table, and what messages call it."""

    table: Any
    name: str
    from_file: bool = False

    @classmethod
    def of(cls, table: Any, name: str) -> "Frame":
        if isinstance(table, Frame):
            return table
        if _library(table) is None:
            found = type(table).__name__
            raise TypeError(f"{name} must be a pandas, Polars or Arrow table, not a {found}.")
        return cls(table, name)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def library(self) -> str | None:
        return _library(self.table)

    @property
    def columns(self) -> list[Any]:
        return list(self.table.column_names if self.library == "arrow" else self.table.columns)

    def has(self, name: Any) -> bool:
        return bool(positions_of(name, self.columns))

    def position(self, name: Any) -> int:
        return position_of(name, self.columns, self.name)

    def where(self, row: int) -> str:
        place = f"{row + 1} after the header" if self.from_file else f"{row} (counting from 0)"
        return f"{self.name}, row {place}"

    def column(self, position: int) -> Any:
        if self.library == "pandas":
            return self.table.iloc[:, position]
        return self.table[position] if self.library == "arrow" else self.table.to_series(position)

    def texts(self, name: Any) -> list[str]:
        """A column's cells as text, with "" for what is missing."""
        cells = string_cells(self.column(self.position(name))).tolist()
        texts: list[Any] = cells if set(map(type, cells)) <= {str} else list(map(cell_text, cells))
        if None in texts:
            row = texts.index(None)
            raise ValueError(
                f"{self.where(row)}: column {name!r} should hold text, numbers or dates, "
                f"but has a {type(cells[row]).__name__}."
            )
        return texts

    def take(self, rows: Int[np.ndarray, " rows"]) -> list[Any]:
        """Each column at those rows. Row -1 is missing."""
        columns = map(self.column, range(len(self.columns)))
        return [self.gather(column, rows) for column in columns]

    def gather(self, column: Any, rows: Int[np.ndarray, " rows"]) -> Any:
        """One of its columns, or a NumPy array, as a column of the same library."""
        indices = pa.array(rows, mask=rows < 0)
        if self.library == "arrow":
            return (pa.array(column) if isinstance(column, np.ndarray) else column).take(indices)
        series = sys.modules[str(self.library)].Series
        if self.library == "polars":
            return series(column).gather(series(indices))
        column = series(column)
        if column.dtype.kind in "iub" and (rows < 0).any():
            column = column.convert_dtypes()  # or a gap would round large integers to floats
        return series(column.array.take(rows, allow_fill=True), dtype=column.dtype)

    def assemble(self, names: Sequence[Any], columns: Sequence[Any]) -> Any:
        """A table of the same library."""
        names = distinct_names(names)
        if self.library == "arrow":
            return pa.table(list(columns), names)
        return sys.modules[str(self.library)].DataFrame(dict(zip(names, columns, strict=True)))
