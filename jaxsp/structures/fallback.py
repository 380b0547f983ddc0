"""Runs a slow computation only when some example of the batch needs it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, PyTree


@custom_vmap
def any_in_batch(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """One answer for all that ``vmap`` maps, so that a ``cond`` on it runs only one branch."""
    return flag


@any_in_batch.def_vmap
def _any_along_axis(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return any_in_batch(jnp.any(flags)), False


def first_exact(functions: Sequence[Callable], chart: PyTree) -> Any:
    """The total and counts from the first function that gives no NaN total in the batch."""
    quick, *others = functions
    if not others:
        return quick(chart)
    return _with_choice(quick, functools.partial(first_exact, others), chart)[0]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _with_choice(quick: Callable, exact: Callable, chart: PyTree) -> Any:
    result = quick(chart)
    failed = any_in_batch(jnp.isnan(result[0]))
    return jax.lax.cond(failed, lambda: exact(chart), lambda: result), failed


@_with_choice.defjvp
def _with_choice_jvp(quick: Callable, exact: Callable, primals: Any, tangents: Any) -> Any:
    """Differentiates only the function that was chosen, since the other may hold NaN."""
    result, failed = _with_choice(quick, exact, *primals)

    def change_of(function: Callable) -> Callable:
        # Without the checkpoint, reverse mode would store both branches' intermediate arrays.
        return lambda: jax.jvp(jax.checkpoint(function), primals, tangents)[1]

    change = jax.lax.cond(failed, change_of(exact), change_of(quick))
    return (result, failed), (change, jax.custom_derivatives.zero_from_primal(failed))
