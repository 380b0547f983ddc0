"""Whole tables with every true match known, and how a result is scored on them."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.data import datasets, tables
from jaxsp.linking.pairs import groups_of

HISTORICAL = ["first_name", "surname", "dob", "birth_place", "postcode_fake", "occupation"]
FEBRL = ["given_name", "surname", "suburb", "date_of_birth"]


class Job(NamedTuple):
    """One table to deduplicate, or two to link. Rows match if their entities are equal."""

    tables: list[pd.DataFrame]
    entities: list[np.ndarray]

    @classmethod
    def of(cls, frames: list[pd.DataFrame], entities: list, seed: int = 0) -> "Job":
        """Shuffles the rows, since files list duplicates next to each other."""
        numbers = pd.factorize(np.concatenate([np.asarray(side, object) for side in entities]))[0]
        parts = np.split(numbers, [len(frames[0])])
        rng = np.random.default_rng(seed)
        orders = [rng.permutation(len(frame)) for frame in frames]
        shuffled = [f.iloc[at].reset_index(drop=True) for f, at in zip(frames, orders, strict=True)]
        return cls(shuffled, [part[at] for part, at in zip(parts, orders, strict=False)])

    @property
    def on(self) -> list[str]:
        return list(self.tables[0].columns)

    @property
    def one_table(self) -> bool:
        return len(self.tables) == 1

    def are_matches(self, pairs: np.ndarray) -> np.ndarray:
        return self.entities[0][pairs[:, 0]] == self.entities[-1][pairs[:, 1]]

    def f1(self, pairs: np.ndarray, left_out: np.ndarray | tuple = ()) -> float:
        """Pairwise F1, ignoring pairs whose left row (in one table, either row) is ``left_out``."""
        sides = pairs if self.one_table else pairs[:, :1]
        pairs = pairs[~np.isin(sides, left_out).any(axis=1)]
        kept = np.delete(self.entities[0], left_out)
        if self.one_table:
            true = np.sum(np.bincount(kept)[kept] - 1) // 2
        else:
            true = np.bincount(self.entities[1], minlength=kept.max() + 1)[kept].sum()
        return 2 * self.are_matches(pairs).sum() / (len(pairs) + true)


def pairs_within(clusters: np.ndarray) -> np.ndarray:
    rows = pd.DataFrame({"cluster": np.asarray(clusters), "row": np.arange(len(clusters))})
    pairs = rows.merge(rows, on="cluster")[["row_x", "row_y"]].to_numpy()
    return pairs[pairs[:, 0] < pairs[:, 1]]


def of_strings(records: datasets.Records) -> Job:
    return Job.of([pd.DataFrame({"text": records.strings})], [records.entities])


def restaurant() -> Job:
    table = tables.read("restaurant/restaurant.csv")
    return Job.of([table.drop(columns="unique_id")], [table["unique_id"]])


def fake_1000() -> Job:
    table = tables.read("people/fake_1000.csv")
    return Job.of([table.drop(columns=["unique_id", "cluster"])], [table["cluster"]])


def febrl(on: list[str] | None = FEBRL) -> Job:
    table = tables.read("people/dataset3.csv")
    entities = table.pop("rec_id").str.split("-").str[1]
    return Job.of([table[on or table.columns]], [entities])


def historical(part: int = 0, on: list[str] = HISTORICAL) -> Job:
    """One of ten sets of 500 people, drawn at random."""
    table = pd.read_parquet(datasets.fetch("people/historical_figures_with_errors_50k.parquet"))
    people = np.random.default_rng(0).permutation(sorted(set(table["cluster"])))
    table = table[table["cluster"].isin(people[500 * part : 500 * (part + 1)])]
    return Job.of([table[on].fillna("")], [table["cluster"]])


def two_sources(name: str) -> Job:
    """A SecondString set as two tables: its smaller source on the left, its larger on the right."""
    records = datasets.secondstring(name)
    rows = pd.DataFrame({"text": records.strings, "entity": records.entities})
    sources = [
        line.split("\t")[0] for line in datasets.lines(f"secondstring/{name}.txt", "latin-1")
    ]
    parts = sorted((part for _, part in rows.groupby(sources)), key=len)
    return Job.of([part[["text"]] for part in parts], [part["entity"] for part in parts])


def _linked(frames: list[pd.DataFrame], on: list[str], matches: pd.DataFrame) -> Job:
    """Rows that a chain of matches connects are one entity."""
    rows = [pd.Index(f["id"]).get_indexer(matches.iloc[:, k]) for k, f in enumerate(frames)]
    count = len(frames[0])
    entities = groups_of(np.stack([rows[0], count + rows[1]], axis=1), count + len(frames[1]))
    return Job.of([frame[on] for frame in frames], np.split(entities, [count]))


def given(folder: str, on: list[str], order: str = "AB") -> Job:
    """The true links are the matches of all three given splits."""
    pairs = pd.concat(tables.given_split(folder, part) for part in ("train", "valid", "test"))
    ids = [{"A": "left_id", "B": "right_id"}[side] for side in order]
    frames = [tables.read(f"{folder}/table{side}.csv") for side in order]
    return _linked(frames, on, pairs[pairs["label"] == "1"][ids])


def autofj(name: str) -> Job:
    *frames, truth = (tables.read(f"autofj/{name}/{t}.csv") for t in ("right", "left", "gt"))
    return _linked(frames, ["title"], truth[["id_r", "id_l"]])


SUITE: dict[str, Callable[[], Job]] = {
    "restaurant": restaurant,
    "Cora": lambda: of_strings(datasets.secondstring("coraATDV")),
    "census": lambda: of_strings(datasets.secondstring("censusText")),
    "fake_1000": fake_1000,
    "FEBRL 3": febrl,
    "historical": historical,
    "patents": lambda: of_strings(datasets.patents()),
    "business": functools.partial(two_sources, "business"),
    "DBLP-ACM": functools.partial(given, "dblp_acm", ["title", "authors", "venue", "year"]),
    "Abt-Buy": functools.partial(given, "abt_buy", ["name", "price"]),
    "Amazon-Google": functools.partial(
        given, "amazon_google", ["title", "manufacturer", "price"], "BA"
    ),
    **{
        name: functools.partial(autofj, name)
        for name in ("Amphibian", "Hospital", "FootballLeagueSeason", "Museum")
    },
}
