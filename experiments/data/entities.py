"""Generated people, firms, products, papers and payments, each as one clean row."""

import datetime
import string
from collections.abc import Callable

from experiments.data.noise import Noise

Row = dict[str, str]

_STREETS = ["street", "avenue", "road", "boulevard", "drive"]
_FORMS = ["limited", "incorporated", "company", "corporation", "llc", "gmbh", "holdings", ""]
ANSWERS = [f"answer {k}" for k in range(16)]
COMPASS = ["north", "south", "east", "west"]
_UNITS = [("g", "kg"), ("ml", "l"), ("mm", "cm"), ("mb", "gb")]


class Entities(Noise):
    """Makes rows of four kinds. Given a row, each kind makes a sibling: a similar, other entity."""

    def __init__(self, vocabulary: list[str], seed: int) -> None:
        super().__init__(vocabulary, seed)
        self.pools: dict[str, list[str]] = {}
        self.coded = self.rng.choice([0.1, 0.6, 0.95])  # the share of products with a model's code
        self.sized = self.rng.choice([0, 0.1, 0.9])  # the share of them with an amount
        self.pointed = self.rng.choice([0, 0.1, 0.5])  # of streets with a compass point
        self.variety = self.rng.choice([1, 1, 0.3, 0.08])  # scales the number of people's names
        self.skew = self.rng.choice([1.5, 3, 3])
        self.acronyms = self.rng.choice([0, 0.02, 0.1])  # of reworded names of several words

    def common(self, pool: str, size: float, make: Callable[[], str] | None = None) -> str:
        """Draws from a named pool of about ``size`` values, a few of which are very frequent."""
        if pool not in self.pools:
            size = 2 + int(size * 3 ** self.rng.uniform(-1, 1))
            self.pools[pool] = [make() if make else self.phrase(1, 1) for _ in range(size)]
        return self.pools[pool][int(len(self.pools[pool]) * self.rng.random() ** self.skew)]

    def phrase(self, least: int, most: int) -> str:
        return " ".join(self.words(least, most))

    def jargon(self, least: int, most: int) -> str:
        return " ".join(self.common("jargon", 700) for _ in range(self.rng.randint(least, most)))

    def digits(self, count: int) -> str:
        return "".join(self.rng.choices(string.digits, k=count))

    def home(self) -> Row:
        street = f"{self.common('street', 500)} {self.rng.choice(_STREETS)}"
        if self.maybe(self.pointed):
            street = f"{self.rng.choice(COMPASS)} {street}"
        return {
            "address": f"{int(2000 ** self.rng.random())} {street}",
            "city": self.common("city", 60, lambda: self.phrase(1, 2)),
            "postcode": self.common("postcode", 2000, lambda: self.digits(5)),
            "phone": f"{self.common('area', 5, lambda: self.digits(3))}-{self.digits(7)}",
            "place": f"{self.rng.gauss(50, 0.1):.4f}, {self.rng.gauss(5, 0.1):.4f}",
        }

    def people(self, sibling: Row | None) -> Row:
        first = self.common("first", 600 * self.variety**0.5, self.given_name)
        last = self.common("last", 2500 * self.variety)
        born = str(datetime.date(1935, 1, 1) + datetime.timedelta(self.rng.randrange(25_000)))
        row = self.home()
        if sibling:
            row, last = {name: sibling[name] for name in row}, sibling["last"]
            if self.maybe(0.1):  # a twin
                born = sibling["born"]
            elif self.maybe(0.1):  # named after a parent
                first = sibling["first"]
        row |= {"first": first, "last": last, "name": f"{first} {last}", "born": born}
        row["email"] = (
            f"{first[: self.rng.choice([1, 9])]}{last}{self.digits(2)}@{self.common('host', 9)}.org"
        )
        row |= {answer: self.common(answer, 3) for answer in ANSWERS}
        row["number"] = self.digits(9)
        return row | {"work": self.common("work", 40), "sex": self.rng.choice("fm")}

    def payments(self, sibling: Row | None) -> Row:
        day = str(datetime.date(2020, 1, 1) + datetime.timedelta(self.rng.randrange(700)))
        if sibling:  # a standing order
            return sibling | {"day": day}
        amount = self.rng.choice([10 * self.rng.randint(1, 50), 5 * 400 ** self.rng.random()])
        name, payee = (self.common(pool, 300, lambda: self.phrase(2, 3)) for pool in ("a", "b"))
        return {"name": name, "payee": payee, "amount": f"{amount:.2f}", "day": day}

    def amount(self) -> str:
        number = self.rng.choice([1, 1.5, 2, 5, 10, 12, 50, 100, 200, 250, 330, 500, 750])
        return f"{number} {self.rng.choice(self.rng.choice(_UNITS))}"

    def firms(self, sibling: Row | None) -> Row:
        name = f"{self.phrase(1, 2)} {self.common('trade', 40)}"
        row = self.home() | {"name": f"{name} {self.rng.choice(_FORMS)}"}
        row |= {"sector": self.common("sector", 25)}
        if sibling is None:
            return row
        stem = sibling["name"].split()[0]
        return self.rng.choice(
            [
                sibling | {"name": row["name"], "phone": row["phone"]},  # a neighbour
                row | {"name": f"{stem} {self.common('trade', 40)}"},
                sibling | {"name": f"{stem} {self.phrase(1, 2)}", "phone": row["phone"]},
            ]
        )

    def products(self, sibling: Row | None) -> Row:
        brand, words = self.common("brand", 80), self.jargon(2, 6).split()
        code = "".join(self.rng.choices(string.ascii_lowercase, k=2)) + self.digits(3)
        words = [brand, *words, *[code] * self.maybe(self.coded)]
        words += [self.amount().replace(" ", "")] * self.maybe(self.sized)
        price, about = 5 * 200 ** self.rng.random(), self.jargon(8, 25)
        if sibling:
            brand, *words = sibling["title"].split()
            if words[-1][0].isdigit() and self.maybe(0.7):
                words = [brand, *words[:-1], self.amount().replace(" ", "")]
            else:
                words = [brand, *self.changed(words[::-1], min(len(words), 2))[::-1]]
            price, about = float(sibling["price"]) * 2 ** self.rng.gauss(0, 0.5), sibling["about"]
        return {"title": " ".join(words), "brand": brand, "price": f"{price:.2f}", "about": about}

    def papers(self, sibling: Row | None) -> Row:
        authors = (
            self.common("author", 900, lambda: f"{self.given_name()} {self.phrase(1, 1)}")
            for _ in range(self.rng.randint(1, 4))
        )
        row = {"title": self.jargon(4, 11), "authors": ", ".join(authors)}
        row |= {"venue": self.common("venue", 10, lambda: self.phrase(2, 5))}
        row |= {"year": str(self.rng.randint(1990, 2005))}
        if sibling:
            kept = sibling["title"].split()[: self.rng.randint(0, 4)]
            row |= {"title": " ".join([*kept, self.jargon(2, 6)]), "authors": sibling["authors"]}
            row["venue"] = self.rng.choice([row["venue"], sibling["venue"]])
        return row
