"""What `Matcher` needs of a model. Models are frozen, and parameters are passed to them."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from jaxsp.lattice.inference import log_partition
from jaxsp.lattice.structure import Lattice
from jaxsp.text.encoding import Encoded, Pool, Text
from jaxsp.text.symbols import Symbols
from jaxsp.text.words import Rarity

ALPHABET_SIZE = 48


def total(lattice: Lattice, viterbi: bool) -> Float[Array, ""]:
    return log_partition(lattice, temperature=0 if viterbi else 1)


def checked_label(label: Int[Array, ""] | int, score: Float[Array, ""]) -> Float[Array, ""]:
    """The score of a label that is 0 or 1. Any other is an error, or NaN if it is traced."""
    known = (label == 0) | (label == 1)
    if not isinstance(label, jax.core.Tracer) and not known:
        raise ValueError(f"A label is 1 for a match or 0 for a non-match, but this is {label}.")
    return score + jnp.where(known, 0, jnp.nan)


class Cost(NamedTuple):
    """One learned cost: of an edit under some feature, or of an edit of particular symbols."""

    edit: str
    feature: str
    left: str
    right: str
    cost: float


def table_costs(edit: str, feature: str, symbols: Sequence[str], weights: ArrayLike) -> list[Cost]:
    """Rows for a table over pairs of symbols, or a vector over single ones."""
    rows = []
    for index, weight in np.ndenumerate(np.asarray(weights)):
        names = [symbols[k] for k in index]
        left, right = [*names, ""][:2] if edit != "insert" else ["", *names][-2:]
        rows.append(Cost(edit, feature, left, right, -float(weight)))
    return rows


class Model(abc.ABC):
    """Turns parameters and an encoded pair into a lattice. Subclass it as a frozen dataclass.

    Attributes:
        learner: The learner that ``learner="auto"`` chooses.
        cell_cost: Memory and time for each padded cell, relative to the CRF's. It sizes batches.
        remainder: What an explanation calls the log-odds that the match lattice does not give.
    """

    learner: ClassVar[str] = "lbfgs"
    cell_cost: ClassVar[int] = 1
    remainder: ClassVar[str] = "the baseline"

    def adapt(self, strings: Sequence[Symbols]) -> Self:
        """A copy in which an alphabet or lexicon of None is filled in from these strings."""
        return self

    def pool(self, strings: Sequence[Symbols], rarity: Rarity | None = None) -> Encoded:
        """The strings, encoded as this model reads them."""
        return Pool(strings)

    def prepare(self, pair: Any) -> Any:
        """Does the work on a pair that needs no parameters, so that training does it only once."""
        return pair

    @abc.abstractmethod
    def init(self) -> PyTree:
        """The parameters that training starts from."""

    @abc.abstractmethod
    def match_lattice(self, params: PyTree, x: Text, y: Text) -> Lattice:
        """The alignments of a pair taken as a match."""

    @abc.abstractmethod
    def similarity(self, params: PyTree, pair: Any, viterbi: bool = False) -> Float[Array, ""]:
        """A score that is higher for a likelier match."""

    def scale(self, params: PyTree, pair: Any) -> Float[ArrayLike, ""]:
        """What the match lattice's total is multiplied by in the similarity."""
        return 1.0

    def position_scores(self, params: PyTree, pair: Any) -> tuple[Array, Array]:
        """What each position of x and of y adds to that total in every alignment."""
        return jnp.zeros(len(pair[0].code)), jnp.zeros(len(pair[1].code))

    def pieces(self, string: Symbols) -> list[str]:
        """The text that each position of the encoded string stands for."""
        return list(string) if isinstance(string, str) else [token + " " for token in string]

    def costs(self, params: PyTree) -> list[Cost]:
        """Minus the weights, by name."""
        raise ValueError(f"{type(self).__name__} has no table of learned costs.")

    def edit_names(self, exchanged: bool = False) -> tuple[str, ...]:
        """A name for each edit of that lattice; if ``exchanged``, as seen from y."""
        gaps = ("insert", "delete") if exchanged else ("delete", "insert")
        return "substitute", *gaps


class Discriminative(Model):
    """A model with a match side and a non-match side."""

    remainder: ClassVar[str] = "the non-match side"

    @abc.abstractmethod
    def lattice(self, params: PyTree, x: Text, y: Text, label: Int[Array, ""] | int) -> Lattice:
        """The alignments within one side: 1 for match, 0 for non-match."""

    def match_lattice(self, params: PyTree, x: Text, y: Text) -> Lattice:
        return self.lattice(params, x, y, 1)

    def score(
        self,
        params: PyTree,
        pair: tuple[Text, Text],
        label: Int[Array, ""] | int,
        viterbi: bool = False,
    ) -> Float[Array, ""]:
        """The recipe's score of a label: its side's log-partition, or its best score."""
        return checked_label(label, total(self.lattice(params, *pair, label), viterbi))

    def log_odds(
        self, params: PyTree, pair: tuple[Text, Text], viterbi: bool = False
    ) -> Float[Array, ""]:
        scores = jax.vmap(lambda label: self.score(params, pair, label, viterbi))(jnp.arange(2))
        return scores[1] - scores[0]

    def similarity(self, params: PyTree, pair: Any, viterbi: bool = False) -> Float[Array, ""]:
        return self.log_odds(params, pair, viterbi)


class Distance(Model):
    """A model of how far apart two strings are, which does not model non-matches."""

    def distance(
        self, params: PyTree, pair: tuple[Text, Text], viterbi: bool = False
    ) -> Float[Array, ""]:
        """Minus the log-partition or the best score, per character of the pair."""
        return -total(self.match_lattice(params, *pair), viterbi) * self.scale(params, pair)

    def scale(self, params: PyTree, pair: Any) -> Float[Array, ""]:
        return 1 / jnp.maximum(pair[0].length + pair[1].length, 1)

    def similarity(self, params: PyTree, pair: Any, viterbi: bool = False) -> Float[Array, ""]:
        return -self.distance(params, pair, viterbi)


def with_alphabet(model: Any, strings: Sequence[Symbols], size: int = ALPHABET_SIZE) -> Any:
    """The model with the most frequent symbols as its alphabet, unless it has one."""
    if model.alphabet is not None:
        return model
    return dataclasses.replace(model, alphabet=Pool(strings).frequent_symbols(size))
