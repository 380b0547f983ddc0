"""Generated triples, in which one small difference keeps a match and another breaks it."""

import collections
import functools
import string

import numpy as np
from anyascii import anyascii

from experiments.data.noise import Noise
from experiments.data.suite import Labelled
from jaxsp.text.glyphs import MISREAD, READ_AS, glyph_of

Triple = tuple[str, str, str]  # a string, one that matches it, and one that does not

_UNITS = ["kg", "g", "ml", "l", "mm", "cm", "gb", "oz", "w"]
_PARTS = ["fund", "part", "phase", "flat", "unit", "block", "volume", "series", "no", "suite"]
_GENERATIONS = [("jr", "junior"), ("sr", "senior"), ("ii", "2nd"), ("iii", "3rd")]
_LINKING = ["of", "and", "on", "in", "the", "a"]


def _roman(number: int) -> str:
    return "x" * (number // 10) + " i ii iii iv v vi vii viii ix".split(" ")[number % 10]


@functools.cache
def _ideographs() -> tuple[list[str], dict[str, list[str]]]:
    """Traditional characters, and simplified ones by their sound."""
    common = list(map(chr, range(0x4E00, 0x9FA6)))
    by_sound = collections.defaultdict(list)
    for character in common:
        if glyph_of(character) == character:
            by_sound[anyascii(character)].append(character)
    traditional = [c for c in common if glyph_of(c) != c and len(by_sound[anyascii(c)]) > 2]
    return traditional, by_sound


class NearMisses(Noise):
    def retyped(self, text: str) -> str:
        return self.typed(text.split()) if self.maybe(0.4) else text

    def series(self) -> Triple:
        """Names in a series, numbered by digits, Roman numerals or letters."""
        name = " ".join(self.words(1, 3) + self.rng.sample(_PARTS, self.maybe(0.6)))
        number, tail = self.rng.randint(1, 20), " ".join(self.words(0, 1) * self.maybe(0.4))
        other = abs(number + self.rng.choice([1, 1, -1, 2, 10])) or 2
        spell = self.rng.choice([str, _roman, _roman, lambda n: string.ascii_lowercase[n % 8]])
        same = str(number) if spell is _roman and self.maybe(0.3) else spell(number)
        return (
            f"{name} {spell(number)} {tail}",
            f"{self.retyped(name)} {same} {tail}",
            f"{name} {spell(other)} {tail}",
        )

    def house(self) -> Triple:
        words, retype, _ = self.address()
        k = next(k for k, word in enumerate(words) if word.isdigit())
        next_door = [
            *words[:k],
            str(int(words[k]) + self.rng.choice([1, 2, 2, 4])),
            *words[k + 1 :],
        ]
        return " ".join(words), self.typed(retype(words)), " ".join(next_door)

    def quantity(self) -> Triple:
        name, unit = " ".join(self.words(0, 3)), self.rng.choice(_UNITS)
        whole, tenths = self.rng.randint(1, 30), self.rng.randint(1, 9)
        other = self.rng.choice([f"{whole}{tenths}", f"{whole + 1}.{tenths}", f"{whole}"])
        return (
            f"{name} {whole}.{tenths} {unit}",
            f"{self.retyped(name)} {whole}.{tenths}{self.rng.choice(['', ' '])}{unit}",
            f"{name} {other} {unit}",
        )

    def padded_number(self) -> Triple:
        number = self.rng.randint(100, 10 ** self.rng.randint(3, 9))
        width = len(str(number)) + self.rng.randint(1, 4)
        other = str(number + self.rng.choice([1, 2, 10, 100]))
        return str(number), str(number).zfill(width), other.zfill(width * self.maybe(0.3))

    def generation(self) -> Triple:
        name = f"{self.given_name()} {self.words(1, 1)[0]}"
        suffixes, other = self.rng.sample(self.rng.choice([_GENERATIONS[:2], _GENERATIONS]), 2)
        same = f"{self.retyped(name)}{self.rng.choice(['', ','])} {self.rng.choice(suffixes)}"
        return f"{name} {suffixes[0]}", same, f"{name} {other[0]}"

    def nickname(self) -> Triple:
        (name, nickname), surname = self.rng.choice(self.nicknames), " ".join(self.words(0, 2)[:1])
        other = self.given_name()
        while other in (name, nickname):
            other = self.given_name()
        return f"{nickname} {surname}", f"{name} {surname}", f"{other} {surname}"

    def acronym(self) -> Triple:
        """A name matches its initials, but not a longer name that starts with them."""
        words, short = self.words(3, 5), self.words(2, 3)
        if self.maybe(0.5):
            initials = "".join(word[0] for word in short)
            return " ".join(short), self.typed(short), " ".join([initials, *self.words(1, 2)])
        initials = "".join(word[0] for word in words)
        return " ".join(words), initials, "".join(word[0] for word in self.words(3, 5))

    def contained(self) -> Triple:
        """A short title does not match a long one that contains it."""
        short, long = self.words(1, 2), self.words(3, 7)
        for _ in range(2):
            long.insert(self.rng.randint(1, len(long)), self.rng.choice(_LINKING))
        at = self.rng.choice([len(long), self.rng.randint(1, len(long))])
        return " ".join(short), self.typed(short), " ".join(long[:at] + short + long[at:])

    def look_alike(self) -> Triple:
        """Letters are misread as digits, or typed as Cyrillic or Greek ones of the same shape."""
        twins = collections.defaultdict(list)
        foreign = [(c, glyph_of(c)) for c in map(chr, range(0x3B1, 0x460)) if c.islower()]
        for twin, letter in foreign if self.maybe(0.5) else zip(MISREAD, READ_AS, strict=True):
            twins[letter].append(twin)
        words, share = self.words(1, 2), self.rng.choice([0.3, 0.3, 1])
        text = " ".join(words)
        misread = (self.rng.choice(twins[c] or [c]) if self.maybe(share) else c for c in text)
        return text, "".join(misread), " ".join(self.changed(words, len(words)))

    def chinese(self) -> Triple:
        """A name matches its traditional form, but not other characters of the same sound."""
        traditional, by_sound = _ideographs()
        name = self.rng.choices(traditional, k=self.rng.randint(2, 4))
        simplified = [glyph_of(character) for character in name]
        other = list(simplified)
        for k in self.rng.sample(range(len(name)), self.rng.randint(1, len(name))):
            other[k] = self.rng.choice([c for c in by_sound[anyascii(name[k])] if c != other[k]])
        return "".join(simplified), "".join(name), "".join(other)


def near_miss_tasks(vocabulary: list[str], seed: int, records: int) -> list[Labelled]:
    maker, tasks = NearMisses(vocabulary, seed), []
    for kind in (
        *(maker.series, maker.series, maker.house, maker.quantity, maker.padded_number),
        *(maker.generation, maker.nickname, maker.acronym, maker.contained),
        *(maker.look_alike, maker.chinese),
    ):
        triples = [kind() for _ in range(records)]
        pairs = [(text, other) for text, *others in triples for other in others]
        tasks.append(Labelled(pairs, np.tile([1, 0], records)))
    return tasks
