"""Pretrains the word CRF, on all the permissively licensed sets or with one fold held out."""

import functools
import itertools
import re
import zlib
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np

import jaxsp
from experiments.data import datasets, suite
from experiments.data.listings import listing_tasks
from experiments.data.near_misses import near_miss_tasks
from experiments.data.noise import generated_tasks
from experiments.pretraining.folds import folds_of
from experiments.pretraining.string_training import Encoded, encoded, rarity_in, train
from jaxsp.models.word_crf.weights import PRETRAINED, SHAPES, hand_set


def _with_other_entities(
    load: Callable[[], datasets.Records], seed: int, validate: bool
) -> suite.Task:
    """Adds each string's nearest strings of other entities, which large clusters crowd out."""
    task, (strings, entities) = suite.one_table(load, seed, validate), load()
    nearest = suite.nearest_rows(strings, strings, strings, len(strings))
    misses = {
        (strings[a], strings[b])
        for a, row in enumerate(nearest.tolist())
        for b in itertools.islice((b for b in row if entities[b] != entities[a]), MISSES)
    }
    labels = np.append(task.test.labels, np.zeros(len(misses), int))
    return task._replace(test=suite.Labelled(task.test.pairs + sorted(misses), labels))


MISSES = 10  # for each string. Without them, 98% of Cora's pairs are matches
# Business is left out, because one false cluster makes up most of its matches.
SOURCES = {name: task for name, task in suite.PERMISSIVE.items() if name != "business"} | {
    "Cora": functools.partial(_with_other_entities, lambda: datasets.secondstring("coraATDV")),
    "patents": functools.partial(suite.one_table, datasets.patents),
}
QUICK_SOURCES = ("ShoppingMall", "Reptile", "census")  # small ones, one for each fold
LONGEST = 160  # characters. Longer pairs would take most of the time
WITHOUT_CORPUS = 0.3  # the share of pairs that are also trained on without word rarity
COPY_EVERY, UNRELATED_EVERY = 50, 12  # one such pair is added for this many training pairs
# Both were chosen on training halves. With more near misses, any differing number parts a pair.
NEAR_MISS_EVERY, SHOPS = 15, 3
# The widths of the Gaussian prior. Three groups of weights get narrow ones:
# - words, since few words mean the same in every task;
# - "equal", since equal strings must match in any script;
# - the lattice's, which would otherwise drift until the best alignment deletes everything.
WIDTHS = dict.fromkeys(SHAPES, 1.5) | {"words": 0.15, "word pairs": 0.3, "equal": 0.05}
WIDTHS |= {"x": 0.3, "y": 0.3, "transitions": 0.1}


def source_names(quick: bool) -> list[str]:
    return list(QUICK_SOURCES if quick else SOURCES)


@functools.cache
def _source(name: str, seed: int) -> tuple[suite.Labelled, list[str]]:
    """A source's training and test pairs together, and its corpus."""
    train, test, corpus, _ = SOURCES[name](seed, False)
    # These sets hold few of the plainest cases: exact copies, and strings with nothing in common.
    copies = [(text, text) for text, _ in train.pairs[::COPY_EVERY]]
    picks = np.random.default_rng(seed).choice(corpus, (len(train.pairs) // UNRELATED_EVERY, 2))
    unrelated = [(a, b) for a, b in picks.tolist() if a != b]
    labels = np.concatenate([train.labels, test.labels, [1] * len(copies), [0] * len(unrelated)])
    return suite.Labelled(train.pairs + test.pairs + copies + unrelated, labels), corpus


def _words_of(corpus: list[str]) -> list[str]:
    """The words of at most 500 evenly spaced strings."""
    sample = corpus[:: 1 + len(corpus) // 500]
    return re.findall(r"\b[a-z]{2,}\b", " ".join(sample).lower())


def vocabulary(seed: int, quick: bool) -> list[str]:
    return [word for name in source_names(quick) for word in _words_of(_source(name, seed)[1])]


def training_data(
    sources: Iterable[str], seed: int, quick: bool, without: Collection[str] = ()
) -> list[Encoded]:
    """One part for each source and each generated task, and a last part with no word rarity."""
    count = 30 if quick else 1500  # the most pairs in a task's part
    tasks = [_source(name, seed) for name in sources]
    words = [word for _, corpus in tasks for word in _words_of(corpus)]
    generated = generated_tasks(words, seed, count // 3)
    generated += near_miss_tasks(words, seed, count // NEAR_MISS_EVERY)
    for shop in range(SHOPS):
        generated += listing_tasks(words, SHOPS * seed + shop, count // 4)
    tasks += [(task, [text for pair in task.pairs for text in pair]) for task in generated]
    parts: list[Encoded] = []
    no_corpus = []
    for task, corpus in tasks:
        order = np.random.default_rng(seed).permutation(len(task.pairs))
        rows = [k for k in order if max(map(len, task.pairs[k])) <= LONGEST][:count]
        parts.append(encoded(task.take(rows), rarity_in(corpus), without))
        no_corpus.append(task.take(rows[: round(WITHOUT_CORPUS * len(rows))]))
    pairs, labels = zip(*no_corpus, strict=True)
    together = suite.Labelled([pair for part in pairs for pair in part], np.concatenate(labels))
    return [*parts, encoded(together, None, without)]


def pretrain(path: Path, sources: Iterable[str], seed: int, quick: bool) -> np.ndarray:
    """Trains the weights, saves them as a matcher, and returns the loss at each step."""
    parts = training_data(sources, seed, quick)
    params, losses = train(parts, hand_set(), WIDTHS, (10 if quick else 200, 2e-4))
    result = jaxsp.recipe.Result(params, losses, jaxsp.recipe.Stop.SMALL_CHANGE)
    # The learner only returns the result, so that fitting stores these weights in the matcher.
    holder = jaxsp.Matcher(prior=None, learner=lambda *_: result)
    holder.fit([("a", "a"), ("a", "b")], [1, 0]).save(path)
    return losses


@functools.cache
def folds(quick: bool) -> list[list[str]]:
    return folds_of({name: _source(name, 0)[1] for name in source_names(quick)})


def weights_path(folder: Path, name: str, quick: bool) -> Path:
    """A quick run's weights get another name, so that nothing takes them for a full run's."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / (f"quick-{name}.jaxsp" if quick else f"{name}.jaxsp")


def prior_without(task: str, folder: Path, quick: bool) -> Path:
    """Weights that have seen neither the task nor any that shares its strings.

    They are trained on first use, and cached in the folder.
    """
    if task not in SOURCES:
        return PRETRAINED
    held_out = next((fold for fold in folds(quick) if task in fold), [])
    others = [name for name in source_names(quick) if name not in held_out]
    key = zlib.crc32(repr((others, SHAPES)).encode())
    path = weights_path(folder, f"held-out-{key:08x}", quick)
    if not path.exists():
        pretrain(path, others, 0, quick)
    return path
