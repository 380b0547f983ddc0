"""The time and memory of jitted calls on lattices. As a script, it takes CASE SEED."""

import functools
import json
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import jaxsp
from experiments.benchmarks.speed_cases import SMALL_CRF, encoded_pairs, make_pairs
from experiments.support import timing
from jaxsp import Lattice, recipe

# A function to jit, and its arguments.
Case = Callable[[np.random.Generator], tuple[Callable, tuple]]


def _dense(scores: jax.Array) -> Lattice:
    return Lattice.from_scores(scores, -jnp.ones(scores.shape[0]), -jnp.ones(scores.shape[1]))


def _shared_table(rng: np.random.Generator, dense: bool) -> tuple[Callable, tuple]:
    def one(table: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        lattice = _dense(table[x[:, None], y]) if dense else Lattice.from_tokens(x, y, table)
        return jaxsp.log_partition(lattice)

    gradient = jax.grad(lambda *arrays: jax.vmap(one, (None, 0, 0))(*arrays).sum())
    return gradient, (rng.normal(size=(500, 500)), *rng.integers(500, size=(2, 256, 20)))


def _on_scores(function: Callable[[jax.Array], object], *shape: int) -> Case:
    return lambda rng: (jax.vmap(function), (rng.normal(size=shape),))


def _through_marginals(scores: jax.Array) -> jax.Array:
    """The soft alignment as a layer, under a loss that is not linear in it."""
    return jnp.sum(jaxsp.marginals(_dense(scores))[0] ** 2)


def _long_pair(rng: np.random.Generator, length: int, band: int | None) -> tuple[Callable, tuple]:
    def value(table: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        return jaxsp.log_partition(Lattice.from_tokens(x, y, table, gap_open=-2.0, band=band))

    return jax.grad(value), (rng.normal(size=(26, 26)), *rng.integers(26, size=(2, length)))


def _training_step(rng: np.random.Generator, viterbi: bool) -> tuple[Callable, tuple]:
    search = recipe.enumeration(functools.partial(SMALL_CRF.score, viterbi=viterbi), np.arange(2))
    loss = jax.vmap(recipe.log_loss(search), (None, 0, 0))
    data = encoded_pairs(make_pairs("24", 8192, 0)), rng.integers(2, size=8192)
    return jax.grad(lambda *arrays: loss(*arrays).sum()), (SMALL_CRF.init(), *data)


def _bootstrap(rng: np.random.Generator) -> tuple[Callable, tuple]:
    loss = recipe.log_loss(recipe.enumeration(SMALL_CRF.score, np.arange(2)))
    pairs, labels = encoded_pairs(make_pairs("8", 200, 0)), (np.arange(200) % 10 == 0).astype(int)

    def fit(weights: jax.Array) -> recipe.Result:
        data = recipe.Examples(pairs, labels, weights)
        objective = recipe.Objective(loss, data, recipe.gaussian_prior(1.0))
        return recipe.lbfgs(50)(objective, SMALL_CRF.init())

    return jax.vmap(fit), (rng.poisson(1.0, (100, 200)).astype(float),)


_gradient = jax.grad(lambda scores: jaxsp.log_partition(_dense(scores)))
CASES: dict[str, Case] = {
    "gradient of a shared 500 x 500 table, 256 pairs of 20": functools.partial(
        _shared_table, dense=False
    ),
    "the same, by way of dense scores": functools.partial(_shared_table, dense=True),
    "gradient of log_partition, 32 x 500 x 500": _on_scores(_gradient, 32, 500, 500),
    "gradient through marginals, 32 x 500 x 500": _on_scores(
        jax.grad(_through_marginals), 32, 500, 500
    ),
    "gradient of log_partition, 256 x 50 x 50": _on_scores(_gradient, 256, 50, 50),
    "gradient through marginals, 256 x 50 x 50": _on_scores(
        jax.grad(_through_marginals), 256, 50, 50
    ),
    "best paths, 256 x 50 x 50": _on_scores(
        lambda scores: jaxsp.viterbi(_dense(scores)), 256, 50, 50
    ),
    "samples, 256 x 50 x 50": _on_scores(
        lambda scores: jaxsp.sample(_dense(scores), jax.random.key(0)), 256, 50, 50
    ),
    "gradient of one pair of 5,000, affine gaps": functools.partial(
        _long_pair, length=5000, band=None
    ),
    "the same at 50,000, in a band of 50": functools.partial(_long_pair, length=50_000, band=50),
    "training step, 8,192 pairs of 24": functools.partial(_training_step, viterbi=False),
    "the same, by Viterbi": functools.partial(_training_step, viterbi=True),
    "100 bootstrap fits, 200 pairs of 8": _bootstrap,
}


def measure(name: str, seed: int) -> dict[str, float]:
    function, arguments = CASES[name](np.random.default_rng(seed))
    arguments = jax.device_put(arguments)
    start = time.perf_counter()
    compiled = jax.jit(function).lower(*arguments).compile()
    compiling = time.perf_counter() - start
    times = timing.repeated_times(lambda: jax.block_until_ready(compiled(*arguments)), 1, 2.0, 100)
    return {
        "milliseconds": 1e3 * float(np.median(times[1:] or times)),
        "compiling": compiling,
        "planned": compiled.memory_analysis().temp_size_in_bytes / 2**20,
        "peak": timing.peak_megabytes(),
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
