"""Each kind of model as an instance of the recipe."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree

from jaxsp import recipe
from jaxsp.matching.batches import PairFunction
from jaxsp.models.base import Discriminative, Distance, Model
from jaxsp.models.generative import Generative
from jaxsp.recipe.losses import Loss
from jaxsp.recipe.result import Learner, OnStep

LEARNERS = ("auto", "lbfgs", "bfgs", "em", "adam")
ADAM_EPOCHS, ADAM_STEPS = 12, 400  # the least of each


class Settings(NamedTuple):
    learner: str | Learner
    viterbi: bool
    sigma: float
    max_steps: int
    tolerance: float
    seed: int


# JAX finds compiled code by a function's identity, so equal models must get the same functions.
@functools.lru_cache(maxsize=32)
def similarity(model: Model, viterbi: bool) -> PairFunction:
    """The number that is higher for a likelier match: log-odds, or minus a distance."""
    if isinstance(model, Discriminative):
        return functools.partial(model.log_odds, viterbi=viterbi)
    assert isinstance(model, Distance)
    return lambda params, pair: -model.distance(params, pair, viterbi)


@functools.lru_cache(maxsize=32)
def _label_search(model: Discriminative, viterbi: bool) -> tuple[recipe.Search, Loss]:
    search = recipe.enumeration(functools.partial(model.score, viterbi=viterbi), np.arange(2))
    return search, recipe.log_loss(search)


@dataclasses.dataclass(frozen=True)
class _Likelihood:
    model: Generative

    def score(self, params: PyTree, pair: PyTree, label: Array) -> Array:
        return self.model.score(params, *pair)

    def __call__(self, params: PyTree, pair: PyTree, label: Array) -> Array:
        """Normalising here frees a gradient learner from constraints."""
        return -self.score(self.model.normalize(params), pair, label)

    def prior(self, params: PyTree) -> Array:
        return self.model.prior(self.model.normalize(params))


_likelihood = functools.lru_cache(maxsize=32)(_Likelihood)


def adam(examples: int, epochs: int | None, seed: int, most_epochs: int = 1000) -> Learner:
    """AdamW with a warm-up and a cosine decay. By default, few examples get more epochs."""
    size = int(np.clip(2 ** round(math.log2(max(examples / 256, 1))), 32, 256))
    steps_per_epoch = math.ceil(examples / size)
    epochs = epochs or min(max(ADAM_EPOCHS, math.ceil(ADAM_STEPS / steps_per_epoch)), most_epochs)
    steps = max(epochs * steps_per_epoch, 2)
    rate = optax.warmup_cosine_decay_schedule(1e-4, 1e-2, steps // 20, steps, 1e-4)
    optimizer = optax.chain(
        optax.clip_by_global_norm(2.0 * size), optax.adamw(rate, weight_decay=0.1)
    )
    return recipe.minibatch(optimizer, epochs, size, seed)


def _learner(
    settings: Settings, data: Sequence[recipe.Examples], em: Callable[[], Learner]
) -> Learner:
    match settings.learner:
        case "lbfgs":
            return recipe.lbfgs(settings.max_steps, settings.tolerance)
        case "bfgs":
            return recipe.bfgs(tolerance=settings.tolerance, iterations=settings.max_steps)
        case "adam":
            examples = sum(np.count_nonzero(np.asarray(chunk.weights)) for chunk in data)
            return adam(int(examples), None, settings.seed, settings.max_steps)
        case str():
            return em()
    return settings.learner


def train_discriminative(
    model: Discriminative, data: Sequence[recipe.Examples], settings: Settings, on_step: OnStep
) -> recipe.Result:
    search, loss = _label_search(model, settings.viterbi)
    learner = _learner(
        settings, data, lambda: recipe.em(search, None, settings.max_steps, settings.tolerance)
    )
    objective = recipe.Objective(loss, data, recipe.gaussian_prior(settings.sigma))
    return learner(objective, model.init(), on_step)


def train_generative(
    model: Generative, matches: Sequence[recipe.Examples], settings: Settings, on_step: OnStep
) -> recipe.Result:
    loss = _likelihood(model)
    limits = settings.max_steps, settings.tolerance
    learner = _learner(
        settings, matches, lambda: recipe.closed_form_em(loss.score, model.m_step, *limits)
    )
    result = learner(recipe.Objective(loss, matches, loss.prior), model.init(), on_step)
    return result._replace(params=model.normalize(result.params))


def _line_score(line: Array, value: Array, label: Array) -> Array:
    return label * (line[0] * value + line[1])


_LOGISTIC_LOSS = recipe.log_loss(recipe.enumeration(_line_score, np.arange(2)))


def calibrate(
    values: Float[np.ndarray, " pairs"], labels: np.ndarray, weights: np.ndarray
) -> tuple[tuple[float, float], recipe.Result]:
    """The slope and intercept that turn similarities into log-odds, by logistic regression."""
    centre, spread = values.mean(), values.std() or 1.0
    data = jax.device_put(recipe.Examples((values - centre) / spread, labels, weights))
    objective = recipe.Objective(_LOGISTIC_LOSS, data, recipe.gaussian_prior(10.0))
    result = recipe.lbfgs()(objective, np.zeros(2))
    slope, intercept = np.asarray(result.params).tolist()
    return (float(slope / spread), float(intercept - slope * centre / spread)), result
