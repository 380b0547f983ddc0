"""Pairs of records, scored by the link model and then compared with their rivals."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.values import Values
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.decide.links import IF_INCOMPLETE, least_log_odds
from jaxsp.linking.model.formulas import best_rivals, in_context
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.spark.records import KeyedTable
from jaxsp.spark.workers import map_stream, map_tables

SIDES = ("left", "right")
_SCORES = "left long, right long, score float"
_LEADERS = 3  # a record's two best pairs, and perhaps the pair with its copies


def both_ways(pairs: DataFrame) -> DataFrame:
    """Each pair of one table in both orders. Its first two columns are its left and right."""
    left, right, others = F.col("left"), F.col("right"), pairs.columns[2:]
    orders = F.array(F.struct(left, right), F.struct(right.alias("left"), left.alias("right")))
    return pairs.select(F.inline(F.array_distinct(orders)), *others)


def reaches(threshold: float) -> Column:
    return F.col("log_odds") >= least_log_odds(threshold)


def only_given(
    scored: DataFrame, tables: Sequence[KeyedTable], threshold: float, lenient: bool
) -> DataFrame:
    """As `are_given` does on one machine."""
    if not lenient:
        return scored.where(reaches(threshold))
    found = scored.where(reaches(min(threshold, IF_INCOMPLETE)))
    values = F.from_json(F.get_json_object("content", "$[0]"), "array<string>")
    for side, table in zip(SIDES, tables, strict=True):
        lacks = table.records.select("record", F.array_contains(values, ""))
        found = found.join(lacks.toDF(side, f"{side}_lacks"), side)
    kept = reaches(threshold) | F.col("left_lacks") | F.col("right_lacks")
    return found.where(kept).select(*scored.columns)


def _scores(model: LinkModel, table: pa.Table) -> pa.Table:
    """Leaves out the pairs that share no block."""
    numbers = []
    contents: list[str] = []
    for side in SIDES:
        _, firsts, places = np.unique(
            table[side].to_numpy(), return_index=True, return_inverse=True
        )
        numbers.append(len(contents) + places)
        contents += table[f"{side}_content"].take(firsts).to_pylist()
    records = Records.one_for_each_row(Values.from_json(contents, model.formats))
    pairs = np.stack(numbers, axis=1)
    kept = records.may_match(pairs)
    scores = Comparisons(model, records).scores(model, pairs[kept])
    return table.select(SIDES).filter(kept).append_column("score", pa.array(scores))


def _rivals(table: pa.Table, side: str, one_table: bool) -> np.ndarray:
    """Each pair's best rival for its record on one side."""
    record = np.unique(table[side].to_numpy(), return_inverse=True)[1]
    is_copy = one_table & (table["left"].to_numpy() == table["right"].to_numpy())
    # Only this side's rivals are wanted, so each pair gets a new number for its other record.
    other = np.where(is_copy, record, len(table) + np.arange(len(table)))
    return best_rivals(np.stack([record, other], axis=1), table["score"].to_numpy())[:, 0]


def with_leaders(
    function: Callable[[pa.Table], pa.Table], side: str, tables: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    """Maps pairs that are sorted by record and falling score, each beside its record's best pairs.

    A record may have too many pairs for one table, so its leaders are held over for the next.
    """
    held: list[pa.Table] = []
    for table in tables:
        table = pa.concat_tables([*held, table])
        records = table[side].to_numpy()
        first, found = int(np.searchsorted(records, records[-1])), function(table)
        held = [table.slice(first, _LEADERS)]
        yield pa.concat_tables([found[:first], found[first + _LEADERS :]])
    yield from map(function, held)


def score_pairs(pairs: DataFrame, tables: Sequence[KeyedTable], model: LinkModel) -> DataFrame:
    """Adds score and log_odds to distinct rows of a left record and a right one.

    In one table, the result has each pair in both orders.
    """
    one_table, head = len(tables) == 1, model.params["head"]

    def add_left_rival(table: pa.Table) -> pa.Table:
        return table.append_column("rival", pa.array(_rivals(table, "left", one_table)))

    def add_log_odds(table: pa.Table) -> pa.Table:
        rivals = np.stack([table["rival"].to_numpy(), _rivals(table, "right", one_table)], axis=1)
        log_odds = in_context(head, table["score"].to_numpy(), rivals)
        found = table.select([*SIDES, "score"])
        return found.append_column("log_odds", pa.array(log_odds, pa.float64()))

    for side, table in {"right": tables[-1], "left": tables[0]}.items():
        contents = table.records.select("record", "content").toDF(side, f"{side}_content")
        pairs = pairs.join(contents, side)
    pairs = map_tables(pairs, functools.partial(_scores, model), _SCORES)
    pairs = both_ways(pairs) if one_table else pairs
    steps = ("left", add_left_rival, "rival float"), ("right", add_log_odds, "log_odds double")
    for side, step, added in steps:
        pairs = pairs.repartition(side).sortWithinPartitions(side, F.desc("score"))
        pairs = map_stream(
            pairs, functools.partial(with_leaders, step, side), f"{_SCORES}, {added}"
        )
    return pairs
