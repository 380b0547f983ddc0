"""Each record's nearest neighbours by the cosine of TF-IDF, from an inverted index.

A query follows only its rarest terms, up to a budget, so the work grows with the number of rows
and not with its square.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import scipy.sparse
from sparse_dot_topn import sp_matmul_topn

from jaxsp.cpus import thread_limit
from jaxsp.linking.records import Pairs, Records, distinct_pairs, unordered
from jaxsp.linking.terms import rarity_weights, terms_of
from jaxsp.matching.progress import progress

_CHARACTERS_AT_ONCE = 2_000_000
_SMALL_TABLE = 20_000
TOTAL_POSTINGS, LEAST_POSTINGS = 1e8, 1000  # for all queries together, and for each


def default_neighbours(rows: int) -> int:
    return 20 if rows <= _SMALL_TABLE else 10


def _in_parts(
    records: Records, span: range, bits: int
) -> Iterator[tuple[int, scipy.sparse.csr_array]]:
    mean_length = sum(sum(map(len, c.strings)) / len(c.strings) for c in records.columns)
    size = int(np.clip(_CHARACTERS_AT_ONCE / (mean_length + 1), 1, 2**16 - 1))
    for start in span[::size]:
        rows = slice(start, min(start + size, span.stop))
        yield start, terms_of(records.columns, records.values[rows], records.blocks[rows], bits)


def _rows_of(matrix: scipy.sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _keep(matrix: scipy.sparse.csr_array, kept: np.ndarray) -> scipy.sparse.csr_matrix:
    matrix.data *= kept
    matrix.eliminate_zeros()
    return scipy.sparse.csr_matrix(matrix, copy=True)


def _within_budget(queries: scipy.sparse.csr_array, costs: np.ndarray, budget: int) -> np.ndarray:
    """Which terms each query can afford, cheapest first."""
    rows = _rows_of(queries)
    order = np.argsort(rows << 32 | costs, kind="stable")
    spent = np.append(0, np.cumsum(costs[order], dtype=np.int64))
    kept = np.empty(len(order), bool)
    kept[order] = spent[1:] - spent[queries.indptr[rows]] <= budget
    return kept & (costs > 0)


def find_candidates(records: Records, neighbours: int, verbose: bool) -> Pairs:
    """For each left record, up to that many right ones; in one table, that many others."""
    left, right = records.left, records.right
    if unblocked := sum(np.count_nonzero(records.blocks[rows] == 0) for rows in records.of_row):
        message = f"{unblocked:,} rows have no value to block on, and so have no candidates."
        warnings.warn(message, stacklevel=2)
    if not (left and right):
        return np.zeros((0, 2), np.int32)
    bits = int(np.clip(np.log2(len(right)) + 8, 20, 24))
    budget = int(max(TOTAL_POSTINGS / len(left), LEAST_POSTINGS))
    counts, parts, found = np.zeros(2**bits, np.int32), [], []

    def weighted(terms: scipy.sparse.csr_array) -> np.ndarray:
        """Weighs the terms in place, and gives their counts."""
        terms.data *= rarity_weights(counted := counts[terms.indices], len(right))
        return counted

    with progress(verbose, "Finding candidates", 2 * len(right) + len(left)) as advance:
        for _, terms in _in_parts(records, right, bits):
            np.add.at(counts, terms.indices, np.int32(1))
            advance(terms.shape[0])
        # Hashing twice takes less memory than holding the common terms until they are known.
        for _, terms in _in_parts(records, right, bits):
            counted, rows = weighted(terms), _rows_of(terms)
            terms.data /= np.sqrt(np.bincount(rows, terms.data**2))[rows]
            parts.append(_keep(terms, counted <= budget))
            advance(terms.shape[0])
        index = scipy.sparse.vstack(parts, "csr")
        parts.clear()
        index = index.T.tocsr()
        for start, terms in _in_parts(records, left, bits):
            queries = _keep(terms, _within_budget(terms, weighted(terms), budget))
            count = min(neighbours + records.one_table, len(right))
            near = sp_matmul_topn(queries, index, count, n_threads=thread_limit()).tocoo()
            pairs = np.stack([near.row + start, near.col + right.start], axis=1)
            agree = records.blocks[pairs[:, 0]] == records.blocks[pairs[:, 1]]
            found.append(pairs[agree & (pairs[:, 0] != pairs[:, 1])])
            advance(terms.shape[0])
    pairs = np.concatenate(found)
    return distinct_pairs(unordered(pairs))[0] if records.one_table else pairs
