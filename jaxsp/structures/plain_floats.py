"""Sums in plain floats, which allow matrix products, and a check of what their underflow lost."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsp._runtime.varying import varying_like
from jaxsp.structures.chart import Chart, Counts


class Rescaled(NamedTuple):
    """The weights ``shares * exp(scale)``, where many shares have one scale."""

    shares: Float[Array, "..."]
    scale: Float[Array, "..."]


def rescaled(log_weights: Array, axes: int | tuple[int, ...] = -1) -> Rescaled:
    """Along these axes, the largest share is 1."""
    scale = jax.lax.stop_gradient(log_weights).max(axis=axes, keepdims=True)
    shares = jnp.exp(log_weights - jnp.where(scale == -np.inf, 0, scale))
    return Rescaled(shares, scale.squeeze(axes))


def product(subscripts: str, *operands: Array) -> Array:
    """An ``einsum`` whose operands an accelerator may not round."""
    return jnp.einsum(subscripts, *operands, precision="highest")


@jax.custom_jvp
def reciprocal(value: Array) -> Array:
    """1 / value. Its derivatives never square the value, which would underflow if it is tiny."""
    return 1 / value


@jax.custom_jvp
def log(value: Array) -> Array:
    """The logarithm, with the derivatives of `reciprocal`."""
    return jnp.log(value)


reciprocal.defjvps(lambda change, result, _: -result * (result * change))
log.defjvps(lambda change, _, value: change * reciprocal(value))


def if_tight(upper_bound: Callable, chart: Chart) -> tuple[Float[Array, ""], Counts]:
    """A shortcut from ``upper_bound(chart, slack, *weights)``, a log-partition in plain floats.

    That must add the slack to each sum of shares, to cover the terms that underflowed. The gradient
    then gives the slack's share in the total. If that share matters, the total is NaN.
    """
    limits = jnp.finfo(chart.weights[0].dtype)
    # Each term loses under the smallest float at each of a few products.
    most_terms = len(chart.kept) * max(weights.size for weights in chart.weights)
    slack = jnp.asarray(4 * most_terms * limits.tiny, limits.dtype)

    def bound(weights: Counts, log_factor: Array) -> Any:
        return upper_bound(chart, slack * jnp.exp(log_factor), *weights)

    point = varying_like((chart.weights, jnp.zeros_like(slack)), chart)
    total, (counts, share) = jax.value_and_grad(bound, (0, 1))(*point)
    # A count that is due to the slack alone should be zero, as it may meet a log-weight of -inf.
    counts = tuple(jnp.where(count <= 2 * len(chart.kept) * share, 0, count) for count in counts)
    return jnp.where((share < limits.eps) & (total > -np.inf), total, np.nan), counts
