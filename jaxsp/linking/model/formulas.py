"""From each column's evidence to a pair's log-odds. docs/link-model.md explains the terms.

The formulas take NumPy or jax.numpy as ``xp``, so that JAX can differentiate them too.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxsp.linking.columns.statements import SIGNS
from jaxsp.linking.pairs import Pairs

Head = dict[str, Any]  # the parameters of these formulas, by name. "own" weighs `compare`

NO_RIVAL = -12.0  # a rival's score is clipped below at this, which also stands for no rival
MARGIN_SCALE = 4.0  # a lead over a rival counts as tanh(lead / MARGIN_SCALE)
OVERLAPS = ("cosine", "words covered", "one slip", "acronym")
CLASHES = ("numbers differ", "nothing alike", *(sign for sign in SIGNS if sign != "acronym"))
RETIRED = ("containment", "words replaced")  # only models from before format 4 read these
BANDS = 6  # of similarity, which are the lowest levels
# A slip is one edit that gives a value which nothing else has. Jon and Jan are only one edit apart.
ONE_EDIT, EQUAL, SLIP, LEVELS = range(BANDS, BANDS + 4)
MOST_DIFFERING = 3  # pairs in which more columns differ count with those in which this many do

# The names of the entries of each parameter that is a vector.
ENTRIES = {
    "overlap": OVERLAPS,
    "near": ("fine", "coarse"),
    "sibling": (*CLASHES, "conflict"),
    "level": tuple(map(str, range(LEVELS))),
    "differing": tuple(map(str, range(MOST_DIFFERING + 1))),
    "merge": ("best link", "ratio of sizes", "gap"),
    "margin": ("left", "right"),
    "rival": ("left", "right"),
}
OF_COLUMNS = (
    *("level", "smoothing", "shift", "overlap", "cap", "cap if common", "floor", "beyond caps"),
    *("gain", "near", "sibling", "own"),
)
OF_TABLE = ("bias", "prior", "differing", "trust", "margin", "rival", "merge", "centred")


def head_shapes(columns: int) -> dict[str, tuple[int, ...]]:
    shapes = dict.fromkeys(OF_COLUMNS, (columns,)) | dict.fromkeys(OF_TABLE, ())
    return shapes | {name: (*shapes[name], len(entries)) for name, entries in ENTRIES.items()}


class Observed(NamedTuple):
    """What is seen of each pair in each column, apart from its CRF's log-odds."""

    present: Bool[Any, "pairs columns"]
    level: Int[Any, "pairs columns"]
    count: Float[Any, "pairs columns"]  # of the things that have the commoner value; at least 1
    nearness: Float[Any, "pairs columns 2"]  # of two sizes, on a fine scale and a coarse one
    overlaps: Float[Any, "pairs columns overlaps"]
    clashes: Float[Any, "pairs columns clashes"]
    custom: Float[Any, "pairs columns"]  # the user's comparison, standardised; or zero
    retired: Float[Any, "pairs columns retired"]

    @property
    def equal(self) -> Bool[Any, "pairs columns"]:
        return self.level == EQUAL

    def take(self, rows: Any) -> "Observed":
        return Observed(*(part[rows] for part in self))


class Terms(NamedTuple):
    """The parts of some pairs' scores."""

    baseline: Float[Any, ""]
    evidence: Float[Any, "pairs columns"]
    sibling_odds: Float[Any, "pairs columns"]

    def scores(self, xp: Any = np) -> Float[Any, " pairs"]:
        """The sum of the evidence, capped at minus the log of the sibling odds."""
        # A wider sum rounds the same way whatever the order of the columns.
        summed = self.baseline + xp.einsum("pc->p", self.evidence.astype(float))
        odds = xp.einsum("pc->p", self.sibling_odds.astype(float))
        return summed - softplus(summed + xp.log(odds + 1e-35), xp)


def softplus(x: Any, xp: Any = np) -> Any:
    """Several times faster than NumPy's ``logaddexp``."""
    return (x + abs(x)) / 2 + xp.log1p(xp.exp(-abs(x)))


