"""Compares a compiled kernel with the scan."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxsp
from jaxsp.lattice.checked import check, log_weights
from jaxsp.lattice.path_score import path_score
from jaxsp.lattice.totals import total
from tests.enumeration import random_lattice


def both_ways(function, example, monkeypatch, kernel="auto", truth=None):
    """The function compiled with a kernel, and with the scan. ``truth`` replaces it on the scan."""
    compiled = []
    for choice, chosen in [(kernel, function), ("scan", truth or function)]:
        monkeypatch.setenv("JAXSP_SWEEP", choice)
        # A new function each time, since JAX would reuse the program that it has for an old one.
        lowered = jax.jit(lambda *a, chosen=chosen: chosen(*a)).lower(*example)
        assert ("custom_call @jaxsp_" in lowered.as_text()) == (choice == kernel)
        compiled.append(lowered.compile())
    return compiled


def value_and_counts(best):
    def of(lattice):
        value, gradient = jax.value_and_grad(total, allow_int=True)(check(lattice), best=best)
        return value, log_weights(gradient)

    return jax.vmap(of)


def with_best_path(batch):
    """The totals and the scores along the best paths, and the totals' counts."""
    value, counts = value_and_counts(False)(batch)
    best = jax.vmap(lambda one: path_score(check(one), *jaxsp.viterbi(one)[1:]))(batch)
    return jnp.append(value, best), counts


def with_best_score(batch):
    """What `with_best_path` should give. It finds no path, so the scan compiles sooner."""
    value, counts = value_and_counts(False)(batch)
    best = jax.vmap(lambda one: total(check(one), best=True))(batch)
    return jnp.append(value, best), counts


def stacked(lattices):
    return jax.tree.map(lambda *arrays: np.stack(arrays), *lattices)


def batch_of(machine, seed, shape, size, **options):
    return stacked(random_lattice(machine, 100 * seed + k, shape, **options) for k in range(size))


def assert_agree(kernel, scan, batch, tolerance):
    (value, counts), (true_value, true_counts) = kernel(batch), scan(batch)
    size = max(np.abs(true_value[np.isfinite(true_value)]).max(), 1)
    np.testing.assert_allclose(value, true_value, 0, tolerance * size)
    for count, truth in zip(counts, true_counts, strict=True):
        np.testing.assert_allclose(count, truth, 1e-3, min(10 * tolerance * size, 1e9))
