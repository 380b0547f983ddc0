"""Arrow tables, in which files are read and an index keeps its rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxsp.linking.tables.cells import cell_text
from jaxsp.linking.tables.headers import distinct_names

# "rows" is a list of dictionaries.
TABLE_KINDS = ("arrow", "pandas", "polars", "rows")


def arrow_array(cells: Any, name: Any, table: str) -> Any:
    """A column of mixed types, as pandas allows, becomes text."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        texts = list(map(cell_text, cells))
    if None in texts:
        found = type(list(cells)[texts.index(None)]).__name__
        raise ValueError(f"{table}: column {name!r} holds a {found}, which cannot be stored.")
    return pa.array([text or None for text in texts], pa.string())


def table_of_rows(rows: Sequence[Any], name: str) -> pa.Table:
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(f"{name} must be a table, or a list of dictionaries from column to value.")
    columns = list(dict.fromkeys(column for row in rows for column in row))
    arrays = [arrow_array([row.get(column) for row in rows], column, name) for column in columns]
    return pa.table(arrays, list(map(str, columns)))


def _without_views(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(dtype):
        return pa.large_string()
    if pa.types.is_binary_view(dtype):
        return pa.large_binary()
    if pa.types.is_dictionary(dtype):
        return pa.dictionary(dtype.index_type, _without_views(dtype.value_type), dtype.ordered)
    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_without_views(field.type)) for field in dtype])
    if pa.types.is_list(dtype) or pa.types.is_large_list(dtype):
        as_list = pa.list_ if pa.types.is_list(dtype) else pa.large_list
        return as_list(dtype.value_field.with_type(_without_views(dtype.value_type)))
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
