"""Whole tables with known answers, split so that labels and test rows share no entity."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.data import datasets, suite

IdPair = tuple[str, str]
LABELLED = 100  # matches, and as many near misses
GIVEN = {
    "DBLP-ACM": ("dblp_acm", ["title", "authors", "venue", "year"]),
    "Abt-Buy": ("abt_buy", ["name", "description", "price"]),
    "Amazon-Google": ("amazon_google", ["title", "manufacturer", "price"]),
}


def read(name: str) -> pd.DataFrame:
    path = datasets.fetch(name)
    return pd.read_csv(path, dtype=str, keep_default_na=False, skipinitialspace=True)


def halves(items: list, seed: int, validate: bool) -> list[list]:
    """A training half and a test half. To validate, both come from the training half."""
    parts = np.array_split(np.random.default_rng(seed).permutation(len(items)), 2)
    if validate:
        parts = np.array_split(parts[0], 2)
    return [[items[k] for k in part] for part in parts]


def given_split(folder: str, part: str) -> pd.DataFrame:
    return read(f"{folder}/{part}.csv").set_axis(["left_id", "right_id", "label"], axis=1)


class Problem(NamedTuple):
    """One table or two, whose ids are in "id". A pair is tested if its left id is in ``tested``."""

    tables: list[pd.DataFrame]
    on: list[str]
    matches: list[IdPair]
    misses: list[IdPair]
    truth: set[IdPair]
    tested: set[str]

    @property
    def labels(self) -> list[tuple[str, str, int]]:
        return [(*pair, 1) for pair in self.matches] + [(*pair, 0) for pair in self.misses]

    def f1(self, found: set[IdPair]) -> float:
        found, truth = ({p for p in pairs if p[0] in self.tested} for pairs in (found, self.truth))
        return pairwise_f1(found, truth)


def pairwise_f1(found: set[IdPair], truth: set[IdPair]) -> float:
    return 2 * len(found & truth) / (len(found) + len(truth))


def pairs_in_clusters(ids: pd.Series, clusters: pd.Series) -> set[IdPair]:
    groups = pd.Series(list(ids)).groupby(list(clusters))
    return {pair for _, group in groups for pair in itertools.combinations(sorted(group), 2)}


def _problem(
    tables: list[pd.DataFrame],
    on: list[str],
    truth: set[IdPair],
    entities: pd.Series,
    seed: int,
    validate: bool,
) -> Problem:
    """Each training row's nearest wrong row, by trigram TF-IDF over all columns, is a non-match."""
    rng, left, right = np.random.default_rng(seed), tables[0], tables[-1]
    train, test = (
        set(left["id"][entities.isin(half)])
        for half in halves(sorted(set(entities)), seed, validate)
    )
    texts = [table[on].agg(" ".join, axis=1).tolist() for table in (left, right)]
    nearest = suite.nearest_rows(*texts, texts[0] + texts[1], 100)
    misses = set()
    for a, row in zip(left["id"], right["id"].to_numpy()[nearest], strict=True):
        if a not in train:
            continue
        if len(tables) == 1:
            near = (tuple(sorted((a, b))) for b in row if b != a and b in train)
        else:
            near = ((a, b) for b in row)
        misses.update(itertools.islice((pair for pair in near if pair not in truth), 1))

    def sample(pairs: Iterable[IdPair]) -> list[IdPair]:
        return [tuple(pair) for pair in rng.permutation(sorted(pairs))[:LABELLED].tolist()]

    matches = sample(pair for pair in truth if pair[0] in train)
    return Problem(tables, on, matches, sample(misses), truth, test)


def _one_table(table: pd.DataFrame, seed: int, validate: bool) -> Problem:
    # The files list duplicates next to each other, and the ids must not give that away.
    table = table.sample(frac=1, random_state=seed, ignore_index=True)
    entities, on = table.pop("unique_id"), list(table.columns)
    table["id"] = [f"{k:05}" for k in range(len(table))]
    return _problem([table], on, pairs_in_clusters(table["id"], entities), entities, seed, validate)


def restaurant(seed: int, validate: bool) -> Problem:
    return _one_table(read("restaurant/restaurant.csv"), seed, validate)


def splink_people(seed: int, validate: bool) -> Problem:
    table = read("people/fake_1000.csv").drop(columns="unique_id")
    return _one_table(table.rename(columns={"cluster": "unique_id"}), seed, validate)


def cora(seed: int, validate: bool) -> Problem:
    strings, entities = datasets.secondstring("coraATDV")
    return _one_table(pd.DataFrame({"citation": strings, "unique_id": entities}), seed, validate)


def dblp_acm(seed: int, validate: bool) -> Problem:
    """The true links are the matches of all three given splits."""
    folder, on = GIVEN["DBLP-ACM"]
    tables = [read(f"{folder}/table{side}.csv") for side in "AB"]
    pairs = pd.concat(given_split(folder, part) for part in ("train", "valid", "test"))
    truth = {(a, b) for a, b, label in pairs.to_numpy() if label == "1"}
    return _problem(tables, on, truth, tables[0]["id"], seed, validate)


PROBLEMS = {"Restaurant": restaurant, "Cora": cora, "DBLP-ACM": dblp_acm}
