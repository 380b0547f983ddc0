"""A scikit-learn classifier over pairs of strings."""

import contextlib
import functools
import numbers
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

import jax
import numpy as np
from jaxtyping import Float, PyTree
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from jaxsp.matching import all_pairs, model_file, training
from jaxsp.matching.batches import Batches
from jaxsp.matching.explanation import Explanation, best_steps
from jaxsp.matching.inputs import (
    Reading,
    read_columns,
    read_labels,
    read_pairs,
    read_weights,
    string_cells,
)
from jaxsp.matching.progress import Advance, progress
from jaxsp.models.base import Discriminative, Model
from jaxsp.models.generative import Generative
from jaxsp.recipe.result import Learner, Result, Stop
from jaxsp.text.encoding import Pool
from jaxsp.text.symbols import as_string

# Finite, because scikit-learn's metrics refuse infinities. Its probability is exactly zero.
MISSING_LOG_ODDS = -1e6


class Matcher(ClassifierMixin, BaseEstimator):
    """Learns from labelled pairs how likely two strings are to name the same thing.

    Pairs are rows of two strings: a list, an array or a two-column data frame. Labels are 1/0,
    true/false or yes/no. A pair with a missing or blank side has probability zero.

    Args:
        model: "crf", "neural", "ristad-yianilos", "pair-hmm", "levenshtein", "affine-gap", or an
            object from `jaxsp.models`.
        learner: "lbfgs", "bfgs", "em", "adam", or a learner from `jaxsp.recipe`. "auto" is L-BFGS
            for the CRF, Adam for the neural CRF and EM for the generative models.
        scoring: "forward" sums over alignments; "viterbi" takes the best one.
        sigma: The width of the Gaussian prior on the CRF's weights.
        max_iter: The limit on the learner's steps.
        tol: Training stops once steps lower the loss by less than this share of it.
        symmetric: Whether (a, b) and (b, a) are the same pair. If so, the model always sees the
            shorter string as x.
        tokens: Whether symbols are the parts between spaces, or a list's items, not characters.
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

    stop_: Stop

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
        tokens: bool = False,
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
        self.tokens = tokens
        self.lowercase = lowercase
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, pairs: Any, labels: Any, *, sample_weight: Any = None) -> Self:
        """Trains on labelled pairs. Those with a missing side are left out, with a warning."""
        model, settings = self._checked_settings()
        read = read_pairs(pairs, self._reading)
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
            values = self._similarities(model, params, pool, ids, lambda done: None)
            calibration, fitted_line = training.calibrate(values, targets, weights)
            result = result or fitted_line
        assert result is not None
        if result.stop is Stop.NOT_FINITE:
            raise ValueError(f"Training failed: {result.stop.value}.")
        if not result.converged and settings.learner in ("lbfgs", "bfgs", "em"):
            message = f"Training stopped early: {result.stop.value}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.model_, self.params_, self.calibration_ = model, jax.device_get(params), calibration
        self.classes_, self.losses_, self.stop_ = classes, result.losses, result.stop
        return self

    def decision_function(self, pairs: Any) -> Float[np.ndarray, " pairs"]:
        """The log-odds of a match; -1e6 for a pair with a missing side."""
        check_is_fitted(self)
        read = read_pairs(pairs, self._reading)
        with progress(self.verbose, "Scoring", len(read.ids)) as advance:
            return self._log_odds(Pool(read.strings), advance, read.ids)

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

    def cdist(self, queries: Any, choices: Any) -> Float[np.ndarray, "queries choices"]:
        """The match probability of every query with every choice, in float32."""
        with self._all_pairs(queries, string_cells(choices)) as problem:
            return all_pairs.probability_matrix(*problem)

    def extract(
        self, queries: Any, choices: Any, limit: int = 5, min_probability: float = 0.0
    ) -> list[list[all_pairs.Choice]]:
        """For each query, its likeliest choices as (choice, probability, position), best first.

        It scores every pair but never holds the whole matrix. Missing strings match nothing.
        """
        if not isinstance(limit, numbers.Integral) or limit < 1:
            raise ValueError(f"limit must be a whole number, at least 1, but is {limit!r}.")
        if not 0 <= min_probability <= 1:
            raise ValueError(f"min_probability must be from 0 to 1, but is {min_probability}.")
        cells = string_cells(choices)
        with self._all_pairs(queries, cells) as problem:
            positions, scores = all_pairs.best_choices(*problem, limit)
        kept = (scores > MISSING_LOG_ODDS) & (expit(scores) >= min_probability)
        return [
            [
                all_pairs.Choice(cells[k], float(p), int(k))
                for k, p in zip(at[keep], row[keep], strict=True)
            ]
            for at, row, keep in zip(positions, expit(scores), kept, strict=True)
        ]

    def explain(self, left: Any, right: Any) -> Explanation:
        """The pair's probability and its best alignment. Print the result to see them."""
        probability = float(self.predict_proba([(left, right)])[0, 1])
        strings, ((a, b),) = read_pairs([(left, right)], self._reading)
        exchanged = bool(self.symmetric and a > b)
        steps = best_steps(self.model_, self.params_, strings[a], strings[b], exchanged)
        return Explanation(as_string(strings[a]), as_string(strings[b]), probability, steps)

    def save(self, path: model_file.Path) -> None:
        """Writes one file, atomically. A learner given as an object is saved as "auto"."""
        check_is_fitted(self)
        fitted = {
            "calibration": self.calibration_,
            "classes": self.classes_.tolist(),
            "losses": self.losses_.tolist(),
            "stop": self.stop_.name,
        }
        model_file.write_estimator(path, "matcher", self, fitted)

    @classmethod
    def load(cls, path: model_file.Path, extensions: Iterable[Any] = ()) -> Self:
        """Reads a saved matcher, or raises ValueError with the reason. It runs no code in the file.

        ``extensions`` lists the edits, features and model classes of your own that it used.
        """

        def finish(matcher: Self, header: dict[str, Any]) -> None:
            slope, intercept = map(float, header["calibration"])
            matcher.calibration_, matcher.classes_ = (slope, intercept), np.array(header["classes"])
            matcher.losses_, matcher.stop_ = np.array(header["losses"]), Stop[header["stop"]]

        return model_file.read_estimator(path, "matcher", cls, extensions, finish)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    @property
    def _reading(self) -> Reading:
        return Reading(self.lowercase, self.tokens)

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
        learner = model.learner if self.learner == "auto" else self.learner
        return model, training.Settings(learner, viterbi, self.sigma, *limits)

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
                data = Batches(pool, ids, True, model.cell_cost).examples(targets, weights)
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
        self, model: Model, params: PyTree, pool: Pool, ids: np.ndarray, advance: Advance
    ) -> Float[np.ndarray, " pairs"]:
        function = training.similarity(model, self.scoring == "viterbi")
        return Batches(pool, ids, False, model.cell_cost).map(function, params, advance)

    def _log_odds(
        self, pool: Pool, advance: Advance, ids: np.ndarray
    ) -> Float[np.ndarray, " pairs"]:
        present, log_odds = (ids[:, 0] > 0) & (ids[:, 1] > 0), np.full(len(ids), MISSING_LOG_ODDS)
        advance(len(ids) - np.count_nonzero(present))
        values = self._similarities(
            self.model_, self.params_, pool, self._oriented(ids[present]), advance
        )
        log_odds[present] = self.calibration_[0] * values + self.calibration_[1]
        return log_odds

    @contextlib.contextmanager
    def _all_pairs(
        self, queries: Any, choices: np.ndarray
    ) -> Iterator[tuple[all_pairs.LogOdds, np.ndarray, np.ndarray]]:
        check_is_fitted(self)
        strings, *ids = read_columns(self._reading, queries=string_cells(queries), choices=choices)
        with progress(self.verbose, "Scoring", len(ids[0]) * len(ids[1])) as advance:
            yield functools.partial(self._log_odds, Pool(strings), advance), ids[0], ids[1]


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
