"""Writes the generated example files. Every company in them is made up.

Run it from the top of the repository: ``python examples/generate.py``.
"""

import csv
import itertools
import random
from pathlib import Path

FIRST = "alder birch cedar crown delta eagle falcon granite harbor iron juniper keystone".split()
SECOND = "bay brook field gate hill lake point ridge stone wood".split()
TRADES = "bakery builders dental freight hardware insurance plumbing printing".split()
FORMS = {"limited": "ltd", "incorporated": "inc.", "company": "co", "corporation": "corp."}
MISREAD = {"o": "0", "l": "1", "s": "5", "e": "c"}


def as_typed(words: tuple[str, ...], rng: random.Random) -> str:
    """A name as another system might hold it: shortened, reordered, misread or mistyped."""
    first, second, trade, form = words
    parts = [trade + ",", first, second] if rng.random() < 0.15 else [first, second, trade]
    text = " ".join([*parts, rng.choice([form, FORMS[form], ""])]).strip()
    noisy = (
        rng.choice([MISREAD.get(c, c), MISREAD.get(c, c), "", c + c]) if rng.random() < 0.05 else c
        for c in text
    )
    return rng.choice([str.title, str.upper])("".join(noisy))


def write(path: Path, companies: list[tuple[str, ...]], rng: random.Random) -> None:
    rows = []
    for company in companies:
        alike = [c for c in companies if sum(map(str.__eq__, c[:3], company[:3])) == 2]
        others = rng.sample(alike, min(2, len(alike))) + rng.sample(companies, 1)
        for other in [company, *others]:
            rows.append([" ".join(company).title(), as_typed(other, rng), int(other == company)])
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([["left", "right", "label"], *rows])


if __name__ == "__main__":
    rng = random.Random(0)
    names = rng.sample(list(itertools.product(FIRST, SECOND, TRADES)), 200)
    companies = [(*name, rng.choice(list(FORMS))) for name in names]
    write(Path(__file__).with_name("train.csv"), companies[:120], rng)
    write(Path(__file__).with_name("test.csv"), companies[120:], rng)
