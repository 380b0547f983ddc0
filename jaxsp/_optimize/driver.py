"""The one loop that every learner runs. It is written once for Python's control flow and JAX's."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from jaxtyping import Float

State = TypeVar("State")

RUNNING = -1  # the code of a run that has not stopped


class Stop(enum.Enum):
    """Why a learner stopped."""

    SMALL_GRADIENT = "the gradient is near zero"
    SMALL_CHANGE = "the loss stopped falling"
    GRID_DONE = "every point of the grid was tried"
    MAX_STEPS = "it reached the limit on steps"
    LINE_SEARCH_FAILED = "no step along the search direction lowered the loss"
    NOT_FINITE = "the loss or its gradient is not finite"
    VALIDATION = "the validation loss stopped falling"

    @property
    def code(self) -> int:
        """Its index in ``list(Stop)``. Under ``jit`` and ``vmap``, a result holds this number."""
        return list(Stop).index(self)


class Control:
    """Python's control flow, on NumPy arrays. `jaxsp.recipe.tracing` has JAX's."""

    xp: Any = np

    def loop(
        self, goes_on: Callable[[State], Any], step: Callable[[State], State], state: State
    ) -> State:
        while goes_on(state):
            state = step(state)
        return state

    def select(self, condition: Any, chosen: State, otherwise: State) -> State:
        return chosen if condition else otherwise

    def dot(self, a: Any, b: Any) -> Any:
        """Avoids BLAS, whose idle threads would spin on the cores that the sweeps need."""
        return float(np.einsum("i,i", a, b))

    def no_losses(self, most: int) -> Any:
        return np.zeros(0)

    def record(self, losses: Any, index: Any, loss: Any) -> Any:
        return np.append(losses[:index], loss)

    def stop_of(self, code: Any) -> Any:
        return list(Stop)[code]


EAGER = Control()


class Saved(Protocol):
    def save(self, state: Any, notes: Any) -> None: ...
    def resume(self, state: Any, notes: Any) -> tuple[Any, Any]: ...


class Run(NamedTuple):
    state: Any
    losses: Float[Any, " steps"]  # at the start, and after each step
    steps: Any
    stop: Any


def has_settled(control: Control, run: Run, tolerance: float, steps: int) -> Any:
    """Whether the last steps lowered the loss by less than ``tolerance`` of it, on average."""
    xp, last = control.xp, run.losses[run.steps]
    fall = run.losses[xp.maximum(run.steps - steps, 0)] - last
    return (run.steps >= steps) & (fall <= steps * tolerance * xp.maximum(abs(last), 1.0))


def drive(
    control: Control,
    start: tuple[Any, Any],
    step: Callable[[Run], tuple[Any, Any, Any]],
    stop_reason: Callable[[Run], Any],
    max_steps: int,
    saved: Saved | None = None,
    on_step: Callable[[Any, float], None] | None = None,
) -> Run:
    """Repeats a step until it fails, ``stop_reason`` gives a reason, or it reaches the limit.

    Args:
        control: How to loop and choose. Only `EAGER` can have ``saved`` and ``on_step``.
        start: The first state and its loss.
        step: Gives the next state, its loss, and RUNNING; or else the code of why it failed.
        stop_reason: Gives the code of a reason to stop here, or RUNNING.
        max_steps: The limit on steps.
        saved: Where the state is kept after each step, and resumed from.
        on_step: Called with the state and the loss after each step.
    """

    def with_stop(state: Any, losses: Any, steps: Any) -> Run:
        stop = stop_reason(Run(state, losses, steps, RUNNING))
        at_limit = (stop == RUNNING) & (steps >= max_steps)
        return Run(state, losses, steps, control.select(at_limit, Stop.MAX_STEPS.code, stop))

    def advance(run: Run) -> Run:
        state, loss, failure = step(run)
        losses = control.record(run.losses, run.steps + 1, loss)
        if saved and failure == RUNNING:
            saved.save(state, losses.tolist())
        if on_step and failure == RUNNING:
            on_step(state, float(loss))
        following = with_stop(state, losses, run.steps + 1)
        return control.select(failure == RUNNING, following, run._replace(stop=failure))

    (state, loss), steps = start, 0
    losses = control.record(control.no_losses(max_steps + 1), 0, loss)
    if saved:
        state, history = saved.resume(state, losses.tolist())
        losses, steps = np.array(history), len(history) - 1
    run = control.loop(lambda run: run.stop == RUNNING, advance, with_stop(state, losses, steps))
    return run._replace(stop=control.stop_of(run.stop))
