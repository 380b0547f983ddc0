"""A generated list of people with aliases, and customers to screen against it.

The words are Wikidata's, in Cyrillic and in Latin letters. The people are invented.
"""

import random
import string
from typing import NamedTuple

from anyascii import anyascii

from experiments.data import spelt_names
from experiments.data.datasets import Pair

Name = list[Pair]  # each word in both scripts

GIVEN_NAMES = 300
CHANGES = ("misspelt", "reordered", "romanised", "in Cyrillic")


class Screening(NamedTuple):
    """``entities`` has each customer's place in the list, or -1. ``changes`` are of `CHANGES`."""

    listed: list[list[str]]
    customers: list[str]
    entities: list[int]
    changes: list[str]


def _latin(name: Name) -> list[str]:
    return [latin for _, latin in name]


def _cyrillic(name: Name) -> list[str]:
    return [foreign for foreign, _ in name]


class _Names:
    """Both given names and surnames recur, so that strangers often share one."""

    def __init__(self, part: str, seed: int) -> None:
        self.rng = random.Random(seed)
        words = spelt_names.shuffled(spelt_names.words("russian", part), seed)
        words = [(foreign, latin) for foreign, latin in words if len(latin) > 3]
        self.given, self.surnames = words[:GIVEN_NAMES], words[GIVEN_NAMES:]
        self.shares = [1 / (3 + k) for k in range(GIVEN_NAMES)]

    def name(self) -> Name:
        given = self.rng.choices(self.given, self.shares, k=1 + (self.rng.random() < 0.3))
        return [*given, self.rng.choice(self.surnames)]

    def alias(self, name: Name) -> Name:
        """Another surname, other given names, or another name altogether."""
        other = self.name()
        return self.rng.choice([[*name[:-1], other[-1]], [*other[:-1], name[-1]], other])

    def misspelt(self, words: list[str], slips: int) -> list[str]:
        words = list(words)
        for _ in range(slips):
            k = self.rng.randrange(len(words))
            word, letter = words[k], self.rng.choice(string.ascii_lowercase)
            at = self.rng.randrange(len(word) - 1)
            one, next_ = word[at : at + 2]
            typed = self.rng.choice([next_, letter + next_, one + letter + next_, next_ + one])
            words[k] = word[:at] + typed + word[at + 2 :]
        return words

    def written(self, name: Name, change: str) -> str:
        match change:
            case "misspelt":
                return " ".join(self.misspelt(_latin(name), self.rng.randint(1, 2)))
            case "reordered":
                *given, surname = self.misspelt(_latin(name), self.rng.randint(0, 1))
                return surname + self.rng.choice([", ", " "]) + " ".join(given)
            case "romanised":
                return anyascii(" ".join(_cyrillic(name))).replace("'", "")
        return " ".join(_cyrillic(name))


def generated_screening(part: str, seed: int, people: int, hits: int, strangers: int) -> Screening:
    """A listed person has one to five names. A stranger has none of those."""
    names = _Names(part, seed)
    known: set[tuple[str, ...]] = set()

    def unknown(like: Name | None = None) -> Name:
        while True:
            name = names.alias(like) if like else names.name()
            if (words := tuple(sorted(_latin(name)))) not in known:
                known.add(words)
                return name

    firsts = [unknown() for _ in range(people)]
    listed = [[n, *(unknown(n) for _ in range(names.rng.choice([0, 0, 1, 2, 4])))] for n in firsts]
    entities = [*names.rng.sample(range(people), hits), *[-1] * strangers]
    changes = [CHANGES[k % len(CHANGES)] for k in range(len(entities))]
    customers = [
        names.written(unknown() if entity < 0 else names.rng.choice(listed[entity]), change)
        for entity, change in zip(entities, changes, strict=True)
    ]
    texts = [[" ".join(_latin(name)) for name in aliases] for aliases in listed]
    return Screening(texts, customers, entities, changes)
