"""Invented words, and families of pairs made of them. No pretraining generator has these words."""

import datetime
import random

import pandas as pd

import jaxsp

CASES = 30


class Inventor(random.Random):
    def word(self):
        syllables = (self.choice("bdfgklmnprstvz") + self.choice("aeiou") for _ in range(3))
        return "".join(syllables) + self.choice(["x", "q", "th", "mb", "rn"])

    def words(self, count):
        return " ".join(self.word() for _ in range(count))

    def slipped(self, text):
        """Drops one letter of its longest word."""
        word = max(text.split(), key=len)
        k = self.randrange(1, len(word))
        return text.replace(word, word[:k] + word[k + 1 :], 1)

    def day(self):
        return str(datetime.date(1940, 1, 1) + datetime.timedelta(self.randrange(22_000)))

    def digits(self, count):
        return str(self.randrange(10 ** (count - 1), 10**count))

    def street(self):
        return f"{self.word()} {self.choice(['Lane', 'Road', 'Street', 'Close'])}"

    def address(self):
        return f"{self.randint(1, 300)} {self.street()}"

    def fund(self):
        return f"{self.words(self.randint(1, 2))} {self.choice(['Fund', 'Trust', 'Partners'])}"


def probabilities(make_row, make_pair, one_table=False, rows=600, **options):
    """Of `CASES` planted pairs, among ordinary rows of which half have a copy with a slip.

    A row is a text or a tuple of them. The ordinary matches must still be found.
    """
    rng = Inventor(0)

    def cells(row):
        return [row] if isinstance(row, str) else list(row)

    right = [cells(make_row(rng)) for _ in range(rows)]
    left = [[rng.slipped(row[0]), *row[1:]] for row in right[: rows // 2]]
    left += [cells(make_row(rng)) for _ in range(rows // 8)]
    planted = [make_pair(rng) for _ in range(CASES)]
    left, right = (
        pd.DataFrame([cells(pair[side]) for pair in planted] + ordinary).rename(columns=str)
        for side, ordinary in enumerate((left, right))
    )
    if one_table:
        table = pd.concat([left, right], ignore_index=True)
        links = jaxsp.dedupe(table, list(table), return_pairs=True, **options)[1]
        links["right_id"] -= len(left)
    else:
        links = jaxsp.link(left, right, list(left), top=None, threshold=0.001, **options)
    found = links.query("left_id == right_id").set_index("left_id")["probability"]
    assert (found[found.index >= CASES] > 0.5).sum() > 0.9 * (rows // 2)
    return found.reindex(range(CASES), fill_value=0)
