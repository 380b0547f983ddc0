"""What is known of each word and trigram of some strings, laid end to end.

A run is a word with the spaces and punctuation after it, or what comes before a string's first
word. `in_numpy` is the definition. `natively` gives the same arrays several times faster.
"""

import ctypes
import enum

import numpy as np
from jaxtyping import Int

from jaxsp._runtime.cpus import in_threads
from jaxsp.csrc.library import POOL_ARRAYS, PoolPointers, copy_with_room, with_room
from jaxsp.text.encoding import hash_words
from jaxsp.text.symbols import Kind

_PREFIX = 3
_STRINGS_IN_A_PART = 8192

Positions = Int[np.ndarray, " positions"]
Starts = Int[np.ndarray, " strings+1"]


class Flag(enum.IntFlag):
    SPACE = 1
    PUNCTUATION = 2
    DIGIT = 4
    BEGINS_WORD = 8
    # The rest describe the word that a character is in or follows.
    IN_PARENTHESES = 16
    FIRST_WORD = 32
    LAST_WORD = 64
    HAS_DIGIT = 128


def mix(state: np.ndarray | int, code: np.ndarray) -> np.ndarray:
    """One step of a hash."""
    mixed = (state + code + 1).view(np.uint32) * np.uint32(0x9E3779B1)
    return (mixed ^ (mixed >> 15)).view(np.int32)


def in_numpy(code: Positions, kind: Positions, starts: Starts) -> dict[str, np.ndarray]:
    """Arrays by their names in csrc/word_crf/pool.h."""
    in_word = kind >= Kind.LETTER
    begins = in_word & ~np.roll(in_word, 1)
    first = np.flatnonzero(begins | (kind == Kind.NONE))
    sizes, is_word = np.diff(first, append=len(code)), in_word[first]

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, first, dtype=np.int32)

    acronyms = np.append(hash_words(code[first], kind[first]), np.int32(0))
    first_runs = np.append(np.flatnonzero(~is_word), len(first))
    letters = total(in_word)
    prefix = np.zeros(len(first), np.int32)
    for k in range(_PREFIX):
        prefix = mix(prefix, np.where(k < letters, code.take(first + k, mode="clip"), 0))
    # A run that is not a word starts a new string, so it resets the state of parentheses.
    change = np.sign(total(code == ord("(")) - total(code == ord(")")))
    changed = np.where((change != 0) | ~is_word, np.arange(len(first)), 0)
    opened = np.roll(change[np.maximum.accumulate(changed)] > 0, 1)
    of_word = is_word * (
        opened * Flag.IN_PARENTHESES
        + ~np.roll(is_word, 1) * Flag.FIRST_WORD
        + ~np.roll(is_word, -1) * Flag.LAST_WORD
        + (total(kind == Kind.DIGIT) > 0) * Flag.HAS_DIGIT
    )
    of_kind = np.zeros(len(Kind), np.uint8)
    of_kind[[Kind.SPACE, Kind.PUNCTUATION, Kind.DIGIT]] = Flag.SPACE, Flag.PUNCTUATION, Flag.DIGIT
    flags = of_kind[kind] | np.repeat(of_word.astype(np.uint8), sizes)
    flags[first[is_word]] |= np.uint8(Flag.BEGINS_WORD)

    kept = np.flatnonzero(in_word | (kind == Kind.NONE))
    joined, trigram = code[kept], np.zeros(len(code), np.int32)
    trigram[kept] = mix(mix(mix(0, np.roll(joined, 1)), joined), np.roll(joined, -1))
    trigram[starts[:-1]] = 0
    found = {
        "first_runs": first_runs,
        "initials": acronyms[first_runs[:-1] + 1] * (np.diff(first_runs) > 2),
        "trigram": trigram,
        "flags": flags,
        "word": hash_words(code, kind)[first],
        "prefix": prefix * is_word,
        "run_size": sizes,
        "word_flags": flags[first],
        "word_size": np.minimum(letters, 255),
    }
    return {name: copy_with_room(array, POOL_ARRAYS[name]) for name, array in found.items()}


def natively(
    library: ctypes.CDLL, code: Positions, kind: Positions, starts: Starts
) -> dict[str, np.ndarray]:
    def empty(size: int, *names: str) -> dict[str, np.ndarray]:
        return {name: with_room(size, POOL_ARRAYS[name]) for name in names}

    strings, given = len(starts) - 1, {"starts": starts, "code": code}
    found = empty(strings + 1, "first_runs") | empty(strings, "initials")
    library.count_runs(PoolPointers.of(given | found), kind, strings)
    found |= empty(len(code), "trigram", "flags")
    found |= empty(found["first_runs"][-1], "word", "prefix", "run_size", "word_flags", "word_size")
    pointers = PoolPointers.of(given | found)

    def encode(first: int) -> None:
        library.encode(pointers, kind, first, min(first + _STRINGS_IN_A_PART, strings))

    list(in_threads(encode, range(0, strings, _STRINGS_IN_A_PART)))
    return found
