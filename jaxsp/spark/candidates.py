"""The inverted index as joins: the same terms as on one machine, the rarest first."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from jaxsp.linking.kinds import Kind
from jaxsp.linking.terms import terms_of
from jaxsp.spark.records import columns_of
from jaxsp.spark.workers import map_tables

POSTINGS = 400  # that one left record may follow; so also the most records that a term may have
_BROADCAST = 200_000  # the most terms that are sent to every executor

Keep = Callable[[DataFrame], DataFrame]


def _terms(records: DataFrame, column_kinds: Sequence[Kind]) -> DataFrame:
    """Rows of record, term, and a weight that is divided by the record's norm."""

    def hashed(table: pa.Table) -> pa.Table:
        columns, values = columns_of([table["values"]], column_kinds)
        found = terms_of(columns, values, table["block"].to_numpy())
        found.data /= np.sqrt(found.power(2).sum(axis=1)).repeat(np.diff(found.indptr))
        parts = {"term": found.indices.astype("int32"), "weight": found.data}
        lists = {name: pa.ListArray.from_arrays(found.indptr, part) for name, part in parts.items()}
        return pa.table({"record": table["record"], **lists})

    packed = map_tables(records, hashed, "record long, term array<int>, weight array<float>")
    return packed.select("record", F.inline(F.arrays_zip("term", "weight")))


def find_candidates(
    left: DataFrame, right: DataFrame, column_kinds: Sequence[Kind], neighbours: int, keep: Keep
) -> DataFrame:
    """Rows of a left record and a right one. ``keep`` persists what is read more than once."""
    queries, indexed = (_terms(records, column_kinds) for records in (left, right))
    counts = keep(indexed.groupBy("term").count())
    # Counting combines within each task, so a common term costs nothing there. It is dropped
    # before any shuffle that would send all its rows to one task.
    common = counts.where(F.col("count") > POSTINGS).orderBy(F.desc("count"), "term")
    common = F.broadcast(keep(common.limit(_BROADCAST).select("term")))
    queries, indexed = (terms.join(common, "term", "anti") for terms in (queries, indexed))
    rare = counts.where(F.col("count") <= POSTINGS)

    spent = F.sum("count").over(Window.partitionBy("record").orderBy("count", "term"))
    rarity = 1 + F.log((right.count() + 1) / (F.col("count") + 1))
    followed = queries.join(rare, "term").withColumn("spent", spent).where(f"spent <= {POSTINGS}")
    followed = followed.select(
        F.col("record").alias("left"), "term", (F.col("weight") * rarity**2).alias("worth")
    )
    by_term = indexed.join(rare, "term", "semi").groupBy("term")
    postings = by_term.agg(F.collect_list(F.struct("record", "weight")).alias("postings"))
    # Postings travel as lists, and unfold only in the task that adds them up.
    met = followed.join(postings, "term").repartition("left")
    met = met.select("left", "worth", F.inline("postings"))
    # A sum of integers is the same in any order, so a task that runs again picks the same rows.
    near = met.groupBy("left", F.col("record").alias("right")).agg(
        F.sum((1e4 * F.col("worth") * F.col("weight")).cast("long")).alias("similarity")
    )
    rank = F.row_number().over(Window.partitionBy("left").orderBy(F.desc("similarity"), "right"))
    return near.withColumn("rank", rank).where(F.col("rank") <= neighbours).select("left", "right")
