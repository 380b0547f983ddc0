"""Arrays of semiring values, and the arithmetic in which a structure writes its recurrence."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxsp._runtime.pytrees import pytree_dataclass
from jaxsp._runtime.varying import varying_like
from jaxsp.lattice.semirings import Semiring, Value, sum_first_axis


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class Values:
    """An array of a semiring's values. Count axes from the left: an algebra may add a last one."""

    arrays: Value

    def map(self, function: Callable[..., Array], *others: "Values") -> "Values":
        return jax.tree.map(function, self, *others)

    def __getitem__(self, index: Any) -> "Values":
        return self.map(lambda array: array[index])

    def size(self, axis: int) -> int:
        return jax.tree.leaves(self)[0].shape[axis]

    def swapaxes(self, first: int, second: int) -> "Values":
        return self.map(lambda array: array.swapaxes(first, second))

    def flattened(self, axis: int = 0) -> "Values":
        """Merges an axis with the next."""
        return self.map(lambda array: jax.lax.collapse(array, axis, axis + 2))

    def with_row(self, index: Any, row: "Values") -> "Values":
        update = functools.partial(jax.lax.dynamic_update_index_in_dim, index=index, axis=0)
        return self.map(update, row)


def concatenate(parts: Sequence[Values], axis: int = 0) -> Values:
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays, axis), *parts)


def where(condition: Bool[Array, "..."], chosen: Values, other: Values) -> Values:
    """The condition applies to the leading axes."""

    def select(a: Array, b: Array) -> Array:
        trailing = range(jnp.ndim(condition), max(a.ndim, b.ndim))
        return jnp.where(jnp.expand_dims(condition, tuple(trailing)), a, b)

    return chosen.map(select, other)


class Algebra:
    """Arithmetic in a semiring. Operands must have the same number of axes.

    ``inputs`` is all that a recurrence reads, with an array of log-weights first.
    """

    def __init__(self, semiring: Semiring, inputs: Any) -> None:
        self.semiring, self.inputs = semiring, inputs
        self.dtype = jax.tree.leaves(inputs)[0].dtype

    def lift(self, log_weights: Array) -> Values:
        return Values(self.semiring.lift(log_weights))

    def zeros(self, *shape: int) -> Values:
        return self.lift(jnp.full(shape, -np.inf, self.dtype))

    def ones(self, *shape: int) -> Values:
        return self.lift(jnp.zeros(shape, self.dtype))

    def times(self, a: Values, b: Values) -> Values:
        return Values(self.semiring.times(a.arrays, b.arrays))

    def weigh(self, values: Values, weights: Values) -> Values:
        """`times`, where each of the weights is one lifted log-weight and not a sum."""
        return self.times(values, weights)

    def sum(self, terms: Values) -> Values:
        """Sums over the first axis."""
        return Values(sum_first_axis(self.semiring, terms.arrays))

    def through(self, vector: Values, weights: Values) -> Values:
        """A vector times a matrix of lifted log-weights. A path may use only one of the results."""
        return self.sum(self.weigh(vector[:, None], weights))

    def scan(self, step: Callable, carry: Any, entries: Any, recompute: bool = False) -> Any:
        """``lax.scan``. ``recompute`` asks that a backward pass not store each step's terms."""
        return jax.lax.scan(step, varying_like(carry, self.inputs), entries)
