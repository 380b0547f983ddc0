"""The 33 matching tasks. Each has training pairs, test pairs, and all its strings unlabelled."""

import csv
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from experiments.data import datasets
from experiments.data.datasets import Pair, Records

NEIGHBOURS, MAX_TRAINING_PAIRS = 5, 2000


class Labelled(NamedTuple):
    pairs: list[Pair]
    labels: np.ndarray

    def take(self, rows: Sequence[int]) -> "Labelled":
        return Labelled([self.pairs[k] for k in rows], self.labels[list(rows)])


class Task(NamedTuple):
    train: Labelled
    test: Labelled
    corpus: list[str]
    valid: Labelled | None = None  # where the data set comes with one


def nearest_rows(
    queries: list[str], choices: list[str], corpus: list[str], count: int
) -> np.ndarray:
    """For each query, the positions of its nearest choices by trigram TF-IDF."""
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    vectorizer.fit(corpus)
    similarity = (vectorizer.transform(queries) @ vectorizer.transform(choices).T).toarray()
    return np.argsort(-similarity, axis=1, kind="stable")[:, :count]


def _capped(labelled: Labelled, seed: int) -> Labelled:
    order = np.random.default_rng(seed).permutation(len(labelled.pairs))
    return labelled.take(order[:MAX_TRAINING_PAIRS])


def one_table(load: Callable[[], Records], seed: int, validate: bool) -> Task:
    """Halves the entities. A half's pairs are its true ones, and each record's five nearest."""
    records = load()
    halves = records.halves(seed)[0].halves(seed) if validate else records.halves(seed)

    def candidates(half: Records) -> Labelled:
        strings, entities = half
        nearest = nearest_rows(strings, strings, records.strings, NEIGHBOURS + 1)
        rows = {
            (min(a, b), max(a, b))
            for a, row in enumerate(nearest)
            for b in row[row != a][:NEIGHBOURS]
        }
        by_entity = sorted(range(len(strings)), key=entities.__getitem__)
        for _, group in itertools.groupby(by_entity, entities.__getitem__):
            rows.update(itertools.combinations(group, 2))
        labels = np.array([entities[a] == entities[b] for a, b in sorted(rows)], int)
        return Labelled([(strings[a], strings[b]) for a, b in sorted(rows)], labels)

    return Task(_capped(candidates(halves[0]), seed), candidates(halves[1]), records.strings)


def table(name: str) -> list[dict[str, str]]:
    with datasets.fetch(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def autofj(name: str, seed: int, validate: bool) -> Task:
    """Halves the right rows, and pairs each with its five nearest left rows."""
    left, right, truth = (table(f"autofj/{name}/{part}.csv") for part in ("left", "right", "gt"))
    matches = {(row["id_l"], row["id_r"]) for row in truth}
    choices, queries = ([row["title"] for row in table] for table in (left, right))
    nearest = nearest_rows(queries, choices, choices + queries, NEIGHBOURS)

    def candidates(rows: np.ndarray) -> Labelled:
        cells = [(left[a], right[b]) for b in rows for a in nearest[b]]
        labels = np.array([(a["id"], b["id"]) in matches for a, b in cells], int)
        return Labelled([(a["title"], b["title"]) for a, b in cells], labels)

    halves = np.array_split(np.random.default_rng(seed).permutation(len(right)), 2)
    train, test = map(candidates, np.array_split(halves[0], 2) if validate else halves)
    return Task(_capped(train, seed), test, choices + queries)


def _given(
    train: Labelled, valid: Labelled, test: Labelled, corpus: list[str], validate: bool
) -> Task:
    return Task(train, valid, corpus) if validate else Task(train, test, corpus, valid)


def products(name: str, column: str, seed: int, validate: bool) -> Task:
    left, right = ({row["id"]: row[column] for row in table(f"{name}/table{t}.csv")} for t in "AB")

    def split(part: str) -> Labelled:
        rows = table(f"{name}/{part}.csv")
        pairs = [(left[row["ltable_id"]], right[row["rtable_id"]]) for row in rows]
        return Labelled(pairs, np.array([int(row["label"]) for row in rows]))

    train, valid, test = map(split, ("train", "valid", "test"))
    return _given(train, valid, test, [*left.values(), *right.values()], validate)


def toponyms(seed: int, validate: bool) -> Task:
    def split(part: str) -> Labelled:
        rows = [line.split("\t") for line in datasets.lines(f"toponyms/{part}.txt")]
        labels = np.array([row[2] == "TRUE" for row in rows], int)
        return Labelled([(row[0], row[1]) for row in rows], labels)

    parts = list(map(split, ("train", "valid", "test")))
    corpus = [text for part in parts for pair in part.pairs for text in pair]
    return _given(*parts, corpus, validate)


def _of_records(load: Callable[[str], Records], name: str) -> Callable[[int, bool], Task]:
    return functools.partial(one_table, functools.partial(load, name))


AUTOFJ = sorted(
    {
        line.split("/")[1]
        for line in datasets.REGISTRY.read_text().splitlines()
        if line.startswith("autofj/")
    }
)
# The tasks under a permissive licence, which the shipped weights may learn from.
PERMISSIVE: dict[str, Callable[[int, bool], Task]] = {
    "animal": _of_records(datasets.secondstring, "animal"),
    "business": _of_records(datasets.secondstring, "business"),
    "census": _of_records(datasets.secondstring, "censusText"),
    "toponyms": toponyms,
    **{name: functools.partial(autofj, name) for name in AUTOFJ},
}
# With validate, the test pairs are replaced by pairs held out of the training half.
TASKS: dict[str, Callable[[int, bool], Task]] = {
    "restaurant name": _of_records(datasets.restaurant, "name"),
    "restaurant address": _of_records(datasets.restaurant, "address"),
    "Abt-Buy": functools.partial(products, "abt_buy", "name"),
    "Amazon-Google": functools.partial(products, "amazon_google", "title"),
    **PERMISSIVE,
}
