"""The log-partition function and the best score, with their derivatives.

The first derivative is the backward sweep's counts. Higher ones come from plain automatic
differentiation of both sweeps.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from jaxsp.lattice import semirings
from jaxsp.lattice.batching import on_whole_batch
from jaxsp.lattice.checked import Checked, log_weights
from jaxsp.lattice.counts import total_and_counts
from jaxsp.lattice.forward import Forward
from jaxsp.lattice.kernel.call import call_kernel, kernel_for
from jaxsp.lattice.lanes import in_lanes

Wanted = tuple[bool, ...]  # for each of `log_weights`, whether its counts are needed


def _scan(best: bool, wanted: Wanted, lattice: Checked) -> list[Array]:
    """The total, and then the wanted counts."""
    forward = Forward(lattice, semirings.MAX if best else semirings.SUM)
    if any(wanted):
        split = semirings.split_to_best if best else semirings.split_in_proportion
        value, counts = total_and_counts(forward, split)
    else:
        value, counts = forward.run(), []
    return [value if best else semirings.log_of_scaled(value), *itertools.compress(counts, wanted)]


def _sweep(best: bool, wanted: Wanted, lattice: Checked) -> list[Array]:
    """`_scan`, by the fastest means."""
    form = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), lattice)

    def sweep(batch: Checked, results: list[Any], on_cpu: bool) -> list[Array]:
        if on_cpu and (kernel := kernel_for(form, best, wanted)):
            return call_kernel(kernel, batch, results)
        return in_lanes(functools.partial(_scan, best, wanted), batch, on_cpu=on_cpu)

    value = jax.ShapeDtypeStruct((), form.initial.dtype)
    return on_whole_batch(sweep, lattice, [value, *itertools.compress(log_weights(form), wanted)])


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(best: bool, lattice: Checked) -> Array:
    return _sweep(best, (), lattice)[0]


_value_and_counts = jax.custom_jvp(_sweep, nondiff_argnums=(0, 1))


def inner_product(counts: list[Array], weights: list[Array]) -> Float[Array, ""]:
    """Counts times weights, where an unused weight adds nothing even if it is -inf or NaN."""
    products = [
        jnp.sum(count * jnp.where(count == 0, 0, weight))
        for count, weight in zip(counts, weights, strict=True)
    ]
    return functools.reduce(jnp.add, products)


@functools.partial(_value.defjvp, symbolic_zeros=True)
def _value_jvp(best: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    changes = log_weights(tangents)
    wanted = tuple(not isinstance(change, SymbolicZero) for change in changes)
    value, *counts = _value_and_counts(best, wanted, *primals)
    changes = list(itertools.compress(changes, wanted))
    return value, inner_product(counts, changes) if counts else jnp.zeros_like(value)


@_value_and_counts.defjvp
def _value_and_counts_jvp(best: bool, wanted: Wanted, primals: Any, tangents: Any) -> Any:
    _, changes = jax.jvp(functools.partial(_scan, best, wanted), primals, tangents)
    # Under vmap, JAX needs this rule's results laid out as the function's are; the scan's are not.
    return _value_and_counts(best, wanted, *primals), changes


@functools.partial(jax.jit, static_argnames="best")
def total(lattice: Checked, best: bool = False) -> Float[Array, ""]:
    """The log of the sum over alignments, or the best alignment's score."""
    return _value(best, lattice) + jnp.where(lattice.lengths_fit(), 0, jnp.nan)
