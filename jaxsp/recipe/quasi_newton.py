"""Full-batch learners that estimate curvature."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.flatten_util
import jax.scipy.optimize
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Float, PyTree

from jaxsp.recipe.checkpoints import Checkpoint, Path
from jaxsp.recipe.losses import Loss, Prior
from jaxsp.recipe.objective import Examples, Objective, total_loss
from jaxsp.recipe.result import Learner, OnStep, Result, Stop, as_floats, has_settled
from jaxsp.recipe.sharding import current_mesh

Vector = Float[np.ndarray, " parameters"]

# A line search driven from the host can read the data chunk by chunk; optax's own is traced.
_LBFGS = optax.lbfgs(memory_size=20, linesearch=None)
_lbfgs_start, _lbfgs_direction = jax.jit(_LBFGS.init), jax.jit(_LBFGS.update)


class _Point(NamedTuple):
    position: Vector
    loss: float
    gradient: Vector

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.loss) and np.isfinite(self.gradient).all())


class _Flat:
    """An objective as a function of one vector."""

    def __init__(self, objective: Objective, params: PyTree) -> None:
        self.objective = objective
        self.leaves, self.structure = jax.tree.flatten(jax.device_get(as_floats(params)))
        self.start = self.at(self.flatten(self.leaves))

    @staticmethod
    def flatten(tree: PyTree) -> Vector:
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=np.float64)

    def unflatten(self, vector: Vector) -> PyTree:
        stops = np.cumsum([leaf.size for leaf in self.leaves]).tolist()
        leaves = [
            vector[stop - leaf.size : stop].reshape(leaf.shape).astype(leaf.dtype)
            for leaf, stop in zip(self.leaves, stops, strict=True)
        ]
        return jax.tree.unflatten(self.structure, leaves)

    def at(self, position: Vector) -> _Point:
        loss, gradient = self.objective.value_and_gradient(self.unflatten(position))
        return _Point(position, loss, self.flatten(gradient))


def _descend(
    flat: _Flat,
    step: Callable[[_Point, PyTree], tuple[_Point | None, PyTree]],
    memory: PyTree,
    max_steps: int,
    tolerance: float,
    saved: Checkpoint,
    on_step: OnStep | None,
) -> Result:
    """Repeats a step, which finds no point if it cannot lower the loss, until a rule says stop."""
    (point, memory), losses = saved.resume((flat.start, memory), [flat.start.loss])

    def reason_to_stop() -> Stop | None:
        if not point.finite:
            return Stop.NOT_FINITE
        if np.abs(point.gradient).max() <= tolerance:
            return Stop.SMALL_GRADIENT
        if has_settled(losses, tolerance, steps=5):
            return Stop.SMALL_CHANGE
        return Stop.MAX_STEPS if len(losses) > max_steps else None

    while (stop := reason_to_stop()) is None:
        following, memory = step(point, memory)
        if following is None:
            # Rounding hides any further gain near an optimum, so judge by the gradient.
            near = np.abs(point.gradient).max() <= 1e-3 * np.abs(flat.start.gradient).max()
            stop = Stop.SMALL_GRADIENT if near else Stop.LINE_SEARCH_FAILED
            break
        point = following
        losses.append(point.loss)
        saved.save((point, memory), losses)
        if on_step:
            on_step(flat.unflatten(point.position), point.loss)
    return Result(jax.device_put(flat.unflatten(point.position)), np.array(losses), stop)


def _line_search(flat: _Flat, start: _Point, direction: Vector) -> _Point | None:
    """Bisects for the weak Wolfe conditions, which also suit the kinks of a hinge or a maximum."""
    slope = start.gradient @ direction
    low, high, size, best = 0.0, np.inf, 1.0, None
    for _ in range(20 if slope < 0 else 0):
        point = flat.at(start.position + size * direction)
        if not (point.finite and point.loss < start.loss + 1e-4 * size * slope):
            high = size
        elif point.gradient @ direction < 0.9 * slope:
            low, best = size, point
        else:
            return point
        size = 2 * size if high == np.inf else (low + high) / 2
    return best


def lbfgs(max_steps: int = 200, tolerance: float = 1e-5, *, checkpoint: Path = None) -> Learner:
    """L-BFGS, with directions from ``optax.lbfgs``.

    It stops when no entry of the gradient exceeds ``tolerance``, or when five steps lower the loss
    by less than ``tolerance`` of it on average. Given a ``checkpoint`` file, it saves its state
    there after each step, and resumes from there if the file exists.

    >>> import jax.numpy as jnp
    >>> from jaxsp.recipe import Examples
    >>> data = Examples(None, jnp.array([1, 2, 6]))
    >>> squares = Objective(lambda mean, x, y: (mean - y) ** 2, data)
    >>> result = lbfgs()(squares, 0.0)
    >>> round(float(result.params), 3), result.converged
    (3.0, True)
    """

    def learn(objective: Objective, params: PyTree, on_step: OnStep | None = None) -> Result:
        flat = _Flat(objective, params)
        fresh = _lbfgs_start(flat.start.position)

        def step(point: _Point, remembered: PyTree) -> tuple[_Point | None, PyTree]:
            # If remembered curvature misleads, forget it and try straight downhill.
            for memory in [fresh] if remembered is fresh else [remembered, fresh]:
                direction, memory = _lbfgs_direction(point.gradient, memory, point.position)
                if found := _line_search(flat, point, np.asarray(direction, np.float64)):
                    break
            return found, memory

        saved = Checkpoint(checkpoint, ["lbfgs"], objective, flat.unflatten(flat.start.position))
        return _descend(flat, step, fresh, max_steps, tolerance, saved, on_step)

    return learn


def bfgs(
    max_steps: int = 10, tolerance: float = 1e-5, iterations: int = 100, *, checkpoint: Path = None
) -> Learner:
    """Dense BFGS from ``jax.scipy``, compiled as one program that holds all the data.

    Its line search can give up far from the optimum, so it is restarted while the loss falls. One
    step is one such run, of at most ``iterations``. It stops and resumes as `lbfgs` does.
    """

    def learn(objective: Objective, params: PyTree, on_step: OnStep | None = None) -> Result:
        flat = _Flat(objective, params)
        mesh = current_mesh()
        chunks = list(objective.chunks_on(mesh))
        run = functools.partial(_run_bfgs, objective.loss, mesh, iterations, tolerance, chunks)

        def step(point: _Point, _: None) -> tuple[_Point | None, None]:
            found = run(objective.penalty, flat.unflatten(point.position))
            following = flat.at(flat.flatten(jax.device_get(found)))
            if following.finite and following.loss < point.loss:
                return following, None
            return _line_search(flat, point, -point.gradient / np.linalg.norm(point.gradient)), None

        start = flat.unflatten(flat.start.position)
        saved = Checkpoint(checkpoint, ["bfgs", iterations], objective, start)
        return _descend(flat, step, None, max_steps, tolerance, saved, on_step)

    return learn


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _run_bfgs(
    loss: Loss,
    mesh: Mesh | None,
    iterations: int,
    tolerance: float,
    chunks: list[Examples],
    prior: Prior,
    start: PyTree,
) -> PyTree:
    vector, unflatten = jax.flatten_util.ravel_pytree(start)

    def objective(params: PyTree) -> jax.Array:
        return sum((total_loss(loss, mesh, params, chunk) for chunk in chunks), prior(params))

    found = jax.scipy.optimize.minimize(
        lambda vector: objective(unflatten(vector)),
        vector,
        method="BFGS",
        options={"maxiter": iterations, "gtol": tolerance},  # its own tol= is ignored
    )
    return unflatten(found.x)
