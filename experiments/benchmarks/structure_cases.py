"""The losses and structures beside their peers, with gradients. As a script, it takes CASE SEED."""

import functools
import json
import sys
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import optax

import jaxsp
from experiments.baselines import textbook
from experiments.support import timing

FIRST_VITERBI = "first viterbi"
LEAST_ROUNDS, LEAST_SECONDS = 5, 4.0


class Case(NamedTuple):
    """Two functions from the same arguments to a batch of values."""

    ours: Callable
    peer: Callable
    arguments: tuple
    differentiated: int = 1  # how many of the first arguments


def _speech(rng: np.random.Generator, labels: int, *shape: int) -> tuple:
    ids = rng.integers(1, shape[-1], (shape[0], labels))
    return rng.normal(size=shape), np.zeros(shape[:2]), ids, np.zeros(ids.shape)


def _ctc(rng: np.random.Generator, classes: int) -> Case:
    return Case(jaxsp.ctc_loss, optax.ctc_loss, _speech(rng, 100, 32, 500, classes))


def _rnnt(rng: np.random.Generator) -> Case:
    def by_hand(logits: jax.Array, _: object, labels: jax.Array, __: object) -> jax.Array:
        return -jaxsp.log_partition(jaxsp.Lattice.rnnt(jax.nn.log_softmax(logits), labels))

    return Case(jaxsp.rnnt_loss, jax.vmap(by_hand), _speech(rng, 60, 2, 250, 61, 1024))


def _banded_dtw(rng: np.random.Generator) -> Case:
    def by_hand(x: jax.Array, y: jax.Array) -> jax.Array:
        lattice = jaxsp.Lattice.dtw(-((x[:, None] - y) ** 2))
        return -jaxsp.log_partition(jaxsp.diagonal_band(lattice, 20))

    return Case(
        functools.partial(jaxsp.soft_dtw, band=20), by_hand, tuple(rng.normal(size=(2, 8000)))
    )


def _structure(build: Callable, peer: Callable, *shapes: tuple, scale: float = 1) -> Callable:
    """The first array is the batch's, and the others are shared."""
    axes = (0, *[None] * (len(shapes) - 1))
    ours = jax.vmap(lambda *weights: jaxsp.log_partition(build(*weights)), axes)

    def case(rng: np.random.Generator) -> Case:
        arguments = tuple(scale * rng.normal(size=shape) for shape in shapes)
        return Case(ours, jax.vmap(peer, axes), arguments, len(shapes))

    return case


_PROJECTIVE = functools.partial(jaxsp.DependencyTree, projective=True, single_root=False)
CASES: dict[str, Callable[[np.random.Generator], Case]] = {
    "ctc_loss, 32 x 500 frames, 100 labels, 32 classes": functools.partial(_ctc, classes=32),
    "the same, 1,024 classes": functools.partial(_ctc, classes=1024),
    "rnnt_loss, 2 x 250 frames, 60 labels, 1,024 classes": _rnnt,
    "soft_dtw, 8,000 points in a band of 20": _banded_dtw,
    **{
        f"Chain, 64 x 50, {k} tags": _structure(jaxsp.Chain, textbook.chain, (64, 50, k), (k, k))
        for k in (17, 200)
    },
    **{
        f"SemiMarkov, 32 x {n}, 10 widths, {k} tags": _structure(
            jaxsp.SemiMarkov, textbook.semi_markov, (32, n, 10, k), (k, k)
        )
        for n, k in [(50, 5), (200, 40)]
    },
    **{
        f"SpanTree, 32 x {n}, {k} labels": _structure(
            jaxsp.SpanTree, textbook.span_tree, (32, n, n, k)
        )
        for n, k in [(20, 10), (80, 100)]
    },
    **{
        f"Grammar, 8 x {n}, {k} + {2 * k} symbols": _structure(
            jaxsp.Grammar, textbook.grammar, (8, n, 2 * k), (k, 3 * k, 3 * k), (k,)
        )
        for n, k in [(15, 10), (30, 30)]
    },
    **{
        f"projective trees, 32 x {n}": _structure(_PROJECTIVE, textbook.eisner, (32, n, n))
        for n in (20, 80)
    },
    **{
        f"other trees, 32 x {n}, scores of spread {scale}": _structure(
            jaxsp.DependencyTree, textbook.matrix_tree, (32, n, n), scale=scale
        )
        for n, scale in [(20, 1), (80, 1), (80, 10)]
    },
}


def measure(name: str, seed: int) -> list[float]:
    """Each one's milliseconds, first call's seconds and planned MB; then their difference."""
    case = CASES[name](np.random.default_rng(seed))
    arguments = jax.device_put(case.arguments)

    def with_gradient(function: Callable) -> Callable:
        return jax.jit(
            jax.value_and_grad(lambda *a: function(*a).sum(), range(case.differentiated))
        )

    def seconds(function: Callable) -> float:
        return timing.seconds_for(lambda: jax.block_until_ready(function(*arguments)))

    functions = with_gradient(case.ours), with_gradient(case.peer)
    first_calls, rounds = list(map(seconds, functions)), []
    # They take turns, so that a busy machine slows both alike.
    while len(rounds) < LEAST_ROUNDS or np.sum(rounds) < LEAST_SECONDS:
        rounds.append(list(map(seconds, functions)))
    plans = [function.lower(*arguments).compile().memory_analysis() for function in functions]
    ours, peers = (function(*arguments)[1][0] for function in functions)
    return [
        *(1e3 * np.median(rounds, axis=0)).tolist(),
        *first_calls,
        *(plan.temp_size_in_bytes / 2**20 for plan in plans),
        float(abs(ours - peers).max()),
    ]


def first_viterbi() -> list[float]:
    def call() -> None:
        jaxsp.viterbi(jaxsp.Lattice.from_tokens(list(b"kitten"), list(b"sitting"))).script()

    return [timing.seconds_for(call)]


if __name__ == "__main__":
    name, seed = sys.argv[1], int(sys.argv[2])
    print(json.dumps(first_viterbi() if name == FIRST_VITERBI else measure(name, seed)))
