"""The pairs of records that a rule of ``same_if`` joins."""

from collections.abc import Sequence

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jaxsp.linking.columns.same_if import NO_RULES, Rules, warn_of_overshared
from jaxsp.linking.compare.comparisons import LEAST_ALLOWED
from jaxsp.linking.compare.scored import BY_RULE
from jaxsp.linking.settings import Settings
from jaxsp.spark.records import KeyedTable
from jaxsp.spark.scored import SIDES


def _keys(table: KeyedTable, side: str) -> DataFrame:
    """They are the third item of a record's content."""
    keys = F.from_json(F.get_json_object("content", "$[2]"), "array<long>")
    return table.records.select(F.col("record").alias(side), F.explode(keys).alias("key"))


def pairs_with_one_key(
    tables: Sequence[KeyedTable], settings: Settings
) -> tuple[DataFrame | None, Rules]:
    """In one table each pair comes in both orders, and each record is paired with itself."""
    if not settings.columns.same_if:
        return None, NO_RULES
    rights, limit = _keys(tables[-1], "right"), settings.columns.same_if_limit
    counts = rights.groupBy("key").count()
    overshared = counts.where(F.col("count") > (limit or np.inf)).select("key")
    keys = np.array([row.key for row in overshared.collect()], np.int64)
    warn_of_overshared(rules := Rules(settings.columns.rule_names, keys), limit)
    pairs = _keys(tables[0], "left").join(rights.join(overshared, "key", "anti"), "key")
    return pairs.select(*SIDES).distinct(), rules


def raised_by_rules(scored: DataFrame, ruled: DataFrame | None) -> DataFrame:
    if ruled is None:
        return scored
    marked = scored.join(ruled.withColumn("ruled", F.lit(True)), list(SIDES), "left")
    fires = F.col("ruled") & (F.col("score") > LEAST_ALLOWED)
    raised = BY_RULE + F.greatest("log_odds", F.lit(-BY_RULE / 2))
    log_odds = F.when(fires, raised).otherwise(F.col("log_odds"))
    return marked.withColumn("log_odds", log_odds).select(*scored.columns)
