"""Expectations over alignments. Each is a sum of expected counts times weights."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice.checked import Checked, log_weights, with_log_weights
from jaxsp.lattice.inference import check_structure, jit_on_its_mesh, marginals, total_of
from jaxsp.lattice.structure import Structure
from jaxsp.lattice.totals import at_least_zero, inner_product, total


def entropy(lattice: Structure) -> Float[Array, ""]:
    """−Σ p log p over alignments, in nats; 0 if there is none.

    >>> import jax.numpy as jnp, jaxsp
    >>> lattice = jaxsp.Lattice.from_scores(jnp.zeros((1, 1)), jnp.zeros(1), jnp.zeros(1))
    >>> print(f"{jnp.exp(jaxsp.entropy(lattice)):.3f}")  # three paths, all alike
    3.000
    """
    return _entropy(check_structure(lattice))


def kl_divergence(p: Structure, q: Structure) -> Float[Array, ""]:
    """Σ p log(p / q) over alignments; inf if q forbids one that p allows, 0 if p has none.

    The two must have the same shape, band, states, and spans and targets of edits, but their
    weights may be made of different terms. If their lengths or marks differ, the result is NaN.
    Two structures of another kind must have the same shapes and options.
    """
    first, second = check_structure(p), check_structure(q)
    if type(first) is not type(second):
        raise ValueError("kl_divergence needs two of the same kind, such as two chains.")
    return _kl_divergence(first, second)


def expected_cost(lattice: Structure, costs: Float[ArrayLike, "..."]) -> Float[Array, ""]:
    """The mean total cost of a path, given a cost for each entry of `marginals`."""
    chances = marginals(lattice)
    shape, given = chances.shape, jnp.shape(costs)
    fits = len(given) == len(shape) and all(a in (1, b) for a, b in zip(given, shape, strict=True))
    if given and not fits:
        raise ValueError(f"costs should have shape {shape}, or 1 in place of a size, not {given}.")
    return inner_product([chances], [jnp.asarray(costs)])


def total_and_counts(checked: Any) -> tuple[Array, list[Array]]:
    """The log-partition, and the expected count of each of `log_weights`."""
    weights = varying_like(log_weights(checked), checked)
    return jax.value_and_grad(lambda w: total_of(with_log_weights(checked, w)))(weights)


@jit_on_its_mesh
def _entropy(checked: Any) -> Array:
    log_partition, counts = total_and_counts(checked)
    difference = log_partition - inner_product(counts, log_weights(checked))
    return jnp.where(log_partition == -np.inf, 0, at_least_zero(difference))


@jit_on_its_mesh
def _kl_divergence(p: Any, q: Any) -> Array:
    log_p, mean, same_paths = mean_score(p, q)
    log_q = total_of(q)
    divergence = jnp.where(log_q == -np.inf, np.inf, log_q - mean) - _entropy(p)
    return jnp.where(same_paths, jnp.where(log_p == -np.inf, 0, at_least_zero(divergence)), np.nan)


@functools.singledispatch
def mean_score(p: Any, q: Any) -> tuple[Array, Array, Array]:
    """p's log-partition, the mean of q's score under p, and whether both have the same paths."""
    if _form(p) != _form(q):
        raise ValueError(
            "kl_divergence needs two lattices with the same shape, band, states, dtype, and spans "
            "and targets of edits."
        )
    q = dataclasses.replace(q, transitions=q.allowed_transitions())
    # Add q's terms to p with zero weights. Their gradient is their expected count under p.
    zeros = varying_like([jnp.zeros_like(weight) for weight in log_weights(q)], (p, q))
    log_p, counts = jax.value_and_grad(lambda w: total(_times(p, with_log_weights(q, w))))(zeros)
    return log_p, inner_product(counts, log_weights(q)), _same_paths(p, q)


def _form(lattice: Checked) -> object:
    bare = [dataclasses.replace(edit, weights=(), sources=None) for edit in lattice.edits]
    sizes = lattice.shape, lattice.band, lattice.slanted, lattice.states, lattice.initial.dtype
    return jax.tree.structure(bare), sizes


def _same_paths(p: Checked, q: Checked) -> Bool[Array, ""]:
    same = [jnp.array_equal(p.lengths, q.lengths)]
    for a, b in zip(p.edits, q.edits, strict=True):
        for axis, (one, other) in enumerate([(a.x_span, b.x_span), (a.y_span, b.y_span)]):
            padding = jnp.arange(p.shape[axis] + 1) >= p.lengths[axis]
            same.append(jnp.all((one == other) | padding))
    return jnp.all(jnp.array(same))


def _times(p: Checked, q: Checked) -> Checked:
    """p with q's log-weights added to it."""
    edits = tuple(
        dataclasses.replace(a, weights=a.weights + b.weights)
        for a, b in zip(p.edits, q.edits, strict=True)
    )
    machine = {n: getattr(p, n) + getattr(q, n) for n in ("transitions", "initial", "final")}
    return dataclasses.replace(p, edits=edits, **machine)
