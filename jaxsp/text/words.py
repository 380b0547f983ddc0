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

from jaxsp.text.encoding import Pool, hash_words
from jaxsp.text.symbols import Kind, kind_of
from jaxsp.text.vocabulary import look_up

MAX_SPELLING = 6000  # a longer transliteration would cost too much, so the string keeps its script
COUNT_STEPS = 8  # counts are stored as this many steps for each doubling
MOST_COMMON = 255  # the highest count, which legal forms always have
_LEAST_CORPUS = 50  # in fewer strings, what a match shares would look common
_PREFIX = 3
_COUNTED_AT_ONCE = 100_000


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
    initials: Int[Any, "*batch"]  # the id of the word that its words' first letters would make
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


def in_latin_letters(text: str) -> str:
    return text if text.isascii() else "".join(spell(text))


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
        counts = np.zeros((2, table_size(sum(map(len, corpus)))), np.int64)
        for start in range(0, len(corpus), _COUNTED_AT_ONCE):
            pool = WordPool(corpus[start : start + _COUNTED_AT_ONCE], None)
            for row, hashes in zip(counts, (pool.words, pool.trigrams), strict=True):
                row += np.bincount(hashes & (len(row) - 1), minlength=len(row))
        return cls(count_steps(counts), sum(map(bool, corpus)))


def table_size(items: int) -> int:
    """Large enough to be mostly empty, so that a rare item seldom shares a common one's bucket."""
    return 2 ** int(np.clip(np.ceil(np.log2(8 * items + 1)), 12, 22))


def count_steps(counts: np.ndarray) -> UInt8[np.ndarray, "..."]:
    steps = np.round(COUNT_STEPS * np.log2(np.maximum(counts, 1)))
    return np.minimum(steps, MOST_COMMON).astype(np.uint8)


class WordPool(Pool):
    """A pool whose batches are `Words`."""

    def __init__(self, strings: Sequence[Any], rarity: Rarity | None) -> None:
        super().__init__(list(map(in_latin_letters, strings)))
        hashes = [zlib.crc32(text.encode("utf-8", "surrogatepass")) for text in strings]
        self.identities = np.array(hashes, np.uint32).view(np.int32)
        rarity = rarity if rarity and rarity.strings >= _LEAST_CORPUS else None
        self.corpus_size = np.log2(rarity.strings + 1) if rarity else 0
        code, kind, word = self.arrays
        in_word = kind >= Kind.LETTER
        begins = in_word & ~np.roll(in_word, 1)
        # A run is a word with what trails it, or what comes before a string's first word.
        first = np.flatnonzero(begins | (kind == Kind.NONE))
        sizes, is_word = np.diff(first, append=len(code)), in_word[first]
        words, is_form = look_up(word[first])

        def total(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, first, dtype=np.int32)

        acronyms = np.append(hash_words(code[first], kind[first]), np.int32(0))
        openings = np.flatnonzero(~is_word)
        several = np.diff(openings, append=len(first)) > 2
        self.initials = acronyms[openings + 1] * several
        letters = total(in_word)
        prefix = np.zeros(len(first), np.int32)
        for k in range(_PREFIX):
            prefix = mix(prefix, np.where(k < letters, code.take(first + k, mode="clip"), 0))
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
        trigram[kept] = mix(mix(mix(0, np.roll(joined, 1)), joined), np.roll(joined, -1))
        trigram[self.starts] = 0
        self.words, self.trigrams = words[is_word], trigram[trigram != 0]
        counts = rarity.counts if rarity else np.zeros((2, 1), np.uint8)
        mask = counts.shape[1] - 1
        self.arrays = [
            code,
            np.repeat(words, sizes),
            np.repeat(prefix * is_word, sizes),
            trigram,
            flags,
            np.repeat(np.minimum(letters, 255).astype(np.uint8), sizes),
            np.repeat(np.where(is_form, MOST_COMMON, counts[0][words & mask]), sizes),
            counts[1].take(trigram & mask),
        ]

    def take(self, rows: Int[np.ndarray, " batch"], size: int) -> Any:
        corpus_size = np.full(len(rows), self.corpus_size, np.float32)
        whole = self.lengths[rows], self.identities[rows], self.initials[rows], corpus_size
        return Words(*whole, *self.cut(rows, size))


def mix(state: np.ndarray | int, code: np.ndarray) -> np.ndarray:
    """One step of a hash."""
    mixed = (state + code + 1).view(np.uint32) * np.uint32(0x9E3779B1)
    return (mixed ^ (mixed >> 15)).view(np.int32)
