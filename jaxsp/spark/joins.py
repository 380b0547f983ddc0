"""Linking two Spark tables."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from scipy.special import logit

from jaxsp import archive
from jaxsp.linking import saving
from jaxsp.linking.candidates import default_neighbours
from jaxsp.linking.decisions import checked_threshold
from jaxsp.linking.frames import distinct_names, position_of
from jaxsp.linking.labels import PAIR_COLUMNS
from jaxsp.linking.records import ColumnNames, column_names
from jaxsp.linking.scored import compared_columns
from jaxsp.matching.comparers import MISSING_LOG_ODDS
from jaxsp.spark.candidates import find_candidates
from jaxsp.spark.records import keyed_rows
from jaxsp.spark.scored import SIDES, score_pairs
from jaxsp.spark.workers import named


def link(
    left: DataFrame,
    right: DataFrame,
    on: Any,
    *,
    model: archive.Path,
    id: Any = "id",
    block: Any = None,
    neighbours: int | None = None,
    candidates: DataFrame | None = None,
    top: int | None = 1,
    threshold: float | None = None,
    how: Literal["inner", "left", "outer"] = "inner",
) -> DataFrame:
    """`jaxsp.link` for Spark data frames, with the same arguments and the same columns.

    ``model`` is a file on the driver, from ``jaxsp.link(..., save_model=...)``. Each table needs a
    column of ids. The work is done at once, and the result is persisted: ``unpersist()`` frees it.
    """
    tables, threshold = [left, right], checked_threshold(top, threshold, how)
    for name, table in {"left": left, "right": right, "candidates": candidates}.items():
        if not (isinstance(table, DataFrame) or (name == "candidates" and table is None)):
            raise TypeError(f"{name} must be a Spark data frame, not a {type(table).__name__}.")
    on, block = compared_columns(on, block, neighbours, candidates)
    on, block, (ids,) = (_as_spelt(tables, names) for names in (on, block, column_names([id])))
    saved = saving.load_model(model, False, [name.strip() for name, _ in on])
    if saved is None:
        raise ValueError(f"{model} holds a matcher. Spark needs a file from link's save_model.")
    kinds = [column.kind for column in saved.columns]
    for side, table, name in zip(SIDES, tables, ids, strict=True):
        _check_ids(table, name, side)

    with contextlib.ExitStack() as persisted:

        def keep(frame: DataFrame) -> DataFrame:
            persisted.callback(frame.unpersist)
            frame.persist().count()
            return frame

        rows = list(map(keep, keyed_rows(tables, ids, on, block, kinds)))
        records = [keep(r.select("record", "values", "block").distinct()) for r in rows]
        lefts, rights = (
            r.select(F.col("record").alias(side), F.col("id").alias(f"{side}_id"))
            for side, r in zip(SIDES, rows, strict=True)
        )
        if candidates is None:
            count = neighbours or default_neighbours(rows[0].count())
            pairs = find_candidates(records[0], records[1], kinds, count, keep)
        else:
            given = keep(_given_pairs(candidates, lefts, rights))
            pairs = given.select(*SIDES).distinct()
        least = max(logit(threshold), MISSING_LOG_ODDS / 2)
        links = score_pairs(pairs, records, Path(model).read_bytes(), keep)
        links = links.where(F.col("log_odds") >= float(least))
        if candidates is None:
            # Equal rows are one record until here, and only the first few of them can be chosen.
            links = links.join(_first(rights, "right", ["right_id"], top), "right")
            links = _first(links, "left", [F.desc("log_odds"), "right_id"], top).join(lefts, "left")
        else:
            links = links.join(given, list(SIDES))
            links = _first(links, "left_id", [F.desc("log_odds"), "right_id"], top)
        result = _joined(links, tables, ids, how).persist()
        result.count()
    return result


def _as_spelt(tables: Sequence[DataFrame], columns: Sequence[ColumnNames]) -> list[Any]:
    """Each pair of names, as the tables have them."""
    return [
        tuple(
            table.columns[position_of(name, table.columns, f"The {side} table")]
            for side, table, name in zip(SIDES, tables, names, strict=True)
        )
        for names in columns
    ]


def _check_ids(table: DataFrame, name: str, side: str) -> None:
    counts = table.groupBy(named(name).alias("id")).count()
    if bad := counts.where("count > 1 or id is null").first():
        problem = "a missing id" if bad[0] is None else f"the id {bad[0]!r} {bad[1]:,} times"
        raise ValueError(f"The {side} table has {problem} in column {name!r}.")


def _given_pairs(candidates: DataFrame, *keyed: DataFrame) -> DataFrame:
    """The distinct pairs of ids, each with its two records."""
    names = [
        candidates.columns[position_of(n, candidates.columns, "candidates")] for n in PAIR_COLUMNS
    ]
    pairs = candidates.select(*map(named, names)).toDF(*PAIR_COLUMNS)
    for side, column, rows in zip(SIDES, PAIR_COLUMNS, keyed, strict=True):
        pairs = pairs.withColumn(column, F.col(column).cast(rows.schema[column].dataType))
        if unknown := pairs.join(rows, column, "anti").first():
            raise ValueError(
                f"candidates: {column} {unknown[column]!r} is not in the {side} table."
            )
        pairs = pairs.join(rows, column)
    return pairs.distinct()


def _first(frame: DataFrame, group: str, order: list, count: int | None) -> DataFrame:
    if count is None:
        return frame
    rank = F.row_number().over(Window.partitionBy(group).orderBy(*order))
    return frame.withColumn("rank", rank).where(F.col("rank") <= count).drop("rank")


def _joined(links: DataFrame, tables: Sequence[DataFrame], ids: ColumnNames, how: str) -> DataFrame:
    probability = 1 / (1 + F.exp(-F.col("log_odds")))
    joined = links.select(*PAIR_COLUMNS, probability.alias("probability"))
    others = [
        [c for c in table.columns if c != name] for table, name in zip(tables, ids, strict=True)
    ]
    prefixed = [f"{side}_{c}" for side, names in zip(SIDES, others, strict=True) for c in names]
    names = distinct_names([*joined.columns, *prefixed])
    renamed = iter(names[3:])
    manners = {"inner": ("inner", "inner"), "left": ("inner", "right"), "outer": ("full", "full")}
    parts = [
        table.select(named(name).alias(key), *(named(c).alias(next(renamed)) for c in columns))
        for table, name, key, columns in zip(tables, ids, PAIR_COLUMNS, others, strict=True)
    ]
    for part, key, manner in zip(parts[::-1], PAIR_COLUMNS[::-1], manners[how], strict=True):
        joined = joined.join(part, key, manner)
    return joined.select(*map(named, names))
