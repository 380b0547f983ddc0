"""Full-batch learners that estimate curvature."""

import functools
from typing import Any

import jax
import jax.flatten_util
from jax.sharding import Mesh
from jaxtyping import PyTree

from jaxsp._optimize import descent
from jaxsp._optimize.descent import Descent, Point, Vector
from jaxsp.recipe.checkpoints import Checkpoint, Path
from jaxsp.recipe.losses import Loss, Prior
from jaxsp.recipe.objective import Examples, Objective, total_loss, unravel_like
from jaxsp.recipe.result import Learner, OnStep, Result, as_floats
from jaxsp.recipe.sharding import current_mesh
from jaxsp.recipe.tracing import control_for


class _Flat:
    """An objective as a function of one vector."""

    def __init__(
        self, objective: Objective, params: PyTree, checkpoint: Path, on_step: OnStep | None
    ) -> None:
        self.objective, self.params = objective, as_floats(params)
        loss, gradient = objective.value_and_gradient(self.params)
        self.control = control_for(loss, checkpoint, on_step)
        self.start = Point(self.flatten(self.params), loss, self.flatten(gradient))
        self.report = on_step and (lambda position, loss: on_step(self.unflatten(position), loss))

    def flatten(self, tree: PyTree) -> Vector:
        xp = self.control.xp
        return xp.concatenate([xp.asarray(leaf, float).ravel() for leaf in jax.tree.leaves(tree)])

    def unflatten(self, vector: Vector) -> PyTree:
        parts = unravel_like(vector, self.params)
        return jax.tree.map(lambda part, start: part.astype(start.dtype), parts, self.params)

    def __call__(self, position: Vector) -> tuple[Any, Vector]:
        if position is self.start.position:
            return self.start.loss, self.start.gradient
        loss, gradient = self.objective.value_and_gradient(self.unflatten(position))
        return loss, self.flatten(gradient)

    def result(self, found: Descent) -> Result:
        return Result(jax.device_put(self.unflatten(found.position)), found.losses, found.stop)


def lbfgs(max_steps: int = 200, tolerance: float = 1e-5, *, checkpoint: Path = None) -> Learner:
    """L-BFGS, with a line search that reads the data chunk by chunk.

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
        flat = _Flat(objective, params, checkpoint, on_step)
        saved = Checkpoint(checkpoint, ["lbfgs"], objective, flat.params)
        settings = max_steps, tolerance, saved, flat.report, flat.control
        return flat.result(descent.lbfgs(flat, flat.start.position, *settings))

    return learn


def bfgs(
    max_steps: int = 10, tolerance: float = 1e-5, iterations: int = 100, *, checkpoint: Path = None
) -> Learner:
    """Dense BFGS from ``jax.scipy``, compiled as one program that holds all the data.

    Its line search can give up far from the optimum, so it is restarted while the loss falls. One
    step is one such run, of at most ``iterations``. It stops and resumes as `lbfgs` does.
    """

    def learn(objective: Objective, params: PyTree, on_step: OnStep | None = None) -> Result:
        flat = _Flat(objective, params, checkpoint, on_step)
        control, mesh = flat.control, current_mesh()
        chunks = list(objective.chunks_on(mesh))
        run = functools.partial(_run_bfgs, objective.loss, mesh, iterations, tolerance, chunks)

        def step(point: Point, _: None) -> tuple[Point, None]:
            found = run(objective.penalty, flat.unflatten(point.position))
            following = Point.at(flat, flat.flatten(found))
            lower = following.is_finite(control) & (following.loss < point.loss)
            # If BFGS failed, search along -gradient. Otherwise a zero direction skips the search.
            downhill = -point.gradient / control.dot(point.gradient, point.gradient) ** 0.5
            direction = control.select(lower, 0 * downhill, downhill)
            searched = descent.line_search(control, flat, point, direction)
            return control.select(lower, following, searched), None

        saved = Checkpoint(checkpoint, ["bfgs", iterations], objective, flat.params)
        settings = max_steps, tolerance, saved, flat.report
        return flat.result(descent.descend(control, (flat.start, None), step, *settings))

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
    from jax.scipy.optimize import minimize

    vector, unflatten = jax.flatten_util.ravel_pytree(start)

    def objective(params: PyTree) -> jax.Array:
        return sum((total_loss(loss, mesh, params, chunk) for chunk in chunks), prior(params))

    found = minimize(
        lambda vector: objective(unflatten(vector)),
        vector,
        method="BFGS",
        options={"maxiter": iterations, "gtol": tolerance},  # minimize ignores tol=
    )
    return unflatten(found.x)
