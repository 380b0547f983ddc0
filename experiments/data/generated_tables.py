"""Generated tables of people, firms, products and papers, with varied errors and cluster sizes."""

import string
from collections.abc import Callable

import numpy as np
import pandas as pd

from experiments.data.entities import ANSWERS, COMPASS, Entities, Row
from experiments.data.table_suite import Job

_SHORT = {"street": "st", "avenue": "ave", "road": "rd", "limited": "ltd", "company": "co"}
_SHORT |= {"incorporated": "inc", "corporation": "corp", "boulevard": "blvd", "drive": "dr"}
_DIGITS = ("born", "phone", "postcode", "year", "price", "place", "number", "day", "amount")
_HOME = ("address", "city", "postcode", "phone", "place")
_SHORT |= {point: point[0] for point in COMPASS}
_SERIES = [
    ["jr", "sr"],
    ["ii", "iii", "iv"],
    ["xii", "xiii"],
    ["2", "3", "12"],
    ["2.5 kg", "25 kg"],
    ["", "ii", "iii", "2"],
    ["", *COMPASS],
    COMPASS,
]
_DISTINCTIVE = {*"nsew", "ii", "iii", "iv", "xii", "xiii"}  # a copy seldom leaves these out


class Tables(Entities):
    """Makes whole tables of those rows, with duplicates and errors."""

    def columns(self) -> tuple[Callable[[Row | None], Row], list[str]]:
        """Chooses a kind of entity, and the table's columns."""
        home = ["address", "city", "postcode", "phone", "address", "place"]
        personal = ["born", "born", "email", "work", "sex", "number", "city", *home]
        kind, first, others = self.rng.choice(
            [
                *[(self.people, ["first", "last"], personal), (self.people, ["name"], personal)],
                *[(self.firms, ["name"], ["sector", *home])] * 2,
                *[(self.products, ["title"], ["brand", "price", "price", "about"])] * 3,
                *[(self.papers, ["title", "authors"], ["venue", "venue", "year"])] * 2,
                (
                    self.people,
                    self.rng.choice([["name"], ["first", "last"]]),
                    ["born", "born", "born", "city"],
                ),
            ]
        )
        if self.maybe(0.04):
            return self.payments, ["name", "payee", "amount", "day"]
        if self.maybe(0.03):
            return self.people, ["name", "born", *ANSWERS[: self.rng.randint(4, 16)]]
        if self.maybe(0.3):
            alone = [*first[-1:] * 3, *set(others) & {"address"}, *set(others) & {"phone"}]
            return kind, [self.rng.choice(alone).replace("last", "name")]
        extra = self.rng.sample(others, self.rng.randint(1, min(5, len(others) - 1)))
        return kind, list(dict.fromkeys(first + extra))[:6]

    def mistyped_digit(self, text: str) -> str:
        k = self.rng.choice([k for k, c in enumerate(text) if c.isdigit()])
        return text[:k] + self.digits(1) + text[k + 1 :]

    def slipped(self, text: str) -> str:
        """Replaces, swaps, drops or adds one letter."""
        k, letter = self.rng.randrange(len(text)), self.rng.choice(string.ascii_lowercase)
        two = text[k : k + 2]
        slip = self.rng.choice([letter + two[1:], two[::-1], two[1:], letter + two])
        return text[:k] + slip + text[k + 2 :]

    def reworded(self, name: str, text: str, strength: float) -> str:
        if name == "price":
            return f"{float(text) * 2 ** self.rng.gauss(0, 0.25):.2f}"
        if name in _DIGITS or name == "email":
            return text
        if name == "name" and text.count(" ") > 1 and self.maybe(self.acronyms):
            return "".join(word[0] for word in text.split())
        if name in ("first", "name") and self.maybe(0.5):
            first, *rest = text.split()
            others = [b if a == first else a for a, b in self.nicknames if first in (a, b)]
            return " ".join([self.rng.choice([*others[:2], first[0]]) if others else first, *rest])
        first, *others = (_SHORT.get(word, word) for word in text.split())
        words = [first]
        for word in others:
            # A model's code is seldom left out, but often punctuated.
            if word[-1].isdigit() or word[0].isdigit():
                cut = self.rng.randrange(len(word))
                punctuated = word[:cut] + self.rng.choice(["", "", "-"]) + word[cut:]
                if self.maybe(0.9):
                    words.append(punctuated)
            elif not self.maybe(0.5 * strength * (0.1 if word in _DISTINCTIVE else 1)):
                words.append(word)
        if len(words) > 1 and self.maybe(0.8 * strength):
            words.insert(self.rng.randrange(len(words)), words.pop())
        added = self.jargon(1, 1 + int(strength * len(words))) * self.maybe(strength)
        return " ".join([*words, added])

    def faults(
        self, name: str, messiness: float, fresh: Callable[[], Row], several: bool = True
    ) -> Callable[[str], str]:
        """A function that adds errors to a column's values, at rates drawn for that column.

        Unless the table has ``several`` columns, it never replaces a value or mistypes a digit.
        """
        naming = name in ("name", "title", "first", "last")
        blank, replaced, reworded, typo = (
            messiness * most * self.rng.random() ** power
            for most, power in [
                (0.15 if naming else 0.6, 2),
                (0.12 if naming else 0.5, 3),
                (1, 1),
                (0.6, 1.5),
            ]
        )
        # A whole name is never replaced, and in most tables nor is a part of one.
        if naming and (self.maybe(0.7) or name in ("name", "title")):
            replaced = 0
        if name == "price" and self.maybe(0.7):
            reworded = 0.9
        strength = self.rng.uniform(0.1, 0.6)
        if name in ("title", "about") and self.maybe(0.7):  # each source words these differently
            reworded, strength, typo = 1, self.rng.uniform(0.4, 1), typo / 5

        def retyped(text: str) -> str:
            if self.maybe(blank) or not text.strip():
                return ""
            text = fresh()[name] if self.maybe(replaced * several) else text
            text = self.reworded(name, text, strength) if self.maybe(reworded) else text
            if name in _DIGITS:
                return self.mistyped_digit(text) if self.maybe(several * typo / 2) else text
            while text and self.maybe(typo):
                text = self.slipped(text)
            return text

        return retyped

    def look_alike(self, row: Row, on: list[str], fresh: Row) -> Row:
        """Another entity that resembles ``row``. It may append a series number to ``row``."""
        name = on[0]
        words = row[name].split()
        numbered = any(word.isdigit() for word in words) and name not in ("title", "name")
        if name == "address" and self.maybe(0.5):
            number, *street = (word for word in words if word not in COMPASS)
            row[name], other = (
                " ".join(filter(None, [number, point, *street]))
                for point in self.rng.sample(["", *COMPASS], 2)
            )
            return row | {name: other}
        if numbered or name == "phone":
            return row | {name: self.mistyped_digit(row[name])}
        match self.rng.choice([0, 1, 1, 2, 3, 4]):
            case 0 if len(on) > 1:
                return row | {name: fresh[name]}
            case 1 if name in ("name", "title"):
                numbers = self.rng.choice(_SERIES)
                row[name] = " ".join([*words, numbers[0]]).strip()
                other = row | {name: " ".join([*words, self.rng.choice(numbers[1:])])}
                return other | {date: fresh[date] for date in ("born", "year") if date in row}
            case 2 if name in ("name", "title"):
                return fresh | {name: f"{self.phrase(3, 6)} {row[name]}"}
        return row | {name: " ".join([fresh[name].split()[0], *words[1:]])}

    def number_in_series(self, entities: list[Row], name: str) -> None:
        """Renames some of the entities as one name and a running number."""
        stem, share = self.phrase(1, 2), self.rng.choice([0.1, 0.5, 1])
        for k, row in enumerate(entities[: int(share * len(entities))]):
            row[name] = f"{stem} {k}"

    def cluster_sizes(self, rows: int) -> list[int]:
        """Sizes are at most two, or geometric, or heavy-tailed."""
        share, mean = self.rng.uniform(0.05, 1), 12 ** self.rng.random()
        draw = self.rng.choice(
            [
                lambda: 2,
                lambda: 2 + int(self.rng.expovariate(1 / mean)),
                lambda: min(1 + int(self.rng.paretovariate(1.1)), 2 + rows // 12),
            ]
        )
        sizes: list[int] = []
        if self.maybe(0.25):  # one cluster can be unlike the rest
            sizes.append(2 + int(rows * self.rng.uniform(0.03, 0.2)))
        while sum(sizes) < rows:
            sizes.append(draw() if self.maybe(share) else 1)
        return sizes

    def job(self, one_table: bool, most_rows: int = 8000) -> Job:
        kind, on = self.columns()
        rows = int(6 * 15 ** self.rng.random()) if self.maybe(0.15) else self.rng.randint(300, 1200)
        if kind == self.people and len(on) > 1 and self.maybe(0.3):
            rows = self.rng.randint(2000, 8000)  # chance agreement needs many pairs
        rows = min(rows, most_rows)
        sizes = self.cluster_sizes(rows) if one_table else [1] * rows
        joined = self.maybe(0.6 if kind == self.papers else 0.15)  # a citation is often one text
        # Titles and citations nearly always have siblings. Whole records often have none.
        if kind in (self.products, self.papers) and (joined or len(on) == 1):
            siblings = 0.8 * self.rng.random()
        else:
            siblings = 0.7 * self.rng.random() ** 2 * self.maybe(0.35)
        entities = [kind(None)]
        # Different things often have nearly one name, and seldom agree in other columns too.
        look_alikes = self.rng.choice(
            [0.01, 0.05, 0.1, 0.2] if len(on) == 1 else [0, 0, 0.005, 0.02]
        )
        for _ in sizes[1:]:
            if self.maybe(look_alikes):
                other = self.look_alike(entities[-1], on, kind(None))
                if any(other[name] != entities[-1][name] for name in on):
                    entities.append(other)
                    continue
            entities.append(kind(self.rng.choice(entities[-3:]) if self.maybe(siblings) else None))
        if on[0] in ("name", "title") and self.maybe(0.12 if len(on) == 1 else 0.04):
            self.number_in_series(entities, on[0])
        messiness = self.rng.choice([0.1, 0.2, 0.35, 0.5, 0.7, 1])
        faults = {
            name: self.faults(name, messiness, lambda: kind(None), len(on) > 1) for name in on
        }

        can_move = kind == self.people and len(set(on) - set(_HOME)) > 1 + ("last" in on)
        moves = can_move * self.rng.choice([0.005, 0.02, 0.1, 0.3])

        def retyped(row: Row) -> Row:
            row = row | self.home() if self.maybe(moves) else row
            return {name: faults[name](row[name]) for name in on}

        if one_table:
            owners, typed = [np.repeat(range(len(sizes)), sizes)], []
            for row, size in zip(entities, sizes, strict=True):
                copies = [row]
                for _ in range(size - 1):  # a copy may be made of a copy, and keep its faults
                    source = self.rng.choice(copies) if self.maybe(0.4) else row
                    copies.append(retyped({name: source[name] or row[name] for name in on}))
                if size > 20 and self.maybe(0.5):  # none of them is the clean spelling
                    for copy in copies:
                        for _ in range(min(len(copy[on[0]]) // 10, self.rng.randint(1, 3))):
                            copy[on[0]] = self.slipped(copy[on[0]])
                typed += copies
            frames = [pd.DataFrame(typed)[on]]
        else:
            known = self.rng.sample(
                range(rows), min(2 + int(rows * self.rng.uniform(0.1, 1.1)), rows)
            )
            known += self.rng.choices(known, k=int(0.2 * len(known) * self.maybe(0.2)))
            asked = self.rng.sample(range(rows), 1 + rows // 2)
            asked = (
                self.rng.choices(asked[: 1 + rows // 8], k=len(asked)) if self.maybe(0.3) else asked
            )
            copy = retyped if self.maybe(0.3) else dict
            frames = [
                pd.DataFrame([make(entities[k]) for k in side])[on]
                for make, side in ((retyped, asked), (copy, known))
            ]
            owners = [asked, known]
        if joined:
            frames = [frame.agg(" ".join, axis=1).to_frame("text") for frame in frames]
        return Job.of(frames, owners)
