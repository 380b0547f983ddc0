"""Two generated tables of people, of any size. Left row k matches right row ``truth[k]``."""

import random
import string

import numpy as np
import pyarrow as pa

_ONSETS = "b bl br c ch cl d dr f fl g gr h j k l m n p pr qu r s sh sk st t th tr v w y z".split()
_VOWELS = "a a e e i o u ie ou ai ea y".split()
_ENDINGS = ",,n,r,s,l,son,ton,ley,ck,ra,na,man,berg,ez,ov,ski,ini,t,d".split(",")
_STREETS = {"street": "st", "avenue": "ave", "road": "rd", "lane": "ln", "drive": "dr"}
TYPO = 0.04  # for each letter
ON = ["name", "address", "city"]


def generated_people(rows: int, seed: int) -> tuple[pa.Table, pa.Table, np.ndarray]:
    """Words have Zipf-like frequencies. The left table is retyped: typos, initials, gaps."""
    rng, draws = random.Random(seed), np.random.default_rng(seed)

    def word() -> str:
        syllables = (rng.choice(_ONSETS) + rng.choice(_VOWELS) for _ in range(rng.randint(1, 3)))
        return "".join(syllables) + rng.choice(_ENDINGS)

    def column(distinct: int, flatness: int) -> list[str]:
        words, weights = [word() for _ in range(distinct)], 1 / (flatness + np.arange(distinct))
        return [words[k] for k in draws.choice(distinct, rows, p=weights / weights.sum())]

    def typed(text: str) -> str:
        for k in reversed(range(len(text))):
            if text[k].isalpha() and rng.random() < TYPO:
                letter = rng.choice(string.ascii_lowercase)
                text = text[:k] + rng.choice(["", letter, text[k] + letter]) + text[k + 1 :]
        return text

    people = column(5000, 10), column(80_000, 30), column(30_000, 20), column(2000, 3)
    clean, messy = [], []
    for first, last, street, city in zip(*people, strict=True):
        house, kind = int(2000 ** rng.random()), rng.choice(list(_STREETS))
        clean.append((f"{first} {last}", f"{house} {street} {kind}", city))
        first = first[0] + "." if rng.random() < 0.1 else first
        name = f"{last}, {first}" if rng.random() < 0.2 else f"{first} {last}"
        address = f"{house} {street} {rng.choice([kind, _STREETS[kind]])}" * (rng.random() > 0.05)
        messy.append((typed(name), typed(address), typed(city * (rng.random() > 0.1))))
    truth = draws.permutation(rows)
    left, right = (pa.table(list(zip(*table, strict=True)), ON) for table in (messy, clean))
    return left.take(truth), right, truth
