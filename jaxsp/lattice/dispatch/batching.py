"""Hands a back end its whole batch at once, however many ``vmap`` calls it is nested in.

By default, ``vmap`` would rewrite the sweep with the batch axis first. This primitive only collects
batch axes, and the sweep is traced once, when the program is lowered and the platform is known.
Each ``vmap`` adds a leading axis to every operand, of size 1 on those that the batch shares.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice.checked import Checked, batch_shape, one_of
from jaxsp.lattice.dispatch.backends import backend_for
from jaxsp.lattice.dispatch.devices import explicit_axes, mesh_of, on_each_device
from jaxsp.lattice.scan.tasks import Curvature, Flags, Task

_sweep = Primitive("jaxsp_sweep")
_sweep.multiple_results = True


def sweep(task: Task, lattice: Checked, *extras: Array) -> list[Array]:
    """A task's results for one lattice."""
    leaves, tree = jax.tree.flatten((lattice, extras))
    return _sweep.bind(*varying_like(leaves, leaves), task=task, tree=tree)


def _result_types(*types: Any, task: Task, tree: Any) -> list[Any]:
    lattice, extras = tree.unflatten(types)
    batch = batch_shape(lattice, extras)
    splits = [axes or None for axes in explicit_axes(types, len(batch))]
    sharding = NamedSharding(mesh_of(types), PartitionSpec(*splits))
    return [
        types[0].update(
            shape=batch + one.shape, dtype=one.dtype, weak_type=False, sharding=sharding
        )
        for one in task.results(one_of(lattice))
    ]


def _run(platform: str, portable: bool, *leaves: Array, task: Task, tree: Any) -> list[Array]:
    lattice, extras = tree.unflatten(leaves)
    form, batch = one_of(lattice), batch_shape(lattice, extras)
    if 0 in batch:
        return [jnp.zeros(batch + one.shape, one.dtype) for one in task.results(form)]

    def on_one_device(*shards: Array) -> list[Array]:
        rows, their_extras = tree.unflatten(shards)
        backend = backend_for(task, rows, platform, portable)
        return varying_like(backend.sweep(task, rows, their_extras), shards)

    return on_each_device(on_one_device, leaves, batch)


def _run_eagerly(*leaves: Array, **params: Any) -> list[Array]:
    device, *_ = jnp.asarray(leaves[0]).devices()
    return _run(device.platform, False, *leaves, **params)


def _lower(platform: str, context: Any, *operands: Any, **params: Any) -> Any:
    # An exported program must run where the kernel was never built.
    portable = context.module_context.lowering_parameters.for_export
    run = functools.partial(_run, platform, portable)
    return mlir.lower_fun(run)(context, *operands, **params)


def _add_axis(leaves: Any, axes: Any, **params: Any) -> Any:
    leaves = [
        jnp.expand_dims(leaf, 0) if axis is None else jnp.moveaxis(leaf, axis, 0)
        for leaf, axis in zip(leaves, axes, strict=True)
    ]
    results = _sweep.bind(*varying_like(leaves, leaves), **params)
    return results, [0] * len(results)


def _differentiate(leaves: Any, tangents: Any, **params: Any) -> Any:
    """The first two derivatives have dedicated sweeps. Higher ones differentiate the scan."""
    scan = functools.partial(_run, jax.default_backend(), True, **params)
    changes = jax.jvp(scan, leaves, tuple(map(ad.instantiate_zeros, tangents)))[1]
    return _sweep.bind(*leaves, **params), changes


def _narrowed(flags: Flags, kept: Sequence[bool]) -> Flags:
    """Clears the set flags that are not kept. ``kept`` has an entry for each set flag."""
    answers = iter(kept)
    return tuple(flag and next(answers) for flag in flags)


def _transpose(cotangents: Any, *leaves: Any, task: Curvature, tree: Any) -> list[Array | None]:
    """A Hessian is symmetric, so this is the same product with inputs and outputs swapped."""
    lattice, directions = tree.unflatten(leaves)
    unknown = list(map(ad.is_undefined_primal, directions))
    present = [type(cotangent) is not ad.Zero for cotangent in cotangents]
    if not any(present):
        return [None] * len(leaves)
    transposed = Curvature(_narrowed(task.wanted, present), _narrowed(task.given, unknown))
    found = iter(sweep(transposed, lattice, *itertools.compress(cotangents, present)))

    def summed_like(direction: Any) -> Array:
        shared = [axis for axis, size in enumerate(direction.aval.shape) if size == 1]
        return jnp.sum(next(found), shared, keepdims=True)

    of_directions = [summed_like(d) if ad.is_undefined_primal(d) else None for d in directions]
    return [None] * (len(leaves) - len(directions)) + of_directions


_sweep.def_abstract_eval(_result_types)
_sweep.def_impl(_run_eagerly)
batching.primitive_batchers[_sweep] = _add_axis
ad.primitive_jvps[_sweep] = _differentiate
ad.primitive_transposes[_sweep] = _transpose
mlir.register_lowering(_sweep, functools.partial(_lower, "accelerator"))
mlir.register_lowering(_sweep, functools.partial(_lower, "cpu"), platform="cpu")
mlir.register_lowering(_sweep, functools.partial(_lower, "gpu"), platform="cuda")
