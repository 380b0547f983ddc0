"""The inverted index in the database, where a query reads only the terms that it follows."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
from jaxtyping import Int

from jaxsp.linking.columns.values import Values
from jaxsp.linking.index.database import AMONG, Database, as_list
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.search import candidates
from jaxsp.linking.search.candidates import MOST_BITS, InvertedIndex, Terms, posting_budget
from jaxsp.linking.search.terms import terms_of

POSTING = np.dtype([("record", "<i4"), ("weight", "<f4")])
_TERMS_AT_ONCE = 2**18
_SAVE = "INSERT OR REPLACE INTO terms VALUES (?, ?, ?)"

Ids = Int[np.ndarray, " records"]


def _packed(records: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> list[bytes]:
    """The postings from each start to the next."""
    postings = np.empty(len(records), POSTING)
    postings["record"], postings["weight"] = records, weights
    data, cuts = postings.tobytes(), (POSTING.itemsize * (starts - starts[0]).astype(int)).tolist()
    return list(map(data.__getitem__, map(slice, cuts, cuts[1:])))


def store_all(database: Database, index: InvertedIndex) -> None:
    """Into an empty database. A term that is too common to follow keeps only its count."""

    def rows() -> Iterator[tuple[int, int, bytes | None]]:
        used, matrix = np.flatnonzero(index.counts), index.postings
        for first in range(0, len(used), _TERMS_AT_ONCE):
            terms = used[first : first + _TERMS_AT_ONCE]
            starts = matrix.indptr[np.append(terms, terms[-1] + 1)]
            own = slice(starts[0], starts[-1])
            lists = (
                data or None for data in _packed(matrix.indices[own], matrix.data[own], starts)
            )
            yield from zip(terms.tolist(), index.counts[terms].tolist(), lists, strict=True)

    database.execute_many(_SAVE, rows())


def _stored(database: Database, terms: np.ndarray) -> dict[int, tuple[int, bytes | None]]:
    found = database.execute(f"SELECT * FROM terms WHERE term {AMONG}", [as_list(terms)])
    return {term: (count, postings) for term, count, postings in found}


def _counts(database: Database, terms: np.ndarray) -> np.ndarray:
    """Of sorted, distinct terms."""
    known, found = database.integers(
        f"SELECT term, count FROM terms WHERE term {AMONG}", as_list(terms)
    )
    counts = np.zeros(len(terms), np.int64)
    counts[np.searchsorted(terms, known)] = found
    return counts


def _compact(terms: Terms) -> tuple[np.ndarray, Terms]:
    """The distinct terms, and the matrix with a column for just those."""
    distinct, places = np.unique(terms.indices, return_inverse=True)
    arrays = terms.data, places.astype(np.int32), terms.indptr
    return distinct, scipy.sparse.csr_array(arrays, (terms.shape[0], len(distinct)))


def add(database: Database, records: Ids, values: Values) -> None:
    """The database's count of records must include these."""
    total, (distinct, terms) = database["records"], _compact(terms_of(values, MOST_BITS))
    stored, budget = _stored(database, distinct), posting_budget(total)
    before = [stored.get(term, (0, b"")) for term in distinct.tolist()]
    counts = np.bincount(terms.indices, minlength=len(distinct)) + [count for count, _ in before]
    by_term = candidates.as_postings(terms, counts[terms.indices], total, budget).T.tocsr()
    added = _packed(records[by_term.indices], by_term.data, by_term.indptr)
    lists = (
        old + new if old is not None and new else None
        for (_, old), new in zip(before, added, strict=True)
    )
    database.execute_many(_SAVE, zip(distinct.tolist(), counts.tolist(), lists, strict=True))


def remove(database: Database, records: Ids, values: Values) -> None:
    by_term = terms_of(values, MOST_BITS).indices
    distinct, amounts = np.unique(by_term, return_counts=True)
    stored, gone = _stored(database, distinct), np.append(np.sort(records), -1)
    for term, amount in zip(distinct.tolist(), amounts.tolist(), strict=True):
        count, data = stored.get(term, (0, None))
        if count <= amount:
            database.execute("DELETE FROM terms WHERE term = ?", [term])
            continue
        if data is not None:
            postings = np.frombuffer(data, POSTING)
            stays = gone[np.searchsorted(gone[:-1], postings["record"])] != postings["record"]
            data = postings[stays].tobytes()
        database.execute(_SAVE, (term, count - amount, data))


def nearest(database: Database, queries: Values, count: int) -> Pairs:
    """Pairs of a query and a record, as the search of whole tables would find them."""
    total, (distinct, terms) = database["records"], _compact(terms_of(queries, MOST_BITS))
    counts = _counts(database, distinct)[terms.indices]
    affordable = candidates.as_queries(terms, counts, total, posting_budget(total))
    stored = _stored(database, distinct[np.unique(affordable.indices)])
    lists = [stored.get(term, (0, None))[1] or b"" for term in distinct.tolist()]
    postings = np.frombuffer(b"".join(lists), POSTING)
    starts = (np.cumsum([0, *map(len, lists)]) // POSTING.itemsize).astype(np.int32)
    records, places = np.unique(postings["record"], return_inverse=True)
    arrays = postings["weight"].copy(), places.astype(np.int32), starts
    matrix = scipy.sparse.csr_matrix(arrays, (len(distinct), len(records)))
    pairs = candidates.nearest(affordable, matrix, count)
    return np.stack([pairs[:, 0], records[pairs[:, 1]]], axis=1)
