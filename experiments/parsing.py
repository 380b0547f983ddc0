"""A small dependency parser, trained by the tree likelihood or by a softmax for each word."""

import collections
import functools
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure

import jaxsp
from experiments.baselines import biaffine
from experiments.data import datasets
from experiments.data.datasets import Sentence
from experiments.support import report
from experiments.support.padding import PADDED_LENGTHS, by_length
from jaxsp import recipe

EPOCHS, PATIENCE, BATCH_SIZE, LEARNING_RATE = 40, 6, 32, 3e-3
PADDING, UNKNOWN = 0, 1

# The recipe's "parameters" are here the arc scores, its input the length, and its output the heads.
TREES = recipe.dynamic_program(
    lambda arcs, _, heads: jnp.sum(arcs[heads, jnp.arange(len(heads))], where=heads >= 0),
    lambda arcs, length: jaxsp.viterbi(jaxsp.DependencyTree(arcs, length)).heads,
    log_partition=lambda arcs, length: jaxsp.log_partition(jaxsp.DependencyTree(arcs, length)),
)


def only_heads(arcs: jax.Array, length: jax.Array) -> jax.Array:
    nodes = jnp.arange(len(arcs))
    return jnp.where((nodes[:, None] < length) & (nodes[:, None] != nodes), arcs, -1e9)


def softmax_loss(arcs: jax.Array, length: jax.Array, heads: jax.Array) -> jax.Array:
    return -TREES.score(jax.nn.log_softmax(only_heads(arcs, length), axis=0), length, heads)


LOSSES = {"tree likelihood": recipe.log_loss(TREES), "softmax for each word": softmax_loss}
DECODERS = {
    "best tree": TREES.predict,
    "each word's best head": lambda arcs, length: only_heads(arcs, length).argmax(axis=0),
}


def attributes(sentence: Sentence) -> list[tuple[str, str, str]]:
    """Each node's word, suffix and tag. The root comes first."""
    words = ["<root>", *(word.lower() for word in sentence.words)]
    tags = ["root", *sentence.tags]
    return [(f"word={w}", f"end={w[-3:]}", f"tag={t}") for w, t in zip(words, tags, strict=True)]


class Vocabulary(NamedTuple):
    ids: dict[str, int]
    relations: dict[str, int]

    @classmethod
    def of(cls, sentences: list[Sentence]) -> "Vocabulary":
        """Attributes that occur once count as unknown, so that those are trained too."""
        seen = collections.Counter(a for s in sentences for node in attributes(s) for a in node)
        common = sorted(attribute for attribute, count in seen.items() if count > 1)
        names = sorted({name for sentence in sentences for name in sentence.relations})
        ids = {attribute: index for index, attribute in enumerate(common, UNKNOWN + 1)}
        return cls(ids, {name: index for index, name in enumerate(names)})

    def encode(self, sentences: list[Sentence]) -> list[recipe.Examples]:
        """An output is each node's head and relation. A relation that training lacked is -1."""
        inputs, outputs = [], []
        for s in sentences:
            inputs.append([[self.ids.get(a, UNKNOWN) for a in node] for node in attributes(s)])
            relations = [self.relations.get(name, -1) for name in s.relations]
            outputs.append([(-1, -1), *zip(s.heads, relations, strict=True)])
        stacks = by_length(inputs, PADDING).values(), by_length(outputs, -1).values()
        return list(map(recipe.Examples, *stacks))


class WithDropout(Sequence):
    """Chunks whose inputs come with new random seeds each time that a learner reads them."""

    def __init__(self, chunks: list[recipe.Examples], seed: int) -> None:
        self.chunks, self.rng = chunks, np.random.default_rng(seed)

    def __len__(self) -> int:
        return len(self.chunks)

    def __getitem__(self, index: int) -> recipe.Examples:
        chunk = self.chunks[index]
        return chunk._replace(x=(chunk.x, self.rng.integers(2**31, size=chunk.size)))


def parser_loss(arc_loss: Callable, params: dict, x: tuple, y: jax.Array) -> jax.Array:
    (ids, seed), (heads, relations) = x, y.T
    length = jnp.sum(ids[:, 0] != PADDING)
    nodes = biaffine.encode(params, ids, length, jax.random.key(seed))
    labelling = optax.softmax_cross_entropy_with_integer_labels(
        biaffine.relation_scores(params, nodes, heads), jnp.maximum(relations, 0)
    )
    arcs = biaffine.arc_scores(params, nodes)
    return arc_loss(arcs, length, heads) + jnp.sum(labelling, where=heads >= 0)


