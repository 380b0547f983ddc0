"""Hands a sweep its whole batch at once, however many ``vmap`` calls it is nested in.

Left alone, ``vmap`` would rewrite the sweep with the batch axis first. This primitive only collects
batch axes, and the sweep is traced once, when the program is lowered and the platform is known.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jaxtyping import Array, PyTree

# (inputs, the shapes of the results, whether it runs on a CPU) -> results
BatchSweep = Callable[[PyTree, PyTree, bool], PyTree]

_sweep = Primitive("jaxsp_sweep")
_sweep.multiple_results = True


def on_whole_batch(sweep: BatchSweep, inputs: PyTree, results: PyTree) -> PyTree:
    """Calls a sweep whose results, for one lattice, have these shapes. It has no derivative.

    Each ``vmap`` adds a leading axis to every input, of size 1 on those that the batch shares.
    """
    leaves, inputs_tree = jax.tree.flatten(inputs)
    shapes, results_tree = jax.tree.flatten(results)
    trees = inputs_tree, results_tree
    found = _sweep.bind(*leaves, sweep=sweep, trees=trees, shapes=tuple(shapes), batch=())
    return jax.tree.unflatten(results_tree, found)


def _shapes(*leaves: Any, shapes: Any, batch: tuple[int, ...], **_: Any) -> list[Any]:
    return [jax.core.ShapedArray(batch + one.shape, one.dtype) for one in shapes]


def _run(on_cpu: bool, *leaves: Array, sweep: BatchSweep, trees: Any, **sizes: Any) -> list[Array]:
    shapes = [jax.ShapeDtypeStruct(one.shape, one.dtype) for one in _shapes(**sizes)]
    if not np.prod(sizes["batch"]):
        return [jnp.zeros(one.shape, one.dtype) for one in shapes]
    return jax.tree.leaves(sweep(trees[0].unflatten(leaves), trees[1].unflatten(shapes), on_cpu))


def _add_axis(leaves: Any, axes: Any, *, batch: tuple[int, ...], **params: Any) -> Any:
    leaves = [
        jnp.expand_dims(leaf, 0) if axis is None else jnp.moveaxis(leaf, axis, 0)
        for leaf, axis in zip(leaves, axes, strict=True)
    ]
    size = next(len(leaf) for leaf, axis in zip(leaves, axes, strict=True) if axis is not None)
    results = _sweep.bind(*leaves, batch=(size, *batch), **params)
    return results, [0] * len(results)


_sweep.def_abstract_eval(_shapes)
_sweep.def_impl(lambda *leaves, **params: _run(jax.default_backend() == "cpu", *leaves, **params))
batching.primitive_batchers[_sweep] = _add_axis
mlir.register_lowering(_sweep, mlir.lower_fun(functools.partial(_run, False)))
mlir.register_lowering(_sweep, mlir.lower_fun(functools.partial(_run, True)), platform="cpu")
