"""The contract of every learner: ``learner(objective, params, on_step=None)`` gives a `Result`."""

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from jaxsp.recipe.objective import Objective

OnStep = Callable[[PyTree, float], None]


class Stop(enum.Enum):
    """Why a learner stopped."""

    SMALL_GRADIENT = "the gradient is near zero"
    SMALL_CHANGE = "the loss stopped falling"
    GRID_DONE = "every point of the grid was tried"
    MAX_STEPS = "it reached the limit on steps"
    LINE_SEARCH_FAILED = "no step along the search direction lowered the loss"
    NOT_FINITE = "the loss or its gradient is not finite"


class Result(NamedTuple):
    """The parameters, the objective at the start and after each step, and why it stopped."""

    params: PyTree
    losses: Float[np.ndarray, " steps"]
    stop: Stop

    @property
    def converged(self) -> bool:
        return self.stop in (Stop.SMALL_GRADIENT, Stop.SMALL_CHANGE, Stop.GRID_DONE)


class Learner(Protocol):
    def __call__(
        self, objective: Objective, params: PyTree, on_step: OnStep | None = None
    ) -> Result:
        """Minimises from ``params``, calling ``on_step(params, loss)`` after each step."""


def as_floats(params: PyTree) -> PyTree:
    """Lets a caller start from Python numbers, such as ``0``."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf, float)), params)


def has_settled(losses: Sequence[float], tolerance: float, steps: int) -> bool:
    """Whether the last steps lowered the loss by less than ``tolerance`` of it, on average."""
    if len(losses) <= steps:
        return False
    return losses[-1 - steps] - losses[-1] <= steps * tolerance * max(abs(losses[-1]), 1.0)
