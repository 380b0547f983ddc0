"""The pairs of records that a rule of ``same_if`` joins."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.same_if import Rules, warn_of_overshared
from jaxsp.linking.pairs import Pairs, distinct_pairs
from jaxsp.linking.ragged import ragged_entries


def with_rules(records: Records, names: Sequence[str], limit: int) -> Records:
    """Only right records are counted, since many queries may ask for one thing."""
    if not names:
        return records
    of_right = records.keys.take(slice(records.right.start, None)).items
    keys, counts = np.unique(of_right, return_counts=True)
    rules = Rules(names, keys[counts > (limit or np.inf)])
    warn_of_overshared(rules, limit)
    return dataclasses.replace(records, rules=rules)


def pairs_with_one_key(records: Records) -> Pairs:
    """In one table, a record that stands for several rows is also paired with itself."""
    usable = ~np.isin(records.keys.items, records.rules.overshared)
    keys, owners = records.keys.items[usable], records.keys.owners[usable]
    lefts, rights = owners < records.left.stop, np.flatnonzero(owners >= records.right.start)
    rights = rights[np.argsort(keys[rights])]
    starts, stops = (np.searchsorted(keys[rights], keys[lefts], side) for side in ("left", "right"))
    places, left = ragged_entries(starts, stops - starts)
    pairs = np.stack([owners[lefts][left], owners[rights[places]]], axis=1)
    copied = np.bincount(records.of_row[0], minlength=len(records)) > 1
    wanted = (pairs[:, 0] < pairs[:, 1]) | ((pairs[:, 0] == pairs[:, 1]) & copied[pairs[:, 0]])
    return distinct_pairs(pairs[wanted & records.may_match(pairs)])[0]
