"""Trains each kind of model, by choosing its loss and learner from `jaxsp.recipe`."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PyTree
from scipy.special import expit

from jaxsp import recipe
from jaxsp._io.inputs import Pairs
from jaxsp._optimize import descent
from jaxsp._runtime.progress import Advance
from jaxsp.matching.batches import Batches, cached_partial
from jaxsp.matching.comparers import (
    Comparer,
    Differentiable,
    Orientation,
    runs_natively,
    word_comparer,
)
from jaxsp.matching.priors import prior_width
from jaxsp.matching.settings import Settings
from jaxsp.matching.traced_comparer import TracedComparer
from jaxsp.models.base import Discriminative, Model
from jaxsp.models.crf import CRF
from jaxsp.models.generative import Generative
from jaxsp.models.word_crf import weights as word_weights
from jaxsp.models.word_crf.model import WordCRF
from jaxsp.recipe.checkpoints import Checkpoint
from jaxsp.recipe.losses import Loss
from jaxsp.recipe.result import Learner, OnStep
from jaxsp.text.symbols import Symbols
from jaxsp.text.words import Rarity

ADAM_EPOCHS, ADAM_STEPS = 12, 400  # Adam takes at least this many of each


class Labelled(NamedTuple):
    strings: list[Symbols]
    ids: Int[np.ndarray, "pairs 2"]
    labels: Int[np.ndarray, " pairs"]
    weights: Float[np.ndarray, " pairs"]


def comparer_for(model: Model, pool: Any, viterbi: bool) -> Comparer:
    """A subclass of the word CRF may override its scores, so it runs in JAX."""
    if type(model) is WordCRF:
        return word_comparer(pool, viterbi)
    return TracedComparer(model, pool, viterbi)


def usable_rows(pairs: Pairs, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Which pairs have text on both sides and some weight. They must hold both classes."""
    used = pairs.present & (weights > 0)
    found = np.unique(labels[used])
    if not len(found):
        raise ValueError("There is nothing to train on: no pair has text on both sides.")
    if len(found) == 1:
        scope = "" if used.all() else " with text on both sides and some weight"
        advice = (
            "Add non-matches, or mine them with jaxsp.pairs_from_matches or `jaxsp mine`."
            if found[0]
            else "Add some matches."
        )
        raise ValueError(
            f"All {used.sum()} pairs{scope} are labelled {'match' if found[0] else 'non-match'}, "
            f"and training needs both classes. {advice}"
        )
    if missing := np.count_nonzero(~pairs.present):
        message = f"{missing} of {len(used)} pairs have a missing side and teach nothing."
        warnings.warn(message, stacklevel=3)
    return used


def train(
    model: Model,
    centre: PyTree,
    rarity: Rarity | None,
    data: Labelled,
    settings: Settings,
    advance: Advance,
) -> tuple[Model, PyTree, tuple[float, float], recipe.Result]:
    """Returns the adapted model, its parameters, its calibration and the learner's result.

    ``centre`` is the mean of a discriminative model's prior, and its start; or None.
    """
    model = model.adapt([data.strings[k] for k in np.unique(data.ids)])
    pool = model.pool(data.strings, rarity)
    ids = Orientation(data.strings, settings.symmetric)(data.ids)
    comparer = comparer_for(model, pool, settings.viterbi)
    if isinstance(model, CRF):
        data = _with_empty_non_matches(data._replace(ids=ids))
        ids = data.ids

    def examples(rows: np.ndarray) -> Sequence[recipe.Examples]:
        batches = Batches(pool, ids[rows], True, model.cell_cost)
        return batches.examples(data.labels[rows], data.weights[rows], model)

    def on_step(params: PyTree, loss: float) -> None:
        advance(1, f"loss {loss:.5g}")

    if isinstance(model, Discriminative):
        if centre is not None:
            width = prior_width(data.labels, data.weights)
            settings = settings._replace(sigma=settings.sigma * width)
        if type(model) is WordCRF and settings.learner == "lbfgs" and runs_natively():
            result = _train_natively(comparer.differentiable(ids), centre, data, settings, on_step)
        else:
            everything = examples(data.labels >= 0)
            result = _train_discriminative(model, centre, everything, settings, on_step)
        return model, result.params, (1.0, 0.0), result
    learned = None
    if isinstance(model, Generative):
        learned = _train_generative(model, examples(data.labels == 1), settings, on_step)
    params = learned.params if learned else model.init()
    line, result = _calibrate(comparer.similarities(params, ids), data.labels, data.weights)
    return model, params, line, learned or result


def _with_empty_non_matches(data: Labelled) -> Labelled:
    """Adds each side of each match, against the empty string, as a non-match.

    Where matches differ by extra words, a CRF learns that a gap is a sign of a match. Nothing else
    in the data says that a pair which is all gap is not one.
    """
    matches = data.labels == 1
    ids = np.concatenate([data.ids[matches] * kept for kept in ([1, 0], [0, 1])])
    return Labelled(
        data.strings,
        np.concatenate([data.ids, ids.astype(data.ids.dtype)]),
        np.pad(data.labels, (0, len(ids))),
        np.concatenate([data.weights, np.tile(data.weights[matches], 2)]),
    )


