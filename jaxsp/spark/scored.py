"""Pairs of records, scored by the link model and then set beside their rivals."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from jaxsp.linking.columns.knowledge import Comparison
from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.model.formulas import NO_RIVAL, in_context
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.model.saving import model_bytes, model_from_bytes
from jaxsp.spark.candidates import Keep
from jaxsp.spark.records import values_in
from jaxsp.spark.workers import map_tables

SIDES = ("left", "right")


@functools.lru_cache(maxsize=4)
def _read_model(data: bytes) -> LinkModel:
    """Once for each worker, which Spark reuses from task to task."""
    return model_from_bytes(data, "the model")


class ShippedModel(NamedTuple):
    """A model on its way to the executors. Spark pickles the user's comparisons."""

    data: bytes
    compare: Mapping[int, Comparison]

    @classmethod
    def of(cls, model: LinkModel) -> "ShippedModel":
        return cls(model_bytes(model), model.compare)

    def open(self) -> LinkModel:
        return dataclasses.replace(_read_model(self.data), compare=self.compare)


def both_ways(pairs: DataFrame) -> DataFrame:
    """The pairs of one table's different records, in both orders."""
    others = pairs.where("left != right")
    exchanged = {"left": "right", "right": "left"}
    return others.unionByName(others.toDF(*(exchanged.get(name, name) for name in others.columns)))


def _with_rival(pairs: DataFrame, scored: DataFrame, side: str) -> DataFrame:
    """The best other score of that side's record. Each task keeps its top two before a shuffle."""
    rank = F.row_number().over(Window.partitionBy(side).orderBy(F.desc("score")))
    top_two = scored.withColumn("rank", rank).where("rank <= 2")
    leaders = top_two.groupBy(side).agg(
        F.max("score").alias("best"),
        F.max(F.when(F.col("rank") == 2, F.col("score"))).alias("second"),
    )
    rival = F.when(F.col("score") == F.col("best"), F.col("second")).otherwise(F.col("best"))
    rival = F.coalesce(rival, F.lit(NO_RIVAL).cast("float"))
    found = pairs.join(leaders, side, "left").withColumn(f"{side}_rival", rival)
    return found.drop("best", "second")


def score_pairs(
    pairs: DataFrame, records: Sequence[DataFrame], shipped: ShippedModel, keep: Keep
) -> DataFrame:
    """From distinct rows of left and right record, those with their score and log_odds.

    ``records`` holds the left and the right records, or those of the one table.
    """

    def scores(table: pa.Table) -> pa.Table:
        model = shipped.open()
        column_kinds = [column.format.kind for column in model.columns]
        records = Records.one_for_each_row(values_in(table, column_kinds, ["left_", "right_"]))
        rows = np.arange(len(records)).reshape(2, -1)
        found = Comparisons(model, records).scores(model, rows.T)
        return table.select(SIDES).append_column("score", pa.array(found))

    def log_odds(table: pa.Table) -> pa.Table:
        head = shipped.open().params["head"]
        rivals = np.stack([table[f"{side}_rival"].to_numpy() for side in SIDES], axis=1)
        found = in_context(head, table["score"].to_numpy(), rivals)
        return table.select([*SIDES, "score"]).append_column(
            "log_odds", pa.array(found, pa.float64())
        )

    for side, table in {"right": records[-1], "left": records[0]}.items():
        pairs = pairs.join(table.toDF(side, f"{side}_values", f"{side}_blocks"), side)
    agree = F.zip_with("left_blocks", "right_blocks", lambda a, b: (a == b) & (a > 0))
    pairs = pairs.where(F.array_contains(agree, True))
    pairs = scored = keep(map_tables(pairs, scores, "left long, right long, score float"))
    for side in SIDES:
        pairs = _with_rival(pairs, both_ways(scored) if len(records) == 1 else scored, side)
    return map_tables(pairs, log_odds, "left long, right long, score float, log_odds double")
