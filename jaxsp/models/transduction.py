"""Models of p(y | x) that sum over alignments.

At cell (i, j) a model has read i symbols of x and written j of y. It then deletes the next symbol,
substitutes something for it, or inserts something; at the end of x it inserts or stops. These
choices are normalised at each cell, so the probabilities of all outputs sum to one.

An output is an array of tokens: 1 + the index in ``outputs`` of each symbol, and then zeros.
"""

import abc
import dataclasses
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from jaxsp import recipe
from jaxsp.lattice import Edit, Table
from jaxsp.lattice.inference import log_partition
from jaxsp.lattice.structure import Lattice
from jaxsp.models import encoder
from jaxsp.models.side import KINDS, Side
from jaxsp.text.encoding import Pool, Text
from jaxsp.text.symbols import Symbols

MAX_SYMBOLS = 4096
_NEVER = -1e9  # replaces -inf in a decoder, where sums of -inf would make the gradient NaN


class _Prefix(NamedTuple):
    """The state of the search after some output."""

    read: Float[Array, "n+1 features"]
    history: PyTree
    reached: Float[Array, " n+1"]  # log p(this output, and i symbols read)
    choices: Float[Array, "n+1 2 tokens"]


@dataclasses.dataclass(frozen=True)
class Transduction(abc.ABC):
    """A model of p(y | x). A subclass gives the scores of the choices at each cell.

    Attributes:
        alphabet: The source symbols that get separate weights. None leaves it to `adapt`.
        outputs: The symbols that it can write. None leaves it to `adapt`.
    """

    alphabet: Symbols | None = None
    outputs: Symbols | None = None

    cell_cost: ClassVar[int] = 256

    def adapt(self, sources: Sequence[Symbols], targets: Sequence[Symbols]) -> Self:
        alphabet = self.alphabet or Pool(sources).frequent_symbols(MAX_SYMBOLS)
        outputs = self.outputs or Pool(targets).frequent_symbols(MAX_SYMBOLS + 1)
        if len(outputs) > MAX_SYMBOLS:
            raise ValueError(f"The targets use more than the limit of {MAX_SYMBOLS:,} symbols.")
        if unknown := sorted(set().union(*targets) - set(outputs)):
            raise ValueError(f"The targets use symbols that are not in outputs: {unknown[:10]}.")
        return dataclasses.replace(self, alphabet=alphabet, outputs=outputs)

    @abc.abstractmethod
    def init(self) -> PyTree:
        """The parameters that training starts from."""

    @abc.abstractmethod
    def _read(self, params: PyTree, x: Side) -> Float[Array, "n+1 features"]:
        """What the model knows of x at each position."""

    @abc.abstractmethod
    def _logits(self, params: PyTree, read: Array, history: PyTree) -> Float[Array, "n+1 choices"]:
        """Scores for the choices at each position of x, after one prefix of y."""

    def _histories(self, params: PyTree, y: Int[Array, " m"]) -> PyTree:
        """What the model knows of each prefix of y, from the empty one on."""
        return jnp.zeros(len(y) + 1)

    def _extend(self, params: PyTree, history: PyTree, token: Int[Array, ""]) -> PyTree:
        return history

    @property
    def _sizes(self) -> tuple[int, int]:
        return len(self.alphabet or "") + KINDS, len(self.outputs or "") + 1

    def tokens(self, y: Text) -> Int[Array, " m"]:
        """An encoded string as an output. A symbol that the model cannot write becomes -1."""
        side, outputs = Side(y, self.outputs or "", ()), len(self.outputs or "")
        known = jnp.where(side.symbol < outputs, side.symbol + 1, -1)
        return jnp.where(side.position <= side.length, known, 0)[1:]

    def _choices(self, params: PyTree, x: Side, read: Array, history: PyTree) -> Array:
        """Log-probabilities [i, whether x is consumed, token]. With no token: stop, or delete."""
        logits = self._logits(params, read, history).reshape(x.size + 1, 2, -1)
        stops = (np.arange(2)[:, None] == 0) & (np.arange(logits.shape[2]) == 0)
        over = (x.position >= x.length)[:, None, None]
        allowed = jnp.where(over, np.arange(2)[:, None] == 0, ~stops)
        return jax.nn.log_softmax(jnp.where(allowed, logits, -np.inf), axis=(1, 2))

    def lattice(self, params: PyTree, x: Text, y: Int[Array, " m"]) -> Lattice:
        """The alignments of x with one output. Edits 0 to 2 are substitute, delete and insert."""
        side, length = Side(x, self.alphabet or "", ()), jnp.sum(y != 0)
        read = self._read(params, side)

        def column(history: PyTree, token: Array) -> Array:
            choices = self._choices(params, side, read, history)
            written = jnp.where(token < 0, -np.inf, choices[:, :, token])
            return jnp.stack([written[:, 1], choices[:, 1, 0], written[:, 0], choices[:, 0, 0]])

        columns = jax.vmap(column, out_axes=2)(self._histories(params, y), jnp.pad(y, (0, 1)))
        # A choice is made at the cell where its edit begins, and a weight is read where it ends.
        edits = tuple(
            Edit(*spans, (Table.dense(jnp.roll(weights, spans, (0, 1))),))
            for spans, weights in zip([(1, 1), (1, 0), (0, 1)], columns[:3], strict=True)
        )
        stop = columns[3, x.length, length][None]
        return Lattice(edits, (side.size, len(y)), final=stop, lengths=(x.length, length))

    def score(self, params: PyTree, x: Text, y: Int[Array, " m"]) -> Float[Array, ""]:
        """log p(y | x)."""
        return log_partition(self.lattice(params, x, y))

    def decoder(self) -> recipe.Decoder:
        """Scores a prefix by the probability of all the outputs that begin with it."""

        def prefix(
            params: PyTree, x: Text, read: Array, history: PyTree, written: Array
        ) -> _Prefix:
            choices = self._choices(params, Side(x, self.alphabet or "", ()), read, history)
            choices = jnp.maximum(choices, _NEVER)
            # [i, k]: the log-probability of deleting the symbols from k up to i.
            positions, deleted = jnp.arange(len(read)), jnp.roll(choices[:, 1, 0], 1)
            between = jnp.cumsum(jnp.where(positions[:, None] > positions, deleted[:, None], 0), 0)
            ways = jnp.where(positions[:, None] >= positions, written + between, _NEVER)
            return _Prefix(read, history, jax.nn.logsumexp(ways, axis=1), choices)

        def start(params: PyTree, x: Text) -> _Prefix:
            side = Side(x, self.alphabet or "", ())
            history = self._histories(params, jnp.zeros(1, jnp.int32))[0]
            written = jnp.where(side.position == 0, 0, _NEVER)
            return prefix(params, x, self._read(params, side), history, written)

        def scores(params: PyTree, x: Text, state: _Prefix) -> Array:
            onward = state.reached[:, None, None] + state.choices.at[:, 1, 0].set(_NEVER)
            return jax.nn.logsumexp(onward, axis=(0, 1))

        def advance(params: PyTree, x: Text, state: _Prefix, token: Array) -> _Prefix:
            inserted, substituted = state.reached + state.choices[:, :, token].T
            written = jnp.logaddexp(inserted, jnp.roll(substituted, 1))
            history = self._extend(params, state.history, token)
            return prefix(params, x, state.read, history, written)

        return recipe.Decoder(start, scores, advance)

    def search(self, max_length: int, width: int) -> recipe.Search:
        """Beam search with `decoder`. What it finds is scored by the sum over alignments."""
        beam = recipe.beam_search(self.score, self.decoder(), max_length, width, stop_early=True)

        def hypotheses(params: PyTree, x: Text) -> recipe.Hypotheses:
            # The search is discrete, so a loss differentiates the scores of what it found.
            outputs, found = beam.hypotheses(*jax.lax.stop_gradient((params, x)))
            exact = jax.vmap(lambda y: self.score(params, x, y))(outputs)
            return recipe.Hypotheses(outputs, jnp.where(found == -np.inf, -np.inf, exact))

        return recipe.Search(self.score, hypotheses)


