"""Linking two Spark tables, and finding the duplicates in one."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Unpack

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from jaxsp.linking.decide.links import checked_threshold, is_lenient, top_for_screening
from jaxsp.linking.decide.output import ADDED_COLUMNS
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.options import ClusterOptions, JoinOptions, with_options
from jaxsp.linking.search.widening import CROWDED, WIDENING, sought_threshold
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.headers import distinct_names, position_of
from jaxsp.linking.tables.labels import PAIR_COLUMNS
from jaxsp.spark.candidates import find_candidates
from jaxsp.spark.clusters import cluster_records
from jaxsp.spark.records import Keep, KeyedTable, named, read_tables
from jaxsp.spark.rules import pairs_with_one_key, raised_by_rules
from jaxsp.spark.scored import SIDES, only_given, score_pairs
from jaxsp.spark.workers import partitions_for


@with_options
def link(left: DataFrame, right: DataFrame, on: Any, **options: Unpack[JoinOptions]) -> DataFrame:
    """`jaxsp.link` for Spark data frames, with the same columns in its result.

    ``model`` is required: a file on the driver, from ``jaxsp.link(..., save_model=...)``. It holds
    the kinds that it was fitted with. Give ``compare``, ``same_if`` and blocks again. Each table
    needs a column of ids.

    The work is done at once, and the result is persisted: ``unpersist()`` frees it.
    """
    top, candidates = top_for_screening(options["top"], options["screening"]), options["candidates"]
    threshold = checked_threshold(top, options["threshold"], options["how"])
    lenient = is_lenient(options["threshold"], options["screening"])
    _require_data_frames(left=left, right=right)
    if candidates is not None:
        _require_data_frames(candidates=candidates)
    settings = Settings.of(on, options)
    with _keeping() as keep:
        titled = {"The left table": left, "The right table": right}
        tables, model = read_tables(titled, settings, keep)
        lefts, rights = (
            table.rows.select(F.col("record").alias(side), F.col("id").alias(f"{side}_id"))
            for side, table in zip(SIDES, tables, strict=True)
        )
        model = model.without_rivals() if options["screening"] else model
        ruled = pairs_with_one_key(tables, settings)[0]
        if candidates is None:
            links = _searched_links(
                tables, model, ruled, settings, threshold, lenient, top is None, keep
            )
            # Equal rows are one record until here, and only the first few of them can be chosen.
            links = links.join(_first(rights, "right", ["right_id"], top), "right")
            links = _first(links, "left", [F.desc("log_odds"), "right_id"], top).join(lefts, "left")
        else:
            given = keep(_given_pairs(candidates, lefts, rights))
            pairs = given.select(*SIDES).repartition("left").distinct()
            links = raised_by_rules(score_pairs(pairs, tables, model), ruled)
            links = only_given(links, tables, threshold, lenient).join(given, list(SIDES))
            links = _first(links, "left_id", [F.desc("log_odds"), "right_id"], top)
        return _computed(_table_of_links(links, tables, options["how"]))


@with_options
def dedupe(table: DataFrame, on: Any, **options: Unpack[ClusterOptions]) -> DataFrame:
    """`jaxsp.dedupe` for a Spark data frame, with a ``model`` that was fitted on one table.

    A ``cluster_id`` is the least id in the cluster. The result is persisted, as `link`'s is.
    """
    _require_data_frames(table=table)
    threshold, settings = checked_threshold(1, options["threshold"]), Settings.of(on, options)
    settings.columns.require_one_table()
    with _keeping() as keep:
        (keyed,), model = read_tables({"The table": table}, settings, keep)
        near = find_candidates([keyed], model, settings.neighbours(keyed.row_count) + 1)
        ruled, rules = pairs_with_one_key([keyed], settings)
        near = near if ruled is None else near.union(ruled)
        pairs = near.where("left != right").select(F.least(*SIDES), F.greatest(*SIDES))
        copies = keyed.records.where("rows > 1").select("record", "record")
        partitions = partitions_for(keyed.record_count)
        pairs = pairs.union(copies).toDF(*SIDES).repartition(partitions, "left").distinct()
        scored = _computed(keep(raised_by_rules(score_pairs(pairs, [keyed], model), ruled)))
        clusters = cluster_records(keyed, scored, model, rules, threshold, keep)
        return _computed(_table_of_clusters(clusters, keyed))


def _searched_links(
    tables: Sequence[KeyedTable],
    model: LinkModel,
    ruled: DataFrame | None,
    settings: Settings,
    threshold: float,
    lenient: bool,
    wants_all: bool,
    keep: Keep,
) -> DataFrame:
    """If all are wanted, it searches again for the left records whose candidates mostly match."""
    left, right = tables
    neighbours, is_given = settings.neighbours(left.row_count), settings.options["neighbours"]
    widens = wants_all and not is_given and right.record_count > neighbours
    sought = sought_threshold(threshold, neighbours) if widens else threshold
    pairs = find_candidates(tables, model, neighbours)
    pairs = pairs if ruled is None else pairs.union(ruled).distinct()
    parts = [keep(pairs) if widens else pairs]
    while True:
        pairs = parts[0]
        for part in parts[1:]:
            pairs = pairs.union(part).distinct()
        links = raised_by_rules(score_pairs(pairs, tables, model), ruled)
        links = only_given(links, tables, threshold, lenient)
        if not widens:
            return links
        matches = only_given(keep(links), tables, sought, lenient).groupBy("left").count()
        # By way of the driver, since otherwise each round would multiply the size of the plan.
        found = matches.where(F.col("count") >= CROWDED * neighbours).select("left").collect()
        if not found:
            return links
        neighbours *= WIDENING
        crowded = pairs.sparkSession.createDataFrame(found, "record long")
        queries = left._replace(records=left.records.join(crowded, "record"))
        parts.append(keep(find_candidates([queries, right], model, neighbours)))


def _require_data_frames(**given: Any) -> None:
    for name, table in given.items():
        if not isinstance(table, DataFrame):
            raise TypeError(f"{name} must be a Spark data frame, not a {type(table).__name__}.")


def _computed(frame: DataFrame) -> DataFrame:
    frame.persist().count()
    return frame


@contextlib.contextmanager
def _keeping() -> Iterator[Keep]:
    """Gives a function that persists a frame until the block ends.

    Unlike a checkpoint, that leaves no files, and Spark can compute a lost partition again.
    """
    with contextlib.ExitStack() as persisted:

        def keep(frame: DataFrame) -> DataFrame:
            persisted.callback(frame.unpersist)
            return frame.persist()

        yield keep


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


def _table_of_links(links: DataFrame, tables: Sequence[KeyedTable], how: str) -> DataFrame:
    probability = 1 / (1 + F.exp(-F.col("log_odds")))
    joined = links.select(*PAIR_COLUMNS, probability.alias("probability"))
    others = [[c for c in table.source.columns if c != table.id_name] for table in tables]
    prefixed = [f"{side}_{c}" for side, names in zip(SIDES, others, strict=True) for c in names]
    names = distinct_names([*joined.columns, *prefixed])
    new_names, sides = iter(names[3:]), []
    for table, key, columns in zip(tables, PAIR_COLUMNS, others, strict=True):
        renamed = [named(column).alias(next(new_names)) for column in columns]
        sides.append(table.source.select(named(table.id_name).alias(key), *renamed))
    joined = joined.join(sides[1], "right_id", "full" if how == "outer" else "inner")
    joined = joined.join(
        sides[0], "left_id", {"inner": "inner", "left": "right", "outer": "full"}[how]
    )
    return joined.select(*map(named, names))


def _table_of_clusters(clusters: DataFrame, table: KeyedTable) -> DataFrame:
    clusters = clusters.join(table.records.select("record", "least_id"), "record")
    cluster_id = F.min("least_id").over(Window.partitionBy("cluster"))
    found = clusters.withColumn("cluster_id", cluster_id).join(table.rows, "record")
    found = found.where(F.col("every_row") | (F.col("id") == F.col("least_id")))
    # The user's columns are numbered meanwhile, so that none clashes with those above.
    header = table.source.columns
    numbered = [f"column {k}" for k in range(len(header))]
    key = numbered[header.index(table.id_name)]
    joined = table.source.toDF(*numbered).join(found, F.col(key) == F.col("id"), "left")
    added = F.coalesce("cluster_id", key), F.coalesce("size", F.lit(1)), F.col("probability")
    return joined.select(*added, *numbered).toDF(*distinct_names([*ADDED_COLUMNS, *header]))
