"""JAX's control flow, which lets a whole fit run under ``jit`` and ``vmap``."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxsp._optimize.driver import EAGER, Control, State
from jaxsp._runtime.varying import varying_like


class Traced(Control):
    xp = jnp

    def loop(
        self, goes_on: Callable[[State], Any], step: Callable[[State], State], state: State
    ) -> State:
        state = jax.tree.map(jnp.asarray, state)
        return jax.lax.while_loop(goes_on, step, varying_like(state, state))

    def select(self, condition: Any, chosen: State, otherwise: State) -> State:
        return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)

    def dot(self, a: Any, b: Any) -> Any:
        return jnp.sum(a * b)  # jnp.dot may round its inputs on an accelerator

    def no_losses(self, most: int) -> Any:
        return jnp.full(most, jnp.nan)

    def record(self, losses: Any, index: Any, loss: Any) -> Any:
        return losses.at[index].set(loss)

    def stop_of(self, code: Any) -> Any:
        return code


def control_for(loss: Any, checkpoint: Any, on_step: Any) -> Control:
    """JAX's control flow if the starting loss is traced, and otherwise Python's."""
    if not isinstance(loss, jax.core.Tracer):
        return EAGER
    if checkpoint is not None or on_step is not None:
        raise ValueError("Under jit or vmap, a learner can have no checkpoint and no on_step.")
    return Traced()
