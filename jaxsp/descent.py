"""Minimises a function of one vector, on the host. It needs no JAX, so nothing is compiled."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

Vector = Float[np.ndarray, " parameters"]
ValueAndGradient = Callable[[Vector], tuple[float, Vector]]

REMEMBERED = 20  # steps, from which L-BFGS estimates curvature


class Stop(enum.Enum):
    """Why a learner stopped."""

    SMALL_GRADIENT = "the gradient is near zero"
    SMALL_CHANGE = "the loss stopped falling"
    GRID_DONE = "every point of the grid was tried"
    MAX_STEPS = "it reached the limit on steps"
    LINE_SEARCH_FAILED = "no step along the search direction lowered the loss"
    NOT_FINITE = "the loss or its gradient is not finite"


class Point(NamedTuple):
    position: Vector
    loss: float
    gradient: Vector

    @classmethod
    def at(cls, function: ValueAndGradient, position: Vector) -> "Point":
        return cls(position, *function(position))

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.loss) and np.isfinite(self.gradient).all())


class Saved(Protocol):
    def save(self, state: Any, notes: Any) -> None: ...
    def resume(self, state: Any, notes: Any) -> tuple[Any, Any]: ...


class Descent(NamedTuple):
    position: Vector
    losses: Float[np.ndarray, " steps"]
    stop: Stop


def has_settled(losses: Sequence[float], tolerance: float, steps: int) -> bool:
    """Whether the last steps lowered the loss by less than ``tolerance`` of it, on average."""
    if len(losses) <= steps:
        return False
    return losses[-1 - steps] - losses[-1] <= steps * tolerance * max(abs(losses[-1]), 1.0)


def descend(
    start: Point,
    step: Callable[[Point, Any], tuple[Point | None, Any]],
    memory: Any,
    max_steps: int,
    tolerance: float,
    saved: Saved | None,
    on_step: Callable[[Vector, float], None] | None,
) -> Descent:
    """Repeats a step, which finds no point if it cannot lower the loss, until a rule says stop."""
    point, losses = start, [start.loss]
    if saved:
        (point, memory), losses = saved.resume((point, memory), losses)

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
            near = np.abs(point.gradient).max() <= 1e-3 * np.abs(start.gradient).max()
            stop = Stop.SMALL_GRADIENT if near else Stop.LINE_SEARCH_FAILED
            break
        point = following
        losses.append(point.loss)
        if saved:
            saved.save((point, memory), losses)
        if on_step:
            on_step(point.position, point.loss)
    return Descent(point.position, np.array(losses), stop)


def dot(a: Vector, b: Vector) -> float:
    """Not by BLAS, whose idle threads would spin on the cores that the sweeps need."""
    return float(np.einsum("i,i", a, b))


def line_search(function: ValueAndGradient, start: Point, direction: Vector) -> Point | None:
    """Bisects for the weak Wolfe conditions, which also suit the kinks of a hinge or a maximum."""
    slope = dot(start.gradient, direction)
    low, high, size, best = 0.0, np.inf, 1.0, None
    for _ in range(20 if slope < 0 else 0):
        point = Point.at(function, start.position + size * direction)
        if not (point.finite and point.loss < start.loss + 1e-4 * size * slope):
            high = size
        elif dot(point.gradient, direction) < 0.9 * slope:
            low, best = size, point
        else:
            return point
        size = 2 * size if high == np.inf else (low + high) / 2
    return best


class Secant(NamedTuple):
    """One step, the change in the gradient over it, and their product."""

    step: Vector
    change: Vector
    curvature: float


def _direction(gradient: Vector, memory: list[Secant]) -> Vector:
    """Nocedal's two-loop recursion. With nothing remembered, it is at most one unit downhill."""
    newest_first = [secant for secant in reversed(memory) if secant.curvature]
    if not newest_first:
        return -gradient / max(dot(gradient, gradient) ** 0.5, 1)
    direction, amounts, newest = -gradient, [], newest_first[0]
    for step, change, curvature in newest_first:
        amounts.append(dot(step, direction) / curvature)
        direction -= amounts[-1] * change
    direction *= newest.curvature / dot(newest.change, newest.change)
    for (step, change, curvature), amount in zip(newest_first[::-1], amounts[::-1], strict=True):
        direction += (amount - dot(change, direction) / curvature) * step
    return direction


def lbfgs(
    function: ValueAndGradient,
    position: Vector,
    max_steps: int,
    tolerance: float,
    saved: Saved | None = None,
    on_step: Callable[[Vector, float], None] | None = None,
) -> Descent:
    zeros = np.zeros_like(position)
    fresh = [Secant(zeros, zeros, 0.0)] * REMEMBERED

    def step(point: Point, remembered: list[Secant]) -> tuple[Point | None, list[Secant]]:
        # If remembered curvature misleads, forget it and try straight downhill.
        for memory in [fresh] if remembered is fresh else [remembered, fresh]:
            if found := line_search(function, point, _direction(point.gradient, memory)):
                moved, change = found.position - point.position, found.gradient - point.gradient
                return found, [*memory[1:], Secant(moved, change, dot(moved, change))]
        return None, fresh

    return descend(Point.at(function, position), step, fresh, max_steps, tolerance, saved, on_step)
