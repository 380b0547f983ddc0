"""The log-partition function and the best score, with their derivatives.

The first derivative is the backward sweep's counts. Higher ones come from plain automatic
differentiation of both sweeps.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsp.lattice import semirings
from jaxsp.lattice.checked import Checked, log_weights
from jaxsp.lattice.counts import total_and_counts
from jaxsp.lattice.forward import Forward
from jaxsp.lattice.lanes import collecting_batch_axes, in_lanes


def _scan_value(best: bool, lattice: Checked) -> Array:
    if best:
        return Forward(lattice, semirings.MAX).run()
    return semirings.log_of_scaled(Forward(lattice, semirings.SUM).run())


def _scan_value_and_counts(best: bool, lattice: Checked) -> tuple[Array, list[Array]]:
    if best:
        return total_and_counts(Forward(lattice, semirings.MAX), semirings.split_to_best)
    total, counts = total_and_counts(Forward(lattice, semirings.SUM), semirings.split_in_proportion)
    return semirings.log_of_scaled(total), counts


def _dispatch(lattice: Checked, *, best: bool, counts: bool) -> Any:
    scan = functools.partial(_scan_value_and_counts if counts else _scan_value, best)
    return collecting_batch_axes(functools.partial(in_lanes, scan))(lattice)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(best: bool, lattice: Checked) -> Array:
    return _dispatch(lattice, best=best, counts=False)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value_and_counts(best: bool, lattice: Checked) -> tuple[Array, list[Array]]:
    return _dispatch(lattice, best=best, counts=True)


def inner_product(counts: list[Array], weights: list[Array]) -> Float[Array, ""]:
    """Counts times weights, where an unused weight adds nothing even if it is -inf or NaN."""
    products = [
        jnp.sum(count * jnp.where(count == 0, 0, weight))
        for count, weight in zip(counts, weights, strict=True)
    ]
    return functools.reduce(jnp.add, products)


@_value.defjvp
def _value_jvp(best: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, counts = _value_and_counts(best, *primals)
    return value, inner_product(counts, log_weights(tangents))


@_value_and_counts.defjvp
def _value_and_counts_jvp(best: bool, primals: Any, tangents: Any) -> Any:
    _, changes = jax.jvp(functools.partial(_scan_value_and_counts, best), primals, tangents)
    # Under vmap, JAX needs this rule's results laid out as the function's are; the scan's are not.
    return _value_and_counts(best, *primals), changes


@functools.partial(jax.jit, static_argnames="best")
def total(lattice: Checked, best: bool = False) -> Float[Array, ""]:
    """The log of the sum over alignments, or the best alignment's score."""
    return _value(best, lattice) + jnp.where(lattice.lengths_fit(), 0, jnp.nan)
