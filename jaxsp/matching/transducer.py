"""A scikit-learn estimator from strings to strings."""

import math
import warnings
from collections.abc import Iterable
from typing import Any, Literal, Self

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from jaxsp import recipe
from jaxsp._io import archive
from jaxsp._io.inputs import Pairs, Reading, read_strings, require_count, string_cells
from jaxsp._runtime.progress import progress
from jaxsp.matching import model_file, training
from jaxsp.matching.batches import Batches, cached_partial
from jaxsp.models.transduction import MemorylessTransduction, NeuralTransduction, Transduction
from jaxsp.text.encoding import Pool, Text
from jaxsp.text.symbols import as_string

MAX_SYMBOLS_PER_STRING = 256
_MODELS = {"neural": NeuralTransduction, "memoryless": MemorylessTransduction}


class Transducer(BaseEstimator):
    """Learns to rewrite strings from (source, target) examples, with no alignments given.

    Args:
        model: "neural", "memoryless", or an object from `jaxsp.models`.
        epochs: Passes over the examples. None takes 12, or more for few examples.
        optimizer: Any of optax's, given the gradient of a batch's summed loss. None is AdamW with
            a warm-up and a cosine decay. It is not saved with the model.
        batch_size: None takes from 32 to 256, by the number of examples.
        patience: With a validation set, how many epochs may pass without lowering its loss.
        beam_width: How many outputs the search keeps. 1 is greedy search.
        tokens: Whether symbols are the parts between spaces, or a list's items, not characters.
            "sources" or "targets" makes that so for one side alone.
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
        tokens: bool | Literal["sources", "targets"] = False,
        lowercase: bool = False,
        random_state: int = 0,
        verbose: bool = False,
        optimizer: Any = None,
        batch_size: int | None = None,
        patience: int = 3,
    ) -> None:
        self.model = model
        self.epochs = epochs
        self.beam_width = beam_width
        self.tokens = tokens
        self.lowercase = lowercase
        self.random_state = random_state
        self.verbose = verbose
        self.optimizer = optimizer
        self.batch_size = batch_size
        self.patience = patience

    def fit(
        self,
        sources: Any,
        targets: Any,
        *,
        validation: tuple[Any, Any] | None = None,
        checkpoint: archive.Path | None = None,
    ) -> Self:
        """Trains on examples. Those with a missing side are left out, with a warning.

        ``validation`` is other sources and targets. Training then stops early, and keeps the
        parameters under which they were likeliest.
        ``checkpoint`` is a file that is written after each epoch, and resumed from if it exists.
        """
        if not isinstance(self.model, Transduction) and self.model not in list(_MODELS):
            raise ValueError(f"model must be one of {list(_MODELS)}, but is {self.model!r}.")
        require_count("epochs", 1 if self.epochs is None else self.epochs)
        require_count("batch_size", 1 if self.batch_size is None else self.batch_size)
        require_count("beam_width", self.beam_width)
        require_count("patience", self.patience)
        if self.optimizer is not None and not hasattr(self.optimizer, "update"):
            raise ValueError(f"optimizer must be like optax.adam(1e-3), but is {self.optimizer!r}.")
        read = self._read(sources, targets)
        ids = read.ids[read.present]
        if not len(ids):
            raise ValueError("There is nothing to train on: no pair has text on both sides.")
        if missing := len(read.ids) - len(ids):
            message = f"{missing} of {len(read.ids)} pairs have a missing side and teach nothing."
            warnings.warn(message, stacklevel=2)
        model = _MODELS[self.model]() if isinstance(self.model, str) else self.model
        model = model.adapt(*([read.strings[k] for k in np.unique(side)] for side in ids.T))

        size, steps_per_epoch, epochs = training.minibatch_schedule(len(ids), self.batch_size)
        epochs = self.epochs or epochs
        learner = recipe.minibatch(
            self.optimizer or training.adam(epochs * steps_per_epoch, size),
            epochs,
            size,
            self.random_state,
            checkpoint=checkpoint,
            validation=None if validation is None else self._validation(model, validation),
            patience=self.patience,
        )
        with progress(self.verbose, "Training", None) as advance:
            result = learner(
                _objective(model, Pairs(read.strings, ids)),
                model.init(),
                lambda params, loss: advance(1, f"loss {loss:.5g}"),
            )
        if result.stop is recipe.Stop.NOT_FINITE:
            raise ValueError(f"Training failed: {result.stop.value}.")
        self.model_, self.params_ = model, jax.device_get(result.params)
        self.losses_ = result.losses
        lengths = np.array(list(map(len, read.strings)))[ids]
        self.growth_ = float(np.max(lengths[:, 1] / lengths[:, 0]))
        return self

    def predict(self, sources: Any) -> list[str]:
        """The likeliest output found for each source; "" for a missing one."""
        return [outputs[0][0] if outputs else "" for outputs in self.n_best(sources, 1)]

    def n_best(self, sources: Any, n: int = 5) -> list[list[tuple[str, float]]]:
        """For each source, up to n outputs and their probabilities, likeliest first.

        The search widens to n if it must. An output may be ``growth_`` times as long as the
        padded source, up to 256 symbols, plus eight. A missing source has no outputs.
        """
        check_is_fitted(self)
        require_count("n", n)
        require_count("beam_width", self.beam_width)
        strings, ids = read_strings(string_cells(sources), self._reading("sources"))
        width, found = max(n, self.beam_width), [[] for _ in strings]  # type: ignore[var-annotated]
        pairs = np.repeat(np.arange(1, len(strings)), 2).reshape(-1, 2)
        batches = Batches(Pool(strings), pairs, False, self.model_.cell_cost * width)
        decode = cached_partial(_decode, self.model_, self.growth_, width)
        symbols = self.model_.outputs or ""
        separator = " " if self._reading("targets").tokens else ""
        with progress(self.verbose, "Decoding", len(pairs)) as advance:
            for rows, best in batches.run(decode, self.params_):
                for row, outputs, scores in zip(rows, *best, strict=True):
                    count = min(n, np.isfinite(scores).sum())
                    for k in np.argsort(-scores, kind="stable")[:count]:
                        text = separator.join(symbols[token - 1] for token in outputs[k] if token)
                        found[row + 1].append((text, math.exp(scores[k])))
                advance(len(rows))
        return [list(found[index]) for index in ids]

    def log_probability(self, sources: Any, targets: Any) -> Float[np.ndarray, " pairs"]:
        """log p(target | source); -inf if the target has a symbol that training never saw."""
        check_is_fitted(self)
        read = self._read(sources, targets)
        batches = Batches(Pool(read.strings), read.ids, False, self.model_.cell_cost)
        return batches.map(cached_partial(_log_probability, self.model_), self.params_)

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
            transducer.losses_ = np.array(header["losses"])
            transducer.growth_ = float(header["growth"])

        return model_file.read_estimator(path, "transducer", cls, extensions, finish)

    def _reading(self, side: str) -> Reading:
        if self.tokens not in (True, False, "sources", "targets"):
            raise ValueError(
                f"tokens must be True, False, 'sources' or 'targets', not {self.tokens!r}."
            )
        return Reading(self.lowercase, self.tokens in (True, side), MAX_SYMBOLS_PER_STRING)

    def _read(self, sources: Any, targets: Any) -> Pairs:
        sides = string_cells(sources), string_cells(targets)
        if len(sides[0]) != len(sides[1]):
            raise ValueError(f"There are {len(sides[0])} sources but {len(sides[1])} targets.")
        strings, left = read_strings(sides[0], self._reading("sources"))
        written, right = read_strings(sides[1], self._reading("targets"))
        right = np.where(right > 0, right + len(strings) - 1, 0)
        return Pairs(strings + written[1:], np.stack([left, right], axis=1))

    def _validation(self, model: Transduction, validation: Any) -> recipe.Objective:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise ValueError("validation must be a pair: its sources, and its targets.")
        read, outputs = self._read(*validation), set(model.outputs or "")
        writable = [outputs.issuperset(read.strings[k]) for k in read.ids[:, 1]]
        usable = read.present & np.array(writable, bool)
        if not usable.any():
            raise ValueError(
                "No validation pair has text on both sides, in symbols that training has."
            )
        if not usable.all():
            warnings.warn(
                f"{np.sum(~usable)} of {len(usable)} validation pairs are left out, for a missing "
                "side or a symbol that no training target has.",
                stacklevel=3,
            )
        return _objective(model, Pairs(read.strings, read.ids[usable]))


def _objective(model: Transduction, pairs: Pairs) -> recipe.Objective:
    batches, count = Batches(Pool(pairs.strings), pairs.ids, True, model.cell_cost), len(pairs.ids)
    examples = batches.examples(np.zeros(count, np.int32), np.ones(count))
    return recipe.Objective(cached_partial(_loss, model), examples)


def _log_probability(model: Transduction, params: PyTree, pair: tuple[Text, Text]) -> Array:
    return model.score(params, pair[0], model.tokens(pair[1]))


def _loss(model: Transduction, params: PyTree, pair: tuple[Text, Text], _: Array) -> Array:
    return -_log_probability(model, params, pair)


def _decode(
    model: Transduction, growth: float, width: int, params: PyTree, pair: tuple[Text, Text]
) -> recipe.Hypotheses:
    longest = min(math.ceil(growth * (len(pair[0].code) - 1)), MAX_SYMBOLS_PER_STRING)
    # The decoder's scores are exact, and nothing here needs their gradient.
    search = recipe.beam_search(model.score, model.decoder(), longest + 8, width, stop_early=True)
    return search.hypotheses(params, pair[0])
