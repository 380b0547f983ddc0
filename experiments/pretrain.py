"""Rebuilds the weights that jaxsp ships, from the permissively licensed sets and generated noise.

Copy the file that it writes over jaxsp/matching/pretrained.jaxsp.
"""

import functools
import importlib.resources
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

import jaxsp
from experiments.support import report, suite
from experiments.support.folds import folds_of
from experiments.support.noise import generated_tasks
from jaxsp import recipe
from jaxsp.models import WordCRF

MODEL = WordCRF()
# One false cluster makes up most of this set's matches.
SOURCES = [name for name in suite.PERMISSIVE if name != "business"]
SHAPES = {32: 2048, 64: 1024, 160: 256}  # the pairs in a chunk of each length; longer are left out
WITHOUT_CORPUS = 0.3  # the share of pairs that teach it to do without rarity
COPY_EVERY, UNRELATED_EVERY = 50, 12
SIGMA = 1.5
# Few words mean the same in every task. Left free, the lattice's weights would drift until deleting
# everything is the best alignment, which explains nothing. Equal strings must match in any script.
NARROW = {"words": 0.15, "x": 0.3, "y": 0.3, "transitions": 0.1, "equal": 0.05}
SHIPPED = Path(str(importlib.resources.files("jaxsp") / "matching" / "pretrained.jaxsp"))

_LOSS = recipe.log_loss(recipe.enumeration(MODEL.score, np.arange(2)))
_prepare = jax.jit(jax.vmap(MODEL.prepare))


def _encoded(labelled: suite.Labelled, corpus: list[str] | None) -> recipe.Examples:
    """As a symmetric matcher sees them: normalised, and the shorter first."""

    def plain(text: str) -> str:
        return " ".join(text.casefold().split())

    pairs = [sorted(sorted(map(plain, pair)), key=len) for pair in labelled.pairs]
    corpus = corpus and sorted(set(map(plain, corpus)))
    both = MODEL.encode([text for pair in pairs for text in pair] + [" " * max(SHAPES)], corpus)
    both = jax.tree.map(lambda a: a[:-1, : max(SHAPES) + 1] if a.ndim > 1 else a[:-1], both)
    sides = tuple(jax.tree.map(lambda a, k=k: a[k::2], both) for k in (0, 1))
    return recipe.Examples(sides, labelled.labels.astype(np.int32), np.ones(len(pairs), np.float32))


def _sampled(
    labelled: suite.Labelled, corpus: list[str], count: int, seed: int
) -> list[recipe.Examples]:
    rows = np.random.default_rng(seed).permutation(len(labelled.pairs))[:count]
    bare = rows[: round(WITHOUT_CORPUS * len(rows))]
    return [_encoded(labelled.take(rows), corpus), _encoded(labelled.take(bare), None)]


@functools.cache
def _source(name: str, count: int, seed: int) -> tuple[list[recipe.Examples], list[str]]:
    """Its examples, and its words."""
    train, test, corpus, _ = suite.TASKS[name](seed, False)
    # These sets hold few of the plainest cases: exact copies, and strings with nothing in common.
    copies = [(text, text) for text, _ in train.pairs[::COPY_EVERY]]
    picks = np.random.default_rng(seed).choice(corpus, (len(train.pairs) // UNRELATED_EVERY, 2))
    unrelated = [(a, b) for a, b in picks.tolist() if a != b]
    everything = suite.Labelled(
        train.pairs + test.pairs + copies + unrelated,
        np.concatenate([train.labels, test.labels, [1] * len(copies), [0] * len(unrelated)]),
    )
    words = re.findall(r"\b[a-z]{2,}\b", " ".join(corpus[:: 1 + len(corpus) // 500]).lower())
    return _sampled(everything, corpus, count, seed), words


def _chunks(parts: list[recipe.Examples]) -> list[recipe.Examples]:
    pooled = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    longer = np.maximum(*(side.length for side in pooled.x))
    order, chunks = np.argsort(longer, kind="stable"), []
    for least, (size, rows) in zip([0, *SHAPES], SHAPES.items(), strict=False):
        fitting = order[(longer[order] > least) & (longer[order] <= size)]
        for start in range(0, len(fitting), rows):
            kept = fitting[start : start + rows]
            index = np.resize(kept, rows), slice(size + 1)
            chunk = jax.tree.map(lambda a, index=index: a[index[: a.ndim]], pooled)
            chunk.weights[len(kept) :] = 0
            chunks.append(jax.device_put(chunk._replace(x=_prepare(chunk.x))))
    return chunks


def pretrain(path: Path, sources: Iterable[str], seed: int, quick: bool) -> np.ndarray:
    """Saves a matcher that has learned from these tasks alone, and returns its losses."""
    count = 100 if quick else 1500
    examples, words = zip(*(_source(name, count, seed) for name in sources), strict=True)
    parts = [part for found in examples for part in found]
    for task in generated_tasks([word for found in words for word in found], seed, count // 3):
        parts += _sampled(task, [text for pair in task.pairs for text in pair], count, seed)
    start = MODEL.init()

    def prior(params: dict) -> jax.Array:
        return sum(
            recipe.gaussian_prior(NARROW.get(name, SIGMA), start[name])(params[name])
            for name in params
        )

    result = recipe.lbfgs(300, 2e-4)(recipe.Objective(_LOSS, _chunks(parts), prior), start)
    holder = jaxsp.Matcher(MODEL, prior=None, learner=lambda *_: result)
    holder.fit([("a", "a"), ("a", "b")], [1, 0]).save(path)
    return result.losses


@functools.cache
def _folds() -> list[list[str]]:
    return folds_of({name: suite.TASKS[name](0, False).corpus for name in SOURCES})


def prior_without(task: str, folder: Path) -> Path:
    """Pretrained weights that have seen neither a task nor any that shares its strings.

    Those that it has to train, it keeps.
    """
    if task not in SOURCES:
        return SHIPPED
    (held_out,) = (fold for fold in _folds() if task in fold)
    others = [name for name in SOURCES if name not in held_out]
    key = zlib.crc32(SHIPPED.read_bytes() + repr(others).encode())
    path = folder / f"held-out-{key:08x}.jaxsp"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        pretrain(path, others, 0, False)
    return path


def main() -> None:
    args = report.options(__doc__).parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    path = args.out / "pretrained.jaxsp"
    losses = pretrain(path, SOURCES, args.seed, args.quick)
    rows = [[len(SOURCES), len(losses) - 1, f"{losses[-1]:.0f}", f"{path.stat().st_size:,}"]]
    report.print_table(str(path), ["public sets", "steps", "objective", "bytes"], rows)
    figure = Figure((6.5, 4), layout="constrained")
    figure.subplots(subplot_kw={"xlabel": "step", "ylabel": "objective"}).semilogy(losses)
    report.save_plot(figure, args.out, "pretrain")


if __name__ == "__main__":
    main()
