"""Losses. Each builder returns a plain function ``loss(params, x, y)`` of one example.

Where a search is not exhaustive, a loss uses only the outputs that it finds and the true one.
"""

import dataclasses
import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from jaxsp.recipe.searches import Cost, Search, log_sum_exp

Loss = Callable[[PyTree, PyTree, PyTree], Float[Array, ""]]
Prior = Callable[[PyTree], Float[Array, ""]]


def _equal(a: PyTree, b: PyTree) -> Bool[Array, ""]:
    return jnp.all(jnp.array(jax.tree.leaves(jax.tree.map(jnp.array_equal, a, b))))


class _Scores(NamedTuple):
    """The scores of the true output and of the other outputs that a search finds."""

    truth: Float[Array, ""]
    rivals: Float[Array, " k"]  # -inf where a hypothesis is the true output
    outputs: PyTree

    @classmethod
    def of(cls, search: Search, params: PyTree, x: PyTree, y: PyTree) -> "_Scores":
        outputs, scores = search.hypotheses(params, x)
        true = jax.vmap(lambda output: _equal(output, y))(outputs)
        if search.exhaustive:
            truth = jnp.max(jnp.where(true, scores, -np.inf))
        else:
            truth = search.score(params, x, y)
        return cls(truth, jnp.where(true, -np.inf, scores), outputs)

    def costs(self, cost: Cost, y: PyTree) -> Float[Array, " k"]:
        return jax.vmap(lambda output: cost(y, output))(self.outputs)


def zero_one_loss(search: Search) -> Loss:
    """1 if the prediction is wrong, else 0. Its gradient is zero, so learn it by `grid_search`."""
    return lambda params, x, y: 1.0 - _equal(search.predict(params, x), y)


def log_loss(search: Search) -> Loss:
    """log Σ_y' exp s(y') − s(y). See `marginalize` for hidden structure.

    >>> import jax.numpy as jnp
    >>> from jaxsp.recipe import enumeration
    >>> loss = log_loss(enumeration(lambda w, x, y: w * x * y, jnp.array([0, 1])))
    >>> print(f"{loss(0.0, 3.0, 1):.4f}")  # log 2
    0.6931
    """

    def loss(params: PyTree, x: PyTree, y: PyTree) -> Array:
        if search.log_partition is not None:
            return search.log_partition(params, x) - search.score(params, x, y)
        scores = _Scores.of(search, params, x, y)
        if len(scores.rivals) == 1 and not search.exhaustive:
            warnings.warn(
                "This search finds only its best output, so log_loss is zero wherever that is the "
                "true one. Give dynamic_program a log_partition, or use a wider beam.",
                stacklevel=2,
            )
        # Unlike a difference of two large sums, this stays positive and precise near zero loss.
        return jax.nn.softplus(log_sum_exp(scores.rivals) - scores.truth)

    return loss


def perceptron_loss(search: Search) -> Loss:
    """max_y' s(y') − s(y)."""
    return hinge_loss(dataclasses.replace(search, most_violating=None), lambda *_: jnp.array(0))


def hinge_loss(search: Search, cost: Cost) -> Loss:
    """max_y' [s(y') + cost(y, y')] − s(y), where cost(y, y) is zero."""

    def loss(params: PyTree, x: PyTree, y: PyTree) -> Array:
        if search.most_violating is not None:
            rival = search.most_violating(jax.lax.stop_gradient(params), x, y, cost)
            return search.score(params, x, rival) + cost(y, rival) - search.score(params, x, y)
        scores = _Scores.of(search, params, x, y)
        augmented = scores.rivals + scores.costs(cost, y)
        margin = augmented[jnp.argmax(augmented)] - scores.truth
        # The slope at zero is one, so that learning can start from a tie.
        return jnp.where(margin < 0, 0, margin)

    return loss


def risk_loss(search: Search, cost: Cost) -> Loss:
    """Σ_y' p(y') cost(y, y'), where p is the softmax of the scores and cost(y, y) is zero."""

    def loss(params: PyTree, x: PyTree, y: PyTree) -> Array:
        if search.expected_cost is not None:
            return search.expected_cost(params, x, y, cost)
        scores = _Scores.of(search, params, x, y)
        probabilities = jax.nn.softmax(jnp.append(scores.rivals, scores.truth))[:-1]
        return jnp.sum(probabilities * scores.costs(cost, y))

    return loss


def _gaussian(sigma: float, mean: PyTree, params: PyTree) -> Float[Array, ""]:
    offsets = params if mean is None else jax.tree.map(jnp.subtract, params, mean)
    return jnp.asarray(sum(jnp.sum(jnp.square(a)) for a in jax.tree.leaves(offsets))) / sigma**2


def gaussian_prior(sigma: float, mean: PyTree = None) -> Prior:
    """The penalty Σ (θ − mean)² / σ², with no factor ½, as in McCallum et al. (2005)."""
    traced = isinstance(sigma, jax.core.Tracer)
    if not traced and not sigma > 0:
        raise ValueError(f"sigma must be positive, but is {sigma}.")
    return jax.tree_util.Partial(_gaussian, sigma if traced else float(sigma), mean)
