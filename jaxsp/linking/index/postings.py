"""The inverted index in the database, where a query reads only the terms that it follows."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Int

from jaxsp.linking.columns.values import Values
from jaxsp.linking.index.database import AMONG, Database, as_list
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.search.candidates import MOST_BITS, InvertedIndex, posting_budget
from jaxsp.linking.search.posting_lists import PostingLists, RecordTerms, nearest_in_lists
from jaxsp.models.spelling.evidence import Spellings

POSTING = np.dtype([("record", "<i4"), ("weight", "<f4")])
_TERMS_AT_ONCE = 2**18
_SAVE = "INSERT OR REPLACE INTO terms VALUES (?, ?, ?)"

Ids = Int[np.ndarray, " records"]


def store_all(database: Database, index: InvertedIndex) -> None:
    """Into an empty database. A term that is too common to follow keeps only its count."""

    def rows() -> Iterator[tuple[int, int, bytes | None]]:
        used, matrix = np.flatnonzero(index.counts), index.postings
        for first in range(0, len(used), _TERMS_AT_ONCE):
            terms = used[first : first + _TERMS_AT_ONCE]
            starts = matrix.indptr[np.append(terms, terms[-1] + 1)]
            packed = PostingLists(starts, matrix.indices, matrix.data).to_bytes(POSTING)
            lists = (data or None for data in packed)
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


def add(database: Database, records: Ids, values: Values) -> None:
    """The database's count of records must include these."""
    total, hashed = database["records"], RecordTerms.of(values, MOST_BITS)
    stored, terms = _stored(database, hashed.terms), hashed.terms.tolist()
    before = [stored.get(term, (0, b"")) for term in terms]
    counts = hashed.counts() + [count for count, _ in before]
    added = hashed.postings(records, counts, total, posting_budget(total)).to_bytes(POSTING)
    lists = (
        old + new if old is not None and new else None
        for (_, old), new in zip(before, added, strict=True)
    )
    database.execute_many(_SAVE, zip(terms, counts.tolist(), lists, strict=True))


def remove(database: Database, records: Ids, values: Values) -> None:
    hashed = RecordTerms.of(values, MOST_BITS)
    stored, gone = _stored(database, hashed.terms), np.append(np.sort(records), -1)
    for term, amount in zip(hashed.terms.tolist(), hashed.counts().tolist(), strict=True):
        count, data = stored.get(term, (0, None))
        if count <= amount:
            database.execute("DELETE FROM terms WHERE term = ?", [term])
            continue
        if data is not None:
            postings = np.frombuffer(data, POSTING)
            stays = gone[np.searchsorted(gone[:-1], postings["record"])] != postings["record"]
            data = postings[stays].tobytes()
        database.execute(_SAVE, (term, count - amount, data))


def nearest(
    database: Database, queries: Values, spellings: Sequence[Spellings], count: int
) -> Pairs:
    """Pairs of a query and a record, as the search of whole tables would find them."""
    total, hashed = database["records"], RecordTerms.of(queries, MOST_BITS, spellings)
    followed = hashed.queries(_counts(database, hashed.terms), total, posting_budget(total))
    stored = _stored(database, hashed.terms[np.unique(followed.indices)])
    packed = [stored.get(term, (0, None))[1] or b"" for term in hashed.terms.tolist()]
    return nearest_in_lists(
        followed, PostingLists.from_bytes(packed, POSTING), count, hashed.widths
    )
