"""Runs a scan with one pair in each vector lane.

With the batch axis first, XLA would vectorise along short diagonals, and a large batch would fall
out of the cache.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsp.lattice.checked import Checked, batch_shape
from jaxsp.lattice.scan.diagonals import Diagonals

MIN_CHUNK_LANES = 16


def in_lanes(sweep: Callable[..., Any], lattice: Checked, extras: Any, cells: int | None) -> Any:
    """``sweep(lattice, extras)`` with the batch axes moved to the end, the largest last.

    The last axis is cut into chunks, so that one diagonal of a chunk has about ``cells`` cells.
    """
    batch, inputs = batch_shape(lattice, extras), (lattice, extras)
    if not batch:
        return sweep(*inputs)
    # An exported program may leave a size open. Treat that size as the largest.
    sizes = [size if isinstance(size, int) else math.inf for size in batch]
    order, trailing = np.argsort(sizes, kind="stable").tolist(), range(-len(batch), 0)
    inputs = jax.tree.map(lambda array: jnp.moveaxis(array, order, trailing), inputs)
    size, chunk = batch[order[-1]], None
    if cells and math.inf not in sizes:
        others = math.prod(batch) // size * Diagonals.of(lattice).width
        chunk = max(cells // others // MIN_CHUNK_LANES, 1) * MIN_CHUNK_LANES
    if chunk and size > 2 * chunk:
        result = _in_chunks(sweep, inputs, size, chunk)
    else:
        result = sweep(*inputs)
    return jax.tree.map(lambda array: jnp.moveaxis(array, trailing, order), result)


def _in_chunks(sweep: Callable[..., Any], inputs: Any, size: int, chunk: int) -> Any:
    count = math.ceil(size / chunk)

    def pad(array: Array) -> Array:
        extra = 0 if array.shape[-1] == 1 else count * chunk - size
        return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, extra)])

    def cut(array: Array, start: Array) -> Array:
        shared = array.shape[-1] == 1
        return array if shared else jax.lax.dynamic_slice_in_dim(array, start, chunk, axis=-1)

    def join(chunks: Array) -> Array:
        return jnp.moveaxis(chunks, 0, -2).reshape(*chunks.shape[1:-1], count * chunk)[..., :size]

    padded = jax.tree.map(pad, inputs)
    results = jax.lax.map(
        lambda start: sweep(*jax.tree.map(lambda array: cut(array, start), padded)),
        jnp.arange(count) * chunk,
    )
    return jax.tree.map(join, results)
