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

from jaxsp.lattice.checked import Checked
from jaxsp.lattice.diagonals import Diagonals

# Slots x lanes of one diagonal: about what keeps a step's arrays in a CPU's second-level cache.
CPU_CHUNK_CELLS = 9600
MIN_CHUNK_LANES = 16


def in_lanes(sweep: Callable[..., Any], lattice: Checked, *extras: Any, on_cpu: bool) -> Any:
    """``sweep(lattice, *extras)`` with the batch axes moved to the end, the largest last."""
    rank, inputs = lattice.lengths.ndim - 1, (lattice, *extras)
    batch = np.broadcast_shapes(*(leaf.shape[:rank] for leaf in jax.tree.leaves(inputs)))
    if not batch:
        return sweep(*inputs)
    order, trailing = np.argsort(batch, kind="stable").tolist(), range(-len(batch), 0)
    inputs = jax.tree.map(lambda array: jnp.moveaxis(array, order, trailing), inputs)
    size, others = batch[order[-1]], math.prod(batch[axis] for axis in order[:-1])
    chunk = CPU_CHUNK_CELLS // max(others * Diagonals.of(lattice).width, 1)
    chunk = max(chunk // MIN_CHUNK_LANES, 1) * MIN_CHUNK_LANES
    chunked = on_cpu and size > 2 * chunk
    result = _in_chunks(sweep, inputs, size, chunk) if chunked else sweep(*inputs)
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
