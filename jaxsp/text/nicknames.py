"""English given names and their nicknames, as a hash table of pairs of word ids."""

import functools
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxsp.text.encoding import word_ids

SLOTS = 2**15  # mostly empty, so that a look-up seldom probes a second slot


def pair_hash(one: Any, other: Any) -> Any:
    """Hashes two arrays of int32 word ids. The hash ignores their order, and is never zero."""
    mixed = (one + other).view(np.uint32) * np.uint32(0x9E3779B1)
    return (mixed ^ (mixed >> 15)).view(np.int32) | 2**30


def nickname_pairs() -> list[tuple[str, str]]:
    import nicknames

    listed = nicknames.NickNamer().nickname_lookup.items()
    pairs = sorted((name, nickname) for name, short_forms in listed for nickname in short_forms)
    return [pair for pair in pairs if "".join(pair).isalpha()]


@functools.cache
def nickname_table() -> Int[np.ndarray, " slots"]:
    """The pairs' hashes in a table that is indexed by their low bits, with linear probing."""
    names, nicknames = map(word_ids, zip(*nickname_pairs(), strict=True))
    slots = [0] * SLOTS
    for key in np.unique(pair_hash(names, nicknames)).tolist():
        slot = key % SLOTS
        while slots[slot]:
            slot = (slot + 1) % SLOTS
        slots[slot] = key
    return np.array(slots, np.int32)
