"""The script that a string is written in, and its words as the spelling model reads them."""

import collections
import functools
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Int

from jaxsp.text.symbols import Kind, kind_of
from jaxsp.text.words import spelling

LATIN = "Latin"
_RENAMED = {"Cjk": "Chinese", "Hangul": "Korean", "Hiragana": "Kana", "Katakana": "Kana"}
_APOSTROPHES = "'’ʼ׳`"  # these change the sound of a letter, so they do not end a word


class Translation(dict[int, str]):
    """A table for ``str.translate`` that calls a function on each new character."""

    def __init__(self, function: Callable[[str], str]) -> None:
        self.function = function

    def __missing__(self, code: int) -> str:
        self[code] = self.function(chr(code))
        return self[code]


@functools.lru_cache(maxsize=2**16)
def _script_of_letter(character: str) -> str | None:
    """The first word of its Unicode name; None if it is no letter."""
    plain = unicodedata.normalize("NFKC", character)[0]
    if unicodedata.category(plain) not in ("Ll", "Lu", "Lt", "Lo"):
        return None
    name = unicodedata.name(plain, LATIN).split()[0].title()
    return _RENAMED.get(name, name)


def script_of(text: str) -> str:
    """The script that would give most letters if the text were romanised.

    >>> [script_of(text) for text in ("Zoë 7", "ООО Ромашка Ltd", "カナ", "42")]
    ['Latin', 'Cyrillic', 'Kana', 'Latin']
    """
    if text.isascii():
        return LATIN
    letters: dict[str, int] = collections.defaultdict(int)
    for character in text:
        if script := _script_of_letter(character):
            letters[script] += len(spelling(character))
    return max(letters, key=letters.__getitem__, default=LATIN)


def scripts_of(strings: Sequence[str]) -> tuple[list[str], Int[np.ndarray, " strings"]]:
    """The scripts among the strings, and each string's place in that list."""
    if all(map(str.isascii, strings)):
        return [LATIN], np.zeros(len(strings), np.int16)
    names, places = np.unique(list(map(script_of, strings)), return_inverse=True)
    return names.tolist(), places.astype(np.int16)


def _symbols(character: str) -> str:
    if character in _APOSTROPHES:
        return "'"
    if unicodedata.category(character) == "Cf":  # joiners and marks of direction are not seen
        return ""
    if kind_of(character) < Kind.LETTER or unicodedata.category(character)[0] == "C":
        return " "
    script, name = _script_of_letter(character), unicodedata.name(character, "")
    if script == LATIN or kind_of(character) is Kind.DIGIT:
        return spelling(character).replace(" ", "")
    if script in _RENAMED.values() or "SYLLABLE" in name or len(spelling(character)) > 2:
        return spelling(character).replace(" ", "").capitalize()
    return character


_SYMBOLS = Translation(_symbols)


def spelt_words(text: str) -> list[str]:
    """Each word's symbols. An alphabet keeps its letters, and Latin ones lose their accents.

    A syllable or an ideograph is romanised, since an edit spans only two symbols. A capital marks
    where it begins.

    >>> spelt_words("Zoë O’Neil-Жук 布希")
    ['zoe', "o'neil", 'жук', 'BuXi']
    """
    return unicodedata.normalize("NFKC", text).casefold().translate(_SYMBOLS).split()
