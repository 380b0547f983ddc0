"""Finds the groups that links connect, and clusters each group as one machine would."""

import functools
import math

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.same_if import Rules
from jaxsp.linking.columns.values import Values
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.compare.scored import Scored, fired_rules, raised_by_rules
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import distinct_pairs, groups_of, unordered
from jaxsp.spark.records import Keep, KeyedTable
from jaxsp.spark.scored import SIDES, both_ways, reaches
from jaxsp.spark.workers import map_partitions, partitions_for

# A link is two numbers, so a task can hold those of far more records than in other stages.
LINKED_RECORDS_IN_A_PARTITION = 500_000


def _least_connected(links: pa.Table) -> pa.Table:
    """Links each record to the least record of its component, and says if any link changed."""
    ends = np.stack([links[side].to_numpy() for side in SIDES], axis=1)
    records, pairs = np.unique(ends, return_inverse=True)
    group = groups_of(pairs, len(records))
    least = np.unique(group, return_index=True)[1][group]
    changed = np.any(pairs.min(axis=1) != least[pairs[:, 0]])
    return pa.table([records, records[least], np.full(len(records), changed)], [*SIDES, "changed"])


def connected_groups(links: DataFrame, records: int, keep: Keep) -> DataFrame:
    """Rows of record and group, which is the least record that a chain of links reaches."""
    partitions = math.ceil(records / LINKED_RECORDS_IN_A_PARTITION) or 1

    def shorten(links: DataFrame, rounds: int) -> DataFrame:
        for _ in range(rounds):
            ends, schema = both_ways(links.select(*SIDES)), "left long, right long, changed boolean"
            links = map_partitions([ends], partitions, _least_connected, schema)
        return links

    # Each persist doubles the size of later query plans, so checks get further apart.
    links, rounds = shorten(links, 1), 1
    while partitions > 1 and not (links := keep(links)).where("changed").isEmpty():
        rounds *= 2
        links = shorten(links, rounds)
    return links.select(*SIDES).distinct().toDF("record", "group")


def _cluster_groups(
    model: LinkModel, rules: Rules, threshold: float, members: pa.Table, scored: pa.Table
) -> pa.Table:
    """Takes whole groups, and all their records' pairs. Other records in those are only rivals."""
    members, count = members.sort_by("record"), len(members)
    inside = members["record"].to_numpy()
    ends = np.stack([scored[side].to_numpy() for side in SIDES], axis=1)
    every = np.append(inside, np.setdiff1d(ends, inside))
    order = np.argsort(every)
    pairs, places = distinct_pairs(unordered(order[np.searchsorted(every[order], ends)]))
    scores = np.empty(len(pairs), np.float32)
    scores[places] = scored["score"].to_numpy()

    # The records outside get no values, and one row each.
    outside = len(every) - count
    values = Values.from_json(members["content"].to_pylist(), model.formats).padded(outside)
    rows = np.pad(members["rows"].to_numpy(), (0, outside), constant_values=1)
    # Under one_per, only one of a record's rows can be in its cluster.
    every_row = values.sources == 0
    record_of_row = np.repeat(np.arange(len(every)), np.where(every_row, rows, 1))
    records = Records(*values, [record_of_row], rules)
    log_odds = raised_by_rules(model.log_odds(pairs, scores), fired_rules(records, pairs, scores))
    found = Scored(model, records, Comparisons(model, records), pairs, scores, log_odds)
    cluster, probability = cluster_rows(found, threshold, outside=np.arange(len(every)) >= count)

    firsts = records.first_rows()[:count]
    size = np.bincount(cluster)[cluster[firsts]]
    _, least, number = np.unique(cluster[firsts], return_index=True, return_inverse=True)
    result = {"cluster": inside[least[number]], "size": size, "probability": probability[firsts]}
    return pa.table({"record": inside, **result, "every_row": every_row[:count]}).filter(size > 1)


def cluster_records(
    table: KeyedTable,
    scored: DataFrame,
    model: LinkModel,
    rules: Rules,
    threshold: float,
    keep: Keep,
) -> DataFrame:
    """Rows of record, cluster, size and probability, for the records whose rows are not alone.

    Unless ``every_row`` is set, only the record's row with the least id is in the cluster.
    ``scored`` has each pair in both orders. A cluster is named by its least record.
    """
    links = scored.where(reaches(threshold)).where("left <= right")
    groups = connected_groups(links, table.record_count, keep)
    members = table.records.join(groups, "record").select("group", "record", "content", "rows")
    pairs = scored.join(groups.toDF("left", "group"), "left").select("group", *SIDES, "score")
    return map_partitions(
        [members, pairs],
        partitions_for(table.record_count),
        functools.partial(_cluster_groups, model, rules, threshold),
        "record long, cluster long, size long, probability double, every_row boolean",
    )
