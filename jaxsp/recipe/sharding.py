"""Splits examples among devices, and copies the parameters to each."""

import contextlib
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from jaxsp._runtime.switches import active_mesh

_ROWS, _WHOLE = PartitionSpec("rows"), PartitionSpec()
current_mesh = active_mesh.get


@contextlib.contextmanager
def sharded(mesh: Mesh | None = None) -> Iterator[None]:
    """Within the block, scoring and full-batch training share their examples among devices.

    The default model then runs in JAX, and not in the native library, so this also puts it on a
    single accelerator. It uses every device of ``mesh``, whatever its axes, or by default all
    devices. Under ``jax.distributed``, each process makes the same calls on the same data, and
    gets all results.
    """
    if not isinstance(mesh, Mesh | None):
        raise TypeError(f"Give a jax.sharding.Mesh, not a {type(mesh).__name__}.")
    devices = np.array(jax.devices()) if mesh is None else mesh.devices.ravel()
    token = active_mesh.set(Mesh(devices, ("rows",), (AxisType.Auto,)))
    try:
        yield
    finally:
        active_mesh.reset(token)


def spread(rows: PyTree, mesh: Mesh | None) -> PyTree:
    """Splits the rows equally among the devices, padding with copies of the last row."""
    if mesh is None:
        return rows

    def place(array: PyTree) -> jax.Array:
        count = len(array)
        index = np.minimum(np.arange(count + -count % mesh.size), count - 1)
        if isinstance(array, jax.core.Tracer):
            return array[index]
        array = np.asarray(array)
        shape, sharding = (len(index), *array.shape[1:]), NamedSharding(mesh, _ROWS)

        def share(part: PyTree) -> np.ndarray:
            return array[index[part[0]]]

        return jax.make_array_from_callback(shape, sharding, share)

    return jax.tree.map(place, rows)


def map_rows(function: Callable, mesh: Mesh | None, params: PyTree, rows: PyTree) -> PyTree:
    """``function(params, row)`` for rows that were `spread`. Every device gets all the results."""
    mapped = jax.vmap(function, (None, 0))
    if mesh is None:
        return mapped(params, rows)
    # shard_map would refuse a loop in a user's loss, unless its checks were turned off.
    rows = jax.lax.with_sharding_constraint(rows, NamedSharding(mesh, _ROWS))
    return jax.lax.with_sharding_constraint(mapped(params, rows), NamedSharding(mesh, _WHOLE))
