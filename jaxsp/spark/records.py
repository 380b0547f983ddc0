"""Spark tables as distinct records, whose values are read just as on one machine."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jaxsp.linking import kinds
from jaxsp.linking.frames import Frame, cell_text
from jaxsp.linking.records import Column, ColumnNames, block_numbers, read_column, sample_of
from jaxsp.matching.inputs import RowError
from jaxsp.spark.workers import map_tables, named


def _kind_and_habits(
    tables: Sequence[DataFrame], names: ColumnNames, kind: kinds.Kind | None
) -> tuple[kinds.Kind, list[bool]]:
    """From a bounded sample, which is all of the tables that the driver ever sees."""
    if kind == "text":
        return kind, [False] * len(tables)
    samples = []
    for table, name in zip(tables, names, strict=True):
        values = table.select(named(name).alias("value")).distinct()
        rows = values.orderBy(F.xxhash64("value")).limit(kinds.SAMPLE).collect()
        samples.append(sample_of([cell_text(row.value) or "" for row in rows]))
    kind = kind or kinds.kind_of_column(samples)
    return kind, kinds.habits(samples, kind)


def keyed_rows(
    tables: Sequence[DataFrame],
    ids: ColumnNames,
    on: Sequence[ColumnNames],
    block: Sequence[ColumnNames],
    column_kinds: Sequence[kinds.Kind],
) -> list[DataFrame]:
    """For each table: id, values (in their one spelling), block, and record (a hash of those)."""
    columns = [*on, *block]
    manners = [
        _kind_and_habits(tables, names, kind)
        for names, kind in zip(columns, [*column_kinds, *[None] * len(block)], strict=True)
    ]

    def keyed(side: int) -> DataFrame:
        def read(table: pa.Table) -> pa.Table:
            frame, found = Frame(table, "A batch"), []
            for k, (kind, habits) in enumerate(manners):
                try:
                    found.append(read_column([frame.texts(str(k))], kind, [habits[side]]))
                except RowError as error:
                    where = f"Id {table['id'][error.row]}: in column {columns[k][side]!r}"
                    raise ValueError(f"{where}, {error.problem}") from None
            values = [np.array(column.strings, object)[at] for column, at in found[: len(on)]]
            cells = pa.array(np.stack(values, axis=1).ravel(), pa.string())
            lists = pa.ListArray.from_arrays(np.arange(0, len(cells) + 1, len(on)), cells)
            blocks = block_numbers(found[len(on) :], len(table))
            return pa.table({"id": table["id"], "values": lists, "block": blocks})

        compared = [named(names[side]).alias(str(k)) for k, names in enumerate(columns)]
        chosen = tables[side].select(named(ids[side]).alias("id"), *compared)
        schema = f"id {chosen.dtypes[0][1]}, values array<string>, block long"
        return map_tables(chosen, read, schema).withColumn("record", F.xxhash64("values", "block"))

    return [keyed(0), keyed(1)]


def columns_of(
    sides: Sequence[pa.ChunkedArray], column_kinds: Sequence[kinds.Kind]
) -> tuple[list[Column], np.ndarray]:
    """From lists of values, end to end: the columns, and each record's place in each."""
    cells = np.concatenate(
        [side.combine_chunks().flatten().to_numpy(zero_copy_only=False) for side in sides]
    )
    by_column = cells.reshape(-1, len(column_kinds)).T
    read = [
        read_column([texts.tolist()], kind, [False])
        for texts, kind in zip(by_column, column_kinds, strict=True)
    ]
    return [column for column, _ in read], np.stack([places for _, places in read], axis=1)
