"""A temperature T divides every log-weight. At zero, only the best alignment is left."""

import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxsp.lattice.checked import log_weights, with_log_weights

Temperature = Float[ArrayLike, ""]


def check_temperature(value: Temperature, name: str = "temperature") -> None:
    if jnp.ndim(value):
        raise ValueError(f"{name} must be one number. Use jax.vmap for several.")
    if not isinstance(value, jax.core.Tracer) and not np.asarray(value) >= 0:
        raise ValueError(f"{name} must be at least 0, but is {value}.")


def at_temperature(
    checked: Any,
    temperature: Temperature,
    soft: Callable[[Any, Temperature], Any],
    hard: Callable[[Any], Any],
) -> Any:
    """Calls ``soft`` with the structure divided by T, and with T. At T = 0 it calls ``hard``."""
    check_temperature(temperature)
    if isinstance(temperature, numbers.Real) and temperature in (0, 1):
        return soft(checked, 1) if temperature else hard(checked)
    given = jnp.asarray(temperature, log_weights(checked)[0].dtype)
    positive = jnp.where(given == 0, 1, jnp.where(given < 0, jnp.nan, given))

    def divided(weight: Array) -> Array:
        # Dividing -inf or padding would make the gradient with respect to T NaN.
        finite = jnp.isfinite(weight)
        return jnp.where(finite, jnp.where(finite, weight, 0) / positive, weight)

    result = soft(with_log_weights(checked, map(divided, log_weights(checked))), positive)
    if isinstance(temperature, numbers.Real):
        return result
    return jax.tree.map(lambda a, b: jnp.where(given == 0, a, b), hard(checked), result)
