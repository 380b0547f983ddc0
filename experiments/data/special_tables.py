"""Generated tables of kinds that `Tables.job` seldom or never makes."""

import pandas as pd

from experiments.data.entities import COMPASS, Row
from experiments.data.generated_tables import Tables
from experiments.data.listings import Listings
from experiments.data.table_suite import Job


class SpecialTables(Tables):
    def _of_copies(
        self, originals: list[Row], copies: list[tuple[int, Row]], one_table: bool
    ) -> Job:
        """Between two tables, the originals are split, so that some left rows have no partner."""
        known = self.rng.sample(list(enumerate(originals)), len(originals))
        sides = [copies + known]
        if not one_table:
            cut, copied = int(len(known) * self.rng.choice([0.02, 0.2, 0.2, 0.5])), dict(copies)
            sides = [copies + [row for row in known[:cut] if row[0] not in copied], known[cut:]]
        frames = [pd.DataFrame([row for _, row in side]) for side in sides]
        return Job.of(frames, [[entity for entity, _ in side] for side in sides])

    def _with_slips(self, row: Row, slips: float) -> Row:
        row = dict(row)
        for name in self.rng.sample(list(row), int(slips) + self.maybe(slips % 1)):
            is_number = row[name][0].isdigit()
            row[name] = (self.mistyped_digit if is_number else self.slipped)(row[name])
        return row

    def register(self, one_table: bool) -> Job:
        """Unrelated people, so many that some agree by chance. A copy has a few slips."""
        self.variety = self.rng.choice([0.02, 0.05, 0.2, 1])
        on = [*self.rng.choice([["name"], ["first", "last"], ["first", "last"]]), "born"]
        on += self.rng.sample(["city", "sex", "postcode", "work"], self.rng.choice([0, 0, 1, 2]))
        everyone = (self.people(None) for _ in range(int(300 * 100 ** self.rng.random())))
        people = [{name: row[name] for name in on} for row in everyone]
        share, slips = self.rng.choice([0.03, 0.1, 0.3, 0.8]), self.rng.choice([0.3, 1, 1, 1.5])
        copies = [
            (k, self._with_slips(row, slips)) for k, row in enumerate(people) if self.maybe(share)
        ]
        return self._of_copies(people, copies, one_table)

    def shops(self, one_table: bool) -> Job:
        """Ranges of products, as two shops list them."""
        listings, coded = (
            Listings(self.vocabulary, self.rng.randrange(10**6)),
            self.rng.random() ** 0.5,
        )
        products, priced = [], self.rng.choice([0, 0.4, 0.9])
        for _ in range(self.rng.randint(150, 500)):
            brand, price = self.rng.choice(listings.brands), 5 * 200 ** self.rng.random()
            name = [listings.code()] if self.maybe(coded) else self.words(2, 3)
            features = [listings.feature() for _ in range(self.rng.randint(3, 9))]
            for _ in range(self.rng.choice([1, 1, 2, 4])):
                products.append((brand, name, features, price))
                name, price = self.changed(name, len(name)), price * 2 ** self.rng.gauss(0, 0.5)
                features = [word if self.maybe(0.7) else listings.feature() for word in features]

        def listed(brand: str, name: list[str], features: list[str], price: float) -> Row:
            shown = f"{price * 2 ** self.rng.gauss(0, 0.2):.2f}" * self.maybe(priced)
            return {"title": listings.listed(brand, name, features)} | (
                {"price": shown} if priced else {}
            )

        share = self.rng.choice([0.3, 0.7, 1])
        copies = [(k, listed(*row)) for k, row in enumerate(products) if self.maybe(share)]
        return self._of_copies([listed(*row) for row in products], copies, one_table)

    def venues(self, one_table: bool) -> Job:
        """Shops in a few towns. Many share a street or a building, and some are chains."""
        on = [
            "name",
            "address",
            *self.rng.sample(["city", "sector", "phone"], self.rng.randint(0, 2)),
        ]
        crowded, rows = self.rng.uniform(0.05, 0.3), [self.firms(None)]
        for _ in range(self.rng.randint(300, 1200)):
            row, other = self.firms(None), self.rng.choice(rows)
            row["name"] = " ".join(self.words(1, 2) + [self.common("trade", 15)] * self.maybe(0.5))
            row["city"] = self.common("town", 6)
            if self.maybe(crowded):
                row |= {"address": other["address"], "city": other["city"]}
            elif self.maybe(crowded):
                street = other["address"].split(" ", 1)[1]
                row |= {"address": f"{self.rng.randint(1, 999)} {street}", "city": other["city"]}
            elif self.maybe(0.02) and "city" in on:
                row |= {"name": other["name"], "sector": other["sector"]}
            elif self.maybe(0.2):
                row["address"] += (
                    f" near {self.common('street', 500)} and {self.common('street', 500)}"
                )
            rows.append(row)
        share, messiness = self.rng.choice([0.1, 0.2, 0.6]), self.rng.choice([0.2, 0.5])
        faults = {
            name: self.faults(name, messiness, lambda: self.firms(None), name not in on[:2])
            for name in on
        }
        copies = [
            (k, {name: faults[name](row[name]) for name in on})
            for k, row in enumerate(rows)
            if self.maybe(share)
        ]
        return self._of_copies(
            [{name: row[name] for name in on} for row in rows], copies, one_table
        )

    def households(self, one_table: bool) -> Job:
        """People, of whom a few are twins, namesakes of a parent, or born on one day in one town.

        A copy may have moved house, but keeps its name and birth date, give or take a slip.
        """
        on = [*self.rng.choice([["name"], ["name"], ["first", "last"]]), "born"]
        on += self.rng.choice(
            [["city"], ["city"], ["address"], ["address", "phone"], ["address", "city"]]
        )
        on += ["number"] * self.maybe(0.4)
        related, people = self.rng.choice([0.01, 0.04, 0.1]), [self.people(None)]
        for _ in range(self.rng.randint(200, 800)):
            row, other = self.people(None), people[-1]
            if self.maybe(related):
                first, last = row["first"], other["last"]
                twin = other | {"first": first, "name": f"{first} {last}"}
                junior = other | {"born": row["born"]}
                for name in ("name", "last"):
                    junior[name] += self.rng.choice(["", " jr"])
                stranger = row | {"born": other["born"], "city": other["city"]}
                row = self.rng.choice([twin, junior, *[stranger] * 2 * ("city" in on)]) | {
                    "number": row["number"]
                }
            people.append(row)
        share, moves = self.rng.choice([0.3, 0.6, 0.9]), self.rng.choice([0.005, 0.02, 0.1])
        messiness, only_slips = self.rng.choice([0.1, 0.3, 0.6]), self.maybe(0.4)
        faults = {name: self.faults(name, messiness, dict, several=False) for name in on}

        def retyped(row: Row) -> Row:
            row = row | self.home() if self.maybe(moves) else row
            if only_slips:
                return self._with_slips({name: row[name] for name in on}, 0.8)
            return {name: faults[name](row[name]) for name in on}

        copies = [(k, retyped(row)) for k, row in enumerate(people) if self.maybe(share)]
        return self._of_copies(
            [{name: row[name] for name in on} for row in people], copies, one_table
        )

    def _marks(self, is_address: bool) -> list[str]:
        """Two endings, each of which makes another thing of one name."""
        numbers = [str(self.rng.randint(1, 20)) for _ in range(3)]
        kinds = [["", *COMPASS], [f"unit {number}" for number in numbers]]
        if not is_address:
            kinds += [["", "ii", "iii", "iv"], ["", *numbers], ["", self.phrase(4, 7)]]
            kinds += [[self.amount() for _ in range(3)]]
        return self.rng.sample(self.rng.choice(kinds), 2)

    def small_differences(self, one_table: bool) -> Job:
        """Names or addresses, of which some differ by one telling word, and some are acronyms."""
        is_address, towns = self.maybe(0.3), self.maybe(0.3)
        retyped = self.faults("name", self.rng.choice([0.2, 0.5, 1]), dict, several=False)
        originals: list[Row] = []
        share, copies = self.rng.choice([0.02, 0.05, 0.15]), []
        for _ in range(self.rng.randint(200, 600)):
            row, marks = self.firms(None), self._marks(is_address) if self.maybe(share) else [""]
            words = [word for word in row["address"].split() if word not in COMPASS]
            stem = " ".join(words) if is_address else self.phrase(2, 4)
            for mark in dict.fromkeys(marks):
                town, copy = {"city": row["city"]} if towns else {}, f"{retyped(stem)} {mark}"
                if not (is_address or mark) and stem.count(" ") > 1 and self.maybe(share / 2):
                    copy = "".join(word[0] for word in stem.split())
                copies += [(len(originals), {"name": copy} | town)] * self.maybe(0.5)
                originals.append({"name": f"{stem} {mark}"} | town)
        return self._of_copies(originals, copies, one_table)

    def short_list(self, one_table: bool) -> Job:
        """So few names that a word which is common in the language does not look common."""
        retyped = self.faults("name", self.rng.choice([0.2, 0.5]), dict, several=False)
        count = int(3 * 8 ** self.rng.random())
        names = [" ".join([*self.words(1, 2), self.common("trade", 4)]) for _ in range(count)]
        copies = [(k, {"name": retyped(name)}) for k, name in enumerate(names) if self.maybe(0.4)]
        return self._of_copies([{"name": name} for name in names], copies, one_table)
