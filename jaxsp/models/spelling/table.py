"""Counts of edits, and the probabilities that they give."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from jaxsp.models.spelling.segments import Segments
from jaxsp.models.spelling.sweeps import Probabilities

Counts = Float[np.ndarray, "left right"]
EDIT = np.dtype([("left", "<U2"), ("right", "<U2"), ("count", "<f4")])

# Whatever the counts, each symbol keeps this probability of standing for its romanisation. So one
# that training never met, such as a digit, is at most about seven nats of evidence.
_PLAIN_COPY = 0.001
_SLIPS = 0.003  # the probability that is spread over all edits of single symbols
_GAP_SHARE = 0.3  # how often a slip leaves one side empty, as odds


def counterparts(left: Segments, right: Segments) -> Bool[np.ndarray, "left right"]:
    """Which single symbols are romanised with the same first letter."""
    return (left.initials[:, None] == right.initials) & (right.initials != "")


def probabilities_of(counts: Counts, left: Segments, right: Segments) -> Probabilities:
    """The counts' shares, smoothed so that any two words can be aligned."""
    table = counts / counts.sum() + _PLAIN_COPY * counterparts(left, right)
    frequencies = []
    for side, by_segment in ((left, table.sum(axis=1)), (right, table.sum(axis=0))):
        of_symbols = side.symbol_counts(by_segment + _PLAIN_COPY * (side.sizes == 1))
        frequencies.append(np.append(_GAP_SHARE, of_symbols[1:] / of_symbols.sum()))
    table += _SLIPS * np.outer(*frequencies)
    table[0, 0] = 0
    return np.pad(table / table.sum(), (0, 1)).astype(np.float32)


class EditTable:
    """How often each run of up to two symbols on the left stands for each on the right.

    ``edits`` is an array of `EDIT`. The rest is worked out from it when first needed.
    """

    def __init__(self, edits: np.ndarray) -> None:
        if edits.dtype != EDIT or edits.ndim != 1 or not len(edits):
            raise ValueError("this is not a table of edits")
        if not np.all((edits["count"] > 0) & np.isfinite(edits["count"])):
            raise ValueError("an edit's count is not a positive number")
        self.edits = edits

    def __reduce__(self) -> tuple:
        return EditTable, (self.edits,)

    @classmethod
    def of(cls, counts: Counts, left: Segments, right: Segments) -> "EditTable":
        rows, columns = np.nonzero(counts.astype(np.float32))
        edits = np.empty(len(rows), EDIT)
        edits["left"], edits["right"] = left.names[rows], right.names[columns]
        edits["count"] = counts[rows, columns]
        return cls(edits)

    @functools.cached_property
    def left(self) -> Segments:
        return Segments(self.edits["left"].tolist())

    @functools.cached_property
    def right(self) -> Segments:
        return Segments(self.edits["right"].tolist())

    @functools.cached_property
    def probabilities(self) -> Probabilities:
        return probabilities_of(self.counts(self.left, self.right), self.left, self.right)

    @functools.cached_property
    def reversed(self) -> "EditTable":
        edits = self.edits.copy()
        edits["left"], edits["right"] = self.edits["right"], self.edits["left"]
        return EditTable(edits)

    def counts(self, left: Segments, right: Segments) -> Counts:
        """Laid out for these segments, which must include the table's."""
        found = np.zeros((len(left), len(right)))
        found[left.ids(self.edits["left"]), right.ids(self.edits["right"])] = self.edits["count"]
        return found


# A table made from the romanisation weighs as much as this many edits. Within it, a symbol is this
# many times likelier to stand for its counterpart than their frequencies alone would say.
_STARTING_COUNTS, _COUNTERPART_ODDS, _STARTING_GAPS = 100, 100, 0.08
_SCALINGS = 20


def romanised_table(xs: Sequence[str], ys: Sequence[str]) -> EditTable:
    """A first guess, from two lists of words that need not be paired.

    It is scaled to each side's frequencies of symbols. So those that one side has too many of, such
    as the vowels that the other leaves out, start as gaps or as each other's substitutes.
    """
    left, right = Segments("".join(xs)), Segments("".join(ys))
    frequencies = []
    for side, words in ((left, xs), (right, ys)):
        symbols = side.encode(words).segments[:, 1]
        frequencies.append(np.bincount(symbols, minlength=len(side) + 1)[:-1] / len(words))
    positions = (1 + _STARTING_GAPS) * max(1, *(found.sum() for found in frequencies))
    for found in frequencies:
        found[0] = positions - found.sum()
    counts = np.outer(*frequencies) * (1 + _COUNTERPART_ODDS * counterparts(left, right))
    counts[0, 0] = 0
    for _ in range(_SCALINGS):
        counts *= (frequencies[0] / np.maximum(counts.sum(axis=1), 1e-30))[:, None]
        counts *= frequencies[1] / np.maximum(counts.sum(axis=0), 1e-30)
    return EditTable.of(counts * _STARTING_COUNTS / counts.sum(), left, right)
