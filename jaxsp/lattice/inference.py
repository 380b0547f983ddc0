"""Sums over all the alignments of a lattice, or all the paths of another structure."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice.checked import Checked, check, log_weights
from jaxsp.lattice.dispatch.devices import on_its_mesh
from jaxsp.lattice.scan.forward import Forward
from jaxsp.lattice.semirings import Semiring, select
from jaxsp.lattice.structure import Structure
from jaxsp.lattice.temperature import Temperature, at_temperature
from jaxsp.lattice.terms import Probe
from jaxsp.lattice.totals import total

# Each function that dispatches has the lattice as its default. Other structures register theirs.
check_structure: Any = functools.singledispatch(check)
total_of: Any = functools.singledispatch(total)


def jit_on_its_mesh(function: Callable[..., Any], inferred: bool = False) -> Callable[..., Any]:
    """``jax.jit`` around `on_its_mesh`. The function's keyword-only arguments are static."""
    static = inspect.getfullargspec(function).kwonlyargs
    return jax.jit(on_its_mesh(function, inferred), static_argnames=static)


def log_partition(lattice: Structure, temperature: Temperature = 1.0) -> Float[Array, ""]:
    """T log Σ exp(score / T) over alignments; -inf if there is none. T = 0 gives the best score.

    Its gradient with respect to any log-weight is that weight's expected count. Lengths that do
    not fit the arrays raise ValueError, or give NaN where they are traced.
    """

    def soft(divided: Any, by: Temperature) -> Array:
        value = total_of(divided)
        finite = jnp.isfinite(value)
        return jnp.where(finite, by * jnp.where(finite, value, 0), value)

    hard = functools.partial(total_of, best=True)
    return at_temperature(check_structure(lattice), temperature, soft, hard)


def marginals(
    lattice: Structure, temperature: Temperature = 1.0
) -> Float[Array, "edits n+1 m+1"] | Float[Array, "n states"]:
    """The probability that the alignment has each edit ending at each cell. It is differentiable.

    For another structure, it is the probability of each part: a tag, segment, span or arc.

    >>> import jax.numpy as jnp, jaxsp
    >>> lattice = jaxsp.Lattice.from_scores(jnp.zeros((1, 1)), jnp.zeros(1), jnp.zeros(1))
    >>> print(f"{jaxsp.marginals(lattice)[0, 1, 1]:.3f}")  # one of three paths substitutes
    0.333
    """
    checked, hard = check_structure(lattice), functools.partial(marginals_of, best=True)
    return at_temperature(checked, temperature, lambda divided, _: marginals_of(divided), hard)


def semiring_sum(lattice: Structure, semiring: Semiring) -> PyTree:
    """The sum over alignments of the product of their lifted log-weights, in a custom semiring.

    >>> import jax.numpy as jnp, jaxsp
    >>> counting = jaxsp.lattice.Semiring(lambda w: (w > -jnp.inf).astype(int), jnp.multiply, sum)
    >>> int(jaxsp.semiring_sum(jaxsp.Lattice.from_tokens([1, 2], [3, 4]), counting))
    13
    """
    return _semiring_sum(check_structure(lattice), semiring=semiring)


@functools.partial(jit_on_its_mesh, inferred=True)
def _semiring_sum(checked: Any, *, semiring: Semiring) -> PyTree:
    def nan_if_floating(leaf: Array) -> Array:
        floating = jnp.issubdtype(leaf.dtype, jnp.inexact)
        return jnp.full_like(leaf, jnp.nan) if floating else leaf

    # Lengths that do not fit give NaN. A type that has no NaN gets the semiring's zero.
    zero = semiring.lift(jnp.array(-jnp.inf, log_weights(checked)[0].dtype))
    invalid = jax.tree.map(nan_if_floating, zero)
    return select(checked.lengths_fit(), sum_of(checked, semiring), invalid)


@functools.singledispatch
def sum_of(lattice: Any, semiring: Semiring) -> PyTree:
    return Forward(lattice, semiring).run()


@functools.singledispatch
@jit_on_its_mesh
def marginals_of(lattice: Checked, *, best: bool = False) -> Float[Array, "edits n+1 m+1"]:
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
