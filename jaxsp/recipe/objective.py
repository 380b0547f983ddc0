"""What a learner minimises: a weighted sum of losses, plus a prior."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Float, PyTree

from jaxsp._runtime.forks import refuse_if_forked
from jaxsp._runtime.varying import varying_like
from jaxsp.recipe.losses import Loss, Prior
from jaxsp.recipe.sharding import current_mesh, map_rows, spread


class Examples(NamedTuple):
    """Inputs and true outputs, each stacked on a leading axis, with optional weights."""

    x: PyTree
    y: PyTree
    weights: Float[ArrayLike, " examples"] | None = None

    @property
    def size(self) -> int:
        return len(jax.tree.leaves(self)[0])


@functools.partial(jax.jit, static_argnums=(0, 1))
def total_loss(loss: Loss, mesh: Mesh | None, params: PyTree, chunk: Examples) -> Float[Array, ""]:
    def weighted(params: PyTree, example: Examples) -> Array:
        value, weight = loss(params, example.x, example.y), example.weights
        return value if weight is None else jnp.where(weight == 0, 0, value) * weight

    return jnp.sum(map_rows(weighted, mesh, params, chunk))


def _on_mesh(chunk: Examples, mesh: Mesh) -> Examples:
    weights = np.ones(chunk.size, np.float32) if chunk.weights is None else chunk.weights
    xp = jnp if isinstance(weights, jax.core.Tracer) else np
    padded = xp.pad(xp.asarray(weights), (0, -chunk.size % mesh.size))
    return spread(chunk._replace(weights=padded), mesh)


def _in_one_array(value: Array, gradient: PyTree) -> Float[Array, " size"]:
    """One transfer to the host costs less than one for each parameter."""
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves((value, gradient))])


def unravel_like(vector: Float[Any, " size"], tree: PyTree) -> PyTree:
    """Cuts a vector into the shapes of a tree. Unlike JAX's, it leaves NumPy arrays on the host."""
    leaves, structure = jax.tree.flatten(tree)
    ends = zip(leaves, itertools.accumulate(leaf.size for leaf in leaves), strict=True)
    parts = [vector[end - leaf.size : end].reshape(leaf.shape) for leaf, end in ends]
    return jax.tree.unflatten(structure, parts)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _total_and_gradient(loss: Loss, mesh: Mesh | None, params: PyTree, chunk: Examples) -> Array:
    params = varying_like(params, chunk)
    return _in_one_array(*jax.value_and_grad(total_loss, argnums=2)(loss, mesh, params, chunk))


@jax.jit
def _prior_and_gradient(prior: Prior, params: PyTree) -> tuple[Array, PyTree]:
    """Also returns the parameters, so that they are copied to the device only once."""
    params = varying_like(params, prior)
    return _in_one_array(*jax.value_and_grad(prior)(params)), params


def _no_prior(params: PyTree) -> float:
    return 0.0


@dataclasses.dataclass(frozen=True, eq=False)
class Objective:
    """Σ weight × loss(params, x, y) + prior(params). Call it, jit it or differentiate it.

    Attributes:
        loss: A function of the parameters and one example.
        data: `Examples`, or a sequence of them. Chunks may differ in shape, and are read one at a
            time, so a lazy sequence can supply more data than fits in memory.
        prior: A penalty on the parameters, or None.
    """

    loss: Loss
    data: Examples | Sequence[Examples]
    prior: Prior | None = None
    _placed: dict = dataclasses.field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        refuse_if_forked()

    @property
    def chunks(self) -> Sequence[Examples]:
        return [self.data] if isinstance(self.data, Examples) else self.data

    @property
    def penalty(self) -> jax.tree_util.Partial:
        """The prior as a pytree, so that its numbers can change without a new compilation."""
        if isinstance(self.prior, jax.tree_util.Partial):
            return self.prior
        return jax.tree_util.Partial(self.prior or _no_prior)

    def chunks_on(self, mesh: Mesh | None) -> Iterable[Examples]:
        """Data that is held in memory is sent to the devices only once."""
        if mesh is None:
            return self.chunks
        placed = (_on_mesh(chunk, mesh) for chunk in self.chunks)
        if not isinstance(self.chunks, list | tuple):
            return placed
        if mesh not in self._placed:
            with jax.ensure_compile_time_eval():
                self._placed[mesh] = list(placed)
        return self._placed[mesh]

    def __call__(self, params: PyTree) -> Float[Array, ""]:
        mesh = current_mesh()
        totals = (total_loss(self.loss, mesh, params, chunk) for chunk in self.chunks_on(mesh))
        return sum(totals, self.penalty(params))

    def value_and_gradient(self, params: PyTree) -> tuple[Any, PyTree]:
        """Adds the chunks up on the host, in float64, holding only two at a time.

        Under ``jit`` or ``vmap``, the sum is traced like the rest.
        """
        running, params = _prior_and_gradient(self.penalty, params)
        total, mesh = np.zeros(running.shape), current_mesh()
        for chunk in self.chunks_on(mesh):
            # Queue this chunk before waiting for the previous one, to keep the device busy.
            running, previous = _total_and_gradient(self.loss, mesh, params, chunk), running
            total = jax.device_get(previous) + total
        total = jax.device_get(running) + total
        value = total[0] if isinstance(total, jax.core.Tracer) else float(total[0])
        return value, unravel_like(total[1:], params)
