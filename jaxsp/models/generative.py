"""Models of p(x, y), learned from matching pairs alone. Their parameters are log-probabilities.

The symbols are the alphabet's characters, then one for each class of unseen character.
"""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from jaxsp.lattice import Compare, Edit, OnX, OnY, Table
from jaxsp.lattice.structure import Lattice
from jaxsp.models.base import Cost, Distance, table_costs, total, with_alphabet
from jaxsp.models.side import KINDS, Side, symbol_names
from jaxsp.text.encoding import Text
from jaxsp.text.symbols import Symbols

# The symbol for a class of unseen characters stands for this many equally likely ones.
UNSEEN_CHARACTERS = 100
_SPELL = -math.log(UNSEEN_CHARACTERS)  # the log-probability of one character, given its class
PROBABILITY_FLOOR = 1e-5


@dataclasses.dataclass(frozen=True)
class Generative(Distance):
    """A model of p(x, y) that EM trains in closed form.

    Attributes:
        alphabet: The characters that get separate probabilities. None leaves it to `adapt`.
        smoothing: The count added to every event, so that none is impossible.
    """

    alphabet: Symbols | None = None
    smoothing: float = 0.01

    learner: ClassVar[str] = "em"

    def __post_init__(self) -> None:
        if not self.smoothing > 0:
            raise ValueError(f"smoothing must be positive, but is {self.smoothing}.")

    def adapt(self, strings: Sequence[Symbols]) -> Self:
        return with_alphabet(self, strings)

    @abc.abstractmethod
    def normalize(self, log_counts: PyTree) -> PyTree:
        """The log-probabilities in proportion to these counts, with tied events pooled."""

    @abc.abstractmethod
    def _prior_shape(self) -> PyTree:
        """Each event's pseudo-count, as a multiple of ``smoothing``."""

    def init(self) -> PyTree:
        return self.normalize(jax.tree.map(np.log, self._prior_shape()))

    def m_step(self, counts: PyTree) -> PyTree:
        """The parameters that maximise the expected counts' likelihood times the prior."""
        return self.normalize(
            jax.tree.map(lambda c, p: jnp.log(c + self.smoothing * p), counts, self._prior_shape())
        )

    def prior(self, params: PyTree) -> Float[Array, ""]:
        """The Dirichlet penalty that is equivalent to the smoothing."""
        parts = jax.tree.map(lambda w, p: jnp.sum(w * p), params, self._prior_shape())
        return -self.smoothing * jnp.asarray(sum(jax.tree.leaves(parts)))

    def score(self, params: PyTree, x: Text, y: Text, viterbi: bool = False) -> Float[Array, ""]:
        """log p(x, y), or the log-probability of the best alignment."""
        return total(self.match_lattice(params, x, y), viterbi)

    def costs(self, params: PyTree) -> list[Cost]:
        """Minus the log-probability of emitting each symbol or pair."""
        names = symbol_names(self.alphabet)
        tables = {edit: params.get(edit, params.get("gap")) for edit in self.edit_names()}
        return [row for edit, w in tables.items() for row in table_costs(edit, "emit", names, w)]

    @property
    def _symbols(self) -> int:
        return len(self.alphabet or "") + KINDS

    def _pair_prior(self) -> np.ndarray:
        """A prior in which a copy is as likely as all of a character's substitutions."""
        return np.ones((self._symbols,) * 2) + np.eye(self._symbols) * (self._symbols - 2)

    def _emitting(
        self, x: Text, y: Text, substitute: Array, delete: Array, insert: Array, states: int
    ) -> tuple[Edit, ...]:
        left, right = Side.pair(x, y, self.alphabet or "")
        x_spell, y_spell = (
            jnp.where(side.symbol < len(self.alphabet or ""), 0, _SPELL) for side in (left, right)
        )
        # Two unseen characters of one class are equal with probability one half.
        unseen = x_spell != 0
        differ = math.log(0.5 * UNSEEN_CHARACTERS / (UNSEEN_CHARACTERS - 1))
        pair = (
            Table(left.symbol, right.symbol, substitute),
            Compare(left.symbol, right.symbol, x_spell + unseen * differ, x_spell),
            Compare(left.code, right.code, unseen * math.log(UNSEEN_CHARACTERS - 1), 0.0),
            OnY(y_spell),
        )
        return (
            Edit(1, 1, pair, 0),
            Edit(1, 0, (OnX(jnp.asarray(delete)[left.symbol] + x_spell),), 1 % states),
            Edit(0, 1, (OnY(jnp.asarray(insert)[right.symbol] + y_spell),), 2 % states),
        )


