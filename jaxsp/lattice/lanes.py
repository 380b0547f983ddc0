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


def in_lanes(sweep: Callable[[Checked], Any], lattice: Checked, on_cpu: bool) -> Any:
    """Runs a sweep with the leading batch axes moved to the end, the largest last."""
    rank = lattice.lengths.ndim - 1
    batch = np.broadcast_shapes(*(leaf.shape[:rank] for leaf in jax.tree.leaves(lattice)))
    if not batch:
        return sweep(lattice)
    order, trailing = np.argsort(batch, kind="stable").tolist(), range(-len(batch), 0)
    lattice = jax.tree.map(lambda array: jnp.moveaxis(array, order, trailing), lattice)
    size, others = batch[order[-1]], math.prod(batch[axis] for axis in order[:-1])
    chunk = CPU_CHUNK_CELLS // max(others * Diagonals.of(lattice).width, 1)
    chunk = max(chunk // MIN_CHUNK_LANES, 1) * MIN_CHUNK_LANES
    if size > 2 * chunk and on_cpu:
        result = _in_chunks(sweep, lattice, size, chunk)
    else:
        result = sweep(lattice)
    return jax.tree.map(lambda array: jnp.moveaxis(array, trailing, order), result)


def _in_chunks(sweep: Callable[[Checked], Any], lattice: Checked, size: int, chunk: int) -> Any:
    count = math.ceil(size / chunk)

    def pad(array: Array) -> Array:
        extra = 0 if array.shape[-1] == 1 else count * chunk - size
        return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, extra)])

    def cut(array: Array, start: Array) -> Array:
        shared = array.shape[-1] == 1
        return array if shared else jax.lax.dynamic_slice_in_dim(array, start, chunk, axis=-1)

    def join(chunks: Array) -> Array:
        return jnp.moveaxis(chunks, 0, -2).reshape(*chunks.shape[1:-1], count * chunk)[..., :size]

    padded = jax.tree.map(pad, lattice)
    results = jax.lax.map(
        lambda start: sweep(jax.tree.map(lambda array: cut(array, start), padded)),
        jnp.arange(count) * chunk,
    )
    return jax.tree.map(join, results)
