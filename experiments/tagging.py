"""A part-of-speech tagger from a chain and the recipe, beside CRFsuite on the same features."""

import re
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pycrfsuite
from matplotlib.figure import Figure

import jaxsp
from experiments.data import datasets
from experiments.data.datasets import Sentence
from experiments.support import report
from experiments.support.padding import PADDED_LENGTHS, by_length
from jaxsp import recipe

EPOCHS, BATCH_SIZE = 15, 32

# (training sentences, sentences to tag, one setting) -> their tags
Tagger = Callable[[list[Sentence], list[Sentence], float], list[Sequence[str]]]


def features(words: Sequence[str]) -> list[list[str]]:
    """Each word's attributes. Every word has the same number of them."""
    around = ["<start>", *(word.lower() for word in words), "<end>"]
    found = []
    for word, before, lower, after in zip(words, around, around[1:], around[2:], strict=False):
        shape = re.sub("[0-9]+", "0", re.sub("[A-Z]+", "A", re.sub("[a-z]+", "a", word)))
        suffixes = [f"suffix{size}={lower[-size:]}" for size in (1, 2, 3, 4)]
        prefixes = [f"prefix{size}={lower[:size]}" for size in (1, 2, 3)]
        context = [f"before={before}", f"after={after}"]
        found.append(["bias", f"word={lower}", f"shape={shape}", *suffixes, *prefixes, *context])
    return found


def chain(params: dict, attributes: jax.Array) -> jaxsp.Chain:
    """Attribute 0 is padding, and attribute 1 stands for any that training did not see."""
    emissions = jnp.sum(params["emit"][attributes], axis=1, where=attributes[:, :, None] > 1)
    return jaxsp.Chain(emissions, params["move"], jnp.sum(attributes[:, 0] > 0))


def score(params: dict, attributes: jax.Array, tags: jax.Array) -> jax.Array:
    """The score of one tagging. A tag of -1 is padding."""
    emitted = chain(params, attributes).emissions[jnp.arange(len(tags)), tags]
    moved = params["move"][tags[:-1], tags[1:]]
    return jnp.sum(emitted, where=tags >= 0) + jnp.sum(moved, where=tags[1:] >= 0)


def hamming(truth: jax.Array, tags: jax.Array) -> jax.Array:
    return jnp.sum(truth != tags)


def most_violating(params: dict, attributes: jax.Array, truth: jax.Array, _: object) -> jax.Array:
    plain = chain(params, attributes)
    wrong = truth[:, None] != jnp.arange(len(params["move"]))
    return jaxsp.viterbi(jaxsp.Chain(plain.emissions + wrong, plain.transitions, plain.length)).tags


SEARCH = recipe.dynamic_program(
    score,
    lambda params, x: jaxsp.viterbi(chain(params, x)).tags,
    log_partition=lambda params, x: jaxsp.log_partition(chain(params, x)),
    most_violating=most_violating,
)
predict = jax.jit(jax.vmap(SEARCH.predict, (None, 0)))


def with_jaxsp(fit: Callable[[list[recipe.Examples], dict, float], dict]) -> Tagger:
    def tag(train: list[Sentence], test: list[Sentence], setting: float) -> list[Sequence[str]]:
        seen = sorted({a for sentence in train for row in features(sentence.words) for a in row})
        ids = {attribute: index for index, attribute in enumerate(seen, 2)}
        names = sorted({name for sentence in train for name in sentence.tags})

        def encoded(sentences: list[Sentence]) -> dict[tuple[int, ...], np.ndarray]:
            rows = [[[ids.get(a, 1) for a in row] for row in features(s.words)] for s in sentences]
            return by_length(rows, 0)

        truths = by_length([list(map(names.index, sentence.tags)) for sentence in train], -1)
        data = [recipe.Examples(x, truths[rows]) for rows, x in encoded(train).items()]
        shapes = {"emit": (len(ids) + 2, len(names)), "move": (len(names), len(names))}
        params = fit(data, {name: jnp.zeros(shape) for name, shape in shapes.items()}, setting)
        found = {}
        for rows, x in encoded(test).items():
            found.update(zip(rows, predict(params, x).tolist(), strict=True))
        return [[names[k] for k in found[row] if k >= 0] for row in range(len(test))]

    return tag


