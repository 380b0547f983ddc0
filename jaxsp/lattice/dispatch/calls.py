"""The operands and results of a compiled kernel, which are the same on a CPU and a GPU."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsp.lattice.checked import Checked, batch_shape, one_of
from jaxsp.lattice.scan.tasks import Curvature, Task

Shapes = list[jax.ShapeDtypeStruct]


def operands_of(batch: Checked) -> list[Array]:
    """The batch's arrays, in the order that `machine_of` lists them."""
    batch_axes = range(batch.lengths.ndim - 1)
    # A kernel does not check the lengths, so they are clipped. The caller gives NaN for bad ones.
    limits = jnp.expand_dims(np.array(batch.shape, np.int32), batch_axes)
    batch = dataclasses.replace(batch, lengths=jnp.clip(batch.lengths, 0, limits))
    edges: tuple[Array, ...] = ()
    if batch.band is not None:
        rows = jnp.expand_dims(jnp.arange(batch.shape[0] + 1, dtype=jnp.int32), batch_axes)
        edges = batch.band_edges(rows, batch.lengths[..., :1], batch.lengths[..., 1:])
    return [*edges, *jax.tree.leaves(batch)]


def result_shapes(task: Task, batch: Checked, extras: Sequence[Array]) -> tuple[Shapes, Shapes]:
    """The total's shape, if the task does not ask for it, and the task's. A kernel gives both."""
    form, sizes = one_of(batch), batch_shape(batch, extras)
    total = jax.ShapeDtypeStruct(sizes, form.initial.dtype)
    asked = [jax.ShapeDtypeStruct(sizes + one.shape, one.dtype) for one in task.results(form)]
    return [total] if isinstance(task, Curvature) else [], asked
