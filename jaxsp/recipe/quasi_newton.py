"""Full-batch learners that estimate curvature."""

import functools
from collections.abc import Callable

import jax
import jax.flatten_util
import numpy as np
from jax.sharding import Mesh
from jaxtyping import PyTree

from jaxsp import descent
from jaxsp.descent import Descent, Point, Vector
from jaxsp.recipe.checkpoints import Checkpoint, Path
from jaxsp.recipe.losses import Loss, Prior
from jaxsp.recipe.objective import Examples, Objective, total_loss
from jaxsp.recipe.result import Learner, OnStep, Result, as_floats
from jaxsp.recipe.sharding import current_mesh


class _Flat:
    """An objective as a function of one vector."""

    def __init__(self, objective: Objective, params: PyTree) -> None:
        self.objective = objective
        self.leaves, self.structure = jax.tree.flatten(jax.device_get(as_floats(params)))
        self.start = self.flatten(self.leaves)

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

    def __call__(self, position: Vector) -> tuple[float, Vector]:
        loss, gradient = self.objective.value_and_gradient(self.unflatten(position))
        return loss, self.flatten(gradient)

    def reporting(self, on_step: OnStep | None) -> Callable[[Vector, float], None] | None:
        return on_step and (lambda position, loss: on_step(self.unflatten(position), loss))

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
        flat = _Flat(objective, params)
        saved = Checkpoint(checkpoint, ["lbfgs"], objective, flat.unflatten(flat.start))
        report = flat.reporting(on_step)
        return flat.result(descent.lbfgs(flat, flat.start, max_steps, tolerance, saved, report))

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

        def step(point: Point, _: None) -> tuple[Point | None, None]:
            found = run(objective.penalty, flat.unflatten(point.position))
            following = Point.at(flat, flat.flatten(jax.device_get(found)))
            if following.finite and following.loss < point.loss:
                return following, None
            downhill = -point.gradient / np.linalg.norm(point.gradient)
            return descent.line_search(flat, point, downhill), None

        saved = Checkpoint(checkpoint, ["bfgs", iterations], objective, flat.unflatten(flat.start))
        start, report = Point.at(flat, flat.start), flat.reporting(on_step)
        return flat.result(descent.descend(start, step, None, max_steps, tolerance, saved, report))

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
        options={"maxiter": iterations, "gtol": tolerance},  # its own tol= is ignored
    )
    return unflatten(found.x)
