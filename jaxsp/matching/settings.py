"""An estimator's arguments, checked."""

import dataclasses
import numbers
import os
from typing import Any, NamedTuple

from jaxsp._io.inputs import require_count
from jaxsp.matching.model_file import MODELS
from jaxsp.models.base import Model
from jaxsp.models.crf import CRF
from jaxsp.models.word_crf.model import WordCRF
from jaxsp.recipe.checkpoints import Path
from jaxsp.recipe.result import Learner

LEARNERS = ["auto", "lbfgs", "bfgs", "em", "adam"]


class Settings(NamedTuple):
    learner: str | Learner
    viterbi: bool
    symmetric: bool
    sigma: float
    max_steps: int
    tolerance: float
    seed: int
    checkpoint: Path


def checked_settings(matcher: Any, checkpoint: Path) -> tuple[Model, Settings]:
    def require(name: str, valid: bool, expected: str) -> None:
        if not valid:
            raise ValueError(f"{name} must be {expected}, but is {getattr(matcher, name)!r}.")

    model, learner, names = matcher.model, matcher.learner, ["auto", *MODELS]
    require("model", isinstance(model, Model) or model in names, f"one of {names}")
    require("learner", callable(learner) or learner in LEARNERS, f"one of {LEARNERS}")
    require("scoring", matcher.scoring in ("forward", "viterbi"), "'forward' or 'viterbi'")
    require("prior", isinstance(matcher.prior, str | os.PathLike | None), "a path or None")
    sigma, tol = matcher.sigma, matcher.tol
    require("sigma", isinstance(sigma, numbers.Real) and float(sigma) > 0, "positive")
    require("tol", isinstance(tol, numbers.Real) and float(tol) >= 0, "at least 0")
    require_count("max_iter", matcher.max_iter, least=0)
    # EM needs a score that is linear in the weights, and dense BFGS needs few of them.
    classic = matcher.tokens or learner in ("em", "bfgs")
    if isinstance(model, str):
        model = MODELS[("crf" if classic else "word-crf") if model == "auto" else model]()
    if classic and isinstance(model, WordCRF):
        raise ValueError("The word CRF cannot take tokens, EM or BFGS. Use model='crf'.")
    if isinstance(model, CRF) and model.per_character is None:
        model = dataclasses.replace(model, per_character=True)
    if checkpoint is not None and callable(learner):
        raise ValueError("Give the checkpoint to your learner, as in lbfgs(checkpoint=path).")
    learner = model.learner if learner == "auto" else learner
    limits = sigma, matcher.max_iter, tol, matcher.random_state, checkpoint
    return model, Settings(learner, matcher.scoring == "viterbi", matcher.symmetric, *limits)
