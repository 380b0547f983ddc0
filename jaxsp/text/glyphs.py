"""What a character looks like, where its spelling in Latin letters does not show it."""

import functools
from typing import Any

IDEOGRAPHS = range(0x3400, 0xA000)
# OCR confuses MISREAD[k] with READ_AS[k]. csrc/word_crf/word_alignment.h has the same pairs.
MISREAD, READ_AS = "01i58", "ollsb"
# Cyrillic and Greek letters whose capitals are drawn as Latin ones.
_LATIN_LOOK_ALIKES = dict(
    zip("авекмнорстухіјѕαβεζηικμνορτυχ", "abekmhopctyxijsabezhikmnoptyx", strict=True)
)


@functools.cache
def _simplifier() -> Any:
    import opencc  # imported late, because most tables have no ideograph

    return opencc.OpenCC("t2s")


@functools.lru_cache(maxsize=2**16)
def glyph_of(character: str) -> str | None:
    """A letter's Latin look-alike, or an ideograph's simplified form.

    >>> [glyph_of(character) for character in "р馬é"]
    ['p', '马', None]
    """
    if ord(character) in IDEOGRAPHS:
        return str(_simplifier().convert(character)[0])
    return _LATIN_LOOK_ALIKES.get(character.lower())
