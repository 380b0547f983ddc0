"""The inverted index in the database, where a query reads only the terms that it follows.

New records' postings go to a small table of recent terms, since in the large one nearly every term
would rewrite a page. The two are merged from time to time.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence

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
# Recent terms are merged when they hold this share of the records. A merge rewrites most pages.
_RECENT_SHARE = 0.05
_SETTLED, _RECENT = "terms", "recent_terms"

Ids = Int[np.ndarray, " records"]
Entry = tuple[int, bytes | None]  # a term's count and its postings, or None if it has too many

_NO_ENTRY: Entry = 0, b""


def _save(database: Database, table: str, rows: Iterable[tuple[int, int, bytes | None]]) -> None:
    database.execute_many(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", rows)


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

    _save(database, _SETTLED, rows())


def _tables(database: Database) -> list[str]:
    return [_SETTLED] if database["first recent"] is None else [_SETTLED, _RECENT]


def _entries(database: Database, table: str, terms: Iterable[int]) -> dict[int, Entry]:
    found = database.execute(f"SELECT * FROM {table} WHERE term {AMONG}", [as_list(terms)])
    return {term: (count, postings) for term, count, postings in found}


def _joined(old: Entry, new: Entry) -> Entry:
    return old[0] + new[0], None if old[1] is None or new[1] is None else old[1] + new[1]


def _append(database: Database, table: str, entries: dict[int, Entry]) -> None:
    old = _entries(database, table, entries)
    _save(
        database, table, ((t, *_joined(old.get(t, _NO_ENTRY), new)) for t, new in entries.items())
    )


def _counts(database: Database, tables: list[str], terms: np.ndarray) -> np.ndarray:
    """Of sorted, distinct terms."""
    counts, wanted = np.zeros(len(terms), np.int64), as_list(terms)
    for table in tables:
        query = f"SELECT term, count FROM {table} WHERE term {AMONG}"
        known, found = database.integers(query, wanted)
        counts[terms.searchsorted(known)] += found
    return counts


def add(database: Database, records: Ids, values: Values) -> None:
    """The records must be the newest, and the database's count must include them."""
    total, hashed = database["records"], RecordTerms.of(values, MOST_BITS)
    if database["first recent"] is None:
        database["first recent"] = int(records[0])
    counts = hashed.counts() + _counts(database, _tables(database), hashed.terms)
    lists = hashed.postings(records, counts, total, posting_budget(total)).to_bytes(POSTING)
    entries = zip(hashed.counts().tolist(), (data or None for data in lists), strict=True)
    _append(database, _RECENT, dict(zip(hashed.terms.tolist(), entries, strict=True)))
    if records[-1] - database["first recent"] > _RECENT_SHARE * total:
        _merge(database)


def _merge(database: Database) -> None:
    recent = database.execute(f"SELECT * FROM {_RECENT} ORDER BY term")
    while rows := recent.fetchmany(_TERMS_AT_ONCE):
        _append(database, _SETTLED, {term: (count, data) for term, count, data in rows})
    database.execute(f"DELETE FROM {_RECENT}")
    database["first recent"] = None


def remove(database: Database, records: Ids, values: Values) -> None:
    first = database["first recent"]
    is_recent = records >= (np.inf if first is None else first)
    for table, chosen in {_SETTLED: ~is_recent, _RECENT: is_recent}.items():
        if chosen.any():
            _remove(database, table, records[chosen], values.take(chosen))


def _remove(database: Database, table: str, records: Ids, values: Values) -> None:
    hashed = RecordTerms.of(values, MOST_BITS)
    stored, gone = _entries(database, table, hashed.terms), np.append(np.sort(records), -1)
    for term, amount in zip(hashed.terms.tolist(), hashed.counts().tolist(), strict=True):
        count, data = stored.get(term, (0, None))
        if count <= amount:
            database.execute(f"DELETE FROM {table} WHERE term = ?", [term])
            continue
        if data is not None:
            postings = np.frombuffer(data, POSTING)
            stays = gone[np.searchsorted(gone[:-1], postings["record"])] != postings["record"]
            data = postings[stays].tobytes()
        _save(database, table, [(term, count - amount, data)])


def nearest(
    database: Database, queries: Values, spellings: Sequence[Spellings], count: int
) -> Pairs:
    """Pairs of a query and a record, as the search of whole tables would find them."""
    total, hashed = database["records"], RecordTerms.of(queries, MOST_BITS, spellings)
    tables, budget = _tables(database), posting_budget(total)
    followed = hashed.queries(_counts(database, tables, hashed.terms), total, budget)
    places = np.unique(followed.indices)
    terms, packed = hashed.terms[places].tolist(), [b""] * len(hashed.terms)
    stored = [_entries(database, table, terms) for table in tables]
    for place, term in zip(places.tolist(), terms, strict=True):
        parts = (entries.get(term, _NO_ENTRY) for entries in stored)
        packed[place] = functools.reduce(_joined, parts)[1] or b""
    return nearest_in_lists(
        followed, PostingLists.from_bytes(packed, POSTING), count, hashed.widths
    )
