"""Counts kept in a table by hash, so that a model holds none of the values."""

import numpy as np
from jaxtyping import Float, Int, UInt8

from jaxsp.text.words import COUNT_STEPS, count_steps, table_size

CountTable = UInt8[np.ndarray, " buckets"]

_ROOM = 8  # times that of a table of words, since one collision here can decide a pair
NO_COUNTS = np.zeros(1, np.uint8)


def count_table(
    hashes: Int[np.ndarray, " items"], counts: Float[np.ndarray, " items"]
) -> CountTable:
    """Items that share a bucket get the highest of their counts."""
    table = np.zeros(table_size(_ROOM * len(hashes)), np.uint8)
    np.maximum.at(table, hashes & len(table) - 1, count_steps(counts))
    return table


def counts_in(table: CountTable, hashes: Int[np.ndarray, "*items"]) -> Float[np.ndarray, "*items"]:
    """At least 1."""
    return np.exp2(table[hashes & len(table) - 1] / np.float32(COUNT_STEPS))
