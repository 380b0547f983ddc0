"""The indexed table's cells, with their types, as Arrow chunks of neighbouring rows."""

import functools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Int

from jaxsp._io.archive import ModelFileError
from jaxsp.linking.index.cell_types import as_type, common_type, family, holds
from jaxsp.linking.index.database import AMONG, Database, as_list
from jaxsp.linking.tables.arrow import without_categories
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


@functools.lru_cache(maxsize=8)
def _read_schema(saved: bytes | None) -> pa.Schema:
    return pa.schema([("", pa.int64())]) if saved is None else _from_bytes(saved).schema


def _schema(database: Database) -> pa.Schema:
    """Its first column, which has no name, is the row's number."""
    return _read_schema(database["schema"])


def families(database: Database) -> list[str]:
    return list(map(family, _schema(database).types))


def _conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Columns are only ever added at the end, so an older chunk has the first of them."""
    if table.schema.equals(schema):
        return table
    columns = [*table.columns, *[pa.nulls(len(table))] * (len(schema) - table.num_columns)]
    return pa.table(list(map(as_type, columns, schema.types)), schema=schema)


def _every_chunk(database: Database) -> Iterator[pa.Table]:
    schema = _schema(database)
    for (data,) in database.execute("SELECT data FROM cells").fetchall():
        yield _conform(_from_bytes(data), schema)


def _holds_column(database: Database, position: int, dtype: pa.DataType) -> bool:
    return all(holds(dtype, chunk[position]) for chunk in _every_chunk(database))


def conformed(database: Database, rows: Rows, table: pa.Table) -> pa.Table:
    """The table in the index's columns, which grow to take it."""
    _drop_categories(database)
    fields = list(_schema(database))
    given = {0: pa.array(rows, pa.int64())}
    for name, column in zip(table.column_names, table.columns, strict=True):
        same = (1 + k for k in positions_of(name, [field.name for field in fields[1:]]))
        position = next((k for k in same if k not in given), len(fields))
        if position == len(fields):
            fields.append(pa.field(name, column.type))
        field, holds_stored = fields[position], functools.partial(_holds_column, database, position)
        fields[position] = field.with_type(common_type(name, field.type, column, holds_stored))
        if column.null_count < len(column):
            given[position] = column
    schema = pa.schema(fields)
    database["schema"] = _to_bytes(schema.empty_table())
    columns = [given.get(k, pa.nulls(len(rows))) for k in range(len(fields))]
    return _conform(pa.table(columns, schema.names), schema)


def _drop_categories(database: Database) -> None:
    """An earlier file may hold every category in every chunk, where erasing would miss them."""
    saved = _schema(database)
    plain = pa.schema([field.with_type(without_categories(field.type)) for field in saved])
    if not plain.equals(saved):
        database["schema"] = _to_bytes(plain.empty_table())
        for chunk in _every_chunk(database):
            _store(database, chunk)


def _chunks(database: Database, rows: Rows) -> pa.Table:
    """All rows of the chunks that these rows are in, in order."""
    query = f"SELECT data FROM cells WHERE chunk {AMONG} ORDER BY chunk"
    found, schema = (
        database.execute(query, [as_list(set((rows // CHUNK).tolist()))]),
        _schema(database),
    )
    chunks = [_conform(_from_bytes(data), schema) for (data,) in found]
    return pa.concat_tables(chunks or [schema.empty_table()])


def read(database: Database, rows: Rows) -> pa.Table:
    table = _chunks(database, rows)
    return table.remove_column(0).take(np.searchsorted(table[0].to_numpy(), rows))


def differ(database: Database, table: pa.Table) -> Bool[np.ndarray, " rows"]:
    """Whether each row of a `conformed` table differs from the stored one."""
    old, new = read(database, table[0].to_numpy()), table.remove_column(0)
    found = np.zeros(len(new), bool)
    for one, other in zip(old.columns, new.columns, strict=True):
        if not one.equals(other):  # by their spelling, NaN equals NaN
            found |= _spelt(one) != _spelt(other)
    return found


def _spelt(column: pa.ChunkedArray) -> np.ndarray:
    return np.array(list(map(repr, column.to_pylist())), object)


def _store(database: Database, table: pa.Table) -> None:
    """Takes whole chunks."""
    rows, table = table[0].to_numpy(), table.combine_chunks()
    order = np.argsort(rows, kind="stable")
    chunks, starts = np.unique(rows[order] // CHUNK, return_index=True)
    # Not slices, which Arrow pads with the next rows' text. Erasing those would miss that.
    parts = (_to_bytes(table.take(places)) for places in np.split(order, starts[1:]))
    query = "INSERT OR REPLACE INTO cells VALUES (?, ?)"
    database.execute_many(query, zip(chunks.tolist(), parts, strict=False))


def write(database: Database, table: pa.Table) -> None:
    """Replaces or adds the rows of a `conformed` table."""
    rows = table[0].to_numpy()
    old = _chunks(database, rows)
    _store(database, pa.concat_tables([old.filter(~np.isin(old[0].to_numpy(), rows)), table]))


def erase(database: Database, rows: Rows) -> None:
    _drop_categories(database)
    # In an earlier file, the padding of the chunk before may hold a row's text.
    near = np.append(rows, np.maximum(rows - CHUNK, 0))
    old = _chunks(database, near)
    database.execute(f"DELETE FROM cells WHERE chunk {AMONG}", [as_list(np.unique(near // CHUNK))])
    _store(database, old.filter(~np.isin(old[0].to_numpy(), rows)))
