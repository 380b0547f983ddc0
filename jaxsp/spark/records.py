"""Spark tables as distinct records, whose values are read just as on one machine."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from jaxsp._io.inputs import RowError
from jaxsp.linking.columns import kinds, missing
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.names import ColumnNames, Columns
from jaxsp.linking.columns.values import Values, needs_sample, read_column, sample_of, values_of
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.tables.cells import cell_text
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.headers import Several
from jaxsp.spark.workers import map_tables, named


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


def keyed_rows(
    tables: Sequence[DataFrame], ids: ColumnNames, columns: Columns, model: LinkModel
) -> list[DataFrame]:
    """For each table: id, values (in their one spelling), blocks, and record (a hash of those)."""
    known = {k: column.format for k, column in enumerate(model.columns)}
    formats = [_format(tables, names, known.get(k)) for k, names in enumerate(columns.all)]

    def keyed(side: int) -> DataFrame:
        def read(table: pa.Table) -> pa.Table:
            frame, found = Frame(table, "A batch"), []
            for k, (form, conventions) in enumerate(formats):
                try:
                    column, at = read_column([frame.texts(str(k))], form.kind, [conventions[side]])
                except RowError as error:
                    where = f"Id {table['id'][error.row]}: in column {columns.all[k][side]!r}"
                    raise ValueError(f"{where}, {error.problem}") from None
                found.append((column, at * ~missing.are_missing(column.strings, form)[at]))
            values = values_of(found, columns)
            texts = pa.array(values.texts(), pa.list_(pa.string()))
            blocks = pa.array(values.blocks.tolist(), pa.list_(pa.int64()))
            return pa.table({"id": table["id"], "values": texts, "blocks": blocks})

        compared = [_column(names[side]).alias(str(k)) for k, names in enumerate(columns.all)]
        chosen = tables[side].select(named(ids[side]).alias("id"), *compared)
        schema = f"id {chosen.dtypes[0][1]}, values array<string>, blocks array<long>"
        return map_tables(chosen, read, schema).withColumn("record", F.xxhash64("values", "blocks"))

    return list(map(keyed, range(len(tables))))


def values_in(
    table: pa.Table, column_kinds: Sequence[kinds.Kind], prefixes: Sequence[str] = ("",)
) -> Values:
    """From the columns of values and blocks with each prefix, end to end."""

    def stacked(name: str) -> np.ndarray:
        lists = (table[prefix + name].combine_chunks() for prefix in prefixes)
        flat = np.concatenate([own.flatten().to_numpy(zero_copy_only=False) for own in lists])
        return flat.reshape(len(prefixes) * len(table), -1)

    return Values.of_texts(stacked("values").tolist(), column_kinds, stacked("blocks"))
