"""Soft dynamic time warping (Cuturi and Blondel, 2017) of two series."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsp.lattice import topologies
from jaxsp.lattice.edit import Edit
from jaxsp.lattice.inference import log_partition
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.temperature import Temperature, check_temperature
from jaxsp.lattice.terms import Table
from jaxsp.lattice.totals import at_least_zero
from jaxsp.losses.utterances import cleaned, for_each

# Differences are exact for points that are close. With more features, a matrix product is faster.
MOST_FEATURES_TO_SUBTRACT = 16


class _Pair(NamedTuple):
    x: Float[Array, "n features"]
    y: Float[Array, "m features"]
    lengths: Int[Array, "2"]
    band: Int[Array, ""]
    gamma: Float[Array, ""]


def soft_dtw(
    x: Float[ArrayLike, "*batch n features"],
    y: Float[ArrayLike, "*batch m features"],
    gamma: Temperature = 1.0,
    lengths: Any = None,
    *,
    band: int | Int[ArrayLike, "*batch"] | None = None,
    max_band: int | None = None,
    divergence: bool = False,
) -> Float[Array, "*batch"]:
    """−γ log Σ exp(−cost / γ) over warping paths, where a cost sums squared Euclidean distances.

    Args:
        x, y: Series [time, features], or [time]. Any further leading axes are a batch.
        gamma: The smoothing. At 0 this is the cost of the best path.
        lengths: The true lengths, as a tuple (x's, y's) or as an array [..., 2]. None means all.
        band: Point i may meet point j only if ``|i - j| <= band``, and then time and memory grow as
            length × band. Lengths that differ by more give inf. Each example may have its own.
        max_band: The largest band, which is needed if ``band`` is traced. A larger one gives NaN.
        divergence: Subtracts the mean of x's value with itself and y's with itself (Blondel, Mensch
            and Vert, 2021), so that equal series give 0.

    >>> import jax.numpy as jnp, jaxsp
    >>> float(jaxsp.soft_dtw(jnp.array([0.0, 1, 2, 2]), jnp.array([0.0, 2, 3]), gamma=0))
    2.0
    """
    first, second = _as_series(x), _as_series(y)
    batch = first.shape[:-2]
    if (second.shape[:-2], second.shape[-1]) != (batch, first.shape[-1]):
        raise ValueError(
            "Expected x[..., n, features] and y[..., m, features], or x[n] and y[m], not shapes "
            f"{np.shape(x)} and {np.shape(y)}. A batch of plain series needs a last axis of 1."
        )
    check_temperature(gamma, "gamma")
    most_band = _most_band(band, max_band)
    pair = _Pair(
        first,
        second,
        _check_lengths(lengths, batch, (first.shape[-2], second.shape[-2])),
        _for_batch("band", (most_band or 0) if band is None else band, batch),
        jnp.full(batch, gamma),
    )
    # A traced gamma may be 0, so it takes both sweeps.
    is_hard = None if isinstance(gamma, jax.core.Tracer) else bool(np.asarray(gamma) == 0)
    options = {"most_band": most_band, "is_hard": is_hard}
    return for_each(_divergence if divergence else _value, pair, len(batch), **options)


def _as_series(given: Any) -> Array:
    series = jnp.asarray(given)
    return series.reshape(-1, 1) if series.ndim < 2 else series


def _for_batch(name: str, given: Any, shape: tuple[int, ...]) -> Int[Array, "..."]:
    array = jnp.asarray(given)
    if not jnp.issubdtype(array.dtype, jnp.integer) or array.shape not in ((), shape):
        raise ValueError(
            f"{name} should be one integer, or one for each example of a batch of shape {shape}, "
            f"not {array.dtype}{list(array.shape)}."
        )
    return jnp.broadcast_to(array, shape).astype(jnp.int32)


def _within(values: Any, most: int) -> bool:
    return bool(np.all((np.asarray(values) >= 0) & (np.asarray(values) <= most)))


def _check_lengths(given: Any, batch: tuple[int, ...], sizes: tuple[int, int]) -> Array:
    given = sizes if given is None else given
    # In a batch of two, a nested list's rows could be either the series or the examples.
    is_ambiguous = isinstance(given, list) and jnp.asarray(given).ndim > 1
    if not isinstance(given, tuple):
        given = jnp.unstack(jnp.atleast_1d(jnp.asarray(given)), axis=-1)
    if is_ambiguous or len(given) != 2:
        raise ValueError("lengths should be a tuple (x's, y's), or an array with a last axis of 2.")
    for length, size in zip(given, sizes, strict=True):
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(length))
        if not traced and not _within(length, size):
            raise ValueError(f"lengths {length} do not fit a series of {size} points.")
    return jnp.stack([_for_batch("Each length", length, batch) for length in given], axis=-1)


def _most_band(band: Any, max_band: int | None) -> int | None:
    if max_band is not None and not (isinstance(max_band, int | np.integer) and max_band >= 0):
        raise ValueError(f"max_band must be a static whole number, but is {max_band!r}.")
    if isinstance(band, jax.core.Tracer) and max_band is None:
        raise ValueError("A traced band needs max_band, a static limit that sets the arrays' size.")
    if band is None or isinstance(band, jax.core.Tracer):
        return max_band
    most = math.ceil(np.max(np.asarray(band), initial=0)) if max_band is None else max_band
    if not _within(band, most):
        raise ValueError(f"band must be from 0 to max_band, but is {band}.")
    return most


@jax.checkpoint  # or the gradient would keep every difference
def _squared_distances(a: Float[Array, "... features"], b: Float[Array, "... features"]) -> Array:
    return jnp.sum(jnp.square(a - b), axis=-1)


def _all_costs(x: Array, y: Array) -> Float[Array, "n m"]:
    if x.shape[1] <= MOST_FEATURES_TO_SUBTRACT:
        return _squared_distances(x[:, None], y)
    centre = jax.lax.stop_gradient(x[:1])  # so that a large offset costs no precision
    x, y = x - centre, y - centre
    products = jnp.matmul(x, y.T, precision="highest")
    return at_least_zero(jnp.sum(x * x, axis=1)[:, None] + jnp.sum(y * y, axis=1) - 2 * products)


def _banded_lattice(pair: _Pair, most_band: int) -> Lattice:
    """Row i keeps its cell (i, j) in column j mod width, since the band has only one such j."""
    x, y = (jnp.pad(series, ((1, 0), (0, 0))) for series in (pair.x, pair.y))
    most_band = min(most_band, max(len(x), len(y)))
    width, rows = 2 * most_band + 1, jnp.arange(len(x))[:, None]
    columns = rows - most_band + (jnp.arange(width) - rows + most_band) % width
    allowed = (rows > 0) & (columns > 0) & (abs(rows - columns) <= pair.band)
    costs = _squared_distances(x[:, None], y[jnp.clip(columns, 0, len(y) - 1)])
    scores = jnp.where(allowed, costs / -pair.gamma, -np.inf)
    visit = Table(rows[:, 0], jnp.arange(len(y)) % width, scores)
    edits = tuple(Edit(*spans, (visit,)) for spans in topologies.WARPING)
    return Lattice(edits, (len(x) - 1, len(y) - 1), lengths=pair.lengths, band=most_band)


def _value(pair: _Pair, *, most_band: int | None, is_hard: bool | None) -> Float[Array, ""]:
    x, y = (cleaned(s, jnp.arange(len(s)) < n) for s, n in zip(pair[:2], pair.lengths, strict=True))
    gamma = jnp.where(pair.gamma == 0, 1, pair.gamma).astype(x.dtype)
    if most_band is None:
        lattice = Lattice.dtw(_all_costs(x, y) / -gamma, pair.lengths)
    else:
        lattice = _banded_lattice(pair._replace(x=x, y=y, gamma=gamma), most_band)
    if is_hard is None:
        value = jnp.where(pair.gamma == 0, log_partition(lattice, 0), log_partition(lattice))
    else:
        value = log_partition(lattice, 0 if is_hard else 1)
    # Multiplying -inf would make the gradient with respect to gamma NaN.
    value = jnp.where(value == -np.inf, value, gamma * jnp.where(value == -np.inf, 0, value))
    fits = (pair.gamma >= 0) & (pair.band >= 0) & (pair.band <= (most_band or 0))
    return 0 - value * jnp.where(fits, 1, np.nan)


def _divergence(pair: _Pair, **options: Any) -> Float[Array, ""]:
    x, y, (n, m), *rest = pair
    of_x = _value(_Pair(x, x, jnp.stack([n, n]), *rest), **options)
    of_y = _value(_Pair(y, y, jnp.stack([m, m]), *rest), **options)
    return _value(pair, **options) - (of_x + of_y) / 2
