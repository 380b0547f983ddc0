"""Draws respellings of words from a table of edits."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from jaxsp.models.spelling.segments import BOUNDARY, Segmented
from jaxsp.models.spelling.table import EditTable


def _chances_of_two(words: Segmented, weights: np.ndarray) -> Float[np.ndarray, " positions"]:
    """The chance that the segment which ends at each position has two symbols, not one."""
    before, chances = np.ones(len(words.segments)), np.zeros(len(words.segments))
    for position in range(1, words.lengths.max() + 1):
        at = words.starts[:-1][words.lengths >= position] + position
        by_two = before[at - 2] * weights[words.segments[at, 2]]
        before[at] = before[at - 1] * weights[words.segments[at, 1]] + by_two
        chances[at] = by_two / np.maximum(before[at], 1e-300)
    return chances


def _spread_uniforms(step: int, count: int) -> Float[np.ndarray, "4 count"]:
    """The same for every word, so that a word's respellings do not depend on the others."""
    evenly = np.tile((np.arange(count) + 0.5) / count, (4, 1))
    return np.random.default_rng(step).permuted(evenly, axis=1)


def respellings(table: EditTable, values: Sequence[list[str]], count: int) -> list[str]:
    """``count`` draws from p(y | x) for each value in turn. A value is a list of words.

    They are drawn from the last symbol back. At most one insertion comes between two segments.
    """
    xs = table.left.encode([(2 * BOUNDARY).join(words) for words in values])
    edits = table.probabilities[:-1, :-1].astype(float)
    by_segment = edits.sum(axis=1)
    insertion = by_segment[0]
    two = _chances_of_two(xs, np.append(by_segment / (1 - insertion), 0))
    # Row k's cumulative shares run from k to k + 1, so that one search draws from any row.
    cumulative = np.cumsum(edits / np.maximum(by_segment, 1e-300)[:, None], axis=1)
    cumulative = (cumulative + np.arange(len(edits))[:, None]).ravel()

    def drawn(segments: np.ndarray | int, uniforms: np.ndarray) -> Int[np.ndarray, "..."]:
        return np.searchsorted(cumulative, segments + uniforms) % edits.shape[1]

    firsts = xs.starts[:-1, None]
    at = np.repeat(xs.starts[1:, None] - 1, count, axis=1)
    outputs: list[np.ndarray] = []
    while (going := at > firsts).any():
        size, output, inserts, inserted = _spread_uniforms(len(outputs), count)
        sizes = np.where(size < two[at], 2, 1) * going
        outputs.append(drawn(xs.segments[at, sizes], output) * going)
        at = at - sizes
        outputs.append(drawn(0, inserted) * (inserts < insertion) * (at > firsts))
    pieces = table.right.names[np.stack(outputs[::-1], axis=2)]
    padded = pieces.reshape(len(values) * count, -1).view(f"U{2 * len(outputs)}")
    return [text.replace("\0", "").lower() for text in padded.ravel().tolist()]
