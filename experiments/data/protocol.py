"""The paper's protocol: split by entity, train on one half, test on all pairs within the other."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import jaxsp
from experiments.data.datasets import Pair, Records

QUICK_LIMITS = {"max_matches": 10, "max_test": 200}  # for the splits of a quick run


class Split(NamedTuple):
    train_pairs: list[Pair]
    train_labels: np.ndarray
    test_pairs: list[Pair]
    test_labels: np.ndarray
    strings: list[str]  # of both halves, unlabelled


def splits(
    records: Records, seed: int, count: int, max_matches: int = 100, max_test: int | None = None
) -> Iterator[Split]:
    """Each random halving gives two splits, by exchanging the halves.

    Training takes at most ``max_matches`` matches at random, and the same share of the mined
    non-matches. ``max_test`` limits the test half to a sample of its records.
    """
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        halves = records.halves(1000 * seed + index // 2)
        train, test = reversed(halves) if index % 2 else halves
        pairs, labels = jaxsp.pairs_from_clusters(*train)
        share = min(1, max_matches / labels.sum())
        by_label = [rng.permutation(np.flatnonzero(labels == label)) for label in (0, 1)]
        kept = np.concatenate([rows[: round(share * len(rows))] for rows in by_label])
        sample = np.sort(rng.permutation(len(test.strings))[:max_test])
        test = Records(*([column[k] for k in sample] for column in test))
        yield Split([pairs[k] for k in kept], labels[kept], *test.all_pairs(), records.strings)


def matcher_scores(split: Split, model: object = "auto", **settings: object) -> np.ndarray:
    """Trains a matcher on a split, and scores the test pairs.

    The default model counts word rarity in the unlabelled strings. Any other model takes its
    alphabet and lexicon from them, so that a task's splits share their compiled programs.
    """
    corpus = split.strings if model == "auto" else None
    if model != "auto":
        model = model.adapt([string.lower() for string in split.strings])
    matcher = jaxsp.Matcher(model, **settings).fit(split.train_pairs, split.train_labels, corpus)
    return matcher.decision_function(split.test_pairs)