@dataclasses.dataclass(frozen=True)
class RistadYianilos(Generative):
    """Ristad and Yianilos (1998): one distribution over every edit and the stop."""

    def _prior_shape(self) -> PyTree:
        gaps = np.full(self._symbols, self._symbols / 4)
        stop = np.array(self._symbols**2 / 8)
        return {"substitute": self._pair_prior(), "delete": gaps, "insert": gaps, "stop": stop}

    def normalize(self, log_counts: PyTree) -> PyTree:
        everything = jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(log_counts)])
        return jax.tree.map(lambda leaf: leaf - jax.nn.logsumexp(everything), log_counts)

    def match_lattice(self, params: PyTree, x: Text, y: Text) -> Lattice:
        edits = self._emitting(x, y, params["substitute"], params["delete"], params["insert"], 1)
        shape = len(x.code) - 1, len(y.code) - 1
        return Lattice(edits, shape, final=params["stop"][None], lengths=(x.length, y.length))


@dataclasses.dataclass(frozen=True)
class PairHMM(Generative):
    """Bilenko and Mooney (2003): a symmetric pair HMM with affine gaps.

    ``params["moves"]`` has a row for the start, for the substitute state and for the two gap
    states, and columns for substitute, gap and stop. There is no move from one gap state to the
    other. With ``viterbi``, `distance` is the one in Bilenko's code: probabilities are floored at
    1e-5 and copying a character costs nothing.
    """

    def _prior_shape(self) -> PyTree:
        moves = np.array([[8.0, 2, 1], [8, 2, 1], [4, 4, 1]])
        return {"substitute": self._pair_prior(), "gap": np.ones(self._symbols), "moves": moves}

    def normalize(self, log_counts: PyTree) -> PyTree:
        symmetric = jnp.logaddexp(log_counts["substitute"], log_counts["substitute"].T)
        return {
            "substitute": symmetric - jax.nn.logsumexp(symmetric),
            "gap": jax.nn.log_softmax(log_counts["gap"]),
            "moves": jax.nn.log_softmax(log_counts["moves"]),
        }

    def match_lattice(self, params: PyTree, x: Text, y: Text) -> Lattice:
        edits = self._emitting(x, y, params["substitute"], params["gap"], params["gap"], 3)
        moves = params["moves"][np.array([1, 2, 2, 0])]  # substitute, delete, insert, start
        half = math.log(0.5)
        shares = np.array([[0, half, half], [0, 0, -np.inf], [0, -np.inf, 0], [0, half, half]])
        return Lattice(
            edits,
            (len(x.code) - 1, len(y.code) - 1),
            transitions=moves[:, np.array([0, 1, 1])] + shares.astype(moves.dtype),
            initial=jnp.array([-np.inf, -np.inf, -np.inf, 0], moves.dtype),
            final=moves[:, 2],
            lengths=(x.length, y.length),
        )

    def distance(
        self, params: PyTree, pair: tuple[Text, Text], viterbi: bool = False
    ) -> Float[Array, ""]:
        if not viterbi:
            return super().distance(params, pair)
        x, y = pair
        floored = jax.tree.map(lambda w: jnp.maximum(w, math.log(PROBABILITY_FLOOR)), params)
        lattice = self.match_lattice(floored, x, y)
        substitute = lattice.edits[0]
        copy = Edit(1, 1, (Compare(x.code, y.code, 0.0, -np.inf),), substitute.target)
        assert lattice.transitions is not None
        with_free_copies = dataclasses.replace(
            lattice,
            edits=(*lattice.edits, copy),
            transitions=lattice.transitions[:, np.array([0, 1, 2, 0])],
        )
        return -total(with_free_copies, viterbi) / jnp.maximum(x.length + y.length, 1)
