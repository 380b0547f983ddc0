"""Grid search, and any optax optimiser on minibatches."""

import functools
import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxsp.recipe.checkpoints import Checkpoint, Path
from jaxsp.recipe.losses import Loss, Prior
from jaxsp.recipe.objective import Examples, Objective, total_loss
from jaxsp.recipe.result import Learner, OnStep, Result, Stop, as_floats

if TYPE_CHECKING:
    import optax

MIXED_CHUNKS = 32


def grid_search(grid: PyTree) -> Learner:
    """Tries parameters stacked on a leading axis, and keeps the first with the lowest loss.

    The starting parameters are ignored, and ``losses`` has one entry for each point.
    """

    def learn(objective: Objective, params: PyTree, on_step: OnStep | None = None) -> Result:
        arrays = jax.tree.map(np.asarray, grid)
        count = len(jax.tree.leaves(arrays)[0])
        points = [jax.tree.map(lambda array, k=k: array[k], arrays) for k in range(count)]
        losses = np.empty(count)
        for index, point in enumerate(points):
            losses[index] = objective(point)
            if on_step:
                on_step(point, losses[index])
        best = np.argmin(np.where(np.isnan(losses), np.inf, losses))
        stop = Stop.GRID_DONE if np.isfinite(losses[best]) else Stop.NOT_FINITE
        return Result(jax.device_put(points[best]), losses, stop)

    return learn


@functools.partial(jax.jit, static_argnums=(0, 1))
def _update(
    loss: Loss, optimizer: Any, prior: Prior, share: float, batch: Examples, carry: Any
) -> tuple[Any, Array]:
    import optax

    params, state = carry
    value, gradient = jax.value_and_grad(
        lambda params: total_loss(loss, None, params, batch) + share * prior(params)
    )(params)
    updates, state = optimizer.update(gradient, state, params)
    return (optax.apply_updates(params, updates), state), value


def minibatch(
    optimizer: "optax.GradientTransformation",
    epochs: int = 10,
    batch_size: int | None = None,
    seed: int = 0,
    *,
    checkpoint: Path = None,
) -> Learner:
    """Follows the gradient of each minibatch's summed loss, plus its share of the prior.

    Each epoch shuffles the chunks, cuts them into shuffled batches, and mixes the batches of 32
    chunks at a time. Without a ``batch_size``, a chunk is a batch. One step is one epoch, and its
    loss is the sum over its batches as they were met. If that is not finite, the result holds the
    parameters from before the epoch. ``checkpoint`` is as for `lbfgs`.
    """

    import optax  # here, since it takes long to import and most callers have no use for it

    def learn(objective: Objective, params: PyTree, on_step: OnStep | None = None) -> Result:
        rng, chunks, params = np.random.default_rng(seed), objective.chunks, as_floats(params)
        share = 1 / sum(len(_batches(chunk, batch_size, rng)) for chunk in chunks)
        update = functools.partial(_update, objective.loss, optimizer, objective.penalty, share)
        saved = Checkpoint(checkpoint, ["minibatch", batch_size, seed], objective, params)
        carry, (losses, rng.bit_generator.state) = saved.resume(
            (params, optimizer.init(params)), [[float(objective(params))], rng.bit_generator.state]
        )
        params = as_floats(carry[0])
        while len(losses) <= epochs:
            total = 0.0
            order = rng.permutation(len(chunks))
            for group in np.split(order, range(MIXED_CHUNKS, len(order), MIXED_CHUNKS)):
                batches = [b for index in group for b in _batches(chunks[index], batch_size, rng)]
                for index in rng.permutation(len(batches)):
                    carry, value = update(batches[index], carry)
                    total += float(value)
            if not (np.isfinite(total) and jnp.isfinite(optax.tree.norm(carry[0]))):
                return Result(params, np.array(losses), Stop.NOT_FINITE)
            params = carry[0]
            losses.append(total)
            saved.save(carry, [losses, rng.bit_generator.state])
            if on_step:
                on_step(params, total)
        return Result(params, np.array(losses), Stop.MAX_STEPS)

    return learn


def _batches(chunk: Examples, size: int | None, rng: np.random.Generator) -> list[Examples]:
    if size is None or size >= chunk.size:
        return [chunk]
    weights = np.ones(chunk.size) if chunk.weights is None else chunk.weights
    chunk = jax.tree.map(np.asarray, chunk._replace(weights=weights))
    # Repeats with no weight fill the last batch, so that one compilation serves them all.
    used = rng.permutation(np.flatnonzero(chunk.weights))
    rows = np.resize(used, math.ceil(len(used) / size) * size)
    shuffled = jax.tree.map(lambda array: array[rows], chunk)
    shuffled.weights[len(used) :] = 0
    return [
        jax.tree.map(lambda array, start=start: array[start : start + size], shuffled)
        for start in range(0, len(rows), size)
    ]
