"""A scikit-learn estimator from strings to strings."""

import dataclasses
import math
import warnings
from collections.abc import Iterable
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from jaxsp import archive, recipe
from jaxsp.matching import model_file, training
from jaxsp.matching.batches import Batches
from jaxsp.matching.inputs import Pairs, Reading, read_strings, require_count, string_cells
from jaxsp.matching.progress import progress
from jaxsp.models.transduction import MemorylessTransduction, NeuralTransduction, Transduction
from jaxsp.text.encoding import Pool, Text
from jaxsp.text.symbols import as_string

MAX_SYMBOLS_PER_STRING = 256
_MODELS = {"neural": NeuralTransduction, "memoryless": MemorylessTransduction}


class Transducer(BaseEstimator):
    """Learns to rewrite strings from (source, target) examples, with no alignments given.

    Args:
        model: "neural", "memoryless", or an object from `jaxsp.models`.
        epochs: Passes of AdamW over the examples. None takes 12, or more for few examples.
        beam_width: How many outputs the search keeps. 1 is greedy search.
        tokens: Whether symbols are the parts between spaces, or a list's items, not characters.
        lowercase: Whether to fold case.
        random_state: The seed for shuffling.
        verbose: Whether to show progress on standard error.

    Attributes:
        model_, params_: The model, with its symbols filled in, and its learned parameters.
        losses_: The negative log-likelihood at the start and during each epoch.
        growth_: The most symbols that a training target has for each of its source's.
    """

    def __init__(
        self,
        model: str | Transduction = "neural",
        *,
        epochs: int | None = None,
        beam_width: int = 8,
        tokens: bool = False,
        lowercase: bool = False,
        random_state: int = 0,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.epochs = epochs
        self.beam_width = beam_width
        self.tokens = tokens
        self.lowercase = lowercase
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, sources: Any, targets: Any, *, checkpoint: archive.Path | None = None) -> Self:
        """Trains on examples. Those with a missing side are left out, with a warning.

        ``checkpoint`` is a file that is written after each epoch, and resumed from if it exists.
        """
        if not isinstance(self.model, Transduction) and self.model not in list(_MODELS):
            raise ValueError(f"model must be one of {list(_MODELS)}, but is {self.model!r}.")
        require_count("epochs", 1 if self.epochs is None else self.epochs)
        require_count("beam_width", self.beam_width)
        read = self._read(sources, targets)
        ids = read.ids[read.present]
        if not len(ids):
            raise ValueError("There is nothing to train on: no pair has text on both sides.")
        if missing := len(read.ids) - len(ids):
            message = f"{missing} of {len(read.ids)} pairs have a missing side and teach nothing."
            warnings.warn(message, stacklevel=2)
        model = _MODELS[self.model]() if isinstance(self.model, str) else self.model
        model = model.adapt(*([read.strings[k] for k in np.unique(side)] for side in ids.T))

        pool = Pool(read.strings)
        batches = Batches(pool, ids, training=True, cell_cost=model.cell_cost)
        data = batches.examples(np.zeros(len(ids), np.int32), np.ones(len(ids)))
        learner = training.adam(len(ids), self.epochs, self.random_state, checkpoint)
        with progress(self.verbose, "Training", None) as advance:
            result = learner(
                recipe.Objective(_Likelihood(model).loss, data),
                model.init(),
                lambda params, loss: advance(1, f"loss {loss:.5g}"),
            )
        if result.stop is recipe.Stop.NOT_FINITE:
            raise ValueError(f"Training failed: {result.stop.value}.")
        self.model_, self.params_, self.losses_ = (
            model,
            jax.device_get(result.params),
            result.losses,
        )
        self.growth_ = float(np.max(pool.lengths[ids[:, 1]] / pool.lengths[ids[:, 0]]))
        return self

    def predict(self, sources: Any) -> list[str]:
        """The likeliest output found for each source; "" for a missing one."""
        return [outputs[0][0] if outputs else "" for outputs in self.n_best(sources, 1)]

    def n_best(self, sources: Any, n: int = 5) -> list[list[tuple[str, float]]]:
        """For each source, up to n outputs and their probabilities, likeliest first.

        The search widens to n if it must. It allows ``growth_`` symbols, up to 256, for each of
        the padded source's, plus eight. A missing source has no outputs.
        """
        check_is_fitted(self)
        require_count("n", n)
        require_count("beam_width", self.beam_width)
        strings, ids = read_strings(string_cells(sources), self._reading)
        width, found = max(n, self.beam_width), [[] for _ in strings]  # type: ignore[var-annotated]
        pairs = np.repeat(np.arange(1, len(strings)), 2).reshape(-1, 2)
        batches = Batches(Pool(strings), pairs, False, self.model_.cell_cost * width)
        symbols = self.model_.outputs or ""
        with progress(self.verbose, "Decoding", len(pairs)) as advance:
            for rows, best in batches.run(
                _Decoding(self.model_, self.growth_, width), self.params_
            ):
                for row, outputs, scores in zip(rows, *best, strict=True):
                    for k in np.argsort(-scores, kind="stable")[
                        : min(n, np.isfinite(scores).sum())
                    ]:
                        written = [symbols[token - 1] for token in outputs[k] if token]
                        text = (" " if self.tokens else "").join(written)
                        found[row + 1].append((text, math.exp(scores[k])))
                advance(len(rows))
        return [list(found[index]) for index in ids]

    def log_probability(self, sources: Any, targets: Any) -> Float[np.ndarray, " pairs"]:
        """log p(target | source); -inf if the target has a symbol that training never saw."""
        check_is_fitted(self)
        read = self._read(sources, targets)
        batches = Batches(Pool(read.strings), read.ids, False, self.model_.cell_cost)
        return batches.map(_Likelihood(self.model_), self.params_, lambda done: None)

    def score(self, sources: Any, targets: Any) -> float:
        """The share of targets that it predicts exactly."""
        read = self._read(sources, targets)
        truths = (as_string(read.strings[k]) for k in read.ids[:, 1])
        return float(np.mean([a == b for a, b in zip(self.predict(sources), truths, strict=True)]))

    def save(self, path: archive.Path) -> None:
        """Writes one file, atomically."""
        check_is_fitted(self)
        header = {"losses": self.losses_.tolist(), "growth": self.growth_}
        model_file.write_estimator(path, "transducer", self, header)

    @classmethod
    def load(cls, path: archive.Path, extensions: Iterable[Any] = ()) -> Self:
        """Reads a saved transducer, as `Matcher.load` reads a matcher."""

        def finish(transducer: Self, header: dict[str, Any]) -> None:
            transducer.losses_, transducer.growth_ = (
                np.array(header["losses"]),
                float(header["growth"]),
            )

        return model_file.read_estimator(path, "transducer", cls, extensions, finish)

    @property
    def _reading(self) -> Reading:
        return Reading(self.lowercase, self.tokens, MAX_SYMBOLS_PER_STRING)

    def _read(self, sources: Any, targets: Any) -> Pairs:
        sides = string_cells(sources), string_cells(targets)
        if len(sides[0]) != len(sides[1]):
            raise ValueError(f"There are {len(sides[0])} sources but {len(sides[1])} targets.")
        return Pairs(*read_strings(np.stack(sides, axis=1), self._reading))


# These are equal for equal models, so JAX finds their compiled code again.
@dataclasses.dataclass(frozen=True)
class _Likelihood:
    model: Transduction

    def __call__(self, params: PyTree, pair: tuple[Text, Text]) -> Array:
        return self.model.score(params, pair[0], self.model.tokens(pair[1]))

    def loss(self, params: PyTree, pair: tuple[Text, Text], _: Array) -> Array:
        return -self(params, pair)


@dataclasses.dataclass(frozen=True)
class _Decoding:
    model: Transduction
    growth: float
    width: int

    def __call__(self, params: PyTree, pair: tuple[Text, Text]) -> recipe.Hypotheses:
        longest = min(math.ceil(self.growth * (len(pair[0].code) - 1)), MAX_SYMBOLS_PER_STRING)
        return self.model.search(longest + 8, self.width).hypotheses(params, pair[0])
