"""One interface to every kind of table, through Narwhals. Cells keep their types."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from jaxtyping import Int
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from jaxsp._io.inputs import string_cells
from jaxsp.linking.tables import arrow, headers
from jaxsp.linking.tables.cells import LISTS, MOST_ALTERNATIVES, Cells, alternatives_in, cell_text


def _in_memory(table: Any, name: str) -> Any:
    """As pandas, Polars or Arrow."""
    if isinstance(table, pa.Table | pa.RecordBatch):
        table = pa.table(table) if isinstance(table, pa.RecordBatch) else table
        return arrow.takeable(arrow.with_pandas_index(table))
    if is_pandas_dataframe(table) or is_polars_dataframe(table):
        return table
    frame = nw.from_native(table, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise TypeError(
            f"{name} must be a table, such as one of pandas, Polars, Arrow or DuckDB, or a list of "
            f"dictionaries. It is a {type(table).__name__}."
        )
    if frame.implementation.is_spark_like():
        raise TypeError(f"{name} is a Spark data frame. Use jaxsp.spark, or collect it first.")
    found = frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else frame.to_arrow()
    return _in_memory(found, name)


def _renamed(table: Any, names: Sequence[Any]) -> Any:
    """By position, since Narwhals refuses a name that is repeated."""
    if isinstance(table, pa.Table):
        return table.rename_columns(names)
    if is_pandas_dataframe(table):
        return table.set_axis(names, axis=1)
    return table.rename(dict(zip(table.columns, names, strict=True)))


@dataclasses.dataclass(frozen=True)
class Frame:
    """A table, and what messages call it. A pandas index with a name is a further column."""

    table: Any
    name: str
    from_file: bool = False
    from_rows: bool = False

    @classmethod
    def of(cls, table: Any, name: str) -> "Frame":
        if isinstance(table, Frame):
            return table
        rows = [table] if isinstance(table, Mapping) else table
        if isinstance(rows, list | tuple):
            return cls(arrow.table_of_rows(rows, name), name, from_rows=True)
        return cls(_in_memory(table, name), name)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def kind(self) -> str:
        """One of `TABLE_KINDS`."""
        if isinstance(self.table, pa.Table):
            return "rows" if self.from_rows else "arrow"
        return "pandas" if is_pandas_dataframe(self.table) else "polars"

    @functools.cached_property
    def data_columns(self) -> list[Any]:
        """Its columns apart from a pandas index."""
        table = self.table
        return list(table.column_names if isinstance(table, pa.Table) else table.columns)

    @functools.cached_property
    def columns(self) -> list[Any]:
        levels = self.table.index.names if self.kind == "pandas" else []
        named = (name for name in levels if name is not None and levels.count(name) == 1)
        return self.data_columns + [n for n in named if not headers.is_named(n, self.data_columns)]

    @functools.cached_property
    def _data(self) -> nw.DataFrame:
        """Its columns are named by their positions."""
        table, width = self.table, len(self.data_columns)
        data = _renamed(table, list(map(str, range(width))))
        for k, level in enumerate(self.columns[width:], width):
            data = data.assign(**{str(k): table.index.get_level_values(level)})
        return nw.maybe_reset_index(nw.from_native(data, eager_only=True))

    def has(self, name: Any) -> bool:
        return headers.is_named(name, self.columns)

    def require(self, name: Any) -> None:
        headers.require_named(name, self.columns, self.name)

    def position(self, name: Any) -> int:
        return headers.position_of(name, self.columns, self.name)

    def where(self, row: int) -> str:
        place = f"{row + 1} after the header" if self.from_file else f"{row} (counting from 0)"
        return f"{self.name}, row {place}"

    def column(self, position: int) -> nw.Series:
        return self._data.get_column(str(position))

    def texts(self, name: Any) -> list[str]:
        """A column's cells as text, with "" for what is missing."""
        if len(parts := headers.parts_of(name, self.columns)) > 1:
            rows = zip(*map(self.texts, parts), strict=True)
            return [" ".join(filter(None, cells)) for cells in rows]
        return self._as_texts(self._cells_of(parts[0]), name)

    def alternatives(self, name: Any, separator: str) -> Cells:
        """Like `texts`, but a cell may be a list, or hold several values with that separator."""
        parts = headers.parts_of(name, self.columns)
        columns = list(map(self._cells_of, parts))
        types = {kind for cells in columns for kind in set(map(type, cells))}
        if not separator and not any(issubclass(kind, LISTS) for kind in types):
            return Cells.one_each(
                self.texts(name) if parts[1:] else self._as_texts(columns[0], name)
            )
        texts: list[str] = []
        sizes = []
        for row, cells in enumerate(zip(*columns, strict=True)):
            choices = [alternatives_in(cell, separator) or [""] for cell in cells]
            sizes.append(math.prod(map(len, choices)))
            if any(None in choice for choice in choices):
                raise ValueError(
                    f"{self.where(row)}: column {name!r} should hold text, numbers or dates, or "
                    "plain lists of them."
                )
            if sizes[-1] > MOST_ALTERNATIVES:
                raise ValueError(
                    f"{self.where(row)}: column {name!r} has {sizes[-1]:,} alternatives, and the "
                    f"limit is {MOST_ALTERNATIVES}."
                )
            texts += (" ".join(filter(None, words)) for words in itertools.product(*choices))
        return Cells(texts, np.repeat(np.arange(len(sizes)), sizes), len(sizes))

    def _cells_of(self, name: Any) -> list[Any]:
        position = self.position(name)
        is_arrow = isinstance(self.table, pa.Table)  # then Narwhals would only add time
        return string_cells(self.table[position] if is_arrow else self.column(position)).tolist()

    def _as_texts(self, cells: list[Any], name: Any) -> list[str]:
        texts: list[Any] = cells if set(map(type, cells)) <= {str} else list(map(cell_text, cells))
        if None in texts:
            row = texts.index(None)
            raise ValueError(
                f"{self.where(row)}: column {name!r} should hold text, numbers or dates, "
                f"but has a {type(cells[row]).__name__}."
            )
        return texts

    def take(self, rows: Int[np.ndarray, " rows"]) -> list[nw.Series]:
        """Each of `data_columns` at those rows. Row -1 is missing."""
        return [self.gather(self.column(k), rows) for k in range(len(self.data_columns))]

    def gather(self, column: nw.Series | np.ndarray, rows: Int[np.ndarray, " rows"]) -> nw.Series:
        """One of its columns, or a NumPy array, at those rows and in its library."""
        backend = self._data.implementation
        if isinstance(column, np.ndarray):
            column = nw.new_series("values", column, backend=backend)
        if (rows < 0).any():
            if column.dtype.is_integer() or column.dtype == nw.Boolean:
                column = nw.maybe_convert_dtypes(column)  # or a missing row would make them floats
            gap = nw.from_dict({"gap": [0]}, backend=backend)
            column = nw.concat([column.to_frame(), gap], how="diagonal").get_column(column.name)
        return nw.maybe_reset_index(column[np.where(rows < 0, len(column) - 1, rows)])

    def assemble(self, names: Sequence[Any], columns: Sequence[nw.Series]) -> Any:
        """A table of the same kind."""
        numbered = {str(k): column.to_native() for k, column in enumerate(columns)}
        table = nw.from_dict(numbered, backend=self._data.implementation).to_native()
        table = _renamed(table, headers.distinct_names(names))
        return table.to_pylist() if self.from_rows else table

    def to_arrow(self) -> pa.Table:
        """With distinct names, and with categories as their values."""
        if isinstance(self.table, pa.Table):
            columns = self.table.columns
        else:
            convert = arrow.polars_array if self.kind == "polars" else arrow.arrow_array
            named = zip(self._data.iter_columns(), self.columns, strict=True)
            columns = [convert(column.to_native(), name, self.name) for column, name in named]
        plain = list(map(arrow.as_values, columns))
        return arrow.table_of(list(map(str, self.columns)), plain)
