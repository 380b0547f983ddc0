"""The search of one machine, run on each partition of the records.

It makes three passes over the partitions. In between, Spark gathers the rows about each term, first
to add up its counts and then to join its postings. To send such a row back to the partition that
asked, its ``key`` is the hash of one of that partition's records.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from jaxsp.linking.columns.values import Values
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.search.candidates import posting_budget
from jaxsp.linking.search.posting_lists import PostingLists, RecordTerms, nearest_in_lists
from jaxsp.linking.search.terms import BITS
from jaxsp.models.spelling.evidence import Spellings
from jaxsp.spark.records import KeyedTable
from jaxsp.spark.workers import map_partitions, partitions_for

_POSTING = np.dtype([("record", "<i8"), ("weight", "<f4")])
_TERM_ROWS = "key long, term long, count long"


def _term_rows(key: pa.Scalar, terms: np.ndarray, counts: np.ndarray) -> pa.Table:
    columns = [pa.repeat(key, len(terms)), terms.astype(np.int64), counts]
    return pa.table(columns, ["key", "term", "count"])


def _by_term(hashed: RecordTerms, rows: pa.Table, column: str, default: object) -> np.ndarray:
    """For each of the records' terms, that column of its row, or the default if it has no row."""
    rows, terms = rows.sort_by("term"), hashed.terms
    known = np.append(rows["term"].to_numpy(), 2**BITS)
    places = np.searchsorted(known, terms)
    has_row, values = known[places] == terms, rows[column].to_numpy()
    found = np.full(len(terms), default, values.dtype)
    found[has_row] = values[places[has_row]]
    return found


def find_candidates(tables: Sequence[KeyedTable], model: LinkModel, neighbours: int) -> DataFrame:
    """Rows of a left record and one of its nearest right records. One table is both sides."""
    sides = [table.records.select("record", "content") for table in tables]
    indexed, budget = tables[-1].record_count, posting_budget(tables[0].record_count)
    partitions = partitions_for(max(table.record_count for table in tables))

    formats, spellings = model.formats, model.spellings

    def terms_in(records: pa.Table, spellings: Sequence[Spellings]) -> RecordTerms:
        values = Values.from_json(records["content"].to_pylist(), formats)
        return RecordTerms.of(values, BITS, spellings)

    def of_both(sides: Sequence[pa.Table]) -> tuple[RecordTerms, RecordTerms]:
        """The terms of the left records as queries, and of the right ones as they are indexed."""
        queries = terms_in(sides[0], spellings)
        are_the_same = len(sides) == 1 and np.all(queries.widths == 1)
        return queries, queries if are_the_same else terms_in(sides[-1], ())

    def count_terms(*sides: pa.Table) -> pa.Table:
        """Every term of either side, with the number of right records here that have it."""
        hashed = of_both(sides)
        terms = np.union1d(hashed[0].terms, hashed[-1].terms)
        counts = np.zeros(len(terms), np.int64)
        counts[np.searchsorted(terms, hashed[-1].terms)] = hashed[-1].counts()
        return _term_rows(pa.concat_tables(sides)["record"][0], terms, counts)

    def request_and_post(counted: pa.Table, *sides: pa.Table) -> pa.Table:
        """A request for each term that left records follow, and the right records' postings.

        Both kinds of row share a table, so that one shuffle joins them. Only requests have a key.
        """
        hashed = of_both(sides)
        counts = [_by_term(side, counted, "count", 0) for side in hashed]
        followed = np.unique(hashed[0].queries(counts[0], indexed, budget).indices)
        key = pa.concat_tables(sides)["record"][0]
        requests = _term_rows(key, hashed[0].terms[followed], counts[0][followed])
        lists = hashed[-1].postings(sides[-1]["record"].to_numpy(), counts[-1], indexed, budget)
        postings = pa.array(lists.to_bytes(_POSTING), pa.binary())
        posted = pa.table({"term": hashed[-1].terms.astype(np.int64), "postings": postings})
        posted = posted.filter(np.diff(lists.starts) > 0)
        return pa.concat_tables([requests, posted], promote_options="default")

    def search(followed: pa.Table, lefts: pa.Table) -> pa.Table:
        hashed = terms_in(lefts, spellings)
        queries = hashed.queries(_by_term(hashed, followed, "count", 0), indexed, budget)
        lists = PostingLists.from_bytes(_by_term(hashed, followed, "postings", b""), _POSTING)
        query, right = nearest_in_lists(queries, lists, neighbours, hashed.widths).T
        return pa.table({"left": lefts["record"].take(query), "right": right})

    same_term = Window.partitionBy("term")
    terms = map_partitions(sides, partitions, count_terms, _TERM_ROWS)
    terms = terms.withColumn("count", F.sum("count").over(same_term)).where("count > 0")
    schema = f"{_TERM_ROWS}, postings binary"
    terms = map_partitions([terms, *sides], partitions, request_and_post, schema)
    terms = terms.withColumn("postings", F.listagg("postings").over(same_term))
    followed = terms.where("key is not null")
    return map_partitions([followed, sides[0]], partitions, search, "left long, right long")
