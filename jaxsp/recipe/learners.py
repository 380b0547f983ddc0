"""Grid search, and any optax optimiser on minibatches."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxsp._optimize.driver import EAGER, RUNNING, Run, drive
from jaxsp._runtime.varying import varying_like
from jaxsp.recipe.checkpoints import Checkpoint, Path
from jaxsp.recipe.losses import Loss, Prior
from jaxsp.recipe.objective import Examples, Objective, total_loss
from jaxsp.recipe.result import Learner, OnStep, Result, Stop, as_floats
from jaxsp.recipe.tracing import control_for

if TYPE_CHECKING:
    import optax

MIXED_CHUNKS = 32

Epoch = Callable[[Any, Any], tuple[Any, Any]]  # (its number, carry) -> (carry, summed loss)


class _Best(NamedTuple):
    """The parameters with the lowest validation loss so far."""

    params: PyTree
    loss: Any
    epoch: Any


def grid_search(grid: PyTree) -> Learner:
    """Tries parameters stacked on a leading axis, and keeps the first with the lowest loss.

    The starting parameters are ignored, and ``losses`` has one entry for each point.
    """

    def learn(objective: Objective, params: PyTree, on_step: OnStep | None = None) -> Result:
        def point(index: Any) -> PyTree:
            return jax.tree.map(lambda array: control.xp.asarray(array)[index], grid)

        def try_next(run: Run) -> tuple[PyTree, Any, int]:
            return point(run.steps + 1), objective(point(run.steps + 1)), RUNNING

        first = jax.tree.map(lambda array: jnp.asarray(array)[0], grid)
        loss, count = objective(first), len(jax.tree.leaves(grid)[0])
        control = control_for(loss, None, on_step)
        if on_step:
            on_step(first, float(loss))
        run = drive(control, (first, loss), try_next, lambda _: RUNNING, count - 1, None, on_step)
        xp = control.xp
        best = xp.argmin(xp.where(xp.isnan(run.losses), np.inf, run.losses))
        stop = control.select(
            xp.isfinite(run.losses[best]), Stop.GRID_DONE.code, Stop.NOT_FINITE.code
        )
        return Result(jax.device_put(point(best)), run.losses, control.stop_of(stop))

    return learn


@functools.partial(jax.jit, static_argnums=(0, 1))
def _update(
    loss: Loss, optimizer: Any, prior: Prior, share: float, batch: Examples, carry: Any
) -> tuple[Any, Array]:
    import optax

    params, state = varying_like(carry, (batch, prior))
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
    validation: Callable[[PyTree], Any] | None = None,
    patience: int = 3,
) -> Learner:
    """Follows the gradient of each minibatch's summed loss, plus its share of the prior.

    Each epoch shuffles the chunks, cuts them into shuffled batches, and mixes the batches of 32
    chunks at a time. Without a ``batch_size``, a chunk is a batch. One step is one epoch, and its
    loss is the sum over its batches during training. If that is not finite, the result holds the
    parameters from before the epoch. ``checkpoint`` is as for `lbfgs`. Under ``jit`` or ``vmap``,
    JAX shuffles each chunk, and the chunks are taken in order.

    Given a ``validation`` objective, it stops after ``patience`` epochs that do not lower it, and
    gives the parameters that were best by it.
    """

    import optax  # imported here because it is slow to import, and most callers do not need it

    def learn(objective: Objective, params: PyTree, on_step: OnStep | None = None) -> Result:
        def epoch(run: Run) -> tuple[Any, Any, Any]:
            carry, best = run.state
            carry, total = run_epoch(run.steps, carry)
            if validation is not None:
                latest = _Best(carry[0], validation(carry[0]), run.steps + 1)
                best = control.select(latest.loss < best.loss, latest, best)
            finite = jnp.isfinite(total) & jnp.isfinite(optax.tree.norm(carry[0]))
            return (carry, best), total, control.select(finite, RUNNING, Stop.NOT_FINITE.code)

        def stop_reason(run: Run) -> Any:
            stale = validation is not None and run.steps - run.state[1].epoch >= patience
            return control.select(stale, Stop.VALIDATION.code, RUNNING)

        params = as_floats(params)
        loss = objective(params)
        control = control_for(loss, checkpoint, on_step)
        update = functools.partial(_update, objective.loss, optimizer, objective.penalty)
        epochs_of = _host_epochs if control is EAGER else _traced_epochs
        run_epoch = epochs_of(update, objective.chunks, batch_size, seed)
        saved = Checkpoint(checkpoint, ["minibatch", batch_size, seed], objective, params)
        best = None if validation is None else _Best(params, validation(params), 0)
        start = ((params, optimizer.init(params)), best), loss
        report = on_step and (lambda state, loss: on_step(state[0][0], loss))
        run = drive(control, start, epoch, stop_reason, epochs, saved, report)
        (last, _), best = run.state
        return Result(as_floats(last if best is None else best.params), run.losses, run.stop)

    return learn


def _host_epochs(
    update: Callable, chunks: Sequence[Examples], size: int | None, seed: int
) -> Epoch:
    share = 1 / sum(len(_batches(chunk, size, np.random.default_rng(0))) for chunk in chunks)

    def epoch(number: int, carry: Any) -> tuple[Any, Any]:
        rng, values = np.random.default_rng([seed, number]), []
        order = rng.permutation(len(chunks))
        for group in np.split(order, range(MIXED_CHUNKS, len(order), MIXED_CHUNKS)):
            batches = [batch for index in group for batch in _batches(chunks[index], size, rng)]
            for index in rng.permutation(len(batches)):
                carry, value = update(share, batches[index], carry)
                values.append(float(value))
        return carry, sum(values)

    return epoch


def _traced_epochs(
    update: Callable, chunks: Sequence[Examples], size: int | None, seed: int
) -> Epoch:
    sizes = [min(size or chunk.size, chunk.size) for chunk in chunks]
    counts = [math.ceil(chunk.size / rows) for chunk, rows in zip(chunks, sizes, strict=True)]

    def shuffled(key: Array, chunk: Examples, shape: tuple[int, int]) -> Examples:
        weights = jnp.ones(chunk.size) if chunk.weights is None else chunk.weights
        rows = jnp.resize(jax.random.permutation(key, chunk.size), shape)
        batches = jax.tree.map(lambda a: jnp.asarray(a)[rows], chunk._replace(weights=weights))
        repeated = jnp.arange(rows.size).reshape(shape) >= chunk.size
        return batches._replace(weights=jnp.where(repeated, 0, batches.weights))

    def step(carry: Any, batch: Examples) -> tuple[Any, Array]:
        return update(1 / sum(counts), batch, carry)

    def epoch(number: Array, carry: Any) -> tuple[Any, Any]:
        of_epoch = jax.random.fold_in(jax.random.key(seed), number)
        keys, total = jax.random.split(of_epoch, len(chunks)), jnp.zeros(())
        for key, chunk, count, rows in zip(keys, chunks, counts, sizes, strict=True):
            carry, values = jax.lax.scan(step, carry, shuffled(key, chunk, (count, rows)))
            total += values.sum()
        return carry, total

    return epoch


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
