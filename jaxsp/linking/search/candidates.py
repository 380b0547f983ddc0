"""Each record's nearest neighbours by the cosine of TF-IDF, from an inverted index.

A query follows only its rarest terms, up to a budget, so the work grows with the number of rows
and not with its square.
"""

import concurrent.futures
import warnings
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from jaxtyping import Int
from sparse_dot_topn import sp_matmul_topn

from jaxsp._runtime.cpus import thread_limit
from jaxsp._runtime.progress import progress
from jaxsp.linking.columns.records import Records
from jaxsp.linking.pairs import NO_PAIRS, Pairs, distinct_pairs, unordered
from jaxsp.linking.search.terms import rarity_weights, terms_of

MOST_BITS = 24  # of a term's hash. A count for each takes 64 MB
TOTAL_POSTINGS, LEAST_POSTINGS = 1e8, 1000  # for all queries together, and for each
_CHARACTERS_AT_ONCE = 2_000_000
_SMALL_TABLE = 20_000
_QUERIES_FOR_THREADS = 256  # fewer take less time than starting the threads

Terms: TypeAlias = scipy.sparse.csr_array  # a row for each record, and a column for each hash
Counts = Int[np.ndarray, " entries"]  # for each entry, how many indexed records have its term


class InvertedIndex(NamedTuple):
    """``postings`` has a row for each term. It is empty if the term's count passes the budget."""

    counts: Int[np.ndarray, " terms"]
    postings: scipy.sparse.csr_matrix


def default_neighbours(rows: int) -> int:
    return 20 if rows <= _SMALL_TABLE else 10


def posting_budget(queries: int) -> int:
    """How many postings one query may follow."""
    return int(max(TOTAL_POSTINGS / max(queries, 1), LEAST_POSTINGS))


def rows_of(terms: Terms) -> np.ndarray:
    return np.repeat(np.arange(terms.shape[0]), np.diff(terms.indptr))


def _with_weights(terms: Terms, weights: np.ndarray) -> scipy.sparse.csr_matrix:
    """Without the entries of weight zero."""
    kept = np.flatnonzero(weights)
    starts = np.searchsorted(kept, terms.indptr).astype(np.int32)
    arrays = weights[kept].astype(np.float32), terms.indices[kept], starts
    return scipy.sparse.csr_matrix(arrays, terms.shape)


def as_postings(terms: Terms, counts: Counts, records: int, budget: int) -> scipy.sparse.csr_matrix:
    """TF-IDF vectors of length one, without the terms whose counts pass the budget."""
    weights, rows = terms.data * rarity_weights(counts, records), rows_of(terms)
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return _with_weights(terms, weights * (counts <= budget))


def as_queries(terms: Terms, counts: Counts, records: int, budget: int) -> scipy.sparse.csr_matrix:
    """TF-IDF vectors of each query's rarest terms, until their counts add up to the budget."""
    rows = rows_of(terms)
    order = np.argsort(rows << 32 | counts, kind="stable")
    spent = np.append(0, np.cumsum(counts[order], dtype=np.int64))
    kept = np.empty(len(order), bool)
    kept[order] = spent[1:] - spent[terms.indptr[rows]] <= budget
    return _with_weights(
        terms, terms.data * rarity_weights(counts, records) * (kept & (counts > 0))
    )


def nearest(
    queries: scipy.sparse.csr_matrix, postings: scipy.sparse.csr_matrix, count: int
) -> Pairs:
    """Pairs of a query and a record."""
    if not (queries.nnz and postings.nnz):
        return NO_PAIRS
    arguments = queries, postings, min(count, postings.shape[1])
    if queries.shape[0] < _QUERIES_FOR_THREADS:
        near = sp_matmul_topn(*arguments)
    else:
        # OpenMP keeps its threads for as long as the calling thread lives, and a forked child
        # would wait for them for ever. So the call is made from a thread that then ends.
        with concurrent.futures.ThreadPoolExecutor(1) as caller:
            near = caller.submit(sp_matmul_topn, *arguments, n_threads=thread_limit()).result()
    return np.stack([rows_of(near), near.indices], axis=1, dtype=np.int32)


def _in_parts(records: Records, span: range, bits: int) -> Iterator[tuple[int, Terms]]:
    mean_length = sum(sum(map(len, c.strings)) / len(c.strings) for c in records.columns)
    size = int(np.clip(_CHARACTERS_AT_ONCE / (mean_length + 1), 1, 2**16 - 1))
    for start in span[::size]:
        yield start, terms_of(records.part(slice(start, min(start + size, span.stop))), bits)


def invert(records: Records, verbose: bool, may_grow: bool = False) -> InvertedIndex:
    """Indexes the right records."""
    right, budget = records.right, posting_budget(len(records.left))
    bits = MOST_BITS if may_grow else int(np.clip(np.log2(len(right) or 1) + 8, 20, MOST_BITS))
    counts, parts = np.zeros(2**bits, np.int32), [scipy.sparse.csr_matrix((0, 2**bits), dtype="f")]
    with progress(verbose, "Indexing", 2 * len(right)) as advance:
        for _, terms in _in_parts(records, right, bits):
            np.add.at(counts, terms.indices, np.int32(1))
            advance(terms.shape[0])
        # Hashing twice takes less memory than holding the common terms until they are known.
        for _, terms in _in_parts(records, right, bits):
            parts.append(as_postings(terms, counts[terms.indices], len(right), budget))
            advance(terms.shape[0])
        by_record = scipy.sparse.vstack(parts, "csr")
        parts.clear()
        return InvertedIndex(counts, by_record.T.tocsr())


def warn_of_unblocked(count: int) -> None:
    if count:
        message = f"{count:,} rows have no value to block on, and so have no candidates."
        warnings.warn(message, stacklevel=3)


def find_candidates(
    records: Records, index: InvertedIndex, neighbours: int, verbose: bool
) -> Pairs:
    """For each left record, up to that many right ones; in one table, that many others.

    In one table, a record that stands for several rows is also paired with itself.
    """
    left, right, blocked = records.left, records.right, records.blocks.max(axis=1) > 0
    warn_of_unblocked(sum(int(np.sum(~blocked[rows])) for rows in records.of_row))
    bits, budget, found = len(index.counts).bit_length() - 1, posting_budget(len(left)), [NO_PAIRS]
    with progress(verbose, "Finding candidates", len(left)) as advance:
        for start, terms in _in_parts(records, left, bits):
            queries = as_queries(terms, index.counts[terms.indices], len(right), budget)
            pairs = nearest(queries, index.postings, neighbours + records.one_table)
            pairs = pairs + np.array([start, right.start], np.int32)
            found.append(pairs[records.share_a_block(pairs) & (pairs[:, 0] != pairs[:, 1])])
            advance(terms.shape[0])
    if not records.one_table:
        return np.concatenate(found)
    copied = np.flatnonzero((np.bincount(records.of_row[0]) > 1) & blocked)
    pairs = distinct_pairs(unordered(np.concatenate(found)))[0]
    return np.concatenate([pairs, np.stack([copied, copied], axis=1, dtype=np.int32)])