@functools.partial(jax.jit, static_argnums=0)
def tallies(decoder: Callable, params: dict, chunk: recipe.Examples) -> jax.Array:
    """The right heads, right heads with right relations, and words; valid trees and sentences."""

    def of_sentence(ids: jax.Array, y: jax.Array) -> jax.Array:
        length, (true_heads, true_relations) = jnp.sum(ids[:, 0] != PADDING), y.T
        nodes = biaffine.encode(params, ids, length)
        arcs = biaffine.arc_scores(params, nodes)
        heads = decoder(arcs, length)
        relations = biaffine.relation_scores(params, nodes, heads).argmax(axis=1)
        attached = (true_heads >= 0) & (heads == true_heads)
        labelled = attached & (relations == true_relations)
        is_tree = jaxsp.log_probability(jaxsp.DependencyTree(0 * arcs, length), heads) > -np.inf
        return jnp.array([attached.sum(), labelled.sum(), length - 1, is_tree, 1])

    return jax.vmap(of_sentence)(chunk.x, chunk.y).sum(axis=0)


def shares(decoder: Callable, params: dict, chunks: list[recipe.Examples]) -> list[float]:
    """The unlabelled and labelled attachment scores, and the share of valid trees."""
    totals = sum(np.asarray(tallies(decoder, params, chunk)) for chunk in chunks)
    attached, labelled, words, trees, sentences = totals.tolist()
    return [attached / words, labelled / words, trees / sentences]


def fit(
    arc_loss: Callable, start: dict, train: Sequence, valid: list, epochs: int, seed: int
) -> dict:
    def validation(params: dict) -> jax.Array:
        return jnp.array(-shares(TREES.predict, params, valid)[1])

    optimizer = optax.chain(optax.clip_by_global_norm(100), optax.adam(LEARNING_RATE, b2=0.9))
    learner = recipe.minibatch(
        optimizer, epochs, BATCH_SIZE, seed, validation=validation, patience=PATIENCE
    )
    return learner(recipe.Objective(functools.partial(parser_loss, arc_loss), train), start).params


def main() -> None:
    args = report.options(__doc__).parse_args()
    train, test = map(datasets.tagged_sentences, ("dev", "test"))
    if args.quick:  # one padded length
        train, test = (
            [s for s in part if len(s.words) < PADDED_LENGTHS[0]] for part in (train, test)
        )
    shuffled = [train[k] for k in np.random.default_rng(args.seed).permutation(len(train))]
    valid, train = shuffled[: len(train) // 10], shuffled[len(train) // 10 :]
    vocabulary = Vocabulary.of(train)
    training, validating, testing = map(vocabulary.encode, (train, valid, test))
    sizes = len(vocabulary.ids) + UNKNOWN + 1, len(vocabulary.relations)
    start = biaffine.init(jax.random.key(args.seed), *sizes)

    found, rows = {}, []
    for name, loss in LOSSES.items():
        began, data = time.perf_counter(), WithDropout(training, args.seed)
        params = fit(loss, start, data, validating, 2 if args.quick else EPOCHS, args.seed)
        seconds = f"{time.perf_counter() - began:.0f}"
        for decoding, decoder in DECODERS.items():
            found[f"{name},\n{decoding}"] = figures = shares(decoder, params, testing)
            rows.append([name, decoding, *(f"{share:.1%}" for share in figures), seconds])
    title = f"Trained on {len(train):,} sentences and tested on {len(test):,}"
    report.print_table(title, ["loss", "decoder", "UAS", "LAS", "valid trees", "seconds"], rows)

    figure = Figure((9, 3.5), layout="constrained")
    titles = "right heads, %", "right heads and relations, %", "valid trees, %"
    panels = figure.subplots(1, 3, sharey=True)
    for axes, title, column in zip(
        panels, titles, 100 * np.array([*found.values()]).T, strict=True
    ):
        axes.bar_label(axes.barh(list(found), column, color=["C0", "C0", "C1", "C1"]), fmt=" %.1f")
        axes.set(title=title, xlim=(0, 130), xticks=[0, 50, 100])
    panels[0].invert_yaxis()
    report.save_plot(figure, args.out, "parsing")


if __name__ == "__main__":
    main()
