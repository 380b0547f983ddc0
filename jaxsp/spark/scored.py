"""Pairs of records, scored by the link model and then set beside their rivals."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from jaxsp.linking.comparisons import Comparisons
from jaxsp.linking.model import NO_RIVAL, in_context
from jaxsp.linking.records import Records
from jaxsp.linking.saving import read_model
from jaxsp.spark.candidates import Keep
from jaxsp.spark.records import columns_of
from jaxsp.spark.workers import loaded, map_tables

SIDES = ("left", "right")


def _read_model(path: Path) -> object:
    return read_model(path, one_table=False)


def _with_rival(pairs: DataFrame, scored: DataFrame, side: str) -> DataFrame:
    """The best other score of that side's record. Each task keeps its top two before a shuffle."""
    rank = F.row_number().over(Window.partitionBy(side).orderBy(F.desc("score")))
    top_two = scored.withColumn("rank", rank).where("rank <= 2")
    leaders = top_two.groupBy(side).agg(
        F.max("score").alias("best"),
        F.max(F.when(F.col("rank") == 2, F.col("score"))).alias("second"),
    )
    second = F.coalesce("second", F.lit(NO_RIVAL).cast("float"))
    rival = F.when(F.col("score") == F.col("best"), second).otherwise(F.col("best"))
    return pairs.join(leaders, side).withColumn(f"{side}_rival", rival).drop("best", "second")


def score_pairs(
    pairs: DataFrame, records: Sequence[DataFrame], model_data: bytes, keep: Keep
) -> DataFrame:
    """From distinct rows of left and right record, those with their log_odds."""

    def scores(table: pa.Table) -> pa.Table:
        model = loaded(_read_model, model_data)
        sides = [table[f"{side}_values"] for side in SIDES]
        columns, values = columns_of(sides, [column.kind for column in model.columns])
        rows = np.arange(len(values)).reshape(2, -1)
        records = Records(columns, values, np.ones(len(values), int), list(rows))
        found = Comparisons(model, records).scores(model, rows.T)
        return table.select(SIDES).append_column("score", pa.array(found))

    def log_odds(table: pa.Table) -> pa.Table:
        head = loaded(_read_model, model_data).params["head"]
        rivals = np.stack([table[f"{side}_rival"].to_numpy() for side in SIDES], axis=1)
        found = in_context(head, table["score"].to_numpy(), rivals)
        return table.select(SIDES).append_column("log_odds", pa.array(found, pa.float64()))

    for side, table in reversed(list(zip(SIDES, records, strict=True))):
        pairs = pairs.join(table.toDF(side, f"{side}_values", f"{side}_block"), side)
    pairs = pairs.where("left_block = right_block")
    pairs = scored = keep(map_tables(pairs, scores, "left long, right long, score float"))
    for side in SIDES:
        pairs = _with_rival(pairs, scored, side)
    return map_tables(pairs, log_odds, "left long, right long, log_odds double")