def batch_fit(loss: Callable) -> Tagger:
    def fit(data: list[recipe.Examples], start: dict, penalty: float) -> dict:
        objective = recipe.Objective(loss, data, recipe.gaussian_prior(penalty**-0.5))
        return recipe.lbfgs(tolerance=1e-5)(objective, start).params

    return with_jaxsp(fit)


def online_fit(loss: Callable) -> Tagger:
    """Averages the parameters over the epochs, as the averaged perceptron does."""

    def fit(data: list[recipe.Examples], start: dict, rate: float) -> dict:
        learner, visited = recipe.minibatch(optax.adagrad(rate), EPOCHS, BATCH_SIZE), []
        learner(recipe.Objective(loss, data), start, lambda params, _: visited.append(params))
        return jax.tree.map(lambda *arrays: sum(arrays) / len(arrays), *visited)

    return with_jaxsp(fit)


def with_crfsuite(algorithm: str, setting_name: str) -> Tagger:
    def tag(train: list[Sentence], test: list[Sentence], setting: float) -> list[Sequence[str]]:
        # As in the chain, each attribute has a weight for every tag, seen together or not.
        every = {"feature.possible_states": True, "feature.possible_transitions": True}
        trainer = pycrfsuite.Trainer(algorithm, every | {setting_name: setting}, verbose=False)
        for sentence in train:
            trainer.append(features(sentence.words), sentence.tags)
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(str(Path(folder, "model")))
            tagger = pycrfsuite.Tagger()
            tagger.open(str(Path(folder, "model")))
            return [tagger.tag(features(sentence.words)) for sentence in test]

    return tag


PENALTIES, RATES = (0.003, 0.03, 0.3), (0.03, 0.1, 0.3, 1)
METHODS: dict[str, tuple[Tagger, Sequence[float]]] = {
    "jaxsp, log loss": (batch_fit(recipe.log_loss(SEARCH)), PENALTIES),
    "CRFsuite, L-BFGS": (with_crfsuite("lbfgs", "c2"), PENALTIES),
    "jaxsp, hinge loss": (online_fit(recipe.hinge_loss(SEARCH, hamming)), RATES),
    "CRFsuite, passive-aggressive": (with_crfsuite("pa", "c"), (0.001, 0.01, 0.1, 1)),
    "jaxsp, perceptron loss": (online_fit(recipe.perceptron_loss(SEARCH)), RATES),
    "CRFsuite, averaged perceptron": (with_crfsuite("ap", "max_iterations"), (5, 15, 50, 100)),
}


def accuracy(tagger: Tagger, train: list[Sentence], test: list[Sentence], setting: float) -> float:
    truth = np.concatenate([sentence.tags for sentence in test])
    return float(np.mean(np.concatenate(tagger(train, test, setting)) == truth))


def main() -> None:
    args = report.options(__doc__).parse_args()
    train, test = map(datasets.tagged_sentences, ("dev", "test"))
    if args.quick:  # one padded length, since each compiles separately
        train, test = (
            [sentence for sentence in part if len(sentence.words) <= PADDED_LENGTHS[0]][::3]
            for part in (train, test)
        )
    shuffled = [train[k] for k in np.random.default_rng(args.seed).permutation(len(train))]
    valid, rest = shuffled[: len(train) // 5], shuffled[len(train) // 5 :]
    found, rows = {}, []
    for name, (tagger, settings) in METHODS.items():
        settings = settings[:1] if args.quick else settings
        setting = max(settings, key=lambda tried: accuracy(tagger, rest, valid, tried))
        jax.clear_caches()  # so that the time includes compiling
        start = time.perf_counter()
        found[name] = accuracy(tagger, train, test, setting)
        rows.append([name, setting, f"{found[name]:.2%}", f"{time.perf_counter() - start:.1f}"])
    title = f"Trained on {len(train):,} sentences and tested on {len(test):,}"
    report.print_table(title, ["", "chosen setting", "accuracy", "seconds"], rows)

    figure = Figure((6.5, 3.5), layout="constrained")
    axes = figure.subplots()
    colours = ["C0" if "jaxsp" in name else "C1" for name in found]
    axes.barh(list(found), [100 * (1 - share) for share in found.values()], color=colours)
    axes.set(title="Part-of-speech tagging", xlabel="words tagged wrongly, %")
    axes.invert_yaxis()
    report.save_plot(figure, args.out, "tagging")


if __name__ == "__main__":
    main()
