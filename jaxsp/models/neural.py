"""An edit CRF whose weights come from a contextual encoder."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PyTree

from jaxsp.lattice import Compare, Edit, OnX, OnY, Table
from jaxsp.lattice.structure import Lattice
from jaxsp.models.base import Discriminative, with_alphabet
from jaxsp.models.encoder import contexts, init_encoder, init_linear, linear
from jaxsp.models.side import KINDS, Side
from jaxsp.text.encoding import Text
from jaxsp.text.symbols import Symbols

ALPHABET_SIZE = 512


@dataclasses.dataclass(frozen=True)
class NeuralCRF(Discriminative):
    """A CRF with three states a side, in which each symbol's vector depends on its whole string.

    A substitution scores the weighted dot product of two vectors, plus a weight for whether the
    symbols are equal. A gap scores a linear function of one vector.

    Attributes:
        width: The size of each GRU and of the vectors.
        alphabet: The symbols that get separate embeddings. None leaves it to `adapt`.
        seed: For the starting weights.
    """

    width: int = 32
    alphabet: Symbols | None = None
    seed: int = 0

    learner: ClassVar[str] = "adam"
    cell_cost: ClassVar[int] = 64

    def adapt(self, strings: Sequence[Symbols]) -> Self:
        return with_alphabet(self, strings, ALPHABET_SIZE)

    def init(self) -> PyTree:
        keys = jax.random.split(jax.random.key(self.seed), 3)
        symbols, sides = len(self.alphabet or "") + KINDS, jnp.array([0.5, 1.0])
        return {
            "encoder": init_encoder(keys[0], symbols, self.width),
            "embedding": 0.1 * jax.random.normal(keys[1], (symbols, self.width)),
            "context": init_linear(keys[2], 2 * self.width, self.width, scale=0.5),
            "sides": {
                "metric": jnp.outer(jnp.array([0.0, 1.0]), jnp.ones(self.width)),
                "own": jnp.zeros((2, self.width, 2)),
                "same": jnp.outer(sides, jnp.array([1.0, -1.0])),
                "transitions": jnp.einsum("l,se->lse", sides, np.tile([0.0, -1, -1], (3, 1))),
                "final": jnp.zeros((2, 3)),
            },
        }

    def lattice(self, params: PyTree, x: Text, y: Text, label: Int[Array, ""] | int) -> Lattice:
        def vectors(side: Side) -> Array:
            around = contexts(params["encoder"], side.symbol[1:], side.length)
            embedded = jnp.asarray(params["embedding"])[side.symbol]
            return jnp.tanh(embedded + linear(params["context"], around))

        left, right = Side.pair(x, y, self.alphabet or "")
        u, v = vectors(left), vectors(right)
        weights = jax.tree.map(lambda array: jnp.where(label, array[1], array[0]), params["sides"])
        (x_kept, x_gap), (y_kept, y_gap) = (u @ weights["own"]).T, (v @ weights["own"]).T
        pair = (
            Table.dense((u * weights["metric"]) @ v.T),
            Compare(left.code, right.code, *(x_kept + weight for weight in weights["same"])),
            OnY(y_kept),
        )
        return Lattice(
            (Edit(1, 1, pair, 0), Edit(1, 0, (OnX(x_gap),), 1), Edit(0, 1, (OnY(y_gap),), 2)),
            (left.size, right.size),
            weights["transitions"],
            final=weights["final"],
            lengths=(x.length, y.length),
        )
