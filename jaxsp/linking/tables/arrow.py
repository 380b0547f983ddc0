"""Any kind of table as Arrow, and back."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from jaxsp.linking.tables.frames import Frame, cell_text, distinct_names

# "rows" is a list of dictionaries.
TABLE_KINDS = ("arrow", "pandas", "polars", "rows")


def _array(cells: Any, name: Any, table: str) -> Any:
    """A column of mixed types, as pandas allows, becomes text."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        texts = list(map(cell_text, cells))
    if None in texts:
        found = type(list(cells)[texts.index(None)]).__name__
        raise ValueError(f"{table}: column {name!r} holds a {found}, which cannot be stored.")
    return pa.array([text or None for text in texts], pa.string())


def frame_of_rows(rows: Any, name: str) -> Frame:
    """From a table, or from one dictionary or a list of them."""
    rows = [rows] if isinstance(rows, Mapping) else rows
    if not isinstance(rows, list | tuple):
        return Frame.of(rows, name)
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(f"{name} must be a table, or a list of dictionaries from column to value.")
    columns = list(dict.fromkeys(column for row in rows for column in row))
    arrays = [_array([row.get(column) for row in rows], column, name) for column in columns]
    return Frame(pa.table(arrays, list(map(str, columns))), name)


def kind_of_table(table: Any) -> str:
    if isinstance(table, Mapping | list | tuple):
        return "rows"
    return str(Frame.of(table, "The table").library)


def to_arrow(frame: Frame) -> pa.Table:
    """With distinct names, and with categories as their values."""
    columns = list(map(frame.column, range(len(frame.columns))))
    if frame.library == "polars":
        columns = [column.to_arrow() for column in columns]
    elif frame.library == "pandas":
        named = zip(columns, frame.columns, strict=True)
        columns = [_array(column, name, frame.name) for column, name in named]
    plain = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in columns]
    return pa.table(plain, distinct_names(map(str, frame.columns)))


def from_arrow(table: pa.Table, kind: str) -> Any:
    if kind == "pandas":
        return table.to_pandas(integer_object_nulls=True)  # or a gap would round large integers
    if kind == "polars":
        return importlib.import_module("polars").from_arrow(table)
    return table.to_pylist() if kind == "rows" else table


def table_of(names: Sequence[str], columns: Sequence[Any]) -> pa.Table:
    return pa.table(list(columns), distinct_names(names))
