"""Sums over all alignments."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from jaxsp.lattice.checked import Checked, check
from jaxsp.lattice.devices import on_its_mesh
from jaxsp.lattice.forward import Forward
from jaxsp.lattice.semirings import Semiring, select
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.temperature import Temperature, at_temperature
from jaxsp.lattice.terms import Probe
from jaxsp.lattice.totals import total


def log_partition(lattice: Lattice, temperature: Temperature = 1.0) -> Float[Array, ""]:
    """T log Σ exp(score / T) over alignments; -inf if there is none. T = 0 gives the best score.

    Its gradient with respect to any log-weight is that weight's expected count. Lengths that do
    not fit the arrays raise ValueError, or give NaN where they are traced.
    """

    def soft(divided: Checked, by: Temperature) -> Array:
        value = total(divided)
        finite = jnp.isfinite(value)
        return jnp.where(finite, by * jnp.where(finite, value, 0), value)

    return at_temperature(check(lattice), temperature, soft, functools.partial(total, best=True))


def marginals(lattice: Lattice, temperature: Temperature = 1.0) -> Float[Array, "edits n+1 m+1"]:
    """The probability that the alignment has each edit ending at each cell. It is differentiable.

    >>> import jax.numpy as jnp, jaxsp
    >>> lattice = jaxsp.Lattice.from_scores(jnp.zeros((1, 1)), jnp.zeros(1), jnp.zeros(1))
    >>> print(f"{jaxsp.marginals(lattice)[0, 1, 1]:.3f}")  # one of three paths substitutes
    0.333
    """
    hard = functools.partial(_marginals, best=True)
    return at_temperature(check(lattice), temperature, lambda at, _: _marginals(at), hard)


def semiring_sum(lattice: Lattice, semiring: Semiring) -> PyTree:
    """The sum over alignments of the product of their lifted log-weights, in your own arithmetic.

    >>> import jax.numpy as jnp, jaxsp
    >>> counting = jaxsp.lattice.Semiring(lambda w: (w > -jnp.inf).astype(int), jnp.multiply, sum)
    >>> int(jaxsp.semiring_sum(jaxsp.Lattice.from_tokens([1, 2], [3, 4]), counting))
    13
    """
    return _semiring_sum(check(lattice), semiring=semiring)


@functools.partial(jax.jit, static_argnames="semiring")
@functools.partial(on_its_mesh, inferred=True)
def _semiring_sum(lattice: Checked, semiring: Semiring) -> PyTree:
    def spoiled(leaf: Array) -> Array:
        """A type without NaN gets the sum over no alignments."""
        floating = jnp.issubdtype(leaf.dtype, jnp.inexact)
        return jnp.full_like(leaf, jnp.nan) if floating else leaf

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
    counts = jax.grad(probed)(
        [jnp.zeros((n + 1, m + 1), lattice.initial.dtype)] * len(lattice.edits)
    )
    return jnp.where(lattice.lengths_fit(), jnp.stack(counts), jnp.nan)
