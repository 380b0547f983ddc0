"""EM for a table of edits, from weighted pairs of words."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxsp.models.spelling import sweeps
from jaxsp.models.spelling.segments import BOUNDARY, Segments
from jaxsp.models.spelling.sweeps import Probabilities
from jaxsp.models.spelling.table import EditTable, probabilities_of
from jaxsp.models.spelling.words import WordPairs

# An edit of two symbols loses this many counts at each step, so that no one pair can found it.
DISCOUNT = 1.0
PROPOSED = 0.3  # a new edit starts at this share of the probability of the edits that it joins
_LEAST_DIGRAPH = 3  # a run of two symbols that is rarer than this could not outlast the discount
_MOST_DIGRAPHS = 800  # on each side, to bound the table's size
_LEAST_COUNT = 1e-3


def _segments_for(words: Sequence[str], known: Sequence[Segments], digraphs: bool) -> Segments:
    names = {*"".join(words), *itertools.chain.from_iterable(side.names.tolist() for side in known)}
    if digraphs:
        marked = (BOUNDARY + word + BOUNDARY for word in words)
        runs = collections.Counter(itertools.chain.from_iterable(map(itertools.pairwise, marked)))
        common = runs.most_common(_MOST_DIGRAPHS)
        names.update(first + second for (first, second), count in common if count >= _LEAST_DIGRAPH)
    return Segments(names)


def _joined_edits(table: Probabilities, left: Segments, right: Segments) -> Probabilities:
    """For each edit of two symbols, the probability of doing the same by two edits of one."""
    single = table.copy()
    single[0, 0] = 1
    (x_first, x_second), (y_first, y_second) = left.parts, right.parts
    found = single[np.ix_(x_first, y_first)] * single[np.ix_(x_second, y_second)]
    gap_first = single[np.ix_(x_first, y_second)] * single[np.ix_(x_second, y_first)]
    sizes = left.sizes[:, None], right.sizes
    found += gap_first * (sizes[0] + sizes[1] == 3)
    return np.pad(found * (np.maximum(*sizes) == 2), (0, 1))


def fitted(
    table: EditTable,
    prior: EditTable,
    pairs: WordPairs,
    weights: Float[np.ndarray, " pairs"],
    steps: int,
    digraphs: bool = True,
    discount: float = DISCOUNT,
) -> EditTable:
    """Runs EM from ``table``. Each M-step adds the prior's counts to the expected ones.

    With ``digraphs``, the first step also tries every edit of two symbols that the words allow.
    """
    left = _segments_for(pairs.xs, (table.left, prior.left), digraphs)
    right = _segments_for(pairs.ys, (table.right, prior.right), digraphs)
    xs, ys, prior_counts = left.encode(pairs.xs), right.encode(pairs.ys), prior.counts(left, right)
    discounts = np.where(np.maximum(left.sizes[:, None], right.sizes) == 2, discount, _LEAST_COUNT)
    counts = table.counts(left, right)
    for step in range(steps):
        probabilities = probabilities_of(counts, left, right)
        if digraphs and step == 0:
            proposed = PROPOSED * _joined_edits(probabilities, left, right)
            probabilities = np.maximum(probabilities, proposed)
        expected = sweeps.expected_counts(probabilities, xs, ys, pairs.ids, weights)[:-1, :-1]
        # A new edit has had no chance to grow yet, so the first step discounts less.
        counts = prior_counts + np.maximum(expected - discounts / (1 if step else 4), 0)
    return EditTable.of(counts, left, right)
