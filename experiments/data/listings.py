"""Generated product listings, which two shops word in their own ways."""

import string

import numpy as np

from experiments.data.noise import Noise, Words
from experiments.data.suite import Labelled

_UNITS = ["", "", "", "gb", "w", "mm", "-pack", "x"]


class Listings(Noise):
    """A product has a brand, a name, features and often a code. A shop lists some of the features.

    So two listings of one product each have words and numbers that the other lacks.
    """

    def __init__(self, vocabulary: list[str], seed: int) -> None:
        super().__init__(vocabulary, seed)
        self.brands, self.jargon = self.words(40, 40), self.words(600, 600)

    def feature(self) -> str:
        if self.maybe(0.15):
            return f"{int(1000 ** self.rng.random())}{self.rng.choice(_UNITS)}"
        return self.jargon[int(len(self.jargon) * self.rng.random() ** 2)]

    def code(self) -> str:
        letters = "".join(self.rng.choices(string.ascii_lowercase, k=self.rng.randint(1, 4)))
        suffix = "".join(self.rng.choices(string.ascii_lowercase, k=self.rng.randint(0, 2)))
        return f"{letters}-{self.rng.randint(10, 9999)}{suffix}"

    def listed(self, brand: str, name: Words, features: Words) -> str:
        share = self.rng.uniform(0.2, 0.9)
        words = [word for word in features if self.maybe(share)]
        if self.maybe(0.5):
            self.rng.shuffle(words)
        at = self.rng.choice([0, 0, len(words)])
        words[at:at] = [word.replace("-", self.rng.choice(["", "", "-"])) for word in name]
        stock_number = [str(self.rng.randint(1000, 999_999))] * self.maybe(0.15)
        return " ".join([brand] * self.maybe(0.9) + words + stock_number)

    def task(self, records: int, coded: bool) -> Labelled:
        """Pairs each listing with another of its product, and with three of its maker's others."""
        rows = []
        for _ in range(records):
            brand = self.rng.choice(self.brands)
            name = [self.code()] if coded else self.words(2, 3)
            features = [self.feature() for _ in range(self.rng.randint(3, 10))]
            text = self.listed(brand, name, features)
            rows.append((text, self.listed(brand, name, features), 1))
            for _ in range(3):
                other = self.changed(name, len(name))
                if coded and self.maybe(0.6):
                    other = [self.code()]
                alike = [word if self.maybe(0.7) else self.feature() for word in features]
                rows.append((text, self.listed(brand, other, alike), 0))
        return Labelled([row[:2] for row in rows], np.array([row[2] for row in rows]))


def listing_tasks(vocabulary: list[str], seed: int, records: int) -> list[Labelled]:
    listings = Listings(vocabulary, seed)
    return [listings.task(records, coded) for coded in (True, False)]
