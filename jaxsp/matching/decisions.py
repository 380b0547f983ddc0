"""Chooses a threshold, and the pairs to label next."""

import numpy as np
from jaxtyping import Float, Int


def threshold_for(
    precision: float,
    probabilities: Float[np.ndarray, " pairs"],
    truths: Float[np.ndarray, " pairs"],
) -> float:
    """The lowest probability at which the pairs from there up have that share of matches."""
    if not 0 < precision <= 1:
        raise ValueError(f"precision must be above 0 and at most 1, but is {precision}.")
    order = np.argsort(-probabilities, kind="stable")
    reached = np.cumsum(truths[order]) / np.arange(1, len(order) + 1)
    # A threshold cannot separate equal probabilities, or accept a pair with a missing side.
    cuts = (np.diff(probabilities[order], append=-1) < 0) & (probabilities[order] > 0)
    good = np.flatnonzero(cuts & (reached >= precision))
    if not len(good):
        raise ValueError(
            f"No threshold reaches a precision of {precision} on these pairs; "
            f"the highest is {reached[cuts].max(initial=0):.3f}."
        )
    return float(probabilities[order[good[-1]]])


def worth_labelling(
    log_odds: Float[np.ndarray, " pairs"], ids: Int[np.ndarray, "pairs 2"], count: int
) -> Int[np.ndarray, " count"]:
    """The least certain pairs, those with strings not yet chosen first. No pair comes twice."""
    fresh: list[int] = []
    overlapping: list[int] = []
    strings: set[int] = set()
    seen: set[frozenset[int]] = set()
    for row in np.argsort(np.abs(log_odds), kind="stable").tolist():
        pair = frozenset(ids[row].tolist())
        if len(fresh) == count:
            break
        if 0 in pair or pair in seen:
            continue
        seen.add(pair)
        if strings & pair:
            overlapping.append(row)
        else:
            fresh.append(row)
            strings |= pair
    return np.array((fresh + overlapping)[:count], np.int64)
