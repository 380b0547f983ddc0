"""Sums over all the alignments of a lattice, or all the taggings of a chain."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice.checked import Checked, check
from jaxsp.lattice.dispatch.devices import on_its_mesh
from jaxsp.lattice.scan.forward import Forward
from jaxsp.lattice.semirings import Semiring, select
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.temperature import Temperature, at_temperature
from jaxsp.lattice.terms import Probe
from jaxsp.lattice.totals import total
from jaxsp.structures.chain import (
    Chain,
    ChainSweep,
    chain_marginals,
    chain_total,
    check_chain,
    or_nan,
)


def checked_with_total(lattice: Lattice | Chain) -> tuple[Any, Callable[..., Array]]:
    """The structure in its checked form, and the function that sums over it."""
    return (
        (check_chain(lattice), chain_total)
        if isinstance(lattice, Chain)
        else (check(lattice), total)
    )


def log_partition(lattice: Lattice | Chain, temperature: Temperature = 1.0) -> Float[Array, ""]:
    """T log Σ exp(score / T) over alignments; -inf if there is none. T = 0 gives the best score.

    Its gradient with respect to any log-weight is that weight's expected count. Lengths that do
    not fit the arrays raise ValueError, or give NaN where they are traced.
    """

    checked, total_of = checked_with_total(lattice)

    def soft(divided: Any, by: Temperature) -> Array:
        value = total_of(divided)
        finite = jnp.isfinite(value)
        return jnp.where(finite, by * jnp.where(finite, value, 0), value)

    return at_temperature(checked, temperature, soft, functools.partial(total_of, best=True))


def marginals(
    lattice: Lattice | Chain, temperature: Temperature = 1.0
) -> Float[Array, "edits n+1 m+1"] | Float[Array, "n states"]:
    """The probability that the alignment has each edit ending at each cell. It is differentiable.

    For a chain, it is the probability of each tag at each position.

    >>> import jax.numpy as jnp, jaxsp
    >>> lattice = jaxsp.Lattice.from_scores(jnp.zeros((1, 1)), jnp.zeros(1), jnp.zeros(1))
    >>> print(f"{jaxsp.marginals(lattice)[0, 1, 1]:.3f}")  # one of three paths substitutes
    0.333
    """
    of: Any = chain_marginals if isinstance(lattice, Chain) else _marginals
    checked, hard = checked_with_total(lattice)[0], functools.partial(of, best=True)
    return at_temperature(checked, temperature, lambda at, _: of(at), hard)


def semiring_sum(lattice: Lattice | Chain, semiring: Semiring) -> PyTree:
    """The sum over alignments of the product of their lifted log-weights, in your own arithmetic.

    >>> import jax.numpy as jnp, jaxsp
    >>> counting = jaxsp.lattice.Semiring(lambda w: (w > -jnp.inf).astype(int), jnp.multiply, sum)
    >>> int(jaxsp.semiring_sum(jaxsp.Lattice.from_tokens([1, 2], [3, 4]), counting))
    13
    """
    return _semiring_sum(checked_with_total(lattice)[0], semiring=semiring)


@functools.partial(jax.jit, static_argnames="semiring")
@functools.partial(on_its_mesh, inferred=True)
def _semiring_sum(lattice: Checked | Chain, semiring: Semiring) -> PyTree:
    def spoiled(leaf: Array) -> Array:
        """A type without NaN gets the sum over no alignments."""
        floating = jnp.issubdtype(leaf.dtype, jnp.inexact)
        return jnp.full_like(leaf, jnp.nan) if floating else leaf

    if isinstance(lattice, Chain):
        sweep, fits = ChainSweep(lattice, semiring), ~jnp.isnan(or_nan(lattice, jnp.zeros(())))
        zero = semiring.lift(jnp.array(-jnp.inf, lattice.emissions.dtype))
        return select(fits, sweep.total(sweep.forward()[0]), jax.tree.map(spoiled, zero))
    forward = Forward(lattice, semiring)
    return select(lattice.lengths_fit(), forward.run(), jax.tree.map(spoiled, forward.zero))


@functools.partial(jax.jit, static_argnames="best")
@on_its_mesh
def _marginals(lattice: Checked, best: bool = False) -> Float[Array, "edits n+1 m+1"]:
    def probed(probes: list[Array]) -> Array:
        edits = tuple(
            dataclasses.replace(edit, weights=(*edit.weights, Probe.dense(probe)))
            for edit, probe in zip(lattice.edits, probes, strict=True)
        )
        return total(dataclasses.replace(lattice, edits=edits), best=best)

    n, m = lattice.shape
    zeros = [jnp.zeros((n + 1, m + 1), lattice.initial.dtype)] * len(lattice.edits)
    counts = jax.grad(probed)(varying_like(zeros, lattice))
    return jnp.where(lattice.lengths_fit(), jnp.stack(counts), jnp.nan)
