"""Expectations over alignments. Each is a sum of expected counts times weights."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice.checked import Checked, check, log_weights, with_log_weights
from jaxsp.lattice.dispatch.devices import on_its_mesh
from jaxsp.lattice.inference import checked_with_total, marginals
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.totals import inner_product, total
from jaxsp.structures.chain import Chain, chain_total, check_chain


def entropy(lattice: Lattice | Chain) -> Float[Array, ""]:
    """−Σ p log p over alignments, in nats; 0 if there is none.

    >>> import jax.numpy as jnp, jaxsp
    >>> lattice = jaxsp.Lattice.from_scores(jnp.zeros((1, 1)), jnp.zeros(1), jnp.zeros(1))
    >>> print(f"{jnp.exp(jaxsp.entropy(lattice)):.3f}")  # three paths, all alike
    3.000
    """
    return _entropy(checked_with_total(lattice)[0])


def kl_divergence(p: Lattice | Chain, q: Lattice | Chain) -> Float[Array, ""]:
    """Σ p log(p / q) over alignments; inf if q forbids one that p allows, 0 if p has none.

    The two must have the same shape, band, states, and spans and targets of edits, but their
    weights may be made of different terms. If their lengths or marks differ, the result is NaN.
    Two chains must have emissions of the same shape.
    """
    if isinstance(p, Chain) or isinstance(q, Chain):
        if not (isinstance(p, Chain) and isinstance(q, Chain)) or np.shape(p.emissions) != np.shape(
            q.emissions
        ):
            raise ValueError("kl_divergence needs two chains with emissions of the same shape.")
        return _kl_of_chains(check_chain(p), check_chain(q))
    first, second = check(p), check(q)
    if _form(first) != _form(second):
        raise ValueError(
            "kl_divergence needs two lattices with the same shape, band, states, dtype, and spans "
            "and targets of edits."
        )
    return _kl_divergence(first, second)


def expected_cost(lattice: Lattice | Chain, costs: Float[ArrayLike, "..."]) -> Float[Array, ""]:
    """The mean total cost of a path, given a cost for each entry of `marginals`."""
    chances = marginals(lattice)
    shape = chances.shape
    given = jnp.shape(costs)
    if given and (
        len(given) != len(shape) or any(a not in (1, b) for a, b in zip(given, shape, strict=True))
    ):
        raise ValueError(f"costs should have shape {shape}, or 1 in place of a size, not {given}.")
    return inner_product([chances], [jnp.asarray(costs)])


def _total_and_counts(lattice: Any) -> tuple[Array, list[Array]]:
    total_of: Any = chain_total if isinstance(lattice, Chain) else total
    weights = varying_like(log_weights(lattice), lattice)
    return jax.value_and_grad(lambda w: total_of(with_log_weights(lattice, w)))(weights)


@jax.jit
@on_its_mesh
def _entropy(lattice: Checked | Chain) -> Array:
    log_partition, counts = _total_and_counts(lattice)
    difference = log_partition - inner_product(counts, log_weights(lattice))
    return jnp.where(log_partition == -np.inf, 0, difference)


def _divergence(p: Any, log_p: Array, log_q: Array, mean: Array, comparable: Array) -> Array:
    """From the mean of q's score under p."""
    divergence = jnp.where(log_q == -np.inf, np.inf, log_q - mean) - _entropy(p)
    return jnp.where(comparable, jnp.where(log_p == -np.inf, 0, divergence), np.nan)


@jax.jit
@on_its_mesh
def _kl_of_chains(p: Chain, q: Chain) -> Array:
    transitions, q_transitions = jnp.broadcast_arrays(p.transitions, q.transitions)
    log_p, counts = _total_and_counts(dataclasses.replace(p, transitions=transitions))
    mean = inner_product(counts, [q.emissions, q_transitions])
    return _divergence(
        p, log_p, chain_total(q), mean, jnp.equal(*map(jnp.asarray, (p.length, q.length)))
    )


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


@jax.jit
@on_its_mesh
def _kl_divergence(p: Checked, q: Checked) -> Array:
    q = dataclasses.replace(q, transitions=q.allowed_transitions())
    # The slope at zero along q's weights is the mean of q's score under p.
    zeros = varying_like([jnp.zeros_like(weight) for weight in log_weights(q)], (p, q))
    log_p, counts = jax.value_and_grad(lambda w: total(_times(p, with_log_weights(q, w))))(zeros)
    return _divergence(p, log_p, total(q), inner_product(counts, log_weights(q)), _same_paths(p, q))
