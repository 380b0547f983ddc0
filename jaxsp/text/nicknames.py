"""English given names and their nicknames, as a hash table of pairs of word ids."""

import functools
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxsp.text.encoding import word_ids

SLOTS = 2**15  # mostly empty, so that a search seldom takes a second look


def pair_hash(one: Any, other: Any) -> Any:
    """Of two arrays of int32 word ids, in either order. It is never zero."""
    mixed = (one + other).view(np.uint32) * np.uint32(0x9E3779B1)
    return (mixed ^ (mixed >> 15)).view(np.int32) | 2**30


def nickname_pairs() -> list[tuple[str, str]]:
    import nicknames

    listed = nicknames.NickNamer().nickname_lookup.items()
    pairs = sorted((name, nickname) for name, own in listed for nickname in own)
    return [pair for pair in pairs if "".join(pair).isalpha()]


@functools.cache
def nickname_table() -> Int[np.ndarray, " slots"]:
    """A pair's hash is in the slot that its low bits name, or else in the next free one."""
    names, nicknames = map(word_ids, zip(*nickname_pairs(), strict=True))
    slots = [0] * SLOTS
    for key in np.unique(pair_hash(names, nicknames)).tolist():
        slot = key % SLOTS
        while slots[slot]:
            slot = (slot + 1) % SLOTS
        slots[slot] = key
    return np.array(slots, np.int32)
