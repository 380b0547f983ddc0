"""Each record's nearest neighbours by the cosine of TF-IDF, from an inverted index.

A query follows only its rarest terms, up to a budget, so the work grows with the number of rows
and not with its square.
"""

import concurrent.futures
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from jaxtyping import Int
from sparse_dot_topn import sp_matmul_topn

from jaxsp._runtime.cpus import thread_limit
from jaxsp._runtime.progress import Advance, no_progress, progress
from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.values import Values
from jaxsp.linking.pairs import NO_PAIRS, Pairs, distinct_pairs, unordered
from jaxsp.linking.search.respelt import DRAWS, Widths, widths_of
from jaxsp.linking.search.terms import rarity_weights, terms_of, vector_lengths
from jaxsp.models.spelling.evidence import Spellings

MOST_BITS = 24  # of a term's hash. A count for each takes 64 MB
TOTAL_POSTINGS, LEAST_POSTINGS = 1e8, 1000  # for all queries together, and for each
_RESPELT_BUDGET = 10  # a respelt query has about this many times the terms, and so the budget
_CHARACTERS_AT_ONCE = 2_000_000
_SMALL_TABLE = 20_000
_QUERIES_FOR_THREADS = 256  # fewer take less time than starting the threads

Terms: TypeAlias = scipy.sparse.csr_array  # a row for each record, and a column for each hash
Counts = Int[np.ndarray, " entries"]  # for each entry, how many indexed records have its term
Numbers = Int[np.ndarray, " records"]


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


def as_postings(
    terms: Terms, lengths: np.ndarray, counts: Counts, records: int, budget: int
) -> scipy.sparse.csr_matrix:
    """TF-IDF vectors of these lengths, without the terms whose counts pass the budget."""
    weights, rows = terms.data * rarity_weights(counts, records), rows_of(terms)
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows] / lengths[rows]
    return _with_weights(terms, weights * (counts <= budget))


def as_queries(
    terms: Terms, counts: Counts, records: int, budget: int, widths: Widths
) -> scipy.sparse.csr_matrix:
    """TF-IDF vectors of each query's rarest terms, until their counts add up to the budget."""
    rows, budgets = rows_of(terms), np.where(widths > 1, _RESPELT_BUDGET * budget, budget)
    order = np.argsort(rows << 32 | counts, kind="stable")
    spent = np.append(0, np.cumsum(counts[order], dtype=np.int64))
    kept = np.empty(len(order), bool)
    kept[order] = spent[1:] - spent[terms.indptr[rows]] <= budgets[rows]
    return _with_weights(
        terms, terms.data * rarity_weights(counts, records) * (kept & (counts > 0))
    )


def nearest(
    queries: scipy.sparse.csr_matrix,
    postings: scipy.sparse.csr_matrix,
    count: int,
    widths: Widths,
) -> Pairs:
    """Pairs of a query and a record: ``count`` for each query, times its width."""
    found = [NO_PAIRS]
    for width in np.unique(widths).tolist():
        rows = np.flatnonzero(widths == width)
        chosen = queries if len(rows) == len(widths) else queries[rows]
        query, record = _top(chosen, postings, width * count).T
        found.append(np.stack([rows[query], record], axis=1, dtype=np.int32))
    return np.concatenate(found)


def _top(queries: scipy.sparse.csr_matrix, postings: scipy.sparse.csr_matrix, count: int) -> Pairs:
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


def _in_parts(
    records: Records, numbers: Numbers, copies: int = 1
) -> Iterator[tuple[Numbers, Values]]:
    """The parts are smaller if that many ``copies`` will be made of each record."""
    mean_length = sum(sum(map(len, c.strings)) / len(c.strings) for c in records.columns)
    size = int(np.clip(_CHARACTERS_AT_ONCE / copies / (mean_length + 1), 1, 2**16 - 1))
    for start in range(0, len(numbers), size):
        yield numbers[start : start + size], records.part(numbers[start : start + size])


def invert(records: Records, verbose: bool, may_grow: bool = False) -> InvertedIndex:
    """Indexes the right records."""
    right = np.arange(records.right.start, records.right.stop)
    budget = posting_budget(len(records.left))
    bits = MOST_BITS if may_grow else int(np.clip(np.log2(len(right) or 1) + 8, 20, MOST_BITS))
    counts, parts = np.zeros(2**bits, np.int32), [scipy.sparse.csr_matrix((0, 2**bits), dtype="f")]
    with progress(verbose, "Indexing", 2 * len(right)) as advance:
        for _, part in _in_parts(records, right):
            terms = terms_of(part, bits)
            np.add.at(counts, terms.indices, np.int32(1))
            advance(terms.shape[0])
        # Hashing twice takes less memory than holding the common terms until they are known.
        for _, part in _in_parts(records, right):
            terms = terms_of(part, bits)
            lengths = vector_lengths(part, terms)
            parts.append(as_postings(terms, lengths, counts[terms.indices], len(right), budget))
            advance(terms.shape[0])
        by_record = scipy.sparse.vstack(parts, "csr")
        parts.clear()
        return InvertedIndex(counts, by_record.T.tocsr())


def warn_of_unblocked(count: int) -> None:
    if count:
        message = f"{count:,} rows have no value to block on, and so have no candidates."
        warnings.warn(message, stacklevel=3)


def neighbours_of(
    queries: Numbers,
    records: Records,
    index: InvertedIndex,
    spellings: Sequence[Spellings],
    neighbours: int,
    advance: Advance = no_progress,
) -> Pairs:
    """For each of some left records, up to that many right ones; in one table, that many others."""
    right, budget = records.right, posting_budget(len(records.left))
    bits, found = len(index.counts).bit_length() - 1, [NO_PAIRS]
    copies = DRAWS if np.any(widths_of(records.part(queries), spellings) > 1) else 1
    for numbers, part in _in_parts(records, queries, copies):
        terms, widths = terms_of(part, bits, spellings), widths_of(part, spellings)
        followed = as_queries(terms, index.counts[terms.indices], len(right), budget, widths)
        query, record = nearest(followed, index.postings, neighbours + records.one_table, widths).T
        pairs = np.stack([numbers[query], record + right.start], axis=1, dtype=np.int32)
        found.append(pairs[records.may_match(pairs) & (pairs[:, 0] != pairs[:, 1])])
        advance(len(numbers))
    return np.concatenate(found)


def find_candidates(
    records: Records,
    index: InvertedIndex,
    spellings: Sequence[Spellings],
    neighbours: int,
    verbose: bool,
) -> Pairs:
    """In one table, a record that stands for several rows is also paired with itself."""
    left = np.arange(len(records.left))
    with progress(verbose, "Finding candidates", len(left)) as advance:
        found = neighbours_of(left, records, index, spellings, neighbours, advance)
    if not records.one_table:
        return found
    copied = np.flatnonzero(np.bincount(records.of_row[0]) > 1)
    copies = np.stack([copied, copied], axis=1, dtype=np.int32)
    return np.concatenate([distinct_pairs(unordered(found))[0], copies[records.may_match(copies)]])
