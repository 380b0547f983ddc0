"""Runs functions of Arrow tables on the executors. Spark pickles each, with its model.

Each function must depend on nothing but its rows, so that Spark can run a failed task again.
"""

import math
import os
from collections.abc import Callable, Iterator

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from jaxsp._runtime.cpus import XLA_LIMIT

# Spark's batches are too small to repay reading and encoding each distinct string.
ROWS_AT_ONCE = 50_000
# A task then takes a few seconds, and its queries follow at most 120 MB of postings.
RECORDS_IN_A_PARTITION = 10_000

Stream = Callable[[Iterator[pa.Table]], Iterator[pa.Table]]


def _limit_threads() -> None:
    """XLA and the native library would otherwise take every core in every worker."""
    task = TaskContext.get()
    cores = task.cpus() if task else 1
    os.environ.setdefault(XLA_LIMIT, str(cores))
    pa.set_cpu_count(cores)


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        if (rows := rows + len(batch)) >= ROWS_AT_ONCE:
            yield pa.Table.from_batches(held)
            held, rows = [], 0
    if rows:
        yield pa.Table.from_batches(held)


def map_stream(frame: DataFrame, function: Stream, schema: str | StructType) -> DataFrame:
    """Calls the function on each partition's rows, which come as tables of some thousands."""

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        _limit_threads()
        for table in function(_gathered(batches)):
            yield from table.to_batches(ROWS_AT_ONCE)

    return frame.mapInArrow(run, schema)


def map_tables(
    frame: DataFrame, function: Callable[[pa.Table], pa.Table], schema: str | StructType
) -> DataFrame:
    return map_stream(frame, lambda tables: map(function, tables), schema)


def partitions_for(records: int) -> int:
    return math.ceil(records / RECORDS_IN_A_PARTITION) or 1


def map_partitions(
    frames: list[DataFrame], partitions: int, function: Callable[..., pa.Table], schema: str
) -> DataFrame:
    """Calls the function once for each partition, with one table for each frame.

    A row's partition follows from a hash of its first column, which is a long. So given the same
    number of partitions, rows with equal keys meet, whatever frame or call they are from.
    """
    names = [frame.columns for frame in frames]
    wrapped = [
        frame.select(F.col(frame.columns[0]).alias("key"), F.struct("*").alias(f"rows{k}"))
        for k, frame in enumerate(frames)
    ]
    union = wrapped[0]
    for frame in wrapped[1:]:
        union = union.unionByName(frame, allowMissingColumns=True)

    def run(parts: Iterator[pa.Table]) -> Iterator[pa.Table]:
        if held := list(parts):
            rows = pa.concat_tables(held)
            of_frames = [rows.select([k]).drop_null().flatten() for k in range(len(names))]
            yield function(*map(pa.Table.rename_columns, of_frames, names))

    return map_stream(union.repartition(partitions, "key").drop("key"), run, schema)
