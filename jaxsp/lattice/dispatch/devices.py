"""Finds how a batch is sharded, and makes each device sweep the rows that it holds."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

from jaxsp._runtime.varying import varying_like

Axes = tuple[str, ...]  # of a mesh


def mesh_of(types: Sequence[Any]) -> AbstractMesh:
    meshes = [one.sharding.mesh for one in types]
    return next((mesh for mesh in meshes if not mesh.empty), jax.sharding.get_abstract_mesh())


def on_its_mesh(function: Callable[..., Any], inferred: bool = False) -> Callable[..., Any]:
    """Traces a function of arrays as if within ``jax.set_mesh``, if any lies on an explicit mesh.

    Under ``vmap``, JAX cannot mix such arrays with constants that lie on no mesh. Nor can it index
    a shared array by split indices, unless the layout is ``inferred`` by XLA.
    """

    @functools.wraps(function)
    def traced(*arrays: PyTree, **static: Any) -> PyTree:
        mesh = mesh_of(list(map(jax.typeof, jax.tree.leaves(arrays))))
        bound = functools.partial(function, **static)
        if not mesh.explicit_axes:
            return bound(*arrays)
        whole = NamedSharding(mesh, PartitionSpec())
        with jax.sharding.use_abstract_mesh(mesh):
            if inferred:
                bound = jax.sharding.auto_axes(bound, axes=mesh.explicit_axes, out_sharding=whole)
            return bound(*jax.sharding.reshard(arrays, whole))

    return traced


def explicit_axes(types: Sequence[Any], rank: int) -> list[Axes]:
    """For each batch axis, the mesh axes that the arrays' types say it is split over."""
    found = []
    for axis in range(rank):
        entry = next(filter(None, (one.sharding.spec[axis] for one in types)), ())
        found.append(entry if isinstance(entry, tuple) else (entry,))
    return found


def _with_auto_axes(splits: list[Axes], batch: tuple[int, ...], mesh: AbstractMesh) -> list[Axes]:
    """Gives each Auto axis, which types omit, to the outermost batch axis that it divides."""
    splits = list(splits)
    for name in mesh.auto_axes:
        for axis, size in enumerate(batch):
            devices = math.prod(mesh.shape[other] for other in (*splits[axis], name))
            if isinstance(size, int) and size % devices == 0:
                splits[axis] += (name,)
                break
    return splits


def on_each_device(
    sweep: Callable[..., list[Array]], arrays: Sequence[Array], batch: tuple[int, ...]
) -> list[Array]:
    """``sweep(*arrays)``, where each device takes its shard of the leading batch axes.

    Otherwise XLA would gather the batch for a foreign call, or for a loop over its chunks.
    """
    types = list(map(jax.typeof, arrays))
    mesh = mesh_of(types)
    if mesh.empty or not (mesh.auto_axes or mesh.explicit_axes):
        return sweep(*arrays)
    splits = _with_auto_axes(explicit_axes(types, len(batch)), batch, mesh)

    def spec_of(shape: tuple[int, ...], kept: Axes = mesh.axis_names) -> PartitionSpec:
        entries = []
        for size, axes in zip(shape, splits, strict=False):
            used = tuple(axis for axis in axes if axis in kept and size != 1)
            entries.append(used or None)
        return PartitionSpec(*entries)

    def placed(array: Array) -> Array:
        return jax.sharding.reshard(
            array, NamedSharding(mesh, spec_of(array.shape, mesh.explicit_axes))
        )

    with jax.sharding.use_abstract_mesh(mesh):
        return jax.shard_map(
            lambda *shards: sweep(*varying_like(shards, shards)),
            in_specs=tuple(spec_of(array.shape) for array in arrays),
            out_specs=spec_of(batch),
            axis_names={*mesh.auto_axes, *mesh.explicit_axes},
        )(*(map(placed, arrays) if mesh.explicit_axes else arrays))
