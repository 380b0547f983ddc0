"""Finds the columns whose values are in each other's place more often than chance explains."""

import itertools

import numpy as np
from scipy.special import pdtrc

from jaxsp.linking.columns import kinds
from jaxsp.linking.columns.records import Records

# Only records for which chance expects fewer reversals than this are evidence, since columns of
# common values, such as a survey's answers, are often correlated.
_SURPRISING = 0.05
_SIGNIFICANCE = 0.05  # of the test, for all pairs of columns together


def _chance_of_as_many(records: Records, a: int, b: int) -> float:
    """The p-value of the number of left records whose two values some right record has reversed."""
    hashes = [records.columns[k].hashes for k in (a, b)]
    _, *shared = np.intersect1d(hashes[0], hashes[1], return_indices=True)
    # Both columns' shared values get one numbering, from 1. The first of them is the empty one.
    numbered = np.zeros((len(records), 2), np.int64)
    for side, (k, places) in enumerate(zip((a, b), shared, strict=True)):
        numbers = np.zeros(len(hashes[side]), np.int64)
        numbers[places] = np.arange(len(places))
        numbered[:, side] = numbers[records.values[:, k]]
    left, right = (numbered[span.start : span.stop] for span in (records.left, records.right))
    in_a, in_b = (np.bincount(side, minlength=len(shared[0])) for side in right.T)
    expected = in_a[left[:, 1]] * in_b[left[:, 0]] / max(len(right), 1)
    telling = (left.min(axis=1) > 0) & (left[:, 0] != left[:, 1]) & (expected < _SURPRISING)
    if not telling.any():
        return 1.0
    keys = left[telling, 1] << 32 | left[telling, 0]
    reversals = np.unique(keys[np.isin(keys, right[:, 0] << 32 | right[:, 1])])
    times = 2 if records.one_table else 1  # one table shows each reversal from both its ends
    found = np.ceil(len(reversals) / times)
    return float(pdtrc(found - 1, expected[telling].sum() / times)) if found else 1.0


def swapped_columns(records: Records) -> list[tuple[int, int]]:
    worded = [k for k in records.column_order if records.columns[k].kind in kinds.WORDS]
    tried = [
        (a, b)
        for a, b in itertools.combinations(worded, 2)
        if records.columns[a].kind == records.columns[b].kind
    ]
    return [
        pair for pair in tried if _chance_of_as_many(records, *pair) < _SIGNIFICANCE / len(tried)
    ]
