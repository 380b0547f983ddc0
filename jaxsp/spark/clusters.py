"""Connected groups by joins, and then each group's clusters as on one machine."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.special import logit

from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.model.formulas import NO_RIVAL
from jaxsp.linking.pairs import unordered
from jaxsp.matching.comparers import MISSING_LOG_ODDS
from jaxsp.spark.records import values_in
from jaxsp.spark.scored import ShippedModel, both_ways
from jaxsp.spark.workers import ROWS_AT_ONCE, cap_threads


def checkpointed(frame: DataFrame) -> DataFrame:
    """Cuts the frame's plan short, which would otherwise outgrow the driver's memory.

    With a checkpoint folder it goes there, and survives the loss of an executor.
    """
    has_folder = frame.sparkSession.sparkContext.getCheckpointDir() is not None
    return frame.checkpoint() if has_folder else frame.localCheckpoint()


def _connected_groups(links: DataFrame) -> DataFrame:
    """For each linked record, the least record that a chain of links reaches."""
    links = checkpointed(both_ways(links.select("left", "right")))
    groups = (
        links.select(F.col("left").alias("record")).distinct().withColumn("group", F.col("record"))
    )
    while True:
        offered = links.join(groups.toDF("right", "group"), "right").select("left", "group")
        # A record also takes its group's own group, which halves a long chain in each round.
        onward = groups.toDF("record", "via").join(groups.toDF("via", "group"), "via")
        every = offered.toDF("record", "group").union(onward.select("record", "group"))
        least = checkpointed(every.groupBy("record").agg(F.min("group").alias("group")))
        if least.exceptAll(groups).isEmpty():
            return least
        groups = least


def _clusters_of_groups(table: pa.Table, shipped: ShippedModel, threshold: float) -> pa.Table:
    """The table has whole groups. Each record's best rival elsewhere is a record of its own."""
    model, count = shipped.open(), len(table)
    values = values_in(table, [column.format.kind for column in model.columns])
    places, blocks = (np.pad(array, ((0, count), (0, 0))) for array in values[1:])
    of_row = np.repeat(np.arange(2 * count), np.append(table["rows"].to_numpy(), [1] * count))
    records, hashes = Records(values.columns, places, blocks, [of_row]), table["record"].to_numpy()

    partners, order = table["partners"].combine_chunks(), np.argsort(hashes)
    others, scores = (field.to_numpy() for field in partners.flatten().flatten())
    inside = [
        partners.value_parent_indices().to_numpy(),
        order[np.searchsorted(hashes[order], others)],
    ]
    outside = np.arange(2 * count).reshape(2, -1).T
    pairs = np.concatenate([unordered(np.stack(inside, axis=1)), outside])
    scores = np.append(scores, table["rival"].to_numpy()).astype(np.float32)
    scored = Scored(
        model, Comparisons(model, records), pairs, scores, model.log_odds(pairs, scores)
    )
    cluster, probability = cluster_rows(scored, threshold, outside=np.arange(2 * count) >= count)

    firsts, sizes = np.searchsorted(of_row, np.arange(count)), np.bincount(cluster)
    least = np.full(len(sizes), np.iinfo(np.int64).max)
    np.minimum.at(least, cluster[firsts], hashes)
    size = sizes[cluster[firsts]]
    found = {"cluster": least[cluster[firsts]], "size": size, "probability": probability[firsts]}
    return pa.table({"record": hashes, **found}).filter(size > 1)


def _whole_groups(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """From rows that are sorted by group, tables that cut no group."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= ROWS_AT_ONCE:
            table = pa.Table.from_batches(held)
            groups = table["group"].to_numpy()
            if cut := int(np.searchsorted(groups, groups[-1])):
                yield table[:cut]
            held = table[cut:].to_batches()
    if any(map(len, held)):
        yield pa.Table.from_batches(held)


def cluster_records(
    records: DataFrame, scored: DataFrame, shipped: ShippedModel, threshold: float
) -> DataFrame:
    """Rows of record, cluster, size and probability, for the records whose rows are not alone.

    ``records`` has record, values, blocks and its number of rows. A cluster is its least record.
    """
    links = scored.where(F.col("log_odds") >= float(max(logit(threshold), MISSING_LOG_ODDS / 2)))
    members = records.join(_connected_groups(links), "record", "left")
    members = members.where("group is not null or rows > 1")
    members = members.withColumn("group", F.coalesce("group", "record"))

    pairs = scored.select("left", "right", "score")
    pairs = both_ways(pairs).unionByName(pairs.where("left = right"))
    for side, manner in {"left": "inner", "right": "left"}.items():
        pairs = pairs.join(
            members.select("record", "group").toDF(side, f"{side}_group"), side, manner
        )
    inside = F.col("left_group").eqNullSafe(F.col("right_group"))
    once = inside & (F.col("left") <= F.col("right"))
    about = pairs.groupBy(F.col("left").alias("record")).agg(
        F.collect_list(F.when(once, F.struct("right", "score"))).alias("partners"),
        F.coalesce(F.max(F.when(~inside, F.col("score"))), F.lit(NO_RIVAL)).alias("rival"),
    )

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        cap_threads()
        for table in _whole_groups(batches):
            yield from _clusters_of_groups(table, shipped, threshold).to_batches()

    together = (
        members.join(about, "record").repartition("group").sortWithinPartitions("group", "record")
    )
    return together.mapInArrow(run, "record long, cluster long, size long, probability double")
