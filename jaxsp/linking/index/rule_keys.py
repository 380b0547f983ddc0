"""The keys of ``same_if`` in the database."""

import numpy as np

from jaxsp.linking.index.database import AMONG, Database, as_list
from jaxsp.linking.pairs import NO_PAIRS, Pairs
from jaxsp.linking.ragged import Numbers, Ragged, ragged_entries


def add(database: Database, records: Numbers, keys: Ragged) -> None:
    found = zip(keys.items.tolist(), records[keys.owners].tolist(), strict=True)
    database.execute_many("INSERT INTO keys VALUES (?, ?)", found)


def remove(database: Database, records: Numbers, keys: Ragged) -> None:
    found = zip(keys.items.tolist(), records[keys.owners].tolist(), strict=True)
    database.execute_many("DELETE FROM keys WHERE key = ? AND record = ?", found)


def overshared(database: Database, keys: Numbers, limit: int) -> Numbers:
    """Those that more records than the limit have."""
    query = "SELECT count(*) FROM (SELECT 1 FROM keys WHERE key = ? LIMIT ?)"
    found = [key for key in np.unique(keys).tolist() if database.one(query, key, limit + 1) > limit]
    return np.array(found, np.int64)


def holders(database: Database, keys: Ragged, ignored: Numbers) -> Pairs:
    """Pairs of a row of ``keys`` and a stored record that has one of its keys."""
    if not len(wanted := np.setdiff1d(keys.items, ignored)):
        return NO_PAIRS
    query = f"SELECT key, record FROM keys WHERE key {AMONG} ORDER BY key"
    held, records = database.integers(query, as_list(wanted))
    starts, stops = (np.searchsorted(held, keys.items, side) for side in ("left", "right"))
    places, entry = ragged_entries(starts, stops - starts)
    return np.stack([keys.owners[entry], records[places]], axis=1)