@dataclasses.dataclass(frozen=True)
class MemorylessTransduction(Transduction):
    """Each choice depends on the next symbol of x alone."""

    def init(self) -> PyTree:
        symbols, tokens = self._sizes
        return {"choices": jnp.zeros((symbols, 2 * tokens)), "at end": jnp.zeros(2 * tokens)}

    def _read(self, params: PyTree, x: Side) -> Array:
        following = jnp.asarray(params["choices"])[jnp.roll(x.symbol, -1)]
        return jnp.where(x.at_end[:, None], params["at end"], following)

    def _logits(self, params: PyTree, read: Array, history: PyTree) -> Array:
        return _TABLE_GAIN * read + _first_guess(self._sizes[1])


@dataclasses.dataclass(frozen=True)
class NeuralTransduction(Transduction):
    """Each choice depends on all of x, through the encoder, and on the output so far, by a GRU.

    Attributes:
        width: The size of each GRU and of the layer that joins them.
        seed: For the starting weights.
    """

    width: int = 96
    seed: int = 0

    def init(self) -> PyTree:
        keys, (symbols, tokens) = jax.random.split(jax.random.key(self.seed), 5), self._sizes
        return {
            "encoder": encoder.init_encoder(keys[0], symbols, self.width),
            "writer": encoder.init_gru(keys[1], tokens, self.width),
            "read": encoder.init_linear(keys[2], 2 * self.width, self.width),
            "written": encoder.init_linear(keys[3], self.width, self.width),
            "choices": encoder.init_linear(keys[4], self.width, 2 * tokens),
        }

    def _read(self, params: PyTree, x: Side) -> Array:
        contexts = encoder.contexts(params["encoder"], x.symbol[1:], x.length)
        return encoder.linear(params["read"], contexts)

    def _histories(self, params: PyTree, y: Array) -> Array:
        return encoder.gru_states(params["writer"], y, jnp.sum(y != 0))

    def _extend(self, params: PyTree, history: Array, token: Array) -> Array:
        return encoder.gru_step(params["writer"], history, token)

    def _logits(self, params: PyTree, read: Array, history: Array) -> Array:
        joined = jax.nn.relu(read + encoder.linear(params["written"], history))
        return encoder.linear(params["choices"], joined) + _first_guess(self._sizes[1])


# A table's entries must change far more than a network's weights, at the same learning rate.
_TABLE_GAIN = 10.0


def _first_guess(tokens: int) -> np.ndarray:
    """Favours substitutions, so that training starts from alignments near the diagonal."""
    logits = np.zeros(2 * tokens, np.float32)
    logits[1:tokens] = -2.0  # the insertions
    return logits
