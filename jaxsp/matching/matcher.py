"""A scikit-learn classifier over pairs of strings."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

import jax
import numpy as np
from jaxtyping import Float, Int, PyTree
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from jaxsp._io import archive, inputs
from jaxsp._io.inputs import require_count
from jaxsp._runtime.progress import Advance, progress
from jaxsp.matching import all_pairs, decisions, explanation, model_file, respelt, training
from jaxsp.matching.scoring import Scorer
from jaxsp.matching.settings import checked_settings
from jaxsp.models.base import Cost, Model
from jaxsp.models.spelling import saving as spelling_file
from jaxsp.models.spelling.evidence import NO_SPELLINGS, Spellings, spelling_scorer
from jaxsp.models.word_crf import weights as word_weights
from jaxsp.models.word_crf.model import WordCRF
from jaxsp.recipe.result import Learner, Stop
from jaxsp.text.symbols import Symbols
from jaxsp.text.words import Rarity


class Matcher(ClassifierMixin, BaseEstimator):
    """Learns from labelled pairs how likely two strings are to name the same thing.

    Pairs are rows of two strings: a list, an array or a two-column data frame. Labels are 1/0,
    true/false or yes/no. A pair with a missing or blank side has probability zero.

    Args:
        model: "word-crf", "crf", "neural", "ristad-yianilos", "pair-hmm", "spelling",
            "levenshtein", "affine-gap", or an object from `jaxsp.models`. "auto" is "word-crf", but
            "crf" with tokens, EM or BFGS.
        learner: "lbfgs", "bfgs", "em", "adam", or a learner from `jaxsp.recipe`. "auto" is L-BFGS,
            but Adam for the neural CRF and EM for the generative models.
        scoring: "forward" sums over alignments; "viterbi" takes the best one.
        prior: The weights that the word CRF starts from and is drawn towards: "pretrained", the
            path of a saved matcher, or None for hand-set ones. Other CRFs are drawn towards zero.
        sigma: The width of that Gaussian prior.
        max_iter: The limit on the learner's steps.
        tol: Training stops once steps lower the loss by less than this share of it.
        symmetric: Whether (a, b) and (b, a) are the same pair. If so, the model always sees the
            shorter string as x.
        tokens: Whether symbols are the parts between spaces, or a list's items, not characters.
        lowercase: Whether to fold case.
        spelling: Whether the word CRF also compares a string in Arabic, Chinese, Cyrillic, Hebrew,
            kana or Korean with a Latin one by the shipped tables of edits. They are pretrained, so
            ``prior=None`` leaves them out too.
        random_state: The seed for "adam"'s shuffling. Nothing else is random.
        verbose: Whether to show progress on standard error.

    Attributes:
        model_, params_: The model, with its alphabet and lexicon filled in, and its parameters.
        rarity_: Counts from the corpus, or None.
        spellings_: Those tables, calibrated on any labelled pairs that they serve.
        calibration_: The slope and intercept that turn the model's output into log-odds.
        losses_: The objective at the start and after each step.
        stop_: Why training stopped, a `jaxsp.recipe.Stop`.
        classes_: The labels for a non-match and a match.

    >>> pairs = [("jon smith", "john smith"), ("acme ltd", "acme ltd."), ("jon smith", "acme ltd")]
    >>> matcher = Matcher().fit(pairs, [1, 1, 0])
    >>> matcher.predict([("ann jones", "anne jones"), ("ann jones", None)]).tolist()
    [1, 0]
    """

    stop_: Stop
    spelling: bool = True  # these two serve a matcher that was pickled without them
    spellings_: Spellings = NO_SPELLINGS

    def __init__(
        self,
        model: str | Model = "auto",
        *,
        learner: str | Learner = "auto",
        scoring: Literal["forward", "viterbi"] = "forward",
        prior: archive.Path | None = "pretrained",
        sigma: float = 1.0,
        max_iter: int = 200,
        tol: float = 1e-3,
        symmetric: bool = True,
        tokens: bool = False,
        lowercase: bool = True,
        spelling: bool = True,
        random_state: int = 0,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.learner = learner
        self.scoring = scoring
        self.prior = prior
        self.sigma = sigma
        self.max_iter = max_iter
        self.tol = tol
        self.symmetric = symmetric
        self.tokens = tokens
        self.lowercase = lowercase
        self.spelling = spelling
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def pretrained(cls, corpus: Any = None) -> Self:
        """A matcher that needs no labels. ``corpus`` is as for `fit`."""
        matcher = cls.load(word_weights.PRETRAINED).set_params(**cls().get_params())
        matcher.spellings_ = spelling_file.pretrained().spellings
        return matcher.set_corpus(corpus)

    def fit(
        self,
        pairs: Any,
        labels: Any,
        corpus: Any = None,
        *,
        sample_weight: Any = None,
        checkpoint: archive.Path | None = None,
    ) -> Self:
        """Trains on labelled pairs. Those with a missing side are left out, with a warning.

        ``corpus`` is all the strings to be matched, unlabelled. The word CRF counts rarity in it.
        ``checkpoint`` is a file that is written after each step, and resumed from if it exists.
        """
        model, settings = checked_settings(self, checkpoint)
        read = inputs.read_pairs(pairs, self._reading)
        targets, classes = inputs.read_labels(labels, len(read.ids))
        weights = inputs.read_weights(sample_weight, len(read.ids))
        used = training.usable_rows(read, targets, weights)
        rarity = self._rarity(model, corpus)
        examples = training.Labelled(read.strings, read.ids[used], targets[used], weights[used])
        with progress(self.verbose, "Training", None) as advance:
            model, params, calibration, result = training.train(
                model, self._centre(model), rarity, examples, settings, advance
            )
        if result.stop is Stop.NOT_FINITE:
            raise ValueError(f"Training failed: {result.stop.value}.")
        if not result.converged and settings.learner in ("lbfgs", "bfgs", "em"):
            message = f"Training stopped early: {result.stop.value}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.model_, self.params_ = model, jax.device_get(params)
        self.rarity_, self.calibration_ = rarity, calibration
        self.classes_, self.losses_, self.stop_ = classes, result.losses, result.stop
        self.spellings_ = NO_SPELLINGS  # so that the next line scores by the CRF alone
        self.spellings_ = self._fitted_spellings(examples)
        return self

    def set_corpus(self, corpus: Any) -> Self:
        """Counts rarity anew, to use a fitted matcher on other data. None forgets it."""
        check_is_fitted(self)
        self.rarity_ = self._rarity(self.model_, corpus)
        return self

    def decision_function(self, pairs: Any) -> Float[np.ndarray, " pairs"]:
        """The log-odds of a match; -800 for a pair with a missing side."""
        return self._log_odds(inputs.read_pairs(pairs, self._reading, ordered=False))

    def predict_proba(self, pairs: Any) -> Float[np.ndarray, "pairs 2"]:
        """For each pair, the probabilities of a non-match and of a match."""
        return expit(self.decision_function(pairs)[:, None] * (-1, 1))

    def predict(self, pairs: Any) -> np.ndarray:
        """The likelier label of each pair, spelt as in training."""
        matches = self.decision_function(pairs) > 0
        return self.classes_[matches.astype(int)]

    def score(
        self,
        pairs: Any = None,
        labels: Any = None,
        sample_weight: Any = None,
        *,
        X: Any = None,
        y: Any = None,
    ) -> float:
        """The share of pairs that it labels correctly. ``X`` and ``y`` are scikit-learn's names."""
        if (pairs is None) == (X is None) or (labels is None) == (y is None):
            raise TypeError("Give the pairs and their labels, each once.")
        pairs, labels = X if pairs is None else pairs, y if labels is None else labels
        matches = self.decision_function(pairs) > 0
        correct = matches == inputs.read_labels(labels, len(matches))[0]
        return float(np.average(correct, weights=inputs.read_weights(sample_weight, len(matches))))

    def cdist(self, queries: Any, choices: Any) -> Float[np.ndarray, "queries choices"]:
        """The match probability of every query with every choice, in float32."""
        with self._all_pairs(queries, inputs.string_cells(choices)) as problem:
            return all_pairs.probability_matrix(*problem)

    def extract(
        self, queries: Any, choices: Any, limit: int = 5, min_probability: float = 0.0
    ) -> list[list[all_pairs.Choice]]:
        """For each query, its likeliest choices as (choice, probability, position), best first.

        It looks at every pair, but aligns only those that may be among the best, and never holds
        the whole matrix. Missing strings match nothing.
        """
        require_count("limit", limit)
        if not 0 <= min_probability <= 1:
            raise ValueError(f"min_probability must be from 0 to 1, but is {min_probability}.")
        cells = inputs.string_cells(choices)
        with self._all_pairs(queries, cells) as problem:
            positions, scores = all_pairs.best_choices(*problem, limit, logit(min_probability))
        kept = (scores > -np.inf) & (expit(scores) >= min_probability)
        return [
            [
                all_pairs.Choice(cells[k], float(p), int(k))
                for k, p in zip(at[keep], row[keep], strict=True)
            ]
            for at, row, keep in zip(positions, expit(scores), kept, strict=True)
        ]

    def threshold(self, precision: float, pairs: Any, labels: Any = None) -> float:
        """The lowest probability to accept so that the accepted pairs have this precision.

        Give labelled pairs that it did not train on. Without labels it uses its probabilities.
        """
        probabilities = expit(self.decision_function(pairs))
        truths = probabilities
        if labels is not None:
            truths, _ = inputs.read_labels(labels, len(probabilities))
        return decisions.threshold_for(precision, probabilities, truths)

    def suggest(self, pairs: Any, count: int = 20) -> Int[np.ndarray, " count"]:
        """The positions of the pairs most worth labelling: uncertain, and unlike each other."""
        require_count("count", count)
        read = inputs.read_pairs(pairs, self._reading)
        return decisions.worth_labelling(self._log_odds(read), read.ids, count)

    def explain(self, left: Any, right: Any) -> explanation.Explanation:
        """The best alignment, and contributions that add up to the log-odds. Print it."""
        strings, ((a, b),) = inputs.read_pairs([(left, right)], self._reading)
        scorer, ids = self._scorer(strings), np.array([[a, b]])
        if scorer.spelling and scorer.spelling.evidence(ids).log_odds == scorer.log_odds(ids):
            return respelt.explain_respelling(scorer.spelling, int(a), int(b))
        return explanation.explain(self.model_, scorer, int(a), int(b))

    def costs(self) -> list[Cost]:
        """The learned costs, as rows of (edit, feature, left, right, cost) for a data frame."""
        check_is_fitted(self)
        return self.model_.costs(self.params_)

    def save(self, path: archive.Path) -> None:
        """Writes one file, atomically. A learner given as an object is saved as "auto"."""
        check_is_fitted(self)
        fitted = {
            "calibration": self.calibration_,
            "classes": self.classes_.tolist(),
            "losses": self.losses_.tolist(),
            "stop": self.stop_.name,
            "corpus": self.rarity_.strings if self.rarity_ else 0,
        }
        arrays = {"rarity": self.rarity_.counts} if self.rarity_ else {}
        arrays |= spelling_file.members([self.spellings_])
        model_file.write_estimator(path, "matcher", self, fitted | arrays)

    @classmethod
    def load(cls, path: archive.Path, extensions: Iterable[Any] = ()) -> Self:
        """Reads a saved matcher, or raises ValueError with the reason. It runs no code in the file.

        ``extensions`` lists the edits, features and model classes that you defined for it.
        """

        def finish(matcher: Self, saved: dict[str, Any]) -> None:
            slope, intercept = map(float, saved["calibration"])
            matcher.calibration_, matcher.classes_ = (slope, intercept), np.array(saved["classes"])
            matcher.losses_, matcher.stop_ = np.array(saved["losses"]), Stop[saved["stop"]]
            matcher.rarity_ = Rarity(saved["rarity"], saved["corpus"]) if saved["corpus"] else None
            (matcher.spellings_,) = spelling_file.read_spellings(saved, 1)

        return model_file.read_estimator(path, "matcher", cls, extensions, finish)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    @property
    def _reading(self) -> inputs.Reading:
        return inputs.Reading(self.lowercase, self.tokens)

    def _scorer(self, strings: list[Symbols]) -> Scorer:
        if not hasattr(self, "model_"):  # scikit-learn's check is slow beside scoring one pair
            check_is_fitted(self)
        pool = self.model_.pool(strings, self.rarity_)
        comparer = training.comparer_for(self.model_, pool, self.scoring == "viterbi")
        if self.spelling not in (True, False):
            raise ValueError(f"spelling must be True or False, but is {self.spelling!r}.")
        spellings = self.spellings_ if self.spelling else NO_SPELLINGS
        spelling = spelling_scorer(spellings, strings, self.rarity_)
        return Scorer(comparer, self.params_, strings, self.symmetric, self.calibration_, spelling)

    def _fitted_spellings(self, examples: training.Labelled) -> Spellings:
        if not (self.spelling and self.prior is not None and isinstance(self.model_, WordCRF)):
            return NO_SPELLINGS
        shipped = spelling_file.pretrained().spellings
        if spelling := spelling_scorer(shipped, examples.strings, self.rarity_):
            return respelt.recalibrated(spelling, self._scorer(examples.strings), examples)
        return shipped

    def _centre(self, model: Model) -> PyTree:
        """The mean of the prior; None for zero."""
        if not isinstance(model, WordCRF):
            if self.prior not in ("pretrained", None):
                raise ValueError("Only the word CRF can take a saved matcher as its prior.")
            return None
        return model.init() if self.prior is None else word_weights.saved_weights(self.prior)

    def _rarity(self, model: Model, corpus: Any) -> Rarity | None:
        if corpus is None:
            return None
        if not isinstance(model, WordCRF):
            raise ValueError("Only the word CRF, which is the default model, uses a corpus.")
        strings, _ = inputs.read_columns(self._reading, corpus=inputs.string_cells(corpus))
        if len(strings) < 2:
            raise ValueError("The corpus has no text in it.")
        return Rarity.of(strings)

    def _log_odds(self, read: inputs.Pairs) -> Float[np.ndarray, " pairs"]:
        with progress(self.verbose, "Scoring", len(read.ids)) as advance:
            return self._scorer(read.strings).log_odds(read.ids, advance)

    @contextlib.contextmanager
    def _all_pairs(
        self, queries: Any, choices: np.ndarray
    ) -> Iterator[tuple[Scorer, Any, Any, Advance]]:
        columns = {"queries": inputs.string_cells(queries), "choices": choices}
        strings, rows, cells = inputs.read_columns(self._reading, **columns)
        with progress(self.verbose, "Scoring", len(rows) * len(cells)) as advance:
            yield self._scorer(strings), rows, cells, advance
