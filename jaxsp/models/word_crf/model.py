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
from jaxsp.models.base import Cost, Discriminative, checked_label, table_costs, total
from jaxsp.models.edits import only_where
from jaxsp.models.word_crf import scorers
from jaxsp.models.word_crf import weights as word_weights
from jaxsp.models.word_crf.evidence import Evidence, observe, position_features
from jaxsp.models.word_crf.scorers import weights_of
from jaxsp.models.word_crf.weights import (
    EDIT_FEATURES,
    EDITS,
    POSITION_FEATURES,
    SYMBOLS,
    X_ROWS,
    Y_ROWS,
)
from jaxsp.text.words import Rarity, WordPool, Words, spell


@dataclasses.dataclass(frozen=True)
class WordCRF(Discriminative):
    """An edit CRF over transliterated characters and words, made to be pretrained.

    The match side has three states and the edits of `DEFAULT_EDITS`. Each character also scores,
    whichever edit takes it, by whether its word, prefix and trigram occur in the other string, and
    by how rare they are. The non-match side has one alignment, of score zero. The log-odds are the
    match side's log-partition per character, which cannot drift with length, plus the other
    `scorers`: unshared words, which are aligned in any order, and a small network over the pair.

    Its strings must be encoded by its `encode` method.
    """

    cell_cost: ClassVar[int] = 2
    remainder: ClassVar[str] = "the pair as a whole"

    def pool(self, strings: Sequence[Any], rarity: Rarity | None = None) -> WordPool:
        return WordPool(strings).with_rarity(rarity)

    def encode(self, strings: Sequence[str], corpus: Sequence[str] | None = None) -> Words:
        """A stack of strings, exactly as given, with rarity counted in ``corpus``."""
        pool = self.pool(strings, None if corpus is None else Rarity.of(corpus))
        return pool.take(np.arange(len(strings)), int(pool.lengths.max(initial=0)))

    def prepare(self, pair: Any) -> Evidence:
        return pair if isinstance(pair, Evidence) else observe(*pair)

    def init(self) -> PyTree:
        return jax.device_put(word_weights.hand_set())

    def lattice(self, params: PyTree, x: Any, y: Any, label: Int[Array, ""] | int = 1) -> Lattice:
        """The match side's alignments, whatever the label."""
        return self._lattice(weights_of(jnp, params), observe(x, y))

    def scale(self, params: PyTree, pair: Any) -> Float[Array, ""]:
        return scorers.scale(jnp, weights_of(jnp, params), self.prepare(pair).features.length)

    def position_scores(self, params: PyTree, pair: Any) -> tuple[Array, Array]:
        on_x, on_y = weights_of(jnp, params)["positions"]
        return on_x @ position_features(*pair), on_y @ position_features(*pair[::-1])

    def log_odds(self, params: PyTree, pair: Any, viterbi: bool = False) -> Float[Array, ""]:
        return jnp.sum(jnp.stack(list(self.scorers(params, pair, viterbi).values())))

    def scorers(self, params: PyTree, pair: Any, viterbi: bool = False) -> dict[str, Array]:
        """The named parts of the log-odds."""
        weights, evidence = weights_of(jnp, params), self.prepare(pair)
        lattice_total = total(self._lattice(weights, evidence), viterbi)
        return scorers.scorers(jnp, weights, evidence.features, lattice_total)

    def score(
        self, params: PyTree, pair: Any, label: Int[Array, ""] | int, viterbi: bool = False
    ) -> Float[Array, ""]:
        return checked_label(label, jnp.where(label, self.log_odds(params, pair, viterbi), 0))

    def edit_names(self, exchanged: bool = False) -> tuple[str, ...]:
        """If x and y are ``exchanged``, so are deletions and insertions."""
        return tuple(EDITS[k] for k in (0, 2, 1, 4, 3)) if exchanged else EDITS

    def pieces(self, string: Any) -> list[str]:
        """The text at each position of the spelling. A character is put at its first letter."""
        spelt = zip(string, spell(string), strict=True)
        return [piece for c, letters in spelt for piece in [c, *[""] * (len(letters) - 1)]]

    def costs(self, params: PyTree) -> list[Cost]:
        """The lattice's costs. An edit's cost is the sum of the rows that apply to it."""
        weights = weights_of(np, params)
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
            for edit, weight in zip(EDITS, row, strict=True)
        ]
        table = weights["characters"]
        return rows + table_costs("copy or substitute", "character pair", SYMBOLS, table)

    def _lattice(self, weights: PyTree, evidence: Evidence) -> Lattice:
        x, y, _ = evidence
        copy, substitute, delete, delete_word = (_weigh(row, x.features) for row in weights["x"])
        paired, insert, insert_word = (_weigh(row, y.features) for row in weights["y"])
        pair = (
            Compare(x.code, y.code, copy, substitute),
            OnY(paired),
            Table(x.symbol, y.symbol, weights["characters"]),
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
    """Sums term by term, because a matrix product would spend most of its time transposing."""
    return sum((w * f for w, f in zip(weights[1:], features, strict=True)), weights[0])
