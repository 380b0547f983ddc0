"""Generated pairs, for kinds of text that the public sets lack, such as addresses and codes."""

import random
import string
from collections.abc import Callable

import numpy as np

from experiments.data.suite import Labelled
from jaxsp.text.nicknames import nickname_pairs

Words = list[str]
# A record's words, a function that rewrites them as a match, and how many of its first words
# identify it. With none, as in a title, a near miss shares its start.
Record = tuple[Words, Callable[[Words], Words], int]

_STREETS = {"street": "st", "avenue": "ave.", "road": "rd", "boulevard": "blvd.", "drive": "dr"}
_FORMS = {"limited": "ltd", "incorporated": "inc.", "company": "co", "corporation": "corp."}
_FORMS |= {"llc": "l.l.c.", "gmbh": "gmbh"}
_FILLERS = ["holdings", "group", "the", "international"]
_MISREAD = dict(zip("olsbi", "01581", strict=True))


class Noise:
    """Makes a record, a way that it might be retyped, and a different record that is like it."""

    def __init__(self, vocabulary: list[str], seed: int) -> None:
        self.rng, self.vocabulary = random.Random(seed), vocabulary
        self.nicknames = nickname_pairs()

    def given_name(self) -> str:
        return self.rng.choice(self.rng.choice(self.nicknames))

    def words(self, least: int, most: int) -> Words:
        return self.rng.choices(self.vocabulary, k=self.rng.randint(least, most))

    def maybe(self, chance: float) -> bool:
        return self.rng.random() < chance

    def typed(self, words: Words) -> str:
        """Joins the words, with typos."""
        letters, rate = list(" ".join(words)), self.rng.choice([0.01, 0.03, 0.07])
        for k in range(1, len(letters)):
            if (letters[k - 1] + letters[k]).isalpha() and self.maybe(rate / 4):
                letters[k - 1], letters[k] = letters[k], letters[k - 1]

        def slip(c: str) -> str:
            letter = self.rng.choice(string.ascii_lowercase)
            return self.rng.choice(["", letter, c + c, c + letter, _MISREAD.get(c, letter)])

        return "".join(slip(c) if c.isalpha() and self.maybe(rate) else c for c in letters)

    def changed(self, words: Words, among: int) -> Words:
        """Replaces one of the first ``among`` words, or one digit of it if it has any."""
        k = self.rng.randrange(among)
        digits = [i for i, c in enumerate(words[k]) if c.isdigit()]
        new = self.words(1, 1)[0]
        if digits:
            i = self.rng.choice(digits)
            new = (
                words[k][:i]
                + self.rng.choice(string.digits.replace(words[k][i], ""))
                + words[k][i + 1 :]
            )
        return [*words[:k], new, *words[k + 1 :]]

    def address(self) -> Record:
        def retype(words: Words) -> Words:
            return [_STREETS.get(w, w) if self.maybe(0.6) else w for w in words]

        unit = self.rng.choice([[], [], ["unit"], ["flat"]])
        number = str(self.rng.randint(1, 10 ** self.rng.randint(1, 4)))
        return [*unit, number, *self.words(1, 2), self.rng.choice(list(_STREETS))], retype, 2

    def person(self) -> Record:
        def retype(words: Words) -> Words:
            given = [words[0][0] + "." if self.maybe(0.15) else words[0]]
            given += [self.rng.choice(string.ascii_lowercase) + "."] * self.maybe(0.15)
            return [words[1] + ",", *given] if self.maybe(0.4) else [*given, words[1]]

        return [self.given_name(), *self.words(1, 1)], retype, 2

    def word(self) -> Record:
        def retype(words: Words) -> Words:
            return [self.typed(words) or words[0]]

        return [self.given_name()] if self.maybe(0.3) else self.words(1, 1), retype, 1

    def company(self) -> Record:
        def retype(words: Words) -> Words:
            kept = [w for w in words if not (w in (*_FILLERS, *_FORMS) and self.maybe(0.4))]
            return [_FORMS.get(w, w) if self.maybe(0.6) else w for w in kept]

        name, filler = self.words(1, 2), self.rng.sample(_FILLERS, self.rng.randint(0, 1))
        return [*name, *filler, self.rng.choice(list(_FORMS))], retype, len(name)

    def institution(self) -> Record:
        def retype(words: Words) -> Words:
            return ["".join(w[0] for w in words)] if self.maybe(0.3) else words

        return self.words(3, 4), retype, 3

    def product(self) -> Record:
        def retype(words: Words) -> Words:
            code = words[0].replace("-", self.rng.choice(["", "-", " "]))
            rest = [w for w in words[1:] if self.maybe(0.75)] + self.words(0, 2) * bool(words[1:])
            rest.insert(self.rng.randint(0, len(rest)), code)
            return rest

        letters = "".join(self.rng.choices(string.ascii_lowercase, k=self.rng.randint(1, 3)))
        digits = str(self.rng.randint(10, 99999)).zfill(self.rng.choice([0, 0, 10]))
        return [f"{letters}-{digits}" if self.maybe(0.8) else digits, *self.words(0, 5)], retype, 1

    def title(self) -> Record:
        def retype(words: Words) -> Words:
            kept = [w for w in words if self.maybe(0.93)] or words
            return [w[0] + "." if self.maybe(0.06) else w for w in kept]

        return self.words(7, 18), retype, 0

    def pairs(self, kind: Callable, records: int) -> Labelled:
        """Pairs each record with a match, two near misses and an unrelated record."""
        rows = []
        for _ in range(records):
            words, retype, among = kind()
            if among:
                near = [self.changed(words, among) for _ in range(2)]
            else:
                near = [words[: len(words) // share] + self.words(4, 9) for share in (2, 3)]
            text = " ".join(words)
            rows.append((text, text if self.maybe(0.15) else self.typed(retype(words)), 1))
            others = [other for other in (*near, kind()[0]) if other != words]
            rows += [(text, self.typed(retype(other)), 0) for other in others]
        return Labelled([row[:2] for row in rows], np.array([row[2] for row in rows]))


def generated_tasks(vocabulary: list[str], seed: int, records: int) -> list[Labelled]:
    noise = Noise(vocabulary, seed)
    kinds = (
        noise.address,
        noise.person,
        noise.word,
        noise.company,
        noise.institution,
        noise.product,
        noise.title,
    )
    return [noise.pairs(kind, records) for kind in kinds]
