"""The spelling model's definition, on the edit lattice."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from jaxsp.lattice import Edit, OnX, OnY, Table
from jaxsp.lattice.structure import Lattice
from jaxsp.models.base import Cost, total, with_alphabet
from jaxsp.models.generative import Generative
from jaxsp.models.side import Side, symbol_names
from jaxsp.text.encoding import Text
from jaxsp.text.symbols import Symbols, as_string

SPANS = ((1, 1), (1, 0), (0, 1), (2, 1), (1, 2), (2, 2), (2, 0), (0, 2))
ALPHABET_SIZE, DIGRAPHS = 96, 200  # enough for two alphabets

SegmentIds = Int[Array, "positions 3"]  # those of no, one and two symbols that end at each position


def spelling_lattice(
    table: Float[Array, "rows columns"], x: SegmentIds, y: SegmentIds, lengths: tuple[Any, Any]
) -> Lattice:
    """``table`` has a log-weight for each two segments, and segment 0 is empty."""
    edits = []
    for x_span, y_span in SPANS:
        left, right = x[:, x_span], y[:, y_span]
        term: OnX | OnY | Table = Table(left, right, table)
        if not (x_span and y_span):
            term = OnX(table[left, 0]) if x_span else OnY(table[0, right])
        edits.append(Edit(x_span, y_span, (term,)))
    return Lattice(tuple(edits), (len(x) - 1, len(y) - 1), lengths=lengths)


def _log_marginal(table: Array, x: SegmentIds, length: Array) -> Float[Array, ""]:
    """log p(x), by summing over every y. Insertions before each segment are a geometric series."""
    stop = table[0, 0]
    by_segment = jax.nn.logsumexp(table.at[0, 0].set(-jnp.inf), axis=1)
    insertions = -jnp.log1p(-jnp.exp(by_segment[0]))
    weights = jnp.append(by_segment + insertions, -jnp.inf)
    edits = tuple(Edit(span, 0, (OnX(weights[x[:, span]]),)) for span in (1, 2))
    return total(Lattice(edits, (len(x) - 1, 0), lengths=(length, 0)), False) + insertions + stop


@dataclasses.dataclass(frozen=True)
class Spelling(Generative):
    """One distribution over the stop and every edit of up to two symbols a side.

    ``params["edits"]`` has a row and a column for each of `segment_names`. The first segment is
    empty, and two empty segments are the stop. Its `similarity` is the log likelihood ratio
    log p(x, y) − log p(x) − log p(y), with both marginals from the same table. Unseen characters of
    one class count as one symbol.

    Attributes:
        digraphs: The runs of two symbols that one edit can take. None leaves them to `adapt`.
    """

    digraphs: tuple[Symbols, ...] | None = None

    remainder: ClassVar[str] = "being drawn apart"

    def adapt(self, strings: Sequence[Symbols]) -> Self:
        model = with_alphabet(self, strings, ALPHABET_SIZE)
        if model.digraphs is not None:
            return model
        runs = collections.Counter(s[k : k + 2] for s in strings for k in range(len(s) - 1))
        known = [run for run, _ in runs.most_common() if set(run) <= set(model.alphabet)]
        return dataclasses.replace(model, digraphs=tuple(sorted(known[:DIGRAPHS])))

    @property
    def segment_names(self) -> list[str]:
        return ["", *symbol_names(self.alphabet), *map(as_string, self.digraphs or ())]

    def _prior_shape(self) -> PyTree:
        """An edit of two symbols starts as likely as the two single edits that it replaces."""
        size = self._symbols
        single = np.pad(self._pair_prior(), (1, 0), constant_values=size / 4)
        single[0, 0] = size**2 / 8
        shares = single / single.sum()
        shares[0, 0] = 1
        first, second = 1 + self._digraph_symbols().T
        first, second = np.append(np.arange(1 + size), first), np.pad(second, (1 + size, 0))
        shape = single.sum() * shares[np.ix_(first, first)] * shares[np.ix_(second, second)]
        shape[0, 0] = single[0, 0]
        return {"edits": shape}

    def normalize(self, log_counts: PyTree) -> PyTree:
        return {"edits": log_counts["edits"] - jax.nn.logsumexp(log_counts["edits"])}

    def match_lattice(self, params: PyTree, x: Text, y: Text) -> Lattice:
        table = jnp.pad(params["edits"], (0, 1), constant_values=-jnp.inf)
        left, right = self._segments(x, y)
        lattice = spelling_lattice(table, left, right, (x.length, y.length))
        return dataclasses.replace(lattice, final=table[0, :1])

    def similarity(self, params: PyTree, pair: Any, viterbi: bool = False) -> Float[Array, ""]:
        (x, y), table = pair, jnp.asarray(params["edits"])
        left, right = self._segments(x, y)
        apart = _log_marginal(table, left, x.length) + _log_marginal(table.T, right, y.length)
        return self.score(params, x, y, viterbi) - apart

    def scale(self, params: PyTree, pair: Any) -> Float[ArrayLike, ""]:  # type: ignore[override]
        return 1.0

    def edit_names(self, exchanged: bool = False) -> tuple[str, ...]:
        return tuple(edit_name(*(spans[::-1] if exchanged else spans)) for spans in SPANS)

    def costs(self, params: PyTree) -> list[Cost]:
        """Minus the log-probability of each edit."""
        segments = itertools.product(self.segment_names, repeat=2)
        weights = np.ravel(params["edits"]).tolist()
        return [
            Cost(edit_name(len(left), len(right)), "emit", left, right, -weight)
            for (left, right), weight in zip(segments, weights, strict=True)
            if left or right
        ]

    def _digraph_symbols(self) -> Int[np.ndarray, "digraphs 2"]:
        alphabet = list(self.alphabet or "")
        for run in self.digraphs or ():
            if len(run) != 2 or not set(run) <= set(alphabet):
                raise ValueError(f"The digraph {run!r} is not two symbols of the alphabet.")
        found = [list(map(alphabet.index, run)) for run in self.digraphs or ()]
        return np.array(found, int).reshape(-1, 2)

    def _segments(self, x: Text, y: Text) -> list[SegmentIds]:
        size, digraphs = self._symbols, self._digraph_symbols()
        of_two = np.full((size, size), 1 + size + len(digraphs), np.int32)
        of_two[*digraphs.T] = 1 + size + np.arange(len(digraphs))
        found = []
        for side in Side.pair(x, y, self.alphabet or ""):
            two = jnp.asarray(of_two)[jnp.roll(side.symbol, 1), side.symbol]
            found.append(jnp.stack([0 * two, 1 + side.symbol, two], axis=1))
        return found


def edit_name(left: int, right: int) -> str:
    return "substitute" if left and right else "delete" if left else "insert"
