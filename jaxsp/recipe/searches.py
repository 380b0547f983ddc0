"""Searches for the outputs with the highest scores."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

Score = Callable[[PyTree, PyTree, PyTree], Float[Array, ""]]  # (params, x, y)
Cost = Callable[[PyTree, PyTree], Float[Array, ""]]  # (true y, other y)


class Hypotheses(NamedTuple):
    """Outputs, stacked on a leading axis, and their scores. A score of -inf marks an empty slot."""

    outputs: PyTree
    scores: Float[Array, " k"]


@dataclasses.dataclass(frozen=True, eq=False)
class Search:
    """A score function and a way to search it. Every function in it takes one example.

    Attributes:
        score: ``score(params, x, y)``.
        hypotheses: ``hypotheses(params, x)`` gives the outputs found.
        exhaustive: Whether those are all the outputs there are.
        log_partition, most_violating, expected_cost: See `dynamic_program`.
    """

    score: Score
    hypotheses: Callable[[PyTree, PyTree], Hypotheses]
    exhaustive: bool = False
    log_partition: Callable[[PyTree, PyTree], Float[Array, ""]] | None = None
    most_violating: Callable[[PyTree, PyTree, PyTree, Cost], PyTree] | None = None
    expected_cost: Callable[[PyTree, PyTree, PyTree, Cost], Float[Array, ""]] | None = None

    def predict(self, params: PyTree, x: PyTree) -> PyTree:
        """The best output found; among equals, the first."""
        outputs, scores = self.hypotheses(params, x)
        return jax.tree.map(lambda array: array[jnp.argmax(scores)], outputs)


def log_sum_exp(scores: Float[Array, " k"]) -> Float[Array, ""]:
    """Like ``logsumexp``, but with a zero gradient, not NaN, when every score is -inf."""
    empty = jnp.all(scores == -np.inf)
    return jnp.where(empty, -np.inf, jax.nn.logsumexp(jnp.where(empty, 0, scores)))


def _stacked(candidates: PyTree, x: PyTree) -> PyTree:
    return jax.tree.map(jnp.asarray, candidates(x) if callable(candidates) else candidates)


def _require_stacked(candidates: PyTree) -> None:
    if any(np.ndim(leaf) == 0 for leaf in jax.tree.leaves(candidates) if not callable(leaf)):
        raise ValueError("Stack the candidates in an array, such as jnp.array([0, 1]), not a list.")


def enumeration(score: Score, candidates: PyTree | Callable[[PyTree], PyTree]) -> Search:
    """Scores every candidate. They must include the true output.

    Args:
        score: ``score(params, x, y)``.
        candidates: Outputs stacked on a leading axis, or a function of x that gives them.

    >>> import jax.numpy as jnp
    >>> nearest = enumeration(lambda scale, x, y: -abs(scale * x - y), jnp.array([1, 5, 9]))
    >>> int(nearest.predict(2.0, 3))
    5
    """
    _require_stacked(candidates)

    def hypotheses(params: PyTree, x: PyTree) -> Hypotheses:
        outputs = _stacked(candidates, x)
        return Hypotheses(outputs, jax.vmap(lambda y: score(params, x, y))(outputs))

    return Search(score, hypotheses, exhaustive=True)


def dynamic_program(
    score: Score,
    best: Callable[[PyTree, PyTree], PyTree],
    *,
    log_partition: Callable[[PyTree, PyTree], Float[Array, ""]] | None = None,
    most_violating: Callable[[PyTree, PyTree, PyTree, Cost], PyTree] | None = None,
    expected_cost: Callable[[PyTree, PyTree, PyTree, Cost], Float[Array, ""]] | None = None,
) -> Search:
    """Exact inference that the model supplies.

    Each optional function makes one loss exact. Without it, that loss compares the true output
    with the best one alone.

    Args:
        score: ``score(params, x, y)``.
        best: ``best(params, x)`` is the output with the highest score.
        log_partition: ``log_partition(params, x)`` is log Σ exp(score), for `log_loss`.
        most_violating: ``most_violating(params, x, y, cost)`` is the output with the highest score
            plus cost, for `hinge_loss`.
        expected_cost: ``expected_cost(params, x, y, cost)``, for `risk_loss`.
    """

    def hypotheses(params: PyTree, x: PyTree) -> Hypotheses:
        y = best(jax.lax.stop_gradient(params), x)
        return jax.tree.map(
            lambda leaf: jnp.asarray(leaf)[None], Hypotheses(y, score(params, x, y))
        )

    return Search(score, hypotheses, False, log_partition, most_violating, expected_cost)


def marginalize(
    score: Callable[[PyTree, PyTree, PyTree, PyTree], Float[Array, ""]],
    hidden: PyTree | Callable[[PyTree], PyTree],
) -> Score:
    """Sums hidden structure out: log Σ_h exp ``score(params, x, y, h)``.

    ``hidden`` is given like `enumeration`'s candidates. Where there are too many to list, write
    the sum as a dynamic program inside the score, as the edit CRF does with ``log_partition``.
    """
    _require_stacked(hidden)

    def summed(params: PyTree, x: PyTree, y: PyTree) -> Float[Array, ""]:
        return log_sum_exp(jax.vmap(lambda h: score(params, x, y, h))(_stacked(hidden, x)))

    return summed
