"""For two cells with alternatives, the pair of their values that agrees best."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from jaxsp.linking.columns import kinds
from jaxsp.linking.columns.column import Column
from jaxsp.linking.compare.observations import distances
from jaxsp.linking.pairs import Pairs, distinct_pairs, unordered
from jaxsp.linking.ragged import Ragged
from jaxsp.matching.scoring import Scorer

_TRIED_AT_ONCE = 2**20


def _parts(tried: np.ndarray) -> Iterator[np.ndarray]:
    """The pairs that have a choice, in parts that fit in memory."""
    places = np.flatnonzero(tried > 1)
    cuts = np.flatnonzero(np.diff(np.cumsum(tried[places]) // _TRIED_AT_ONCE)) + 1
    return filter(len, np.split(places, cuts))


def best_alternatives(
    column: Column, scorer: Scorer, values: Ragged, pairs: Pairs, typical: Pairs
) -> tuple[Pairs, Float[np.ndarray, " pairs"]]:
    """For pairs of records, their best two values, and how many tries it took to find those.

    Tries are counted for each pair of equal values, so a second shared value makes up for some.
    """
    sizes = values.starts[pairs + 1] - values.starts[pairs]
    chosen, tries = typical.copy(), np.maximum(sizes.prod(axis=1), 1).astype(np.float32)
    for part in _parts(sizes.prod(axis=1)):
        pair, *sides = values.take(pairs[part, 0]).crossed(values.take(pairs[part, 1]))
        tried = np.stack(sides, axis=1)
        distinct, places = distinct_pairs(unordered(tried))
        equal, log_odds = distinct[:, 0] == distinct[:, 1], scorer.log_odds(distinct)
        near = -distances(column, distinct) if column.kind in kinds.MEASURED else log_odds
        ranks = np.argsort(np.lexsort((log_odds, near, equal)))[places]
        order = np.lexsort((-ranks, pair))
        chosen[part] = tried[order[np.searchsorted(pair, np.arange(len(part)))]]
        tries[part] /= np.maximum(np.bincount(pair, equal[places]), 1)
    return chosen, tries
