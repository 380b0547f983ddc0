"""Strings as arrays of characters, character classes and word ids."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Int

from jaxsp.text.symbols import Kind, Symbols, code_of, kind_of


class Text(NamedTuple):
    """An encoded string, or a stack of them. Entries past the length hold anything.

    Entry i describes character i, counting from one. Entry 0 is the place before the first.

    Attributes:
        length: The number of characters.
        code: Unicode code points, or hashes of tokens.
        kind: Character classes.
        word: A hash of the word that the character is in or follows; 0 before the first word.
    """

    length: Int[Any, "*batch"]
    code: Int[Any, "*batch n+1"]
    kind: Int[Any, "*batch n+1"]
    word: Int[Any, "*batch n+1"]


class Encoded(Protocol):
    """Strings encoded once, from which padded batches are cut."""

    lengths: Int[np.ndarray, " strings"]

    def take(self, rows: Int[np.ndarray, " batch"], size: int) -> Any:
        """The strings at ``rows``, laid out for ``size`` characters."""


class Windows:
    """Arrays with an entry for each position of some strings, end to end."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays, self._slack = arrays, 0

    def cut(self, starts: Int[np.ndarray, " batch"], size: int) -> list[np.ndarray]:
        if size >= self._slack:
            self.arrays = [np.pad(array, (0, size + 1 - self._slack)) for array in self.arrays]
            self._slack = size + 1
        return [_windows(array, starts, size + 1) for array in self.arrays]


def lengths_and_starts(
    strings: Sequence[Symbols],
) -> tuple[Int[np.ndarray, " strings"], Int[np.ndarray, " strings+1"]]:
    """Each string takes length + 1 positions, because one comes before its first symbol."""
    lengths = np.fromiter(map(len, strings), np.int32, len(strings))
    starts = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(lengths + 1, out=starts[1:])
    return lengths, starts


class Pool:
    """Encoded strings whose batches are `Text`."""

    def __init__(self, strings: Sequence[Symbols]) -> None:
        self.strings = strings
        self.lengths, self.starts = lengths_and_starts(strings)
        self._of_tokens = not set(map(type, strings)) <= {str, np.str_}
        code, kind = (_token_arrays if self._of_tokens else character_arrays)(strings)
        kind[self.starts[:-1]] = Kind.NONE
        code = code.astype(np.int32, copy=False)
        self._positions = Windows([code, kind, hash_words(code, kind)])

    def take(self, rows: Int[np.ndarray, " batch"], size: int) -> Text:
        return Text(self.lengths[rows], *self._positions.cut(self.starts[rows], size))

    def frequent_words(self, count: int) -> tuple[str, ...]:
        """The most frequent words that occur more than once, ties in order of their hashes."""
        if self._of_tokens:
            return ()
        code, kind, word = self._positions.arrays
        in_word = np.append(kind >= Kind.LETTER, False)
        begins = np.flatnonzero(in_word[1:] & ~in_word[:-1]) + 1
        ends = np.flatnonzero(in_word[:-1] & ~in_word[1:]) + 1
        _, first, counts = np.unique(word[begins], return_index=True, return_counts=True)
        chosen = [first[k] for k in np.argsort(-counts, kind="stable")[:count] if counts[k] > 1]
        return tuple("".join(map(chr, code[begins[k] : ends[k]])) for k in chosen)

    def frequent_symbols(self, count: int) -> Symbols:
        """The ``count`` most frequent symbols, sorted. A tie goes to the one that sorts first."""
        counts = collections.Counter(itertools.chain.from_iterable(self.strings))
        ranked = sorted(counts, key=lambda symbol: (-counts[symbol], symbol))
        chosen = sorted(ranked[:count])
        return tuple(chosen) if self._of_tokens else "".join(chosen)


def _windows(array: np.ndarray, starts: np.ndarray, size: int) -> np.ndarray:
    """The ``size`` entries from each start. NumPy copies them faster viewed as one opaque item."""
    shape, item = len(array) - size + 1, np.dtype((np.void, size * array.itemsize))
    items = np.ndarray(shape, item, array.data, strides=array.strides)
    return items[starts].view(array.dtype).reshape(-1, size)


_ASCII_KINDS = bytes(kind_of(chr(point)) for point in range(128)).ljust(256)


def character_arrays(strings: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each position's code point and kind."""
    text = "\0".join(["", *strings])
    if text.isascii():  # a byte for each character is several times faster
        encoded = bytearray(text, "ascii")
        code = np.frombuffer(encoded, np.uint8)
        return code, np.frombuffer(encoded.translate(_ASCII_KINDS), np.int8)
    code = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")
    kinds = np.zeros(code.max() + 1, np.int8)
    kinds[code] = 1
    present = np.flatnonzero(kinds)
    kinds[present] = [kind_of(chr(point)) for point in present]
    return code, kinds[code]


def _token_arrays(strings: Sequence[Symbols]) -> tuple[np.ndarray, np.ndarray]:
    tokens = [token for string in strings for token in ("\0", *string)]
    known = {token: (code_of(token), kind_of(token)) for token in set(tokens)}
    code, kind = np.array([known[token] for token in tokens], np.int32).T
    return code.copy(), kind.astype(np.int8)


def hash_words(code: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """Each position's word id. Ids are hashes, so they agree between pools and saved models."""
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


def encode(strings: str | Sequence[str | Sequence[Any]], size: int | None = None) -> Text:
    """Encodes one string, or a stack of them for ``vmap``, exactly as given.

    In a stack, a list of tokens, such as words or integer ids, can stand for a string.
    ``size`` is the number of characters to pad to; by default, the longest string's.

    >>> encode(["ab", "c"]).length.tolist()
    [2, 1]
    """
    if isinstance(strings, str):
        return Text(*(array[0] for array in encode([strings], size)))
    pool = Pool([s if isinstance(s, str) else tuple(map(str, s)) for s in strings])
    longest = int(pool.lengths.max(initial=0))
    if size is not None and size < longest:
        raise ValueError(
            f"size is {size}, but string {pool.lengths.argmax()} has length {longest}."
        )
    return pool.take(np.arange(len(pool.lengths)), longest if size is None else size)
