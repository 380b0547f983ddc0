"""The default matcher's model: an edit CRF that also knows about words and the whole pair."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from jaxsp.lattice import Compare, Edit, OnX, OnY, Table
from jaxsp.lattice.structure import Lattice
from jaxsp.models.base import Cost, Discriminative, table_costs, total
from jaxsp.models.edits import DEFAULT_EDITS, only_where
from jaxsp.models.evidence import (
    EDIT_FEATURES,
    POSITION_FEATURES,
    SYMBOLS,
    WHOLE_FEATURES,
    WORD_BUCKETS,
    Evidence,
    observe,
    position_features,
)
from jaxsp.text.words import Rarity, WordPool, Words, spell

HIDDEN = 24
# What each row of params["x"] and params["y"] weighs.
X_ROWS = ("copy", "substitute", "delete", "delete word")
Y_ROWS = ("copy or substitute", "insert", "insert word")
# A weight is its parameter times this, so one prior suits them all and L-BFGS sees even curvature.
UNITS = {
    **{"x": 0.3, "y": 0.3, "transitions": 0.3, "initial": 0.3, "final": 0.3, "characters": 0.3},
    **{"words": 1.6, "linear": 0.3, "hidden": 0.15, "offsets": 0.15, "output": 0.3},
    **{"positions": 0.3, "equal": 2.0, "gain": 0.3, "bias": 1.5},
}


@dataclasses.dataclass(frozen=True)
class WordCRF(Discriminative):
    """An edit CRF over transliterated characters and words, made to be pretrained.

    The match side has three states and the edits of `DEFAULT_EDITS`. Each character also scores,
    whichever edit takes it, by whether its word, prefix and trigram occur in the other string, and
    by how rare they are. The non-match side has one alignment, of score zero. The log-odds are the
    match side's log-partition per character, which cannot drift with length, plus a score for the
    whole pair from a small network.

    Its strings must be encoded by its own `encode`.
    """

    cell_cost: ClassVar[int] = 2
    remainder: ClassVar[str] = "the pair as a whole"

    def pool(self, strings: Sequence[Any], rarity: Rarity | None = None) -> WordPool:
        return WordPool(strings, rarity)

    def encode(self, strings: Sequence[str], corpus: Sequence[str] | None = None) -> Words:
        """A stack of strings, exactly as given, with rarity counted in ``corpus``."""
        pool = self.pool(strings, None if corpus is None else Rarity.of(corpus))
        return pool.take(np.arange(len(strings)), int(pool.lengths.max(initial=0)))

    def prepare(self, pair: Any) -> Evidence:
        return pair if isinstance(pair, Evidence) else observe(*pair)

    def init(self) -> PyTree:
        def rows(*bases: float) -> np.ndarray:
            return np.outer(bases, np.arange(len(EDIT_FEATURES)) == 0)

        rng = np.random.default_rng(0)
        weights = {
            "x": rows(0.5, -2.5, -1.0, -3.0),
            "y": rows(0.0, -1.0, -3.0),
            "transitions": -np.array([[0, 1, 1, 0, 0], [0, 0, 1, 0, 0], [0, 1, 0, 0, 0.0]]),
            "initial": np.zeros(3),
            "final": np.zeros(3),
            "characters": np.zeros((len(SYMBOLS), len(SYMBOLS))),
            "positions": np.zeros((2, len(POSITION_FEATURES))),
            "equal": np.array(4.0),
            "words": np.zeros(WORD_BUCKETS),
            "linear": np.zeros(WHOLE_FEATURES),
            "hidden": rng.normal(size=(WHOLE_FEATURES, HIDDEN)) / WHOLE_FEATURES**0.5,
            "offsets": np.zeros(HIDDEN),
            "output": 0.1 * rng.normal(size=HIDDEN),
            "gain": np.zeros(()),
            "bias": np.zeros(()),
        }
        return jax.device_put({name: w / UNITS[name] for name, w in weights.items()})

    def lattice(self, params: PyTree, x: Any, y: Any, label: Int[Array, ""] | int = 1) -> Lattice:
        """The match side's alignments, whatever the label."""
        return self._lattice(_weights(params), observe(x, y))

    def scale(self, params: PyTree, pair: Any) -> Float[Array, ""]:
        x, y, *_ = self.prepare(pair)
        return jnp.exp(UNITS["gain"] * params["gain"]) * 12 / (x.length + y.length + 12)

    def position_scores(self, params: PyTree, pair: Any) -> tuple[Array, Array]:
        on_x, on_y = _weights(params)["positions"]
        return on_x @ position_features(*pair), on_y @ position_features(*pair[::-1])

    def log_odds(self, params: PyTree, pair: Any, viterbi: bool = False) -> Float[Array, ""]:
        weights, evidence = _weights(params), self.prepare(pair)
        positions = jnp.sum(
            weights["positions"] * jnp.stack([evidence.x.totals, evidence.y.totals])
        )
        aligned = total(self._lattice(weights, evidence), viterbi) + positions
        hidden = jnp.tanh(evidence.whole @ weights["hidden"] + weights["offsets"])
        whole = evidence.whole @ weights["linear"] + hidden @ weights["output"] + weights["bias"]
        buckets = jnp.concatenate([evidence.x.unshared, evidence.y.unshared])
        words = jnp.sum(weights["words"][buckets], where=buckets > 0)
        words /= jnp.sqrt(jnp.maximum(jnp.sum(buckets > 0), 1))
        return (
            self.scale(params, evidence) * aligned
            + whole
            + words
            + weights["equal"] * evidence.equal
        )

    def score(
        self, params: PyTree, pair: Any, label: Int[Array, ""] | int, viterbi: bool = False
    ) -> Float[Array, ""]:
        return jnp.where(label, self.log_odds(params, pair, viterbi), 0)

    def edit_names(self, exchanged: bool = False) -> tuple[str, ...]:
        return tuple(DEFAULT_EDITS[k] for k in ((0, 2, 1, 4, 3) if exchanged else range(5)))

    def pieces(self, string: Any) -> list[str]:
        """A character stands at the first letter of its spelling."""
        spelt = zip(string, spell(string), strict=True)
        return [piece for own, letters in spelt for piece in [own, *[""] * (len(letters) - 1)]]

    def costs(self, params: PyTree) -> list[Cost]:
        """The lattice's. An edit's cost is the sum of the rows that apply to it."""
        weights = jax.device_get(_weights(params))
        rows = [
            Cost(edit, f"{side}: {feature}", "", "", -float(weight))
            for side, edits in (("x", X_ROWS), ("y", Y_ROWS))
            for edit, row in zip(edits, weights[side], strict=True)
            for feature, weight in zip(EDIT_FEATURES, row, strict=True)
        ]
        rows += [
            Cost("any edit", f"{side}: {feature}", "", "", -float(weight))
            for side, row in zip("xy", weights["positions"], strict=True)
            for feature, weight in zip(POSITION_FEATURES, row, strict=True)
        ]
        rows += [
            Cost(edit, f"after {state}", "", "", -float(weight))
            for state, row in zip(
                ("a pair", "a deletion", "an insertion"), weights["transitions"], strict=True
            )
            for edit, weight in zip(DEFAULT_EDITS, row, strict=True)
        ]
        table = weights["characters"] + weights["characters"].T
        return rows + table_costs("copy or substitute", "character pair", SYMBOLS, table)

    def _lattice(self, weights: PyTree, evidence: Evidence) -> Lattice:
        x, y, *_ = evidence
        copy, substitute, delete, delete_word = (_weigh(row, x.features) for row in weights["x"])
        paired, insert, insert_word = (_weigh(row, y.features) for row in weights["y"])
        characters = weights["characters"] + weights["characters"].T
        pair = (
            Compare(x.code, y.code, copy, substitute),
            OnY(paired),
            Table(x.symbol, y.symbol, characters),
        )
        edits = (
            Edit(1, 1, pair, 0),
            Edit(1, 0, (OnX(delete),), 1),
            Edit(0, 1, (OnY(insert),), 2),
            Edit(x.word_starts, 0, (OnX(delete_word + only_where(x.word_ends)),), 1),
            Edit(0, y.word_starts, (OnY(insert_word + only_where(y.word_ends)),), 2),
        )
        machine = weights["transitions"], weights["initial"], weights["final"]
        return Lattice(edits, (len(copy) - 1, len(paired) - 1), *machine, (x.length, y.length))


def _weigh(weights: Array, features: tuple[Array, ...]) -> Array:
    """Term by term, since a product of matrices would spend most of its time transposing."""
    return sum((w * f for w, f in zip(weights[1:], features, strict=True)), weights[0])


def _weights(params: PyTree) -> dict[str, Array]:
    return {name: jnp.asarray(value) * UNITS[name] for name, value in params.items()}
