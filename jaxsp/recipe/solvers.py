"""Exact searches by SciPy's solvers. They run on the host, but work under ``jit`` and ``vmap``.

A solver cannot take an arbitrary cost. For `hinge_loss`, the cost must be a sum over the output's
entries, as Hamming's is.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from jaxsp.recipe.integers import best_integers
from jaxsp.recipe.searches import Cost, Search, dynamic_program

Weights = Callable[[PyTree, PyTree], Float[Array, "..."]]  # (params, x)


def _on_host(solve: Callable[..., np.ndarray], size: int, *arrays: Any) -> Int[Array, " size"]:
    """Only JAX's arrays pass through the callback, which would round the others to float32."""

    def call(*passed: Any) -> np.ndarray:
        own = (
            array if sent is None else sent for array, sent in zip(constants, passed, strict=True)
        )
        return solve(*map(np.asarray, own)).astype(np.int32)

    sent = [array if isinstance(array, jax.Array) else None for array in arrays]
    constants = [None if isinstance(array, jax.Array) else array for array in arrays]
    if not any(isinstance(array, jax.core.Tracer) for array in sent):
        return jnp.asarray(call(*sent))
    shape = jax.ShapeDtypeStruct((size,), np.int32)
    return jax.pure_callback(call, shape, *jax.lax.stop_gradient(sent), vmap_method="sequential")


def _as_array(given: Any) -> Any:
    """A NumPy array, unless any of it is JAX's."""
    has_jax = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(given))
    return jnp.asarray(given) if has_jax else np.asarray(given)


def _costs_of_changes(cost: Cost, y: Array, values: int) -> Float[Array, "entries values"]:
    """The cost of giving one entry of the true output each value."""

    def changed(entry: Array, value: Array) -> Array:
        return cost(y, y.at[entry].set(value.astype(y.dtype)))

    return jax.vmap(jax.vmap(changed, (None, 0)), (0, None))(jnp.arange(len(y)), jnp.arange(values))


def assignment(scores: Weights) -> Search:
    """Gives each row a different column, so that their scores have the largest sum.

    ``scores(params, x)`` is a matrix with at least as many columns as rows. An entry of -inf is
    forbidden. An output is each row's column.

    >>> import jax.numpy as jnp
    >>> search = assignment(lambda params, x: x)
    >>> search.predict(None, jnp.array([[5.0, 4], [3, 0]])).tolist()
    [1, 0]
    """
    from scipy.optimize import linear_sum_assignment

    def solve(matrix: Array) -> Array:
        if matrix.ndim != 2 or matrix.shape[0] > matrix.shape[1]:
            raise ValueError(
                f"An assignment needs a matrix with no more rows than columns, not {matrix.shape}."
            )
        return _on_host(
            lambda array: linear_sum_assignment(array.astype(float), maximize=True)[1],
            len(matrix),
            matrix,
        )

    def score(params: PyTree, x: PyTree, y: Array) -> Array:
        return jnp.sum(jnp.asarray(scores(params, x))[jnp.arange(len(y)), y])

    def most_violating(params: PyTree, x: PyTree, y: Array, cost: Cost) -> Array:
        matrix = scores(params, x)
        return solve(matrix + _costs_of_changes(cost, jnp.asarray(y), matrix.shape[-1]))

    return dynamic_program(score, lambda *a: solve(scores(*a)), most_violating=most_violating)


def integer_program(weights: Weights, constraints: Any, largest: int = 1) -> Search:
    """Finds the integers y, from 0 to ``largest``, with the highest ``weights(params, x) @ y``.

    Args:
        weights: ``weights(params, x)`` has one entry for each variable.
        constraints: ``(matrix, lower, upper)``, for ``lower <= matrix @ y <= upper``; or a function
            of x that gives them. If no y meets them, the search raises an error. Python and
            NumPy numbers keep all their digits. A fraction may be out by its type's rounding.
        largest: With more than 1, a cost for `hinge_loss` must be linear in the output.

    >>> import jax.numpy as jnp
    >>> knapsack = integer_program(lambda params, x: x, ([[3, 2, 2]], 0, 4))
    >>> knapsack.predict(None, jnp.array([5.0, 3, 3])).tolist()
    [0, 1, 1]
    """

    def solve(gains: Any, x: PyTree) -> Array:
        given = constraints(x) if callable(constraints) else constraints
        gains, matrix, lower, upper = map(_as_array, (gains, *given))
        if gains.ndim != 1 or matrix.shape[1:] != gains.shape:
            raise ValueError(
                f"Constraints of shape {matrix.shape} do not fit weights of shape {gains.shape}."
            )
        on_host = functools.partial(best_integers, largest=largest)
        return _on_host(on_host, len(gains), gains, matrix, lower, upper)

    def most_violating(params: PyTree, x: PyTree, y: Array, cost: Cost) -> Array:
        at_zero, at_one = _costs_of_changes(cost, jnp.asarray(y), 2).T
        return solve(weights(params, x) + at_one - at_zero, x)

    return dynamic_program(
        lambda params, x, y: jnp.sum(weights(params, x) * y),
        lambda params, x: solve(weights(params, x), x),
        most_violating=most_violating,
    )
