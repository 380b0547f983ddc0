"""What runs on executors: a model that arrives as bytes, and functions of Arrow batches."""

import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from jaxsp._runtime.cpus import XLA_LIMIT

# Spark's batches are too small to repay reading and encoding each distinct string.
ROWS_AT_ONCE = 50_000


def named(name: str) -> Column:
    """A column, whatever dots its name has."""
    return F.col("`" + name.replace("`", "``") + "`")


@functools.lru_cache(maxsize=4)
def loaded(read: Callable[[Path], Any], model: bytes) -> Any:
    """Once for each worker, which Spark reuses from task to task."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(model)
        return read(path)


def cap_threads() -> None:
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


def map_tables(
    frame: DataFrame, function: Callable[[pa.Table], pa.Table], schema: str | StructType
) -> DataFrame:
    """The function must depend on nothing but its rows, so that a task can be run again."""

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        cap_threads()
        for table in _gathered(batches):
            yield from function(table).to_batches(ROWS_AT_ONCE)

    return frame.mapInArrow(run, schema)
