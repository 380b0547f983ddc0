"""The search of one machine, run on each partition of the records.

Spark adds up the terms' counts, and brings each partition the postings that its queries follow.
A row about a term carries as its ``key`` a record of the partition that it must return to.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from jaxsp.linking.columns.kinds import Kind
from jaxsp.linking.columns.values import Values
from jaxsp.linking.search.candidates import posting_budget
from jaxsp.linking.search.posting_lists import PostingLists, RecordTerms, nearest_in_lists
from jaxsp.linking.search.terms import BITS
from jaxsp.spark.records import KeyedTable
from jaxsp.spark.workers import map_partitions, partitions_for

_POSTING = np.dtype([("record", "<i8"), ("weight", "<f4")])
_TERM_ROWS = "key long, term long, count long"


def _term_rows(records: pa.Table, terms: np.ndarray, counts: np.ndarray) -> pa.Table:
    key = pa.repeat(records["record"][0], len(terms))
    return pa.table({"key": key, "term": terms.astype(np.int64), "count": counts})


def _for_each_term(hashed: RecordTerms, rows: pa.Table, column: str, default: object) -> np.ndarray:
    """A column of the rows, in the order of the terms. The rows may leave some out."""
    values = rows[column].to_numpy()
    found = np.full(len(hashed.terms), default, values.dtype)
    found[np.searchsorted(hashed.terms, rows["term"].to_numpy())] = values
    return found


def find_candidates(tables: Sequence[KeyedTable], kinds: list[Kind], neighbours: int) -> DataFrame:
    """Rows of a left record and one of its nearest right records. One table is both sides."""
    lefts, rights = (table.records.select("record", "content") for table in (tables[0], tables[-1]))
    indexed, budget = tables[-1].record_count, posting_budget(tables[0].record_count)
    partitions = partitions_for(max(table.record_count for table in tables))

    def terms_in(records: pa.Table) -> RecordTerms:
        return RecordTerms.of(Values.from_json(records["content"].to_pylist(), kinds), BITS)

    def count_terms(records: pa.Table) -> pa.Table:
        hashed = terms_in(records)
        return _term_rows(records, hashed.terms, hashed.counts())

    def post(records: pa.Table, counted: pa.Table) -> pa.Table:
        hashed = terms_in(records)
        counts = _for_each_term(hashed, counted, "count", 0)
        lists = hashed.postings(records["record"].to_numpy(), counts, indexed, budget)
        postings = pa.array(lists.to_bytes(_POSTING), pa.binary())
        found = pa.table({"term": hashed.terms.astype(np.int64), "postings": postings})
        return found.filter(np.diff(lists.starts) > 0)

    def follow(records: pa.Table, counted: pa.Table) -> pa.Table:
        hashed = terms_in(records)
        counts = _for_each_term(hashed, counted, "count", 0)
        followed = np.unique(hashed.queries(counts, indexed, budget).indices)
        return _term_rows(records, hashed.terms[followed], counts[followed])

    def search(records: pa.Table, followed: pa.Table) -> pa.Table:
        hashed = terms_in(records)
        queries = hashed.queries(_for_each_term(hashed, followed, "count", 0), indexed, budget)
        lists = PostingLists.from_bytes(_for_each_term(hashed, followed, "postings", b""), _POSTING)
        query, right = nearest_in_lists(queries, lists, neighbours).T
        return pa.table({"left": records["record"].take(query), "right": right})

    terms = map_partitions([rights], partitions, count_terms, _TERM_ROWS)
    terms = terms.withColumns({"is_left": F.lit(len(tables) == 1), "is_right": F.lit(True)})
    if len(tables) == 2:
        asked = map_partitions([lefts], partitions, count_terms, _TERM_ROWS)
        terms = terms.union(asked.select("key", "term", F.lit(0), F.lit(True), F.lit(False)))
    terms = terms.withColumn("count", F.sum("count").over(Window.partitionBy("term")))
    of_left, of_right = (
        terms.where(side).select("key", "term", "count") for side in ("is_left", "is_right")
    )

    postings = map_partitions([rights, of_right], partitions, post, "term long, postings binary")
    postings = postings.groupBy("term").agg(F.listagg("postings").alias("postings"))
    followed = map_partitions([lefts, of_left], partitions, follow, _TERM_ROWS)
    followed = followed.join(postings, "term").select("key", "term", "count", "postings")
    return map_partitions([lefts, followed], partitions, search, "left long, right long")
