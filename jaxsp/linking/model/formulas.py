"""From each column's evidence to a pair's log-odds, and from those to a merge of two clusters.

The formulas take NumPy or jax.numpy as ``xp``, so that JAX can differentiate them too.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxsp.linking.pairs import Pairs
from jaxsp.matching.comparers import CLASHES, OVERLAPS

Head = dict[str, Any]  # the parameters of these formulas, by name. "own" weighs `compare`

NO_RIVAL = -12.0  # a rival's score is clipped below at this, which also stands for no rival
MARGIN_SCALE = 4.0  # a lead over a rival counts as tanh(lead / MARGIN_SCALE)
# The shape of each parameter: for one column, and for the table.
COLUMN_SHAPES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("shift", "agree", "agree if rare", "disagree", "gain", "beyond caps"), ()),
    **{"near": (2,), "overlap": (len(OVERLAPS),), "clash": (len(CLASHES),), "own": ()},
    "sibling": (len(CLASHES) + 1,),
}
TABLE_SHAPES: dict[str, tuple[int, ...]] = {
    "bias": (),
    "margin": (2,),
    "rival": (2,),
    "saturation": (),
    "size": (),
}
# Format version 1 is the same model with these values. Siblings' odds are kept as logarithms.
ADDED = dict.fromkeys(("overlap", "clash", "own", "saturation", "size"), 0.0) | {"sibling": -80.0}


def head_shapes(columns: int) -> dict[str, tuple[int, ...]]:
    return {name: (columns, *shape) for name, shape in COLUMN_SHAPES.items()} | TABLE_SHAPES


class Observed(NamedTuple):
    """What is seen of each pair in each column, apart from its CRF's log-odds."""

    present: Bool[Any, "pairs columns"]
    rarity: Float[Any, "pairs columns"]  # of the commoner value: 1 if unique, 0 if in every row
    nearness: Float[Any, "pairs columns 2"]  # of two sizes, on a fine scale and a coarse one
    equal: Bool[Any, "pairs columns"]
    overlaps: Float[Any, "pairs columns overlaps"]
    clashes: Float[Any, "pairs columns clashes"]
    custom: Float[Any, "pairs columns"]  # the user's comparison, standardised; or zero

    def take(self, rows: Any) -> "Observed":
        return Observed(*(part[rows] for part in self))


def softplus(x: Any, xp: Any = np) -> Any:
    """Several times faster than NumPy's ``logaddexp``."""
    return (x + abs(x)) / 2 + xp.log1p(xp.exp(-abs(x)))


def _weighted(features: Float[Any, "pairs columns k"], weights: Float[Any, "columns k"]) -> Any:
    return sum(features[..., k] * weights[:, k] for k in range(weights.shape[1]))


def agreement(head: Head, log_odds: Any, seen: Observed) -> Float[Any, "pairs columns"]:
    """How far two values agree, before any cap."""
    return log_odds + head["shift"] + _weighted(seen.overlaps, head["overlap"])


def column_evidence(
    head: Head, log_odds: Any, seen: Observed, xp: Any = np
) -> Float[Any, "pairs columns"]:
    """Agreement counts up to a cap that grows with rarity, and disagreement down to a floor.

    A clash, such as two different house numbers, counts however well the rest agrees.
    """
    agreed = agreement(head, log_odds, seen)
    most = softplus(head["agree"] + head["agree if rare"] * seen.rarity, xp)
    least = softplus(head["disagree"], xp)
    capped = softplus(agreed + least, xp) - softplus(agreed - most, xp) - least
    evidence = xp.exp(head["gain"]) * (capped + xp.exp(head["beyond caps"]) * agreed)
    evidence += _weighted(seen.nearness, head["near"]) - _weighted(seen.clashes, head["clash"])
    return (evidence + head["own"] * seen.custom) * seen.present


def discounts(head: Head, evidence: Any, xp: Any = np) -> Float[Any, " pairs"]:
    """The share of the evidence for a match that counts.

    Columns are correlated: those who share an address often share a phone. So each further
    agreement adds less, and agreements cannot outweigh a strong conflict.
    """
    return 1 / (1 + head["saturation"] * xp.einsum("pc->p", xp.maximum(evidence, 0)))


def counted_evidence(head: Head, evidence: Any, xp: Any = np) -> Float[Any, "pairs columns"]:
    return xp.where(evidence > 0, evidence * discounts(head, evidence, xp)[:, None], evidence)


def sibling_odds(
    head: Head, log_odds: Any, seen: Observed, xp: Any = np
) -> Float[Any, "pairs columns signs"]:
    """The odds, against a match, of two things that are alike in all but one column.

    There is a term for each kind of clash, and one for a low log-odds from the column's CRF.
    """
    different = xp.exp(-2 * softplus(log_odds, xp))
    signs = xp.concatenate([seen.clashes, different[..., None]], axis=2)
    return signs * xp.exp(head["sibling"]) * seen.present[..., None]


def below_ceiling(summed: Any, siblings: Any, xp: Any = np) -> Float[Any, " pairs"]:
    """Caps the score at minus the log of the sibling odds, since siblings also agree well."""
    return summed - softplus(summed + xp.log(xp.einsum("pcs->p", siblings) + 1e-35), xp)


def pair_score(head: Head, log_odds: Any, seen: Observed, xp: Any = np) -> Float[Any, " pairs"]:
    """Each pair's log-odds from its columns alone, ignoring other candidates."""
    counted = counted_evidence(head, column_evidence(head, log_odds, seen, xp), xp)
    summed = xp.einsum("pc->p", counted) + head["bias"]
    return below_ceiling(summed, sibling_odds(head, log_odds, seen, xp), xp)


def in_context(
    head: Head, scores: Any, rivals: Float[Any, "pairs 2"], xp: Any = np
) -> Float[Any, " pairs"]:
    """Log-odds. ``rivals`` holds the best other score of the left record, and of the right."""
    rivals = xp.maximum(rivals, NO_RIVAL)
    margins = xp.tanh((scores[:, None] - rivals) / MARGIN_SCALE)
    context = head["margin"] * margins - head["rival"] * softplus(rivals, xp)
    return scores + context[:, 0] + context[:, 1]


def merge_log_odds(head: Head, mean: Any, one: Any, other: Any) -> Any:
    """For two clusters of these numbers of records, with this mean probability between them.

    A stray record is more likely to belong to a large cluster than to a small one. Two large
    clusters get no bonus, or each wrong merge would make the next more likely.
    """
    with np.errstate(divide="ignore"):
        log_odds = np.log(mean) - np.log1p(-np.minimum(mean, 1))
    return log_odds + head["size"] * abs(np.log(one / other))


def best_rivals(pairs: Pairs, scores: Float[np.ndarray, " pairs"]) -> Float[np.ndarray, "pairs 2"]:
    """For each of some distinct pairs, the best other score of its left record and of its right.

    A record paired with itself stands for equal rows, and is no rival.
    """
    best, second = np.full((2, pairs.max(initial=0) + 1), NO_RIVAL, scores.dtype)
    scores = np.where(pairs[:, 0] == pairs[:, 1], NO_RIVAL, scores)
    for side in pairs.T:
        np.maximum.at(best, side, scores)
    leads = [scores == best[side] for side in pairs.T]
    leaders = np.zeros(len(best), int)
    for side, lead in zip(pairs.T, leads, strict=True):
        np.maximum.at(second, side[~lead], scores[~lead])
        leaders += np.bincount(side[lead], minlength=len(best))
    second = np.where(leaders > 1, best, second)
    return np.where(np.stack(leads, axis=1), second[pairs], best[pairs])
