"""Wikidata's names in six scripts, generated systems of spelling, and tasks made of either."""

import functools
import re
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.data import datasets
from experiments.data.datasets import Pair
from experiments.data.table_suite import Job

# The files' names for the scripts, and jaxsp's.
SCRIPTS = {
    "arabic": "Arabic",
    "chinese": "Chinese",
    "hebrew": "Hebrew",
    "katakana": "Kana",
    "korean": "Korean",
    "russian": "Cyrillic",
}
HELD_OUT = 4000  # pairs of each training file that no table is trained on, for calibration
LEFT_ROWS, RIGHT_ROWS = 1000, 3000


@functools.cache
def _pairs(name: str) -> list[Pair]:
    rows = (line.split("\t") for line in datasets.lines(f"names/wd_{name}"))
    return [(foreign.replace(" ", ""), latin) for latin, foreign, _ in rows]


def shuffled(items: Sequence, seed: int) -> list:
    return [items[k] for k in np.random.default_rng(seed).permutation(len(items))]


def words(script: str, part: str) -> list[Pair]:
    """Pairs of a foreign word and a Latin one. ``part`` is "train", "held out" or "test"."""
    if part == "test":
        return _pairs(f"{script}_16")
    pairs = shuffled(_pairs(f"{script}_64"), 0)
    return pairs[:HELD_OUT] if part == "held out" else pairs[HELD_OUT:]


def latin_words(part: str) -> list[str]:
    return sorted({latin for script in SCRIPTS for _, latin in words(script, part)})


def whole_hebrew_names() -> list[Pair]:
    """Those of several words whose last word is in no training file."""
    seen = {*latin_words("train"), *latin_words("held out")}
    rows = dict(line.split("\t")[:2] for line in datasets.lines("names/wd_hebrew"))
    return [
        (hebrew, latin)
        for latin, hebrew in rows.items()
        if " " in latin and latin.split()[-1].lower() not in seen
    ]


def joined_names(pairs: Sequence[Pair], seed: int) -> list[Pair]:
    """Generated whole names: one of 200 first words, the earlier ones commoner, and then a word."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(3, 203)
    firsts = rng.choice(200, len(pairs), p=shares / shares.sum())
    return [
        (f"{pairs[k][0]} {foreign}", f"{pairs[k][1]} {latin}")
        for k, (foreign, latin) in zip(firsts, pairs[200:], strict=False)
    ]


Rules = dict[str, str]


def _misread_letters(rng: np.random.Generator) -> tuple[Rules, float]:
    letters = rng.choice(list("aeionrlstmdchkbu"), 9, replace=False).tolist()
    others = [[c for c in string.ascii_lowercase if c != letter] for letter in letters]
    return dict(zip(letters, map(rng.choice, others), strict=True)), 0.6


def _other_digraphs(rng: np.random.Generator) -> tuple[Rules, float]:
    def letters(count: int) -> str:
        return "".join(rng.choice(list(string.ascii_lowercase), count))

    merged = rng.choice("ch an er in ar en on el ra ma".split(), 4, replace=False).tolist()
    split = rng.choice(list("aeionrlstmk"), 4, replace=False).tolist()
    return {run: letters(1) for run in merged} | {letter: letters(2) for letter in split}, 0.9


def _dropped_letters(rng: np.random.Generator) -> tuple[Rules, float]:
    dropped = rng.choice(list("aeiou"), 3, replace=False).tolist()
    moved = rng.choice(list("nrlstmdk"), 3, replace=False).tolist()
    return dict.fromkeys(dropped, "") | dict(zip(moved, np.roll(moved, 1), strict=True)), 0.8


def _moved_keys(rng: np.random.Generator) -> tuple[Rules, float]:
    moved = rng.choice(list(string.ascii_lowercase), 12, replace=False).tolist()
    return dict(zip(moved, np.roll(moved, 1), strict=True)), 1.0


SYSTEMS: dict[str, Callable[[np.random.Generator], tuple[Rules, float]]] = {
    "nine letters misread": _misread_letters,
    "other digraphs": _other_digraphs,
    "vowels dropped": _dropped_letters,
    "twelve keys moved": _moved_keys,
}


def respelt(system: str, names: Sequence[str], seed: int) -> list[Pair]:
    """Each name under rules that are drawn at random from that kind of system, and as it was."""
    rng = np.random.default_rng(seed)
    rules, rate = SYSTEMS[system](rng)
    pattern = re.compile("|".join(sorted(rules, key=len, reverse=True)))

    def rewritten(found: re.Match) -> str:
        return str(rules[found[0]]) if rng.random() < rate else found[0]

    return [(pattern.sub(rewritten, name) or name, name) for name in names]


class Task(NamedTuple):
    """``partners`` has each left row's partner among the right ones, or -1."""

    left: list[str]
    right: list[str]
    partners: np.ndarray

    @classmethod
    def of(
        cls,
        pairs: Sequence[Pair],
        seed: int,
        share: float = 0.5,
        left_rows: int = LEFT_ROWS,
        right_rows: int = RIGHT_ROWS,
    ) -> "Task":
        """That share of the left rows have a partner."""
        rng, matched = np.random.default_rng(seed), round(share * left_rows)
        pairs = shuffled(pairs, seed)
        left_order = rng.permutation(left_rows)
        right = pairs[left_rows - matched :][:right_rows]
        right_order = rng.permutation(len(right))
        partners = np.append(np.full(left_rows - matched, -1), np.argsort(right_order)[:matched])
        left = [pairs[k][0] for k in left_order]
        return cls(left, [right[k][1] for k in right_order], partners[left_order])

    @property
    def tables(self) -> list[pd.DataFrame]:
        return [pd.DataFrame({"name": side}) for side in (self.left, self.right)]

    def job(self, split: bool = False) -> Job:
        """With ``split``, each word has its column."""
        tables = self.tables
        if split:
            words = (table["name"].str.split(n=1, expand=True) for table in tables)
            tables = [table.add_prefix("name") for table in words]
        strangers = len(self.right) + np.arange(len(self.left))
        of_left = np.where(self.partners < 0, strangers, self.partners)
        return Job(tables, [of_left, np.arange(len(self.right))])

    def measure(self, rows: np.ndarray, best: np.ndarray, linked: np.ndarray) -> dict[str, float]:
        """From some left rows, the right row that is ranked first for each, and which are links."""
        right, matches = best == self.partners[rows], np.sum(self.partners >= 0)
        return {
            "first place": right.sum() / max(matches, 1),
            "F1": 2 * np.sum(right & linked) / max(linked.sum() + matches, 1),
            "links": linked.sum(),
        }
