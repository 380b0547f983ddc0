"""The contract of every learner: ``learner(objective, params, on_step=None)`` gives a `Result`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from jaxsp._optimize.driver import Stop
from jaxsp.recipe.objective import Objective

OnStep = Callable[[PyTree, float], None]


class Result(NamedTuple):
    """The parameters, the objective at the start and after each step, and why it stopped.

    Under ``jit`` and ``vmap``, ``losses`` is padded with NaN, and ``stop`` is a `Stop.code`.
    """

    params: PyTree
    losses: Float[np.ndarray, " steps"]
    stop: Stop

    @property
    def converged(self) -> Any:
        good = Stop.SMALL_GRADIENT, Stop.SMALL_CHANGE, Stop.GRID_DONE, Stop.VALIDATION
        if isinstance(self.stop, Stop):
            return self.stop in good
        return jnp.isin(self.stop, jnp.array([reason.code for reason in good]))


class Learner(Protocol):
    def __call__(
        self, objective: Objective, params: PyTree, on_step: OnStep | None = None
    ) -> Result:
        """Minimises from ``params``, calling ``on_step(params, loss)`` after each step."""


def as_floats(params: PyTree) -> PyTree:
    """Lets a caller start from Python numbers, such as ``0``."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf, float)), params)
