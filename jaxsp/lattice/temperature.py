"""A temperature T divides every log-weight. At zero, only the best alignment is left."""

import numbers
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxsp.lattice.checked import log_weights, with_log_weights

Temperature = Float[ArrayLike, ""]
Structure = TypeVar("Structure")  # a checked lattice or chain


def at_temperature(
    lattice: Structure,
    temperature: Temperature,
    soft: Callable[[Structure, Temperature], Any],
    hard: Callable[[Structure], Any],
) -> Any:
    """``soft(divided lattice, T)``, or ``hard(lattice)`` where T is zero."""
    if jnp.ndim(temperature):
        raise ValueError("temperature must be one number. Use jax.vmap for several.")
    if not isinstance(temperature, jax.core.Tracer) and not temperature >= 0:  # type: ignore[operator]
        raise ValueError(f"temperature must be at least 0, but is {temperature}.")
    if isinstance(temperature, numbers.Real) and temperature in (0, 1):
        return soft(lattice, 1) if temperature else hard(lattice)
    given = jnp.asarray(temperature, log_weights(lattice)[0].dtype)
    positive = jnp.where(given == 0, 1, jnp.where(given < 0, jnp.nan, given))

    def divided(weight: Array) -> Array:
        # Dividing -inf or padding would make the gradient with respect to T NaN.
        finite = jnp.isfinite(weight)
        return jnp.where(finite, jnp.where(finite, weight, 0) / positive, weight)

    result = soft(with_log_weights(lattice, map(divided, log_weights(lattice))), positive)
    if isinstance(temperature, numbers.Real):
        return result
    return jax.tree.map(lambda a, b: jnp.where(given == 0, a, b), hard(lattice), result)
