"""Strings as arrays of characters, character classes and word ids."""

import enum
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

MAX_LENGTH = 5000


class Kind(enum.IntEnum):
    """The class of a character. Those from LETTER on make up words."""

    NONE = 0
    SPACE = 1
    PUNCTUATION = 2
    LETTER = 3
    DIGIT = 4
    SYMBOL = 5


_KIND_OF_CATEGORY = {
    "L": Kind.LETTER,
    "M": Kind.LETTER,  # vowel signs and accents
    "N": Kind.DIGIT,
    "P": Kind.PUNCTUATION,
    "Z": Kind.SPACE,
}


def kind_of(character: str) -> Kind:
    category = unicodedata.category(character)
    if character.isspace():
        return Kind.SPACE
    if character.isascii() and category[0] == "S":
        return Kind.PUNCTUATION
    return _KIND_OF_CATEGORY.get(category[0], Kind.SYMBOL)


def normalize(text: str, lowercase: bool = True) -> str:
    """Composes accents, trims and collapses white space, and folds case."""
    return unicodedata.normalize("NFC", " ".join((text.casefold() if lowercase else text).split()))


class Text(NamedTuple):
    """An encoded string, or a stack of them. Entries past the length hold anything.

    Entry i describes character i, counting from one. Entry 0 is the place before the first.

    Attributes:
        length: The number of characters.
        code: Unicode code points.
        kind: Character classes.
        word: A hash of the word that the character is in or follows; 0 before the first word.
    """

    length: Int[Any, "*batch"]
    code: Int[Any, "*batch n+1"]
    kind: Int[Any, "*batch n+1"]
    word: Int[Any, "*batch n+1"]


class Pool:
    """Strings encoded once, end to end, from which padded batches are cut."""

    def __init__(self, strings: Sequence[str]) -> None:
        self.strings = strings
        self.lengths = np.fromiter(map(len, strings), np.int32, len(strings))
        self.starts = np.cumsum(self.lengths + 1, dtype=np.int64) - self.lengths - 1
        joined = "\0".join(["", *strings]).encode("utf-32-le", "surrogatepass")
        code = np.frombuffer(joined, "<i4")
        kinds = np.zeros(code.max(initial=0) + 1, np.int8)
        kinds[code] = 1
        present = np.flatnonzero(kinds)
        kinds[present] = [kind_of(chr(point)) for point in present]
        kind = kinds[code]
        kind[self.starts] = Kind.NONE
        self._arrays = [code, kind, _word_ids(code, kind)]
        self._slack = 0

    def take(self, rows: Int[np.ndarray, " batch"], size: int) -> Text:
        """The strings at ``rows``, laid out for ``size`` characters."""
        if size >= self._slack:
            self._arrays = [np.pad(array, (0, size + 1 - self._slack)) for array in self._arrays]
            self._slack = size + 1
        windows = (np.lib.stride_tricks.sliding_window_view(a, size + 1) for a in self._arrays)
        starts = self.starts[rows]
        return Text(self.lengths[rows], *(window[starts] for window in windows))

    def frequent_words(self, count: int) -> tuple[str, ...]:
        """The most frequent words that occur more than once, ties in order of their hashes."""
        _, kind, word = self._arrays
        in_word = np.append(kind >= Kind.LETTER, False)
        begins = np.flatnonzero(in_word[1:] & ~in_word[:-1]) + 1
        ends = np.flatnonzero(in_word[:-1] & ~in_word[1:]) + 1
        _, first, counts = np.unique(word[begins], return_index=True, return_counts=True)
        chosen = [first[k] for k in np.argsort(-counts, kind="stable")[:count] if counts[k] > 1]
        return tuple("".join(map(chr, self._arrays[0][begins[k] : ends[k]])) for k in chosen)

    def frequent_characters(self, count: int) -> str:
        code, kind, _ = self._arrays
        counts = np.bincount(code[kind != Kind.NONE])
        chosen = np.argsort(-counts, kind="stable")[: min(count, np.count_nonzero(counts))]
        return "".join(map(chr, np.sort(chosen)))


def _word_ids(code: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """Hashes, not indices, so that ids agree between pools, processes and saved models."""
    in_word = kind >= Kind.LETTER
    first = np.flatnonzero((in_word & ~np.roll(in_word, 1)) | (kind == Kind.NONE))
    if not len(first):
        return np.zeros(0, np.int32)
    sizes = np.diff(first, append=len(code))
    offset = (np.arange(len(code)) - np.repeat(first, sizes)).astype(np.uint32)
    mixed = code.astype(np.uint32) + (offset + 1) * np.uint32(0x9E3779B1)
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        mixed = (mixed ^ (mixed >> 15)) * np.uint32(multiplier)
    hashes = np.add.reduceat((mixed ^ (mixed >> 16)) * in_word, first, dtype=np.uint32)
    return np.repeat(np.where(in_word[first], np.maximum(hashes, 1), 0), sizes).view(np.int32)


def word_ids(words: Sequence[str]) -> Int[np.ndarray, " words"]:
    """The id of each word, as found in `Text.word`."""
    for word in words:
        if not word or any(kind_of(character) < Kind.LETTER for character in word):
            raise ValueError(f"{word!r} is not one word: leave out spaces and punctuation.")
    return Pool(words).take(np.arange(len(words)), 1).word[:, 1]


def encode(strings: str | Sequence[str], size: int | None = None) -> Text:
    """Encodes one string, or a stack of them for ``vmap``, exactly as given.

    ``size`` is the number of characters to pad to; by default, the longest string's.

    >>> encode(["ab", "c"]).length.tolist()
    [2, 1]
    """
    if isinstance(strings, str):
        return Text(*(array[0] for array in encode([strings], size)))
    pool = Pool(list(strings))
    longest = int(pool.lengths.max(initial=0))
    if size is not None and size < longest:
        raise ValueError(
            f"size is {size}, but string {pool.lengths.argmax()} has length {longest}."
        )
    return pool.take(np.arange(len(pool.lengths)), longest if size is None else size)
