"""Linking two Spark tables, and finding the duplicates in one."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from scipy.special import logit

from jaxsp._io import archive
from jaxsp.linking.columns.knowledge import Knowledge
from jaxsp.linking.columns.names import ColumnNames, Columns, column_names
from jaxsp.linking.decide.links import checked_threshold
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pipeline import check_search
from jaxsp.linking.search.candidates import default_neighbours
from jaxsp.linking.tables.headers import Several, distinct_names, parts_of, position_of
from jaxsp.linking.tables.labels import PAIR_COLUMNS
from jaxsp.matching.comparers import MISSING_LOG_ODDS
from jaxsp.spark.candidates import Keep, find_candidates
from jaxsp.spark.clusters import checkpointed, cluster_records
from jaxsp.spark.records import keyed_rows
from jaxsp.spark.scored import SIDES, ShippedModel, score_pairs
from jaxsp.spark.workers import named


def link(
    left: DataFrame,
    right: DataFrame,
    on: Any,
    *,
    model: archive.Path,
    id: Any = "id",
    kinds: Any = None,
    missing: Any = None,
    swappable: Any = None,
    must_agree: Any = None,
    compare: Any = None,
    block: Any = None,
    block_any: Any = None,
    neighbours: int | None = None,
    candidates: DataFrame | None = None,
    top: int | None = 1,
    threshold: float | None = None,
    how: Literal["inner", "left", "outer"] = "inner",
) -> DataFrame:
    """`jaxsp.link` for Spark data frames, with the same arguments and the same columns.

    ``model`` is a file on the driver, from ``jaxsp.link(..., save_model=...)``. It holds the kinds
    and rules that it was fitted with, so only ``compare`` must be given again. Each table needs a
    column of ids.

    The work is done at once, and the result is persisted: ``unpersist()`` frees it.
    """
    tables, threshold = [left, right], checked_threshold(top, threshold, how)
    for name, table in {"left": left, "right": right, "candidates": candidates}.items():
        if not (isinstance(table, DataFrame) or (name == "candidates" and table is None)):
            raise TypeError(f"{name} must be a Spark data frame, not a {type(table).__name__}.")
    columns = Columns.of(on, block, block_any)
    check_search(columns, neighbours, candidates is not None)
    knowledge = Knowledge.of(columns, kinds, missing, swappable, must_agree, compare)
    columns, ids, saved = _checked(tables, columns, knowledge, id, model)
    kinds = [column.format.kind for column in saved.columns]
    with _keeping() as keep:
        rows = list(map(keep, keyed_rows(tables, ids, columns, saved)))
        records = [keep(r.select("record", "values", "blocks").distinct()) for r in rows]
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
        links = score_pairs(pairs, records, ShippedModel.of(saved), keep)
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


def dedupe(
    table: DataFrame,
    on: Any,
    *,
    model: archive.Path,
    id: Any = "id",
    kinds: Any = None,
    missing: Any = None,
    swappable: Any = None,
    must_agree: Any = None,
    compare: Any = None,
    block: Any = None,
    block_any: Any = None,
    neighbours: int | None = None,
    threshold: float = 0.5,
) -> DataFrame:
    """`jaxsp.dedupe` for a Spark data frame, with a ``model`` that was fitted on one table.

    A ``cluster_id`` is the least id in the cluster. The result is persisted, as `link`'s is.
    """
    if not isinstance(table, DataFrame):
        raise TypeError(f"table must be a Spark data frame, not a {type(table).__name__}.")
    threshold, columns = checked_threshold(1, threshold), Columns.of(on, block, block_any)
    columns.require_one_table()
    check_search(columns, neighbours, given_candidates=False)
    knowledge = Knowledge.of(columns, kinds, missing, swappable, must_agree, compare)
    columns, ids, saved = _checked([table], columns, knowledge, id, model)
    kinds, shipped = [column.format.kind for column in saved.columns], ShippedModel.of(saved)
    (rows,) = map(checkpointed, keyed_rows([table], ids, columns, saved))
    counted = checkpointed(
        rows.groupBy("record", "values", "blocks").agg(F.count("*").alias("rows"))
    )
    records, count = counted.drop("rows"), neighbours or default_neighbours(rows.count())
    near = find_candidates(records, records, kinds, count + 1, checkpointed).where("left != right")
    pairs = near.select(F.least(*SIDES), F.greatest(*SIDES)).distinct().toDF(*SIDES)
    pairs = pairs.union(counted.where("rows > 1").select("record", "record"))
    scored = checkpointed(score_pairs(pairs, [records], shipped, checkpointed))
    found = checkpointed(rows.join(cluster_records(counted, scored, shipped, threshold), "record"))
    least = found.groupBy("cluster").agg(F.min("id").alias("cluster_id"))
    found = found.join(least, "cluster").select("id", "cluster_id", "size", "probability")
    own = [f"column {k}" for k in range(len(table.columns))]
    key = own[table.columns.index(ids[0])]
    joined = table.toDF(*own).join(found, F.col(key) == F.col("id"), "left")
    size = F.coalesce("size", F.lit(1))
    result = joined.select(F.coalesce("cluster_id", key), size, "probability", *own)
    names = distinct_names(["cluster_id", "cluster_size", "probability", *table.columns])
    result = result.toDF(*names).persist()
    result.count()
    return result


@contextlib.contextmanager
def _keeping() -> Iterator[Keep]:
    """Gives a function that persists a frame until the block ends."""
    with contextlib.ExitStack() as persisted:

        def keep(frame: DataFrame) -> DataFrame:
            persisted.callback(frame.unpersist)
            frame.persist().count()
            return frame

        yield keep


def _checked(
    tables: Sequence[DataFrame],
    columns: Columns,
    knowledge: Knowledge,
    id: Any,
    model: archive.Path,
) -> tuple[Columns, ColumnNames, LinkModel]:
    """The columns and the ids as the tables spell them, and the model."""
    titles = [f"The {side} table" for side in SIDES] if len(tables) > 1 else ["The table"]

    def as_spelt(names: ColumnNames) -> Any:
        spelt = []
        for name, table, title in zip(names, tables, titles, strict=False):
            own = table.columns
            parts = [own[position_of(part, own, title)] for part in parts_of(name, own)]
            spelt.append(Several(parts) if parts[1:] else parts[0])
        return spelt[0], spelt[-1]

    columns = Columns(*([as_spelt(names) for names in own] for own in columns))
    ids = as_spelt(column_names([id])[0])
    saved = saving.load_model(model, columns.compared_names, one_table=len(tables) == 1)
    if saved is None:
        raise ValueError(f"{model} holds a matcher. Spark needs a file from save_model.")
    for table, name, title in zip(tables, ids, titles, strict=False):
        _check_ids(table, name, title)
    return columns, ids, saved.knowing(knowledge)


def _check_ids(table: DataFrame, name: str, title: str) -> None:
    counts = table.groupBy(named(name).alias("id")).count()
    if bad := counts.where("count > 1 or id is null").first():
        problem = "a missing id" if bad[0] is None else f"the id {bad[0]!r} {bad[1]:,} times"
        raise ValueError(f"{title} has {problem} in column {name!r}.")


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
