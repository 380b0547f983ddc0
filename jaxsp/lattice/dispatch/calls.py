"""What a compiled kernel takes and gives, on the CPU and the GPU alike."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsp.lattice.checked import Checked, batch_shape, one_of
from jaxsp.lattice.scan.tasks import Task, Totals

Shapes = list[jax.ShapeDtypeStruct]


def operands_of(batch: Checked) -> list[Array]:
    """In the order that `machine_of` lists them."""
    batch_axes = range(batch.lengths.ndim - 1)
    # A kernel trusts the lengths. Those that do not fit are turned into NaN by its caller.
    limits = jnp.expand_dims(np.array(batch.shape, np.int32), batch_axes)
    batch = dataclasses.replace(batch, lengths=jnp.clip(batch.lengths, 0, limits))
    edges: tuple[Array, ...] = ()
    if batch.band is not None:
        rows = jnp.expand_dims(jnp.arange(batch.shape[0] + 1, dtype=jnp.int32), batch_axes)
        edges = batch.band_edges(rows, batch.lengths[..., :1], batch.lengths[..., 1:])
    return [*edges, *jax.tree.leaves(batch)]


def result_shapes(task: Task, batch: Checked, extras: Sequence[Array]) -> tuple[Shapes, Shapes]:
    """A kernel gives the total first, even unasked, and then what the task asks for."""
    form, sizes = one_of(batch), batch_shape(batch, extras)
    total = jax.ShapeDtypeStruct(sizes, form.initial.dtype)
    asked = [jax.ShapeDtypeStruct(sizes + one.shape, one.dtype) for one in task.results(form)]
    return [] if isinstance(task, Totals) else [total], asked
