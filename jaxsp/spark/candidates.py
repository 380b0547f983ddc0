"""The inverted index as joins, with the terms, weights and budget of the search on one machine."""

from collections.abc import Callable, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from jaxsp.linking.columns.kinds import Kind
from jaxsp.linking.search.candidates import posting_budget
from jaxsp.linking.search.terms import rarity_weights, terms_of
from jaxsp.spark.records import values_in
from jaxsp.spark.workers import map_tables

_BROADCAST = 200_000  # the most terms that are sent to every executor

Keep = Callable[[DataFrame], DataFrame]


def _terms(records: DataFrame, column_kinds: Sequence[Kind]) -> DataFrame:
    """Rows of record, term, and weight."""

    def hashed(table: pa.Table) -> pa.Table:
        found = terms_of(values_in(table, column_kinds))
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
    budget, rarity = posting_budget(left.count()), rarity_weights(F.col("count"), right.count(), F)
    counts = keep(indexed.groupBy("term").count())
    # Counting combines within each task, so a common term costs nothing there. Its count is
    # broadcast, so that no shuffle sends all its rows to one task.
    common = counts.where(F.col("count") > budget).orderBy(F.desc("count"), "term")
    common = F.broadcast(keep(common.limit(_BROADCAST)))
    counted = indexed.join(common, "term", "anti").join(counts, "term")
    weighted = counted.unionByName(indexed.join(common, "term")).withColumn(
        "weight", F.col("weight") * rarity
    )
    norm = F.sqrt(F.sum(F.col("weight") ** 2).over(Window.partitionBy("record")))
    weighted = weighted.withColumn("weight", (F.col("weight") / norm).cast("float"))
    by_term = weighted.where(F.col("count") <= budget).groupBy("term")
    postings = by_term.agg(F.collect_list(F.struct("record", "weight")).alias("postings"))

    spent = F.sum("count").over(Window.partitionBy("record").orderBy("count", "term"))
    followed = queries.join(common, "term", "anti").join(counts, "term").withColumn("spent", spent)
    followed = followed.where(F.col("spent") <= budget).select(
        F.col("record").alias("left"), "term", (F.col("weight") * rarity).alias("worth")
    )
    # Postings travel as lists, and unfold only in the task that adds them up.
    met = followed.join(postings, "term").repartition("left")
    met = met.select("left", "worth", F.inline("postings"))
    # A sum of integers is the same in any order, so a task that runs again picks the same rows.
    near = met.groupBy("left", F.col("record").alias("right")).agg(
        F.sum((1e4 * F.col("worth") * F.col("weight")).cast("long")).alias("similarity")
    )
    rank = F.row_number().over(Window.partitionBy("left").orderBy(F.desc("similarity"), "right"))
    return near.withColumn("rank", rank).where(F.col("rank") <= neighbours).select("left", "right")
