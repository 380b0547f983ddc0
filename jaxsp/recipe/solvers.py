"""Exact searches by SciPy's solvers. They run on the host, but work under ``jit`` and ``vmap``.

A solver cannot take an arbitrary cost. For `hinge_loss`, the cost must be a sum over the output's
entries, as Hamming's is.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from jaxsp.recipe.searches import Cost, Search, dynamic_program

Weights = Callable[[PyTree, PyTree], Float[Array, "..."]]  # (params, x)


def _on_host(solve: Callable[..., np.ndarray], size: int, *arrays: Any) -> Int[Array, " size"]:
    def call(*given: Any) -> np.ndarray:
        return solve(*(np.asarray(array, float) for array in given)).astype(np.int32)

    shape, arrays = jax.ShapeDtypeStruct((size,), np.int32), jax.lax.stop_gradient(arrays)
    return jax.pure_callback(call, shape, *arrays, vmap_method="sequential")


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
            lambda array: linear_sum_assignment(array, maximize=True)[1], len(matrix), matrix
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
            of x that gives them. If no y meets them, the search raises an error.
        largest: With more than 1, a cost for `hinge_loss` must be linear in the output.

    >>> import jax.numpy as jnp
    >>> knapsack = integer_program(lambda params, x: x, ([[3, 2, 2]], 0, 4))
    >>> knapsack.predict(None, jnp.array([5.0, 3, 3])).tolist()
    [0, 1, 1]
    """
    from scipy.optimize import milp

    def on_host(gains: np.ndarray, *limits: np.ndarray) -> np.ndarray:
        exact = {"mip_rel_gap": 0}
        found = milp(-gains, integrality=1, bounds=(0, largest), constraints=limits, options=exact)
        if not found.success:
            raise ValueError(f"The integer program has no solution: {found.message}")
        return np.round(found.x)

    def solve(gains: Array, x: PyTree) -> Array:
        matrix, lower, upper = constraints(x) if callable(constraints) else constraints
        matrix = jnp.asarray(matrix)
        if gains.ndim != 1 or matrix.shape[1:] != gains.shape:
            raise ValueError(
                f"Constraints of shape {matrix.shape} do not fit weights of shape {gains.shape}."
            )
        return _on_host(on_host, len(gains), gains, matrix, jnp.asarray(lower), jnp.asarray(upper))

    def most_violating(params: PyTree, x: PyTree, y: Array, cost: Cost) -> Array:
        at_zero, at_one = _costs_of_changes(cost, jnp.asarray(y), 2).T
        return solve(weights(params, x) + at_one - at_zero, x)

    return dynamic_program(
        lambda params, x, y: jnp.sum(weights(params, x) * y),
        lambda params, x: solve(weights(params, x), x),
        most_violating=most_violating,
    )
