"""Checks of the arguments that several structures share. Each raises ValueError with the cause."""

from collections.abc import Sequence, Set
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxsp.lattice.checked import float_type
from jaxsp.lattice.restrictions import check_known


def as_log_weights(*given: Any) -> list[Array]:
    """Arrays of one floating type, of at least 32 bits."""
    arrays = list(map(jnp.asarray, given))
    return [array.astype(float_type(*arrays)) for array in arrays]


def require_axes(name: str, array: Array, *axes: str) -> None:
    """Axes of the same name must have the same size, and none may be empty."""
    sizes = dict(zip(axes, array.shape, strict=False))
    if array.shape != tuple(map(sizes.get, axes)) or not array.size:
        hint = " Use jax.vmap for a batch." if array.ndim > len(axes) else ""
        raise ValueError(
            f"Expected {name}[{', '.join(axes)}], with no size of 0, not {array.shape}.{hint}"
        )


def require_shape(name: str, array: Array, *shapes: tuple[int, ...]) -> None:
    if array.shape not in shapes:
        expected = " or ".join(map(str, shapes))
        raise ValueError(f"{name} should have shape {expected}, not {array.shape}.")


def check_length(given: Any, size: int) -> Int[Array, ""]:
    given = size if given is None else given
    length = jnp.asarray(given)
    if length.ndim or jnp.issubdtype(length.dtype, jnp.inexact):
        raise ValueError(f"length should be one integer, not {length.dtype}{list(length.shape)}.")
    if not isinstance(given, jax.core.Tracer) and not 0 <= int(given) <= size:
        raise ValueError(f"length {given} does not fit arrays of {size} positions.")
    return length.astype(jnp.int32)


def kept_positions(length: Int[Array, ""], size: int) -> tuple[Bool[Array, " n"], Bool[Array, ""]]:
    """Those before the length, and whether it fits. If not, all are kept, to get NaN gradients."""
    fits = (length >= 0) & (length <= size)
    return (jnp.arange(size) < length) | ~fits, fits


def is_boolean(known: Any) -> bool:
    return not _has_sets(known) and jnp.asarray(known).dtype == bool


def _has_sets(known: Any) -> bool:
    """Lists count as sets unless they are the rows of an array."""
    if not isinstance(known, Sequence):
        return False
    sizes = {len(entry) if isinstance(entry, Sequence) else None for entry in known}
    return len(sizes) > 1 or any(isinstance(entry, Set) for entry in known)


def allowed_choices(known: Any, size: int, choices: int) -> Bool[Array, "size choices"]:
    """From Booleans, or from each position's choice or set of choices. A negative one is free."""
    if is_boolean(known):
        require_shape("A Boolean known", jnp.asarray(known), (size, choices))
        return jnp.asarray(known)
    if not _has_sets(known):
        chosen = check_known(known, size)[:, None]
        return (chosen < 0) | (chosen == jnp.arange(choices))
    if len(known) != size:
        raise ValueError(f"known should have {size} entries, not {len(known)}.")
    every = set(range(choices))
    allowed = np.zeros((size, choices), bool)
    for position, entry in enumerate(known):
        if not isinstance(entry, Set | Sequence):
            entry = every if entry < 0 else {int(entry)}
        if not set(entry) <= every:
            raise ValueError(f"known[{position}] is {entry}, but choices are 0 to {choices - 1}.")
        allowed[position, list(entry)] = True
    return jnp.asarray(allowed)


def only_where(allowed: Bool[Array, "..."], log_weights: Any) -> Array:
    return jnp.where(allowed, as_log_weights(log_weights)[0], -np.inf)
