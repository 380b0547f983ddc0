"""What a learner minimises: a weighted sum of losses, plus a prior."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from jaxsp.recipe.losses import Loss, Prior


class Examples(NamedTuple):
    """Inputs and true outputs, each stacked on a leading axis, with optional weights."""

    x: PyTree
    y: PyTree
    weights: Float[ArrayLike, " examples"] | None = None

    @property
    def size(self) -> int:
        return len(jax.tree.leaves(self)[0])


@functools.partial(jax.jit, static_argnums=0)
def _total(loss: Loss, params: PyTree, chunk: Examples) -> Float[Array, ""]:
    losses = jax.vmap(lambda x, y: loss(params, x, y))(chunk.x, chunk.y)
    if chunk.weights is None:
        return jnp.sum(losses)
    return jnp.sum(chunk.weights * jnp.where(chunk.weights == 0, 0, losses))


def _in_one_array(value: Array, gradient: PyTree) -> Float[Array, " size"]:
    """One transfer to the host costs less than one for each parameter."""
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves((value, gradient))])


@functools.partial(jax.jit, static_argnums=0)
def _total_and_gradient(loss: Loss, params: PyTree, chunk: Examples) -> Array:
    return _in_one_array(*jax.value_and_grad(_total, argnums=1)(loss, params, chunk))


@jax.jit
def _prior_and_gradient(prior: Prior, params: PyTree) -> tuple[Array, PyTree]:
    """Also hands the parameters back, now on the device."""
    return _in_one_array(*jax.value_and_grad(prior)(params)), params


def _no_prior(params: PyTree) -> float:
    return 0.0


@dataclasses.dataclass(frozen=True, eq=False)
class Objective:
    """Σ weight × loss(params, x, y) + prior(params). Call it, jit it or differentiate it.

    Attributes:
        loss: A function of the parameters and one example.
        data: `Examples`, or a sequence of them. Chunks may differ in shape, and are read one at a
            time, so a lazy sequence can stand for more data than fits in memory.
        prior: A penalty on the parameters, or None.
    """

    loss: Loss
    data: Examples | Sequence[Examples]
    prior: Prior | None = None

    @property
    def chunks(self) -> Sequence[Examples]:
        return [self.data] if isinstance(self.data, Examples) else self.data

    @property
    def penalty(self) -> jax.tree_util.Partial:
        """The prior as a pytree, so that its numbers can change without a new compilation."""
        if isinstance(self.prior, jax.tree_util.Partial):
            return self.prior
        return jax.tree_util.Partial(self.prior or _no_prior)

    def __call__(self, params: PyTree) -> Float[Array, ""]:
        return sum(
            (_total(self.loss, params, chunk) for chunk in self.chunks), self.penalty(params)
        )

    def value_and_gradient(self, params: PyTree) -> tuple[float, PyTree]:
        """Adds the chunks up on the host, in float64, holding only two at a time."""
        running, params = _prior_and_gradient(self.penalty, params)
        total = np.zeros(running.shape)
        for chunk in self.chunks:
            # Each chunk is queued before the one ahead of it is awaited.
            running, ahead = _total_and_gradient(self.loss, params, chunk), running
            total += np.asarray(ahead)
        total += np.asarray(running)
        leaves, structure = jax.tree.flatten(params)
        value, *parts = np.split(total, np.cumsum([1] + [leaf.size for leaf in leaves])[:-1])
        gradient = [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
        return float(value[0]), jax.tree.unflatten(structure, gradient)
