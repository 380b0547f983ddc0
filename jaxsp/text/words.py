"""Strings in Latin letters, with what is known of each word and trigram before any pairing."""

import copy
import dataclasses
import functools
import itertools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from anyascii import anyascii
from jaxtyping import Float, Int, UInt8, UInt32

from jaxsp.csrc.library import copy_with_room, library, with_room
from jaxsp.text import word_runs
from jaxsp.text.encoding import Windows, character_arrays, lengths_and_starts
from jaxsp.text.glyphs import glyph_of
from jaxsp.text.symbols import Kind, kind_of
from jaxsp.text.vocabulary import look_up

MAX_SPELLING = 6000  # a longer transliteration would cost too much, so the string keeps its script
COUNT_STEPS = 8  # counts are stored as this many steps for each doubling
MOST_COMMON = 255  # the highest count, which legal forms always have
_LEAST_CORPUS = 50  # among fewer strings, a word that two matching strings share looks common
_HASHES_AT_ONCE = 2**22  # limits the memory that their indices take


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
    glyph: Int[Any, "*batch n+1"]  # the code, or `glyph_of` at a character's first letter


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


def in_glyphs(text: str) -> str:
    """The text's spelling, with each character's first letter replaced by its `glyph_of`."""
    if text.isascii():
        return text
    spelt = zip(text, spell(text), strict=True)
    return "".join((glyph_of(c) or letters[0]) + letters[1:] for c, letters in spelt)


def checksums(strings: Sequence[str]) -> UInt32[np.ndarray, " strings"]:
    encoded = map(str.encode, strings, itertools.repeat("utf-8"), itertools.repeat("surrogatepass"))
    return np.fromiter(map(zlib.crc32, encoded), np.uint32, len(strings))


@dataclasses.dataclass(frozen=True, eq=False)
class Rarity:
    """How often words and trigrams occur in a corpus, in tables indexed by their hashes."""

    counts: UInt8[np.ndarray, "2 buckets"]
    strings: int

    def __post_init__(self) -> None:
        rows, buckets = self.counts.shape
        are_tables = self.counts.dtype == np.uint8 and rows == 2 and buckets.bit_count() == 1
        if not are_tables or self.strings < 1:
            raise ValueError("these are not tables of counts")

    @classmethod
    def of(cls, corpus: Sequence[Any], encoded: "WordPool | None" = None) -> "Rarity":
        """``encoded`` is the corpus, if it has been encoded already."""
        arrays = (encoded or WordPool(corpus)).arrays
        counts = np.zeros((2, table_size(sum(map(len, corpus)))), np.int64)
        for row, hashes in zip(counts, (arrays["word"], arrays["trigram"]), strict=True):
            for part in _in_parts(hashes):
                row += np.bincount(part[part != 0] & (len(row) - 1), minlength=len(row))
        return cls(count_steps(counts), max(sum(map(bool, corpus)), 1))


def _in_parts(hashes: np.ndarray) -> list[np.ndarray]:
    return [hashes[k : k + _HASHES_AT_ONCE] for k in range(0, len(hashes) or 1, _HASHES_AT_ONCE)]


def table_size(items: int) -> int:
    """Large enough to be mostly empty, so that a rare item seldom shares a common one's bucket."""
    return 2 ** int(np.clip(np.ceil(np.log2(8 * items + 1)), 12, 22))


def count_steps(counts: np.ndarray) -> UInt8[np.ndarray, "..."]:
    steps = np.round(COUNT_STEPS * np.log2(np.maximum(counts, 1)))
    return np.minimum(steps, MOST_COMMON).astype(np.uint8)


class WordPool:
    """Encoded strings whose batches are `Words`.

    Attributes:
        arrays: By their names in csrc/word_crf/pool.h. `with_rarity` adds the counts.
    """

    def __init__(self, strings: Sequence[Any]) -> None:
        latin = strings if all(map(str.isascii, strings)) else list(map(in_latin_letters, strings))
        self.lengths, starts = lengths_and_starts(latin)
        code, kind = character_arrays(latin)
        code, kind[starts[:-1]] = copy_with_room(code, np.int32), Kind.NONE
        native = library()
        runs = functools.partial(word_runs.natively, native) if native else word_runs.in_numpy
        self.arrays = runs(code, kind, starts) | {"starts": starts, "code": code}
        self.arrays["glyph"] = code
        if latin is not strings:
            glyphs = character_arrays(list(map(in_glyphs, strings)))[0]
            self.arrays["glyph"] = copy_with_room(glyphs, np.int32)
        self.arrays["identities"] = checksums(strings).view(np.int32)
        self.arrays["word"][:], self._is_legal_form = look_up(self.arrays["word"])
        self.corpus_size = 0.0
        self._positions: Windows | None = None

    def with_rarity(self, rarity: Rarity | None) -> Self:
        """The same strings, with counts from a corpus or with none."""

        def counts_of(row: int, hashes: np.ndarray) -> np.ndarray:
            counts = with_room(len(hashes), np.uint8)
            if rarity and counted.corpus_size:
                table = rarity.counts[row]
                for part, found in zip(_in_parts(hashes), _in_parts(counts), strict=True):
                    found[:] = table.take(part & (len(table) - 1))
            return counts

        counted = copy.copy(self)
        large = rarity is not None and rarity.strings >= _LEAST_CORPUS
        counted.corpus_size = float(np.log2(rarity.strings + 1)) if rarity and large else 0.0
        word_count = counts_of(0, self.arrays["word"])
        word_count[self._is_legal_form] = MOST_COMMON
        trigram_count = counts_of(1, self.arrays["trigram"])
        counted.arrays = self.arrays | {"word_count": word_count, "trigram_count": trigram_count}
        counted._positions = None
        return counted

    def take(self, rows: Int[np.ndarray, " batch"], size: int) -> Words:
        arrays = self.arrays
        if self._positions is None:
            of_runs = ("word", "prefix", "word_size", "word_count")
            spread = arrays | {name: arrays[name].repeat(arrays["run_size"]) for name in of_runs}
            self._positions = Windows([spread[name] for name in Words._fields[4:]])
        corpus_size = np.full(len(rows), self.corpus_size, np.float32)
        whole = self.lengths[rows], arrays["identities"][rows], arrays["initials"][rows]
        return Words(*whole, corpus_size, *self._positions.cut(arrays["starts"][rows], size))
