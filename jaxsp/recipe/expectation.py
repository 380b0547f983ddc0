"""Expectation-maximisation, for scores that sum hidden structure out.

Before that sum the score must be linear in the parameters. Its gradient is then the expected
feature counts, which is the whole E-step.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jaxsp._optimize.driver import RUNNING, Run, drive, has_settled
from jaxsp.recipe.checkpoints import Checkpoint, Path
from jaxsp.recipe.losses import Loss, Prior
from jaxsp.recipe.objective import Objective
from jaxsp.recipe.quasi_newton import lbfgs
from jaxsp.recipe.result import Learner, OnStep, Result, Stop, as_floats
from jaxsp.recipe.searches import Score, Search, log_sum_exp
from jaxsp.recipe.tracing import control_for


@functools.lru_cache(maxsize=32)
def _normalizer(search: Search) -> Loss:
    """Cached so that every M-step shares one compilation."""
    if search.log_partition is not None:
        log_partition = search.log_partition
        return lambda params, x, y: log_partition(params, x)
    if not search.exhaustive:
        raise ValueError("EM needs an enumeration, or a dynamic program with a log_partition.")
    return lambda params, x, y: log_sum_exp(search.hypotheses(params, x).scores)


def _prior_less_tangent(
    prior: Prior, height: Array, counts: PyTree, anchor: PyTree, params: PyTree
) -> Array:
    rises = jax.tree.map(lambda c, new, old: jnp.sum(c * (new - old)), counts, params, anchor)
    return prior(params) - height - sum(jax.tree.leaves(rises))


def em_surrogate(search: Search, objective: Objective, params: PyTree) -> Objective:
    """The convex bound on a `log_loss` objective that touches it at ``params``.

    It is Σ log Z − counts · θ + prior, plus the constant that makes it touch.
    """
    height, counts = Objective(search.score, objective.data).value_and_gradient(params)
    prior = jax.tree_util.Partial(_prior_less_tangent, objective.penalty, height, counts, params)
    return Objective(_normalizer(search), objective.data, prior)


def _alternate(
    step: Callable[[Objective, PyTree], PyTree], max_steps: int, tolerance: float, checkpoint: Path
) -> Learner:
    def learn(objective: Objective, params: PyTree, on_step: OnStep | None = None) -> Result:
        def one_round(run: Run) -> tuple[PyTree, Any, Any]:
            found = step(objective, as_floats(run.state))
            following = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), found, params)
            loss = objective(following)
            failure = control.select(jnp.isfinite(loss), RUNNING, Stop.NOT_FINITE.code)
            return following, loss, failure

        def stop_reason(run: Run) -> Any:
            settled = has_settled(control, run, tolerance, steps=1)
            return control.select(settled, Stop.SMALL_CHANGE.code, RUNNING)

        params = as_floats(params)
        loss = objective(params)
        control = control_for(loss, checkpoint, on_step)
        saved = Checkpoint(checkpoint, ["em"], objective, params)
        run = drive(control, (params, loss), one_round, stop_reason, max_steps, saved, on_step)
        return Result(as_floats(run.state), run.losses, run.stop)

    return learn


def em(
    search: Search,
    m_step: Learner | None = None,
    max_steps: int = 50,
    tolerance: float = 1e-5,
    *,
    checkpoint: Path = None,
) -> Learner:
    """EM for an objective whose loss is ``log_loss(search)``.

    Args:
        search: The search of that loss.
        m_step: The learner that lowers `em_surrogate`. The default is ten steps of `lbfgs`.
        max_steps: The limit on rounds.
        tolerance: It stops when a round lowers the loss by less than this share of it.
        checkpoint: As for `lbfgs`.
    """
    lower = m_step or lbfgs(max_steps=10)

    def step(objective: Objective, params: PyTree) -> PyTree:
        return lower(em_surrogate(search, objective, params), params).params

    return _alternate(step, max_steps, tolerance, checkpoint)


def closed_form_em(
    score: Score,
    m_step: Callable[[PyTree], PyTree],
    max_steps: int = 50,
    tolerance: float = 1e-5,
    *,
    checkpoint: Path = None,
) -> Learner:
    """EM for a generative model, whose loss is minus ``score`` and whose parameters are logs.

    ``m_step(counts)`` gives the next parameters from expected counts shaped like them. It must
    account for the objective's prior, as pseudo-counts do.
    """

    def step(objective: Objective, params: PyTree) -> PyTree:
        return m_step(Objective(score, objective.data).value_and_gradient(params)[1])

    return _alternate(step, max_steps, tolerance, checkpoint)
