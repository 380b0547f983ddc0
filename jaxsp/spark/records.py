"""Spark tables as distinct records, whose values are read just as on one machine."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from jaxsp._io.inputs import RowError
from jaxsp.linking.columns import kinds, missing
from jaxsp.linking.columns.column import sample_of
from jaxsp.linking.columns.conventions import column_format, needs_sample, warn_of_doubtful_dates
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.knowledge import Knowledge
from jaxsp.linking.columns.names import ColumnNames, Columns, Table
from jaxsp.linking.columns.reading import (
    known_format,
    loses_rounded_codes,
    read_cells,
    sources_of,
    values_of,
    without_missing,
)
from jaxsp.linking.columns.rounded import warn_of_rounded
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.cells import Cells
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


def _parts(name: Any) -> Sequence[str]:
    return name if isinstance(name, Several) else [name]


def _cells(table: pa.Table, name: Any, separator: str, lists: bool) -> Cells:
    """``table`` has a column for each of the name's parts."""
    frame = Frame(table.rename_columns(list(_parts(name))), "A batch")
    return Table(frame, [name], 0).cells(0, separator, lists)


def _format(
    tables: Sequence[DataFrame], k: int, columns: Columns, saved: LinkModel, knowledge: Knowledge
) -> tuple[ColumnFormat, list[kinds.Convention]]:
    """From a bounded sample, which is all of the tables that the driver ever sees."""
    known, separator = known_format(k, saved.formats, knowledge)

    def sample(table: DataFrame, name: Any) -> list[str]:
        # Codes are sampled to warn of any that are rounded, which a worker's log would hide.
        if known and known.kind != "code" and not needs_sample(known):
            return []
        parts = list(map(named, _parts(name)))
        values = table.select(*parts).distinct()
        rows = values.orderBy(F.xxhash64(*parts)).limit(kinds.SAMPLE).collect()
        found = Frame.of([row.asDict() for row in rows], "A sample").table
        return sample_of(_cells(found, name, separator, lists=True).texts) if rows else []

    samples = list(map(sample, tables, columns.all[k]))
    format, conventions = column_format(samples, range(len(tables)), known)
    name = str(columns.all[k][0])
    warn_of_doubtful_dates(name, samples, format, conventions)
    if loses_rounded_codes(format):
        warn_of_rounded(name, [text for found in samples for text in found])
    format = missing.with_markers(format, knowledge.missing.get(k, ()))
    return format._replace(separator=separator), conventions


def _keyed_rows(
    tables: Sequence[DataFrame],
    ids: ColumnNames,
    columns: Columns,
    model: LinkModel,
    knowledge: Knowledge,
) -> list[DataFrame]:
    formats = [_format(tables, k, columns, model, knowledge) for k in range(len(columns.all))]

    def keyed(side: int) -> DataFrame:
        names = [pair[side] for pair in columns.all]
        needed = [part for name in [*names, columns.one_per] if name for part in _parts(name)]
        places = {name: str(k) for k, name in enumerate(dict.fromkeys(needed))}

        def read(table: pa.Table) -> pa.Table:
            found, written, sources = [], {}, np.zeros(len(table), np.int64)
            for k, (form, conventions) in enumerate(formats):
                parts = table.select([places[part] for part in _parts(names[k])])
                cells = _cells(parts, names[k], form.separator, lists=k not in columns.blocking)
                written[k] = [cells]
                try:
                    found.append(
                        without_missing(read_cells([cells], form, [conventions[side]]), form)
                    )
                except RowError as error:
                    where = f"Id {table['id'][error.row]}: in column {names[k]!r}"
                    raise ValueError(f"{where}, {error.problem}") from None
            if columns.one_per is not None:
                parts = table.select([places[part] for part in _parts(columns.one_per)])
                sources = sources_of(_cells(parts, columns.one_per, "", lists=False).texts)
            contents = values_of(found, written, columns, sources).to_json()
            return pa.table({"id": table["id"], "content": contents})

        compared = [named(name).alias(place) for name, place in places.items()]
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
    on, block, block_any, same_if, limit, one_per = settings.columns
    spelt = [list(map(as_spelt, names)) for names in (on, block, block_any, *same_if)]
    one_per = one_per and as_spelt((one_per, one_per))[0]
    columns = Columns(spelt[0], spelt[1], spelt[2], spelt[3:], limit, one_per)
    ids = as_spelt(("id", "id") if settings.options["id"] is None else settings.id_names)
    model = saving.load_model(path, columns.compared_names, one_table=len(titled) == 1)
    if model is None:
        raise ValueError(f"{path} holds a matcher. Spark needs a file from save_model.")
    model, tables = model.knowing(settings.knowledge), list(titled.values())
    keyed_rows = _keyed_rows(tables, ids, columns, model, settings.knowledge)
    keyed = zip(tables, ids, keyed_rows, titled, strict=False)
    found = [
        _with_records(table, name, keep(rows), title, keep) for table, name, rows, title in keyed
    ]
    return found, model
