"""The indexed table's cells, with their types, as Arrow chunks of neighbouring rows."""

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from jaxsp._io.archive import ModelFileError
from jaxsp.linking.index.database import AMONG, Database, as_list
from jaxsp.linking.tables.headers import positions_of

CHUNK = 256  # rows: few enough to read for one search result, and enough to repay Arrow's header

Rows = Int[np.ndarray, " rows"]


def _to_bytes(table: pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as stream:
        stream.write_table(table.combine_chunks())
    return sink.getvalue().to_pybytes()


def _from_bytes(data: bytes) -> pa.Table:
    try:
        table = pa.ipc.open_stream(data).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError, TypeError) as error:
        raise ModelFileError(f"The index is damaged ({error}).") from error
    return table


def _schema(database: Database) -> pa.Schema:
    """Its first column, which has no name, is the row's number."""
    saved = database["schema"]
    return pa.schema([("", pa.int64())]) if saved is None else _from_bytes(saved).schema


def _conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Columns are only ever added at the end, so an older chunk has the first of them."""
    if table.schema.equals(schema):
        return table
    columns = [*table.columns, *[pa.nulls(len(table))] * (len(schema) - table.num_columns)]
    typed = [column.cast(field.type) for column, field in zip(columns, schema, strict=True)]
    return pa.table(typed, schema=schema)


def _common_type(name: str, stored: pa.DataType, column: pa.ChunkedArray) -> pa.DataType:
    """A type that holds both without loss. As a last resort that is text."""

    def casts(array: pa.ChunkedArray | pa.Array, target: pa.DataType) -> bool:
        try:
            return bool(array.cast(target).cast(array.type).equals(array))
        except pa.ArrowException:
            return False

    if pa.types.is_null(stored):
        return column.type
    if column.null_count == len(column) or stored == column.type:
        return stored
    if casts(column, stored):
        return stored
    if not all(casts(pa.nulls(0, dtype), pa.large_string()) for dtype in (stored, column.type)):
        raise ValueError(f"Column {name!r} holds {column.type}, but the index has {stored} there.")
    return pa.large_string()


def _with_schema(database: Database, rows: Rows, table: pa.Table) -> pa.Table:
    """The table in the index's columns, which grow to take it."""
    fields = list(_schema(database))
    given = {0: pa.array(rows, pa.int64())}
    for name, column in zip(table.column_names, table.columns, strict=True):
        same = (1 + k for k in positions_of(name, [field.name for field in fields[1:]]))
        position = next((k for k in same if k not in given), len(fields))
        if position == len(fields):
            fields.append(pa.field(name, column.type))
        field = fields[position]
        fields[position] = field.with_type(_common_type(name, field.type, column))
        if column.null_count < len(column):
            given[position] = column
    schema = pa.schema(fields)
    database["schema"] = _to_bytes(schema.empty_table())
    columns = [given.get(k, pa.nulls(len(rows))) for k in range(len(fields))]
    return _conform(pa.table(columns, schema.names), schema)


def _chunks(database: Database, rows: Rows) -> pa.Table:
    """All rows of the chunks that these rows are in, in order."""
    query = f"SELECT data FROM cells WHERE chunk {AMONG} ORDER BY chunk"
    found, schema = database.execute(query, [as_list(np.unique(rows // CHUNK))]), _schema(database)
    chunks = [_conform(_from_bytes(data), schema) for (data,) in found]
    return pa.concat_tables(chunks or [schema.empty_table()])


def read(database: Database, rows: Rows) -> pa.Table:
    table = _chunks(database, rows)
    return table.take(np.searchsorted(table[0].to_numpy(), rows)).remove_column(0)


def write(database: Database, rows: Rows, table: pa.Table | None) -> None:
    """Replaces or adds the rows; with no table, erases them."""
    new = [] if table is None else [_with_schema(database, rows, table)]
    old = _chunks(database, rows)
    both = pa.concat_tables([old.filter(~np.isin(old[0].to_numpy(), rows)), *new])
    order = np.argsort(both[0].to_numpy(), kind="stable")
    both = both.take(order)
    chunks, starts, sizes = np.unique(
        both[0].to_numpy() // CHUNK, return_index=True, return_counts=True
    )
    database.execute(f"DELETE FROM cells WHERE chunk {AMONG}", [as_list(np.unique(rows // CHUNK))])
    parts = map(_to_bytes, map(both.slice, starts.tolist(), sizes.tolist()))
    database.execute_many(
        "INSERT INTO cells VALUES (?, ?)", zip(chunks.tolist(), parts, strict=True)
    )
