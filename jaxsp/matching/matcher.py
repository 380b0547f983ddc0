"""A scikit-learn classifier over pairs of strings."""

import numbers
import warnings
from collections.abc import Iterable
from typing import Any, Literal, Self

import jax
import numpy as np
from jaxtyping import Float, PyTree
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from jaxsp.matching import model_file, training
from jaxsp.matching.batches import Batches
from jaxsp.matching.explanation import Explanation, best_steps
from jaxsp.matching.inputs import read_labels, read_pairs, read_weights
from jaxsp.matching.progress import progress
from jaxsp.models.base import Discriminative, Model
from jaxsp.models.generative import Generative
from jaxsp.recipe.result import Learner, Result, Stop
from jaxsp.text.encoding import Pool

# Finite, because scikit-learn's metrics refuse infinities. Its probability is exactly zero.
MISSING_LOG_ODDS = -1e6


class Matcher(ClassifierMixin, BaseEstimator):
    """Learns from labelled pairs how likely two strings are to name the same thing.

    Pairs are rows of two strings: a list, an array or a two-column data frame. Labels are 1/0,
    true/false or yes/no. A pair with a missing or blank side has probability zero.

    Args:
        model: "crf", "ristad-yianilos", "pair-hmm", "levenshtein", "affine-gap", or an object
            from `jaxsp.models`.
        learner: "lbfgs", "bfgs", "em", "adam", or a learner from `jaxsp.recipe`. "auto" is L-BFGS
            for the CRF and EM for the generative models.
        scoring: "forward" sums over alignments; "viterbi" takes the best one.
        sigma: The width of the Gaussian prior on the CRF's weights.
        max_iter: The limit on the learner's steps.
        tol: Training stops once steps lower the loss by less than this share of it.
        symmetric: Whether (a, b) and (b, a) are the same pair. If so, the model always sees the
            shorter string as x.
        lowercase: Whether to fold case.
        random_state: The seed for "adam"'s shuffling. Nothing else is random.
        verbose: Whether to show progress on standard error.

    Attributes:
        model_: The model, with its alphabet and lexicon filled in.
        params_: Its learned parameters.
        calibration_: The slope and intercept that turn its output into log-odds.
        losses_: The objective at the start and after each step.
        stop_: Why training stopped, a `jaxsp.recipe.Stop`.
        classes_: The labels for a non-match and a match.

    >>> pairs = [("jon smith", "john smith"), ("acme ltd", "acme ltd."), ("jon smith", "acme ltd")]
    >>> matcher = Matcher().fit(pairs, [1, 1, 0])
    >>> matcher.predict([("ann jones", "anne jones"), ("ann jones", None)]).tolist()
    [1, 0]
    """

    def __init__(
        self,
        model: str | Model = "crf",
        *,
        learner: str | Learner = "auto",
        scoring: Literal["forward", "viterbi"] = "forward",
        sigma: float = 1.0,
        max_iter: int = 200,
        tol: float = 1e-3,
        symmetric: bool = True,
        lowercase: bool = True,
        random_state: int = 0,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.learner = learner
        self.scoring = scoring
        self.sigma = sigma
        self.max_iter = max_iter
        self.tol = tol
        self.symmetric = symmetric
        self.lowercase = lowercase
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, pairs: Any, labels: Any, *, sample_weight: Any = None) -> Self:
        """Trains on labelled pairs. Those with a missing side are left out, with a warning."""
        model, settings = self._checked_settings()
        read = read_pairs(pairs, self.lowercase)
        targets, classes = read_labels(labels, len(read.ids))
        weights = read_weights(sample_weight, len(read.ids))
        used = read.present & (weights > 0)
        _require_both_classes(targets, used)
        if missing := np.count_nonzero(~read.present):
            message = f"{missing} of {len(used)} pairs have a missing side and teach nothing."
            warnings.warn(message, stacklevel=2)
        ids, targets, weights = self._oriented(read.ids[used]), targets[used], weights[used]
        pool = Pool(read.strings)
        model = model.adapt([read.strings[k] for k in np.unique(ids)])

        params, result = self._learn(model, settings, pool, ids, targets, weights)
        calibration = 1.0, 0.0
        if not isinstance(model, Discriminative):
            values = self._similarities(model, params, pool, ids)
            calibration, fitted_line = training.calibrate(values, targets, weights)
            result = result or fitted_line
        assert result is not None
        if result.stop is Stop.NOT_FINITE:
            raise ValueError(f"Training failed: {result.stop.value}.")
        if not result.converged and self.learner in ("auto", "lbfgs", "bfgs", "em"):
            message = f"Training stopped early: {result.stop.value}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.model_, self.params_, self.calibration_ = model, jax.device_get(params), calibration
        self.classes_, self.losses_, self.stop_ = classes, result.losses, result.stop
        return self

    def decision_function(self, pairs: Any) -> Float[np.ndarray, " pairs"]:
        """The log-odds of a match; -1e6 for a pair with a missing side."""
        check_is_fitted(self)
        read = read_pairs(pairs, self.lowercase)
        ids = self._oriented(read.ids[read.present])
        values = self._similarities(self.model_, self.params_, Pool(read.strings), ids)
        log_odds = np.full(len(read.ids), MISSING_LOG_ODDS)
        log_odds[read.present] = self.calibration_[0] * values + self.calibration_[1]
        return log_odds

    def predict_proba(self, pairs: Any) -> Float[np.ndarray, "pairs 2"]:
        """For each pair, the probabilities of a non-match and of a match."""
        log_odds = self.decision_function(pairs)
        return np.stack([expit(-log_odds), expit(log_odds)], axis=1)

    def predict(self, pairs: Any) -> np.ndarray:
        """The likelier label of each pair, spelt as in training."""
        matches = self.decision_function(pairs) > 0
        return self.classes_[matches.astype(int)]

    def score(self, pairs: Any, labels: Any, sample_weight: Any = None) -> float:
        """The share of pairs that it labels correctly."""
        matches = self.decision_function(pairs) > 0
        correct = matches == read_labels(labels, len(matches))[0]
        return float(np.average(correct, weights=read_weights(sample_weight, len(matches))))

    def explain(self, left: Any, right: Any) -> Explanation:
        """The pair's probability and its best alignment. Print the result to see them."""
        probability = float(self.predict_proba([(left, right)])[0, 1])
        strings, ((a, b),) = read_pairs([(left, right)], self.lowercase)
        exchanged = bool(self.symmetric and a > b)
        steps = best_steps(self.model_, self.params_, strings[a], strings[b], exchanged)
        return Explanation(strings[a], strings[b], probability, steps)

    def save(self, path: model_file.Path) -> None:
        """Writes one file, atomically. A learner given as an object is saved as "auto"."""
        check_is_fitted(self)
        settings = self.get_params(deep=False) | {"verbose": False}
        if not isinstance(self.learner, str):
            settings["learner"] = "auto"
        header = {
            "settings": {name: model_file.describe(value) for name, value in settings.items()},
            "model": model_file.describe(self.model_),
            "calibration": self.calibration_,
            "classes": self.classes_.tolist(),
            "losses": self.losses_.tolist(),
            "stop": self.stop_.name,
        }
        model_file.write(path, "matcher", header, self.params_)

    @classmethod
    def load(cls, path: model_file.Path, extensions: Iterable[Any] = ()) -> Self:
        """Reads a saved matcher, or raises ValueError with the reason. It runs no code in the file.

        ``extensions`` lists the edits, features and model classes of your own that it used.
        """
        extensions = list(extensions)

        def build(header: dict[str, Any], fill: Any) -> Self:
            settings = header["settings"].items()
            matcher = cls(**{key: model_file.rebuild(value, extensions) for key, value in settings})
            matcher.model_ = model_file.rebuild(header["model"], extensions)
            matcher.params_ = fill(jax.eval_shape(matcher.model_.init))
            slope, intercept = map(float, header["calibration"])
            matcher.calibration_, matcher.classes_ = (slope, intercept), np.array(header["classes"])
            matcher.losses_, matcher.stop_ = np.array(header["losses"]), Stop[header["stop"]]
            return matcher

        return model_file.read(path, "matcher", build)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    def _checked_settings(self) -> tuple[Model, training.Settings]:
        def require(name: str, valid: bool, expected: str) -> None:
            if not valid:
                raise ValueError(f"{name} must be {expected}, but is {getattr(self, name)!r}.")

        names = list(model_file.MODELS)
        require("model", isinstance(self.model, Model) or self.model in names, f"one of {names}")
        learners = list(training.LEARNERS)
        require("learner", callable(self.learner) or self.learner in learners, f"one of {learners}")
        require("scoring", self.scoring in ("forward", "viterbi"), "'forward' or 'viterbi'")
        require("sigma", isinstance(self.sigma, numbers.Real) and self.sigma > 0, "positive")
        require("tol", isinstance(self.tol, numbers.Real) and self.tol >= 0, "at least 0")
        whole = isinstance(self.max_iter, numbers.Integral)
        require("max_iter", whole and self.max_iter >= 0, "a whole number, at least 0")
        model = model_file.MODELS[self.model]() if isinstance(self.model, str) else self.model
        viterbi = self.scoring == "viterbi"
        limits = self.max_iter, self.tol, self.random_state
        return model, training.Settings(self.learner, viterbi, self.sigma, *limits)

    def _oriented(self, ids: np.ndarray) -> np.ndarray:
        if not self.symmetric:
            return ids
        return np.stack([np.minimum(*ids.T), np.maximum(*ids.T)], axis=1)

    def _learn(
        self,
        model: Model,
        settings: training.Settings,
        pool: Pool,
        ids: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> tuple[PyTree, Result | None]:
        with progress(self.verbose, "Training", None) as advance:

            def on_step(params: PyTree, loss: float) -> None:
                advance(1, f"loss {loss:.5g}")

            if isinstance(model, Discriminative):
                data = Batches(pool, ids, training=True).examples(targets, weights)
                result = training.train_discriminative(model, data, settings, on_step)
            elif isinstance(model, Generative):
                rows = targets == 1
                data = Batches(pool, ids[rows], training=True).examples(
                    targets[rows], weights[rows]
                )
                result = training.train_generative(model, data, settings, on_step)
            else:
                return model.init(), None
        return result.params, result

    def _similarities(
        self, model: Model, params: PyTree, pool: Pool, ids: np.ndarray
    ) -> Float[np.ndarray, " pairs"]:
        function = training.similarity(model, self.scoring == "viterbi")
        with progress(self.verbose, "Scoring", len(ids)) as advance:
            return Batches(pool, ids, training=False).map(function, jax.device_put(params), advance)


def _require_both_classes(targets: np.ndarray, used: np.ndarray) -> None:
    found = np.unique(targets[used])
    if len(found) == 2:
        return
    if not len(found):
        raise ValueError("There is nothing to train on: no pair has text on both sides.")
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
