"""Strings in Latin letters, with what is known of each word and trigram before any pairing."""

import dataclasses
import enum
import functools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from anyascii import anyascii
from jaxtyping import Float, Int, UInt8

from jaxsp.text.encoding import Pool
from jaxsp.text.symbols import Kind, kind_of

MAX_SPELLING = 6000  # a longer transliteration would cost too much, so the string keeps its script
COUNT_STEPS = 8  # counts are stored as this many steps for each doubling
_PREFIX = 3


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


class Words(NamedTuple):
    """Like `Text`. Trigrams skip spaces and punctuation, so "ps-lx3" has those of "pslx3"."""

    length: Int[Any, "*batch"]
    identity: Int[Any, "*batch"]  # a hash of the string before transliteration
    corpus_size: Float[Any, "*batch"]  # log2 of the number of strings counted; 0 with no corpus
    code: Int[Any, "*batch n+1"]
    word: Int[Any, "*batch n+1"]
    prefix: Int[Any, "*batch n+1"]  # a hash of the word's first three characters
    trigram: Int[Any, "*batch n+1"]  # a hash of the one centred here; 0 outside words
    flags: UInt8[Any, "*batch n+1"]
    word_size: UInt8[Any, "*batch n+1"]
    word_count: UInt8[Any, "*batch n+1"]
    trigram_count: UInt8[Any, "*batch n+1"]


@functools.lru_cache(maxsize=2**16)
def spelling(character: str) -> str:
    """One or more Latin letters. Symbols, and what has no spelling, stay as they are."""
    if character.isascii() or kind_of(character) is Kind.SYMBOL:
        return character
    return anyascii(character).lower() or character


def spell(text: str) -> list[str]:
    """The spelling of each character."""
    parts = list(map(spelling, text))
    return parts if sum(map(len, parts)) <= MAX_SPELLING else list(text)


@dataclasses.dataclass(frozen=True, eq=False)
class Rarity:
    """How often words and trigrams occur in a corpus, in tables indexed by their hashes."""

    counts: UInt8[np.ndarray, "2 buckets"]
    strings: int

    def __post_init__(self) -> None:
        rows, buckets = self.counts.shape
        if (
            self.counts.dtype != np.uint8
            or rows != 2
            or buckets.bit_count() != 1
            or self.strings < 1
        ):
            raise ValueError("these are not tables of counts")

    @classmethod
    def of(cls, corpus: Sequence[Any]) -> "Rarity":
        pool = WordPool(corpus, None)
        hashes = pool.arrays[1][pool.arrays[4] & Flag.BEGINS_WORD > 0], pool.trigrams
        # Mostly empty, so that a rare word seldom shares a common one's bucket.
        distinct = max(len(np.unique(found)) for found in hashes)
        size = 2 ** int(np.clip(np.ceil(np.log2(16 * distinct + 1)), 10, 24))
        counts = [np.bincount(found & (size - 1), minlength=size) for found in hashes]
        steps = np.round(COUNT_STEPS * np.log2(np.maximum(counts, 1)))
        return cls(np.minimum(steps, 255).astype(np.uint8), int(np.count_nonzero(pool.lengths)))


class WordPool(Pool):
    """A pool whose batches are `Words`."""

    def __init__(self, strings: Sequence[Any], rarity: Rarity | None) -> None:
        super().__init__([s if s.isascii() else "".join(spell(s)) for s in strings])
        hashes = [zlib.crc32(text.encode("utf-8", "surrogatepass")) for text in strings]
        self.identities = np.array(hashes, np.uint32).view(np.int32)
        self.corpus_size = np.log2(rarity.strings + 1) if rarity else 0
        code, kind, word = self.arrays
        in_word = kind >= Kind.LETTER
        begins = in_word & ~np.roll(in_word, 1)
        # A run is a word with what trails it, or what comes before a string's first word.
        first = np.flatnonzero(begins | (kind == Kind.NONE))
        sizes, is_word = np.diff(first, append=len(code)), in_word[first]

        def total(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, first, dtype=np.int32)

        letters = total(in_word)
        prefix = np.zeros(len(first), np.int32)
        for k in range(_PREFIX):
            prefix = _mix(prefix, np.where(k < letters, code.take(first + k, mode="clip"), 0))
        # Outside a word, a run is the start of a string, which closes any parenthesis.
        change = np.sign(total(code == ord("(")) - total(code == ord(")")))
        changed = np.where((change != 0) | ~is_word, np.arange(len(first)), 0)
        opened = np.roll(change[np.maximum.accumulate(changed)] > 0, 1)
        of_word = is_word * (
            opened * Flag.IN_PARENTHESES
            + ~np.roll(is_word, 1) * Flag.FIRST_WORD
            + ~np.roll(is_word, -1) * Flag.LAST_WORD
            + (total(kind == Kind.DIGIT) > 0) * Flag.HAS_DIGIT
        )
        own = np.zeros(len(Kind), np.uint8)
        own[[Kind.SPACE, Kind.PUNCTUATION, Kind.DIGIT]] = Flag.SPACE, Flag.PUNCTUATION, Flag.DIGIT
        flags = own[kind] | np.repeat(of_word.astype(np.uint8), sizes)
        flags[first[is_word]] |= np.uint8(Flag.BEGINS_WORD)

        kept = np.flatnonzero(in_word | (kind == Kind.NONE))
        joined, trigram = code[kept], np.zeros(len(code), np.int32)
        trigram[kept] = _mix(_mix(_mix(0, np.roll(joined, 1)), joined), np.roll(joined, -1))
        trigram[self.starts] = 0
        self._trigram = trigram
        counts = rarity.counts if rarity else np.zeros((2, 1), np.uint8)
        mask = counts.shape[1] - 1
        self.arrays = [
            code,
            word,
            np.repeat(prefix * is_word, sizes),
            trigram,
            flags,
            np.repeat(np.minimum(letters, 255).astype(np.uint8), sizes),
            np.repeat(counts[0][word[first] & mask], sizes),
            counts[1].take(trigram & mask),
        ]

    @property
    def trigrams(self) -> Int[np.ndarray, " trigrams"]:
        return self._trigram[self._trigram != 0]

    def take(self, rows: Int[np.ndarray, " batch"], size: int) -> Any:
        corpus_size = np.full(len(rows), self.corpus_size, np.float32)
        return Words(self.lengths[rows], self.identities[rows], corpus_size, *self.cut(rows, size))


def _mix(state: np.ndarray | int, code: np.ndarray) -> np.ndarray:
    mixed = (state + code + 1).view(np.uint32) * np.uint32(0x9E3779B1)
    return (mixed ^ (mixed >> 15)).view(np.int32)
