"""Arrow tables, in which files are read and an index keeps its rows."""

import contextlib
import numbers
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxsp.linking.tables.cells import LISTS, cell_text
from jaxsp.linking.tables.headers import distinct_names

# "rows" is a list of dictionaries.
TABLE_KINDS = ("arrow", "pandas", "polars", "rows")


def arrow_array(cells: Any, name: Any, table: str) -> Any:
    """A column of mixed types, as pandas allows, becomes text, or lists if some cells are."""
    with contextlib.suppress(pa.ArrowException, OverflowError):
        array = pa.array(cells, from_pandas=True)
        if not _has_misread(array.type, cells):
            return array
    if any(isinstance(cell, LISTS) for cell in cells):
        lists = [list(cell) if isinstance(cell, LISTS) else [cell] for cell in cells]
        absent = np.array([cell_text(cell) == "" for cell in cells])
        lists = [[] if gone else items for items, gone in zip(lists, absent, strict=True)]
        items = arrow_array([item for items in lists for item in items], name, table)
        starts = pa.array(np.cumsum([0, *map(len, lists)]), pa.int32())
        return pa.ListArray.from_arrays(starts, items, mask=pa.array(absent))
    texts = list(map(cell_text, cells))
    if None in texts:
        found = type(list(cells)[texts.index(None)]).__name__
        raise ValueError(f"{table}: column {name!r} holds a {found}, which cannot be stored.")
    return pa.array([text or None for text in texts], pa.string())


def polars_array(column: Any, name: Any, table: str) -> Any:
    """Arrow has no integers of 128 bits, and would get only the addresses of objects."""
    if nw.from_native(column, series_only=True).dtype != nw.Object:
        with contextlib.suppress(pa.ArrowException):
            return column.to_arrow()
    # Polars would give a UUID back as bytes.
    cells = [str(cell) if isinstance(cell, uuid.UUID) else cell for cell in column.to_list()]
    return arrow_array(cells, name, table)


def _has_misread(dtype: pa.DataType, cells: Any) -> bool:
    """Arrow reads a number among dates as a date, and text among lists as a list of letters."""
    if getattr(cells, "dtype", object) != np.dtype(object):
        return False
    if pa.types.is_temporal(dtype):
        return any(isinstance(cell, numbers.Number) and cell_text(cell) for cell in cells)
    return pa.types.is_list(dtype) and any(isinstance(cell, str | bytes) for cell in cells)


def table_of_rows(rows: Sequence[Any], name: str) -> pa.Table:
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(f"{name} must be a table, or a list of dictionaries from column to value.")
    columns = list(dict.fromkeys(column for row in rows for column in row))
    arrays = [arrow_array([row.get(column) for row in rows], column, name) for column in columns]
    return pa.table(arrays, list(map(str, columns)))


def is_list(dtype: pa.DataType) -> bool:
    return pa.types.is_list(dtype) or pa.types.is_large_list(dtype)


def _without_views(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(dtype):
        return pa.large_string()
    if pa.types.is_binary_view(dtype):
        return pa.large_binary()
    if pa.types.is_dictionary(dtype):
        return pa.dictionary(dtype.index_type, _without_views(dtype.value_type), dtype.ordered)
    return _with_parts(dtype, _without_views)


def without_categories(dtype: pa.DataType) -> pa.DataType:
    """An array of categories holds every category, even when its rows are gone."""
    if pa.types.is_dictionary(dtype):
        return without_categories(dtype.value_type)
    return _with_parts(dtype, without_categories)


def as_values(column: Any) -> Any:
    """With categories as their values. Arrow cannot cast those of `pandas.cut`, but takes them."""
    if pa.types.is_dictionary(column.type):
        chunks = getattr(column, "chunks", [column])
        column = pa.chunked_array([c.dictionary_decode() for c in chunks], column.type.value_type)
    plain = without_categories(column.type)
    return column if plain == column.type else column.cast(plain)


def _with_parts(dtype: pa.DataType, changed: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """A nested type, with the types within it changed."""

    def field_of(field: pa.Field) -> pa.Field:
        return field.with_type(changed(field.type))

    if pa.types.is_struct(dtype):
        return pa.struct(list(map(field_of, dtype)))
    if pa.types.is_map(dtype):
        return pa.map_(field_of(dtype.key_field), field_of(dtype.item_field))
    if pa.types.is_fixed_size_list(dtype):
        return pa.list_(field_of(dtype.value_field), dtype.list_size)
    if is_list(dtype):
        as_list = pa.list_ if pa.types.is_list(dtype) else pa.large_list
        return as_list(field_of(dtype.value_field))
    return dtype


def takeable(table: pa.Table) -> pa.Table:
    """Arrow cannot take rows from views or run-end columns."""
    for k, field in enumerate(table.schema):
        if pa.types.is_run_end_encoded(field.type):
            table = table.set_column(k, field.name, pc.run_end_decode(table[k]))
        if (plain := _without_views(table[k].type)) != table[k].type:
            table = table.set_column(k, field.name, table[k].cast(plain))
    return table


def with_pandas_index(table: pa.Table) -> pa.Table:
    """The index of a table that pandas wrote is a column if it has a name, and else is dropped."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, str):
            if index.startswith("__index_level_") and index in table.column_names:
                table = table.drop_columns(index)
        elif index["name"] not in (None, *table.column_names):
            numbers = np.arange(index["start"], index["stop"], index["step"])
            if len(numbers) == len(table):
                table = table.add_column(0, str(index["name"]), [numbers])
    return table


def from_arrow(table: pa.Table, kind: str) -> Any:
    if kind == "pandas":
        return table.to_pandas(integer_object_nulls=True)  # or nulls would round large integers
    if kind == "polars":
        return nw.from_native(table).to_polars()
    return table.to_pylist() if kind == "rows" else table


def table_of(names: Sequence[str], columns: Sequence[Any]) -> pa.Table:
    return pa.table(list(columns), distinct_names(names))
