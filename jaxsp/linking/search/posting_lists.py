"""The search, over an inverted index that is stored as one list of postings for each term.

A saved index fetches the counts and lists from SQLite, and Spark brings them by joins.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from jaxsp.linking.columns.values import Values
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.search.candidates import Terms, as_postings, as_queries, nearest
from jaxsp.linking.search.respelt import Widths, widths_of
from jaxsp.linking.search.terms import terms_of, vector_lengths
from jaxsp.models.spelling.evidence import Spellings

TermCounts = Int[np.ndarray, " terms"]  # how many indexed records have each term


class PostingLists(NamedTuple):
    """Term k's postings run from ``starts[k]`` to ``starts[k + 1]``."""

    starts: Int[np.ndarray, " terms+1"]
    records: Int[np.ndarray, " postings"]
    weights: Float[np.ndarray, " postings"]

    def to_bytes(self, posting: np.dtype) -> list[bytes]:
        """Each term's list. A ``posting`` has the fields record and weight."""
        first, last = self.starts[[0, -1]]
        packed = np.empty(last - first, posting)
        packed["record"], packed["weight"] = self.records[first:last], self.weights[first:last]
        data, cuts = packed.tobytes(), posting.itemsize * (self.starts - first).astype(int)
        return [data[start:stop] for start, stop in itertools.pairwise(cuts.tolist())]

    @classmethod
    def from_bytes(cls, lists: Collection[bytes], posting: np.dtype) -> "PostingLists":
        packed = np.frombuffer(b"".join(lists), posting)
        starts = np.cumsum([0, *map(len, lists)]) // posting.itemsize
        return cls(starts, packed["record"], packed["weight"])


class RecordTerms(NamedTuple):
    """Some records' distinct terms, sorted, and a matrix with a column for each of those.

    The methods take each term's count, the number of indexed records, and a query's budget.
    """

    terms: Int[np.ndarray, " terms"]
    matrix: Terms
    widths: Widths
    values: Values

    @classmethod
    def of(cls, values: Values, bits: int, spellings: Sequence[Spellings] = ()) -> "RecordTerms":
        """Only queries are given spellings."""
        hashed = terms_of(values, bits, spellings)
        terms, columns = np.unique(hashed.indices, return_inverse=True)
        arrays = hashed.data, columns.astype(np.int32), hashed.indptr
        matrix = scipy.sparse.csr_array(arrays, (hashed.shape[0], len(terms)))
        return cls(terms, matrix, widths_of(values, spellings), values)

    def counts(self) -> TermCounts:
        """Among these records alone."""
        return np.bincount(self.matrix.indices, minlength=len(self.terms))

    def postings(
        self, records: Int[np.ndarray, " records"], counts: TermCounts, indexed: int, budget: int
    ) -> PostingLists:
        """What these records, with these numbers, add to each term's list."""
        lengths, counts = vector_lengths(self.values, self.matrix), counts[self.matrix.indices]
        by_term = as_postings(self.matrix, lengths, counts, indexed, budget).T.tocsr()
        return PostingLists(by_term.indptr, records[by_term.indices], by_term.data)

    def queries(self, counts: TermCounts, indexed: int, budget: int) -> scipy.sparse.csr_matrix:
        return as_queries(self.matrix, counts[self.matrix.indices], indexed, budget, self.widths)


def nearest_in_lists(
    queries: scipy.sparse.csr_matrix, lists: PostingLists, count: int, widths: Widths
) -> Pairs:
    """Pairs of a query and a record. The list of a term that no query follows may be empty."""
    records, columns = np.unique(lists.records, return_inverse=True)
    arrays = lists.weights.copy(), columns.astype(np.int32), lists.starts.astype(np.int32)
    postings = scipy.sparse.csr_matrix(arrays, (queries.shape[1], len(records)))
    postings.sort_indices()  # so that ties do not depend on the order in which postings came
    pairs = nearest(queries, postings, count, widths)
    return np.stack([pairs[:, 0], records[pairs[:, 1]]], axis=1)
