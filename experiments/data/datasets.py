"""The public data sets, fetched by Pooch at pinned commits and checked against their hashes.

Set JAXSP_DATA to choose the download folder. docs/experiments.md credits each set's authors.
"""

import collections
import csv
import itertools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pooch

REGISTRY = Path(__file__).with_name("registry.txt")
CITESEER_TOPICS = {
    "Constraint": range(1, 296),
    "Face": range(296, 645),
    "Reasoning": range(645, 1159),
    "Reinforcement": range(1159, 1565),
}

Pair = tuple[str, str]


class Records(NamedTuple):
    """Strings, and the entity that each one names."""

    strings: list[str]
    entities: list[str]

    @classmethod
    def of(cls, rows: list[tuple[str, str]]) -> "Records":
        return cls([string for string, _ in rows], [entity for _, entity in rows])

    def halves(self, seed: int) -> tuple["Records", "Records"]:
        """Splits by entity, so that no entity is in both halves."""
        names = sorted(set(self.entities))
        first = set(np.random.default_rng(seed).permutation(names)[: len(names) // 2].tolist())
        rows = list(zip(self.strings, self.entities, strict=True))
        one = [(string, entity) for string, entity in rows if entity in first]
        other = [(string, entity) for string, entity in rows if entity not in first]
        return Records.of(one), Records.of(other)

    def all_pairs(self) -> tuple[list[Pair], np.ndarray]:
        labels = [a == b for a, b in itertools.combinations(self.entities, 2)]
        return list(itertools.combinations(self.strings, 2)), np.array(labels, int)


def fetch(name: str) -> Path:
    store = pooch.create(os.environ.get("JAXSP_DATA") or pooch.os_cache("jaxsp-data"), base_url="")
    store.load_registry(REGISTRY)
    return Path(store.fetch(name))


def lines(name: str, encoding: str = "utf-8") -> list[str]:
    return [line for line in fetch(name).read_text(encoding).split("\n") if line.strip()]


def restaurant(field: str) -> Records:
    """The "name" or the "address" of each Fodor's and Zagat listing."""
    rows = list(csv.DictReader(lines("restaurant/restaurant.csv"), skipinitialspace=True))
    return Records([row[field] for row in rows], [row["unique_id"] for row in rows])


def citeseer(topic: str) -> Records:
    """Each citation's authors and title. The file has one row for each author."""
    papers = collections.defaultdict(list)
    for line in lines("citeseer/citeseer-mrdm05.dat", "latin-1"):
        *_, author, position, paper, cluster, title = (cell.strip() for cell in line.split("|", 7))
        if int(paper) in CITESEER_TOPICS[topic]:
            papers[int(paper), cluster, title].append((int(position), author))
    strings = [
        f"{', '.join(name for _, name in sorted(authors))}. {title}"
        for (_, _, title), authors in papers.items()
    ]
    return Records(strings, [cluster for _, cluster, _ in papers])


def secondstring(name: str) -> Records:
    """One of SecondString's sets: "animal", "business", "censusText" or "coraATDV"."""
    rows = [line.split("\t", 2) for line in lines(f"secondstring/{name}.txt", "latin-1")]
    return Records([" ".join(row[2].split()) for row in rows], [row[1].strip() for row in rows])


def patents() -> Records:
    """The names of Dutch patent holders."""
    rows, answers = (
        list(csv.DictReader(lines(f"patents/patstat_{part}.csv")))
        for part in ("input", "reference")
    )
    holder = {row["person_id"]: row["leuven_id"] for row in answers}
    return Records([row["Name"] for row in rows], [holder[row["person_id"]] for row in rows])


class Word(NamedTuple):
    concept: str
    segments: tuple[str, ...]
    cognate_set: str


def cognates() -> list[Word]:
    """IELex's Indo-European word lists, in IPA segments."""
    found = lines("cognates/data-ie-42-208.tsv")
    rows = csv.DictReader(found, delimiter="\t", quoting=csv.QUOTE_NONE)
    return [Word(row["CONCEPT"], tuple(row["TOKENS"].split()), row["COGID"]) for row in rows]


class Sentence(NamedTuple):
    words: tuple[str, ...]
    tags: tuple[str, ...]
    heads: tuple[int, ...]  # words count from 1, and 0 is the root
    relations: tuple[str, ...]  # universal ones, without subtypes


def tagged_sentences(split: str) -> list[Sentence]:
    """The English Web Treebank's "dev" or "test" part, with its tags and dependencies."""
    blocks = fetch(f"ud/en_ewt-ud-{split}.conllu").read_text("utf-8").strip().split("\n\n")
    sentences = []
    for block in blocks:
        rows = [line.split("\t") for line in block.split("\n")]
        # The other rows are comments, contractions and empty nodes.
        words = [
            (row[1], row[3], int(row[6]), row[7].split(":")[0]) for row in rows if row[0].isdigit()
        ]
        sentences.append(Sentence(*zip(*words, strict=True)))
    return sentences


def transliteration(split: str) -> list[Pair]:
    """Arabic names and their English spellings: "train", "eval" or "test"."""
    rows = (line.strip().split("\t") for line in lines(f"transliteration/ar2en-{split}.txt"))
    return [(source, target) for source, target in rows]