def _train_natively(
    pairs: Differentiable, centre: PyTree, data: Labelled, settings: Settings, on_step: OnStep
) -> recipe.Result:
    """The objective of `_train_discriminative`, with its gradient by the chain rule."""
    start, signs = word_weights.as_vector(centre), 1 - 2 * data.labels

    def objective(position: descent.Vector) -> tuple[float, descent.Vector]:
        params, away = word_weights.from_vector(position), (position - start) / settings.sigma
        errors = signs * pairs.similarities(params).astype(float)
        slopes = data.weights * signs * expit(errors)
        gradient = word_weights.as_vector(pairs.gradient(params, slopes))
        loss = descent.dot(data.weights, np.logaddexp(errors, 0)) + descent.dot(away, away)
        return loss, gradient + 2 * away / settings.sigma

    saved = settings.checkpoint and Checkpoint(
        settings.checkpoint, ["lbfgs"], lambda position: objective(position)[0], start
    )
    limits = settings.max_steps, settings.tolerance
    position, losses, stop = descent.lbfgs(objective, start, *limits, saved or None, on_step)
    return recipe.Result(word_weights.from_vector(position), losses, stop)


# JAX finds compiled code by a function's identity, so equal models must get the same functions.
@functools.lru_cache(maxsize=32)
def _label_search(model: Discriminative, viterbi: bool) -> tuple[recipe.Search, Loss]:
    search = recipe.enumeration(functools.partial(model.score, viterbi=viterbi), np.arange(2))
    return search, recipe.log_loss(search)


def _joint_score(model: Generative, params: PyTree, pair: PyTree, label: Array) -> Array:
    return model.score(params, *pair)


def _joint_loss(model: Generative, params: PyTree, pair: PyTree, label: Array) -> Array:
    """Normalising here frees a gradient learner from constraints."""
    return -model.score(model.normalize(params), *pair)


def _smoothing(model: Generative, params: PyTree) -> Array:
    return model.prior(model.normalize(params))


def minibatch_schedule(examples: int, batch_size: int | None = None) -> tuple[int, int, int]:
    """The batch size, the steps in an epoch, and the epochs that suit this many examples.

    An epoch has about 256 steps, if the batches are then neither tiny nor huge. A small training
    set gets more epochs, so that it still takes `ADAM_STEPS` steps.
    """
    size = batch_size or int(np.clip(2 ** round(math.log2(max(examples / 256, 1))), 32, 256))
    steps = math.ceil(examples / size)
    return size, steps, max(ADAM_EPOCHS, math.ceil(ADAM_STEPS / steps))


def adam(steps: int, batch_size: int) -> Any:
    """AdamW with a warm-up and a cosine decay."""
    import optax  # imported late, because it is slow to import

    steps = max(steps, 2)
    rate = optax.warmup_cosine_decay_schedule(1e-4, 1e-2, steps // 20, steps, 1e-4)
    return optax.chain(
        optax.clip_by_global_norm(2.0 * batch_size), optax.adamw(rate, weight_decay=0.1)
    )


def _learner(
    settings: Settings, data: Sequence[recipe.Examples], em: Callable[..., Learner]
) -> Learner:
    steps, tolerance, checkpoint = settings.max_steps, settings.tolerance, settings.checkpoint
    match settings.learner:
        case "lbfgs":
            return recipe.lbfgs(steps, tolerance, checkpoint=checkpoint)
        case "bfgs":
            return recipe.bfgs(tolerance=tolerance, iterations=steps, checkpoint=checkpoint)
        case "adam":
            examples = sum(np.count_nonzero(np.asarray(chunk.weights)) for chunk in data)
            size, batches, epochs = minibatch_schedule(int(examples))
            epochs = min(epochs, steps)
            optimizer = adam(epochs * batches, size)
            return recipe.minibatch(optimizer, epochs, size, settings.seed, checkpoint=checkpoint)
        case str():
            return em(steps, tolerance, checkpoint=checkpoint)
    return settings.learner


def _train_discriminative(
    model: Discriminative,
    centre: PyTree,
    data: Sequence[recipe.Examples],
    settings: Settings,
    on_step: OnStep,
) -> recipe.Result:
    search, loss = _label_search(model, settings.viterbi)
    learner = _learner(settings, data, functools.partial(recipe.em, search, None))
    objective = recipe.Objective(
        loss, data, recipe.gaussian_prior(settings.sigma, jax.device_put(centre))
    )
    return learner(objective, model.init() if centre is None else centre, on_step)


def _train_generative(
    model: Generative, matches: Sequence[recipe.Examples], settings: Settings, on_step: OnStep
) -> recipe.Result:
    loss, prior = cached_partial(_joint_loss, model), cached_partial(_smoothing, model)
    em = functools.partial(recipe.closed_form_em, cached_partial(_joint_score, model), model.m_step)
    learner = _learner(settings, matches, em)
    result = learner(recipe.Objective(loss, matches, prior), model.init(), on_step)
    return result._replace(params=model.normalize(result.params))


def _line_score(line: Array, value: Array, label: Array) -> Array:
    return label * (line[0] * value + line[1])


_LOGISTIC_LOSS = recipe.log_loss(recipe.enumeration(_line_score, np.arange(2, dtype=np.int32)))


def _calibrate(
    values: Float[np.ndarray, " pairs"], labels: np.ndarray, weights: np.ndarray
) -> tuple[tuple[float, float], recipe.Result]:
    """The slope and intercept that turn similarities into log-odds, by logistic regression."""
    centre, spread = values.mean(), values.std() or 1.0
    data = jax.device_put(recipe.Examples((values - centre) / spread, labels, weights))
    objective = recipe.Objective(_LOGISTIC_LOSS, data, recipe.gaussian_prior(10.0))
    result = recipe.lbfgs()(objective, np.zeros(2))
    slope, intercept = np.asarray(result.params).tolist()
    return (float(slope / spread), float(intercept - slope * centre / spread)), result