def sigmoid(x: Any, xp: Any = np) -> Any:
    return (1 + xp.tanh(x / 2)) / 2


def weighted(features: Float[Any, "pairs columns k"], weights: Float[Any, "columns k"]) -> Any:
    return sum(features[..., k] * weights[:, k] for k in range(weights.shape[1]))


def if_equal(head: Head, seen: Observed, xp: Any = np) -> Float[Any, "pairs columns"]:
    """The weight of agreeing on the commoner value, whose chance grows with its count."""
    return head["level"][:, EQUAL] - xp.log1p((seen.count - 1) / head["smoothing"])


def differing(seen: Observed) -> Int[np.ndarray, " pairs"]:
    return np.minimum(np.sum(seen.present & ~seen.equal, axis=1), MOST_DIFFERING)


def counted(head: Head, seen: Observed, xp: Any = np) -> Float[Any, "pairs columns"]:
    """Fellegi and Sunter's log(m / u). No level counts for more than equality would.

    Errors are not independent, so the columns also share a weight for how many of them differ.
    """
    of_level = head["level"][np.arange(len(head["level"])), seen.level]
    shared = head["differing"][differing(seen)] / np.maximum(seen.present.sum(axis=1, dtype="f"), 1)
    return xp.minimum(of_level, if_equal(head, seen, xp)) + shared[:, None]


def resemblance(head: Head, log_odds: Any, seen: Observed, xp: Any = np) -> Any:
    """The pretrained evidence. Agreement counts up to a cap, and disagreement down to a floor."""
    agreement = log_odds + head["shift"] + weighted(seen.overlaps, head["overlap"])
    cap = softplus(head["cap"] - head["cap if common"] * xp.log(seen.count), xp)
    floor = softplus(head["floor"], xp)
    clipped = softplus(agreement + floor, xp) - softplus(agreement - cap, xp) - floor
    sloped = clipped + xp.exp(head["beyond caps"]) * agreement
    return xp.exp(head["gain"]) * sloped + weighted(seen.nearness, head["near"])


def conflicts(log_odds: Any, seen: Observed, xp: Any = np) -> Float[Any, "pairs columns"]:
    """Near 1 where the CRF finds two values different, and no edit or acronym explains it."""
    is_acronym = seen.overlaps[..., OVERLAPS.index("acronym")] > 0
    return sigmoid(-log_odds, xp) ** 2 * (seen.level < ONE_EDIT) * ~is_acronym


def sibling_odds(head: Head, log_odds: Any, seen: Observed, xp: Any = np) -> Any:
    """The odds, against a match, of two things that are alike but for a clash or a conflict."""
    odds = xp.exp(head["sibling"])
    found = weighted(seen.clashes, odds[:, :-1]) + conflicts(log_odds, seen, xp) * odds[:, -1]
    acronym = seen.overlaps[..., OVERLAPS.index("acronym")]  # 1 / k, if k names share the initials
    other_names = (acronym > 0) / np.maximum(acronym, 1e-9) - (acronym > 0)
    return (found + other_names) * seen.present


def terms(head: Head, log_odds: Any, seen: Observed, xp: Any = np) -> Terms:
    trust = sigmoid(head["trust"], xp)
    evidence = trust * counted(head, seen, xp) + (1 - trust) * resemblance(head, log_odds, seen, xp)
    evidence += head["own"] * seen.custom
    baseline = trust * head["prior"] + (1 - trust) * head["bias"]
    return Terms(baseline, evidence * seen.present, sibling_odds(head, log_odds, seen, xp))


def in_context(
    head: Head, scores: Any, rivals: Float[Any, "pairs 2"], xp: Any = np
) -> Float[Any, " pairs"]:
    """Log-odds. ``rivals`` holds the best other score of the left record, and of the right.

    "centred" is 1, so that a pair with no rival keeps its score. It is 0 before format 4.
    """
    rivals = xp.maximum(rivals, NO_RIVAL)
    margins = xp.tanh((scores[:, None] - rivals) / MARGIN_SCALE) - head["centred"]
    context = head["margin"] * margins - head["rival"] * softplus(rivals, xp)
    return scores + context[:, 0] + context[:, 1]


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
