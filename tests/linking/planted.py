"""Ordinary generated rows, among which a test plants the pair that it is about."""

import datetime
import random

import pandas as pd

import jaxsp
from experiments.data.people import generated_people

ROWS = 300


def _ordinary():
    """Two tables whose rows match in order. A fifth of the left rows have no partner."""
    rng, (left, right, truth) = random.Random(0), generated_people(ROWS, 0)
    left, right = left.to_pandas(), right.take(truth).to_pandas()
    days = [datetime.date(1940, 1, 1) + datetime.timedelta(rng.randrange(22_000)) for _ in truth]
    shared = {
        "born": list(map(str, days)),
        "code": [str(rng.randrange(10**5, 10**7)) for _ in truth],
        "phone": [f"({rng.randrange(201, 990)}) 555-{rng.randrange(10**4):04}" for _ in truth],
        "first": right["name"].str.split().str[0],
        "last": right["name"].str.split().str[1],
    }
    return left.assign(**shared), right.assign(**shared)[: ROWS * 4 // 5]


LEFT, RIGHT = _ordinary()


def with_rows(table, on, rows):
    rows = [[row] if isinstance(row, str) else row for row in rows]
    return pd.concat([table[on], pd.DataFrame(rows, columns=on)], ignore_index=True)


def probability(on, left, right, **options):
    """Of the first planted rows, once it is checked that the ordinary matches are still found."""
    tables = with_rows(LEFT, on, left), with_rows(RIGHT, on, right)
    links = jaxsp.link(*tables, on, top=None, threshold=0.001, **options)
    found = links.query("probability > 0.5 and left_id == right_id")
    assert len(found) > 0.85 * len(RIGHT)
    return links.query(f"left_id == {len(LEFT)} and right_id == {len(RIGHT)}")["probability"].sum()
