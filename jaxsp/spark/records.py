"""Spark tables as distinct records, whose values are read just as on one machine."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from jaxsp._io.inputs import RowError
from jaxsp.linking.columns import kinds, missing
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.names import ColumnNames, Columns
from jaxsp.linking.columns.values import needs_sample, read_column, sample_of, values_of
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.cells import cell_text
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.headers import Several, parts_of, position_of
from jaxsp.spark.workers import map_tables

Keep = Callable[[DataFrame], DataFrame]  # persists a frame until the call ends


class KeyedTable(NamedTuple):
    """
    Attributes:
        source: The user's table, whose ids are in the column ``id_name``.
        rows: Each row's id, its values as JSON in content, and its record, which is their hash.
        records: Each distinct record and its content, with its number of rows and their least id.
    """

    source: DataFrame
    id_name: str
    rows: DataFrame
    records: DataFrame
    row_count: int
    record_count: int


def named(name: str) -> Column:
    """A column, whatever dots its name has."""
    return F.col("`" + name.replace("`", "``") + "`")


def _column(name: str | Several) -> Column:
    if not isinstance(name, Several):
        return named(name)
    return F.concat_ws(" ", *(named(part).cast("string") for part in name))


def _format(
    tables: Sequence[DataFrame], names: ColumnNames, known: ColumnFormat | None
) -> tuple[ColumnFormat, list[kinds.Convention]]:
    """From a bounded sample, which is all of the tables that the driver ever sees."""

    def sample(table: DataFrame, name: str) -> list[str]:
        if not needs_sample(known):
            return []
        values = table.select(_column(name).alias("value")).distinct()
        rows = values.orderBy(F.xxhash64("value")).limit(kinds.SAMPLE).collect()
        return sample_of([cell_text(row.value) or "" for row in rows])

    return kinds.column_format(list(map(sample, tables, names)), range(len(tables)), known)


def _keyed_rows(
    tables: Sequence[DataFrame], ids: ColumnNames, columns: Columns, model: LinkModel
) -> list[DataFrame]:
    known = {k: column.format for k, column in enumerate(model.columns)}
    formats = [_format(tables, names, known.get(k)) for k, names in enumerate(columns.all)]

    def keyed(side: int) -> DataFrame:
        def read(table: pa.Table) -> pa.Table:
            frame, found = Frame(table, "A batch"), []
            for k, (form, conventions) in enumerate(formats):
                try:
                    column, at = read_column([frame.texts(str(k))], form, [conventions[side]])
                except RowError as error:
                    where = f"Id {table['id'][error.row]}: in column {columns.all[k][side]!r}"
                    raise ValueError(f"{where}, {error.problem}") from None
                found.append((column, at * ~missing.are_missing(column.strings, form)[at]))
            return pa.table({"id": table["id"], "content": values_of(found, columns).to_json()})

        compared = [_column(names[side]).alias(str(k)) for k, names in enumerate(columns.all)]
        chosen = tables[side].select(named(ids[side]).alias("id"), *compared)
        schema = f"id {chosen.dtypes[0][1]}, content string"
        return map_tables(chosen, read, schema).withColumn("record", F.xxhash64("content"))

    return list(map(keyed, range(len(tables))))


def _with_records(
    source: DataFrame, id_name: str, rows: DataFrame, title: str, keep: Keep
) -> KeyedTable:
    """Also refuses an id that is missing or repeated."""
    totals = F.count("*").alias("rows"), F.min("id").alias("least_id")
    records = keep(rows.groupBy("record", "content").agg(*totals))
    ids = rows.groupBy("id").count()
    faulty = F.when(F.expr("count > 1 or id is null"), F.struct("count", "id"))
    row_count, fault = ids.agg(F.sum("count"), F.max(faulty)).collect()[0]
    if fault is not None:
        times, value = fault
        problem = "a missing id" if value is None else f"the id {value!r} {times:,} times"
        raise ValueError(f"{title} has {problem} in column {id_name!r}.")
    return KeyedTable(source, id_name, rows, records, row_count or 0, records.count())


def read_tables(
    titled: dict[str, DataFrame], settings: Settings, keep: Keep
) -> tuple[list[KeyedTable], LinkModel]:
    """Reads one table, or a left and a right one, by the saved model's formats."""

    def as_spelt(names: ColumnNames) -> Any:
        spelt = []
        for name, (title, table) in zip(names, titled.items(), strict=False):
            header = table.columns
            parts = [header[position_of(part, header, title)] for part in parts_of(name, header)]
            spelt.append(Several(parts) if parts[1:] else parts[0])
        return spelt[0], spelt[-1]

    if (path := settings.options["model"]) is None:
        raise TypeError("Spark does not train, so give model, a file from save_model.")
    columns = Columns(*(list(map(as_spelt, names)) for names in settings.columns))
    ids = as_spelt(("id", "id") if settings.options["id"] is None else settings.id_names)
    model = saving.load_model(path, columns.compared_names, one_table=len(titled) == 1)
    if model is None:
        raise ValueError(f"{path} holds a matcher. Spark needs a file from save_model.")
    model, tables = model.knowing(settings.knowledge), list(titled.values())
    keyed = zip(tables, ids, _keyed_rows(tables, ids, columns, model), titled, strict=False)
    found = [
        _with_records(table, name, keep(rows), title, keep) for table, name, rows, title in keyed
    ]
    return found, model
