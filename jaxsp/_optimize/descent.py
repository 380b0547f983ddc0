"""Minimises a function of one vector. On the host it needs no JAX, so nothing is compiled."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import Float

from jaxsp._optimize.driver import EAGER, RUNNING, Control, Run, Saved, Stop, drive, has_settled

Vector = Float[Any, " parameters"]
ValueAndGradient = Callable[[Vector], tuple[Any, Vector]]

REMEMBERED = 20  # the number of past steps from which L-BFGS estimates curvature
MOST_TRIALS = 20  # in a line search. Halving a step so often leaves a millionth of it

dot = EAGER.dot


class Point(NamedTuple):
    position: Vector
    loss: Any
    gradient: Vector

    @classmethod
    def at(cls, function: ValueAndGradient, position: Vector) -> "Point":
        return cls(position, *function(position))

    def is_finite(self, control: Control) -> Any:
        return control.xp.isfinite(self.loss) & control.xp.isfinite(self.gradient).all()


class Descent(NamedTuple):
    position: Vector
    losses: Float[Any, " steps"]
    stop: Stop


def descend(
    control: Control,
    start: tuple[Point, Any],
    step: Callable[[Point, Any], tuple[Point, Any]],
    max_steps: int,
    tolerance: float,
    saved: Saved | None,
    on_step: Callable[[Vector, float], None] | None,
) -> Descent:
    """Repeats ``step(point, memory)`` until it converges. A failed step returns the same point."""
    first, select = start[0], control.select

    def stop_reason(run: Run) -> Any:
        point = run.state[0]
        stop = select(has_settled(control, run, tolerance, 5), Stop.SMALL_CHANGE.code, RUNNING)
        stop = select(abs(point.gradient).max() <= tolerance, Stop.SMALL_GRADIENT.code, stop)
        return select(point.is_finite(control), stop, Stop.NOT_FINITE.code)

    def try_step(run: Run) -> tuple[Any, Any, Any]:
        point, (following, memory) = run.state[0], step(*run.state)
        # Near an optimum, rounding makes steps fail. With a small gradient, report convergence.
        near = abs(point.gradient).max() <= 1e-3 * abs(first.gradient).max()
        failure = select(near, Stop.SMALL_GRADIENT.code, Stop.LINE_SEARCH_FAILED.code)
        lower = following.loss < point.loss
        return (following, memory), following.loss, select(lower, RUNNING, failure)

    report = on_step and (lambda state, loss: on_step(state[0].position, loss))
    run = drive(control, (start, first.loss), try_step, stop_reason, max_steps, saved, report)
    return Descent(run.state[0].position, run.losses, run.stop)


class _Bracket(NamedTuple):
    low: Any
    high: Any
    size: Any
    best: Point
    trials_left: Any


def line_search(
    control: Control, function: ValueAndGradient, start: Point, direction: Vector
) -> Point:
    """Bisects for the weak Wolfe conditions, which also suit the kinks of a hinge or a maximum."""
    slope, select, infinity = control.dot(start.gradient, direction), control.select, float("inf")

    def try_size(bracket: _Bracket) -> _Bracket:
        low, high, size, best, trials_left = bracket
        point = Point.at(function, start.position + size * direction)
        lower = point.is_finite(control) & (point.loss < start.loss + 1e-4 * size * slope)
        flatter = control.dot(point.gradient, direction) >= 0.9 * slope
        low, high, best = select(lower, (size, high, point), (low, size, best))
        size = select(high == infinity, 2 * size, (low + high) / 2)
        return _Bracket(low, high, size, best, select(lower & flatter, 0, trials_left - 1))

    bracket = _Bracket(0.0, infinity, 1.0, start, select(slope < 0, MOST_TRIALS, 0))
    return control.loop(lambda bracket: bracket.trials_left > 0, try_size, bracket).best


class Secant(NamedTuple):
    """One step, the change in the gradient over it, and one over their product; or all zeros."""

    step: Vector
    change: Vector
    weight: Any


def _direction(control: Control, gradient: Vector, memory: list[Secant]) -> Vector:
    """Nocedal's two-loop recursion. With no memory, it is -gradient, clipped to length 1."""
    dot, direction, amounts = control.dot, -gradient, []
    for step, change, weight in reversed(memory):
        amounts.append(weight * dot(step, direction))
        direction = direction - amounts[-1] * change
    newest, steepness = memory[-1], control.xp.maximum(dot(gradient, gradient) ** 0.5, 1)
    curvature = newest.weight * dot(newest.change, newest.change)
    direction = direction / control.select(curvature > 0, curvature, steepness)
    for (step, change, weight), amount in zip(memory, reversed(amounts), strict=True):
        direction = direction + (amount - weight * dot(change, direction)) * step
    return direction


def lbfgs(
    function: ValueAndGradient,
    position: Vector,
    max_steps: int,
    tolerance: float,
    saved: Saved | None = None,
    on_step: Callable[[Vector, float], None] | None = None,
    control: Control = EAGER,
) -> Descent:
    zeros, select = control.xp.zeros_like(position), control.select
    blank = [Secant(zeros, zeros, 0.0)] * REMEMBERED

    def step(point: Point, memory: list[Secant]) -> tuple[Point, list[Secant]]:
        def search(attempt: tuple) -> tuple:
            # If the line search fails, clear the memory and try again along -gradient.
            _, memory, _ = attempt
            direction = _direction(control, point.gradient, memory)
            found = line_search(control, function, point, direction)
            again = (found.loss >= point.loss) & (memory[-1].weight != 0)
            return found, select(again, blank, memory), again

        found, memory, _ = control.loop(lambda attempt: attempt[2], search, (point, memory, True))
        moved, change = found.position - point.position, found.gradient - point.gradient
        product = control.dot(moved, change)
        newest = Secant(moved, change, 1 / select(product > 0, product, 1.0))
        return found, select(product > 0, [*memory[1:], newest], memory)

    start = Point.at(function, position), blank
    return descend(control, start, step, max_steps, tolerance, saved, on_step)
