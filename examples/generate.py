"""Writes the generated example files. Every company and person in them is made up.

Run it from the top of the repository: ``python examples/generate.py``.
"""

import csv
import itertools
import random
import re
from pathlib import Path

FIRST = "alder birch cedar crown delta eagle falcon granite harbor iron juniper keystone".split()
SECOND = "bay brook field gate hill lake point ridge stone wood".split()
TRADES = "bakery builders dental freight hardware insurance plumbing printing".split()
FORMS = {"limited": "ltd", "incorporated": "inc.", "company": "co", "corporation": "corp."}
STREETS = "high station church mill park victoria green manor king queen bridge market".split()
KINDS = {"street": "st", "road": "rd", "avenue": "ave", "lane": "ln"}
TOWNS = "ashby brayford colham dunwick elmstead farley".split()
MISREAD = {"o": "0", "l": "1", "s": "5", "e": "c"}
ONSETS = "b ch d f g k l m n p r s sh t v z".split()
ENDINGS = "m n ff r l s ck mer fer ton".split()
# How the scanned register writes what the list of members spells another way.
RESPELT = {"f": "ph", "m": "rn", "d": "cl", "k": "c", "v": "w", "i": "y", "sh": "sch", "u": "ou"}


def as_typed(words: tuple[str, ...], rng: random.Random) -> str:
    """A name as another system might hold it: shortened, reordered, misread or mistyped."""
    first, second, trade, form = words
    parts = [trade + ",", first, second] if rng.random() < 0.15 else [first, second, trade]
    return mistyped(" ".join([*parts, rng.choice([form, FORMS[form], ""])]).strip(), rng)


def mistyped(text: str, rng: random.Random) -> str:
    noisy = (
        rng.choice([MISREAD.get(c, c), MISREAD.get(c, c), "", c + c]) if rng.random() < 0.05 else c
        for c in text
    )
    return rng.choice([str.title, str.upper])("".join(noisy))


def write(name: str, header: str, rows: list) -> None:
    with Path(__file__).with_name(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def write_pairs(name: str, companies: list[tuple[str, ...]], rng: random.Random) -> None:
    """Pairs each company with itself, with up to two similar ones, and with a random one."""
    rows = []
    for company in companies:
        alike = [c for c in companies if sum(map(str.__eq__, c[:3], company[:3])) == 2]
        others = rng.sample(alike, min(2, len(alike))) + rng.sample(companies, 1)
        for other in [company, *others]:
            rows.append([" ".join(company).title(), as_typed(other, rng), int(other == company)])
    write(name, "left right label", rows)


def write_tables(companies: list[tuple[str, ...]], rng: random.Random) -> None:
    """Writes suppliers, invoices that mostly come from them, and the true matches."""
    suppliers, invoices, matches = [], [], []
    for number, company in enumerate(companies, 1):
        house, kind = rng.randint(1, 120), rng.choice(list(KINDS))
        street, town = rng.choice(STREETS), rng.choice(TOWNS)
        known = number % 8 > 0
        if known:
            name, address = " ".join(company).title(), f"{house} {street} {kind}".title()
            suppliers.append([f"{number:04}", name, address, town.title()])
        if rng.random() < 0.6:
            typed = mistyped(f"{house} {street} {rng.choice([kind, KINDS[kind]])}", rng)
            row = [as_typed(company, rng), typed if rng.random() < 0.8 else "", town.upper()]
            invoices.append([f"INV-{len(invoices) + 1:03}", *row, rng.randint(20, 9000)])
            if known:
                matches.append([invoices[-1][0], suppliers[-1][0]])
    write("suppliers.csv", "id name street town", rng.sample(suppliers, len(suppliers)))
    write("invoices.csv", "id name address town amount", invoices)
    write("matches.csv", "left_id right_id", matches)


def write_members(rng: random.Random) -> None:
    """Writes surnames, a register that respells most of them, and the true matches."""

    def surname() -> str:
        syllables = (rng.choice(ONSETS) + rng.choice("aeiou") for _ in range(rng.randint(2, 3)))
        return "".join(syllables) + rng.choice(ENDINGS)

    def respelt(found: re.Match) -> str:
        return RESPELT[found[0]] if rng.random() < 0.9 else found[0]

    names = list(dict.fromkeys(surname() for _ in range(450)))
    members = [[f"M{k:03}", name.title()] for k, name in enumerate(names[50:])]
    scanned = (re.sub("|".join(RESPELT), respelt, name) for name in names[:250])
    register = [[f"R{k:03}", name.title()] for k, name in enumerate(scanned)]
    matches = [[row[0], member[0]] for row, member in zip(register[50:], members, strict=False)]
    write("members.csv", "id surname", rng.sample(members, len(members)))
    write("register.csv", "id surname", rng.sample(register, len(register)))
    write("register-matches.csv", "left_id right_id", matches)


if __name__ == "__main__":
    rng = random.Random(0)
    names = rng.sample(list(itertools.product(FIRST, SECOND, TRADES)), 200)
    companies = [(*name, rng.choice(list(FORMS))) for name in names]
    write_pairs("train.csv", companies[:120], rng)
    write_pairs("test.csv", companies[120:], rng)
    names = rng.sample(list(itertools.product(FIRST, SECOND, TRADES)), 400)
    write_tables([(*name, rng.choice(list(FORMS))) for name in names], rng)
    write_members(rng)
