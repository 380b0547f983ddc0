"""Pretrains the word CRF, on all the permissively licensed sets or without some."""

import functools
import re
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

import jaxsp
from experiments.data import datasets, suite
from experiments.data.near_misses import near_miss_tasks
from experiments.data.noise import generated_tasks
from experiments.pretraining.folds import folds_of
from experiments.pretraining.string_training import Encoded, encoded, rarity_in, train
from jaxsp.models.word_crf.weights import PRETRAINED, SHAPES, hand_set

# One false cluster makes up most of the matches in business.
SOURCES = {name: task for name, task in suite.PERMISSIVE.items() if name != "business"} | {
    "Cora": functools.partial(suite.one_table, lambda: datasets.secondstring("coraATDV")),
    "patents": functools.partial(suite.one_table, datasets.patents),
}
LONGEST = 160  # characters. Longer pairs would take most of the time
WITHOUT_CORPUS = 0.3  # the share of pairs that teach it to do without rarity
COPY_EVERY, UNRELATED_EVERY = 50, 12
# Few words mean the same in every task. Left free, the lattice's weights would drift until deleting
# everything is the best alignment, which explains nothing. Equal strings must match in any script.
WIDTHS = dict.fromkeys(SHAPES, 1.5) | {"words": 0.15, "word pairs": 0.3, "equal": 0.05}
WIDTHS |= {"x": 0.3, "y": 0.3, "transitions": 0.1}


@functools.cache
def _source(name: str, seed: int) -> tuple[suite.Labelled, list[str]]:
    """Its pairs, and its corpus."""
    train, test, corpus, _ = SOURCES[name](seed, False)
    # These sets hold few of the plainest cases: exact copies, and strings with nothing in common.
    copies = [(text, text) for text, _ in train.pairs[::COPY_EVERY]]
    picks = np.random.default_rng(seed).choice(corpus, (len(train.pairs) // UNRELATED_EVERY, 2))
    unrelated = [(a, b) for a, b in picks.tolist() if a != b]
    labels = np.concatenate([train.labels, test.labels, [1] * len(copies), [0] * len(unrelated)])
    return suite.Labelled(train.pairs + test.pairs + copies + unrelated, labels), corpus


def _words_of(corpus: list[str]) -> list[str]:
    return re.findall(r"\b[a-z]{2,}\b", " ".join(corpus[:: 1 + len(corpus) // 500]).lower())


def vocabulary(seed: int, quick: bool) -> list[str]:
    names = list(SOURCES)[: 3 if quick else None]
    return [word for name in names for word in _words_of(_source(name, seed)[1])]


def training_data(
    sources: Iterable[str], seed: int, quick: bool, without: Collection[str] = ()
) -> list[Encoded]:
    """These tasks, and generated ones."""
    count, tasks = 100 if quick else 1500, [_source(name, seed) for name in sources]
    words = [word for _, corpus in tasks for word in _words_of(corpus)]
    generated = generated_tasks(words, seed, count // 3) + near_miss_tasks(words, seed, count // 5)
    tasks += [(task, [text for pair in task.pairs for text in pair]) for task in generated]
    parts: list[Encoded] = []
    bare = []
    for task, corpus in tasks:
        order = np.random.default_rng(seed).permutation(len(task.pairs))
        rows = [k for k in order if max(map(len, task.pairs[k])) <= LONGEST][:count]
        parts.append(encoded(task.take(rows), rarity_in(corpus), without))
        bare.append(task.take(rows[: round(WITHOUT_CORPUS * len(rows))]))
    pairs, labels = zip(*bare, strict=True)
    together = suite.Labelled([pair for own in pairs for pair in own], np.concatenate(labels))
    return [*parts, encoded(together, None, without)]


def pretrain(path: Path, sources: Iterable[str], seed: int, quick: bool) -> np.ndarray:
    """Saves a matcher, and gives its losses."""
    parts = training_data(sources, seed, quick)
    params, losses = train(parts, hand_set(), WIDTHS, (20 if quick else 200, 2e-4))
    result = jaxsp.recipe.Result(params, losses, jaxsp.recipe.Stop.SMALL_CHANGE)
    holder = jaxsp.Matcher(prior=None, learner=lambda *_: result)
    holder.fit([("a", "a"), ("a", "b")], [1, 0]).save(path)
    return losses


@functools.cache
def folds() -> list[list[str]]:
    return folds_of({name: _source(name, 0)[1] for name in SOURCES})


def prior_without(task: str, folder: Path) -> Path:
    """Weights that have seen neither a task nor any that shares its strings. They are kept."""
    if task not in SOURCES:
        return PRETRAINED
    held_out = next(fold for fold in folds() if task in fold)
    others = [name for name in SOURCES if name not in held_out]
    path = folder / f"held-out-{zlib.crc32(repr((others, SHAPES)).encode()):08x}.jaxsp"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        pretrain(path, others, 0, False)
    return path
