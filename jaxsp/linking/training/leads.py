"""Whether queries have partners at all, judged by how far their best candidates lead."""

import numpy as np
from jaxtyping import Float, Int

from jaxsp.linking.pairs import ranks_within

# Gaps are clipped to this range, in nats. It best told apart tables in which a tenth of the rows
# have a partner and tables in which none has.
_GAPS = 4.0, 12.0


def excess_leads(
    queries: Int[np.ndarray, " pairs"], scores: Float[np.ndarray, " pairs"]
) -> Float[np.ndarray, " queries"]:
    """How far each query's best candidate leads, less what chance would give. Chance averages zero.

    Among scores with an exponential tail, k times the gap below the kth has one distribution for
    every k. So the second and third gaps show what the first would be with no partner.
    """
    order = np.lexsort((-scores, queries))
    fourth = np.flatnonzero((ranks_within(queries[order]) == 3) & (scores[order] > -np.inf))
    leaders = scores[order][fourth[:, None] + np.arange(-3, 1)]
    gaps = np.clip(-np.diff(leaders, axis=1) * (1, 2, 3), *_GAPS)
    return gaps[:, 0] - gaps[:, 1:].mean(axis=1)


def standard_errors(leads: Float[np.ndarray, " queries"]) -> float:
    """By how many their mean is above zero."""
    return float(leads.sum() / np.sqrt(leads @ leads + 1e-9))
