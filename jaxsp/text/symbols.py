"""A symbol is a character, or a token of any length such as a word or an IPA segment."""

import enum
import functools
import hashlib
import unicodedata
from collections.abc import Iterable

Symbols = str | tuple[str, ...]  # a string of characters, or of tokens

_CODE_POINTS = 0x110000


class Kind(enum.IntEnum):
    """The class of a symbol. Those from LETTER on make up words."""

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


def kind_of(symbol: str) -> Kind:
    if len(symbol) != 1:
        return max(map(kind_of, symbol), default=Kind.SPACE)
    category = unicodedata.category(symbol)
    if symbol.isspace():
        return Kind.SPACE
    if symbol.isascii() and category[0] == "S":
        return Kind.PUNCTUATION
    return _KIND_OF_CATEGORY.get(category[0], Kind.SYMBOL)


def code_of(symbol: str) -> int:
    """A character's code point, or a 31-bit hash of a token that is above every code point."""
    if len(symbol) == 1:
        return ord(symbol)
    digest = hashlib.blake2b(symbol.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return _CODE_POINTS + int.from_bytes(digest) % (2**31 - _CODE_POINTS)


def normalize_all(texts: Iterable[str], lowercase: bool = True) -> list[str]:
    """Composes accents, trims and collapses white space, and folds case."""
    folded = map(str.casefold, texts) if lowercase else texts
    collapsed = map(" ".join, map(str.split, folded))
    return list(map(functools.partial(unicodedata.normalize, "NFC"), collapsed))


def as_string(symbols: Symbols) -> str:
    return symbols if isinstance(symbols, str) else " ".join(symbols)
