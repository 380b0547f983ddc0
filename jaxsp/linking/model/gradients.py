"""The chain rule for formulas.py, so that linking needs no JAX and compiles nothing.

Each function takes the loss's slope in a formula's result, and gives its slopes in the arguments.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from jaxsp.linking.model.formulas import (
    MARGIN_SCALE,
    NO_RIVAL,
    Head,
    Observed,
    agreement,
    below_ceiling,
    column_evidence,
    counted_evidence,
    discounts,
    sibling_odds,
    softplus,
)


def through_pair_score(
    head: Head,
    log_odds: Float[np.ndarray, "pairs columns"],
    seen: Observed,
    slopes: Float[np.ndarray, " pairs"],
) -> tuple[Head, Float[np.ndarray, "pairs columns"]]:
    """Each pair's slopes in the head, and in each column's log-odds."""
    shifted = agreement(head, log_odds, seen)
    cap = head["agree"] + head["agree if rare"] * seen.rarity
    most, least = softplus(cap), softplus(head["disagree"])
    above_floor, above_cap = expit(shifted + least), expit(shifted - most)
    capped = softplus(shifted + least) - softplus(shifted - most) - least
    beyond = np.exp(head["beyond caps"])

    evidence = column_evidence(head, log_odds, seen)
    siblings = sibling_odds(head, log_odds, seen)
    summed = counted_evidence(head, evidence).sum(axis=1) + head["bias"]
    scores = below_ceiling(summed, siblings)
    of_siblings = -(slopes * np.exp(scores))[:, None, None] * siblings
    slopes = slopes * np.exp(scores - summed)
    through_discount = np.where(evidence > 0, discounts(head, evidence)[:, None] ** 2, 1)
    counted = slopes[:, None] * seen.present * through_discount
    gained = counted * np.exp(head["gain"])
    of_log_odds = gained * (above_floor - above_cap + beyond)
    of_agreement = gained * above_cap * expit(cap)
    by_pair = {
        "shift": of_log_odds,
        "agree": of_agreement,
        "agree if rare": of_agreement * seen.rarity,
        "disagree": gained * (above_floor - 1) * expit(head["disagree"]),
        "gain": gained * (capped + beyond * shifted),
        "beyond caps": gained * beyond * shifted,
        "near": counted[:, :, None] * seen.nearness,
        "overlap": of_log_odds[:, :, None] * seen.overlaps,
        "clash": -counted[:, :, None] * seen.clashes,
        "own": counted * seen.custom,
        "sibling": of_siblings,
        "bias": slopes,
    }
    of_log_odds = of_log_odds - 2 * of_siblings[..., -1] * expit(log_odds)
    return by_pair, of_log_odds


def through_context(
    head: Head,
    scores: Float[np.ndarray, " pairs"],
    rivals: Float[np.ndarray, "pairs 2"],
    slopes: Float[np.ndarray, " pairs"],
) -> tuple[Head, Float[np.ndarray, " pairs"], Float[np.ndarray, "pairs 2"]]:
    """Each pair's slopes in the head, in its score, and in its rivals'."""
    floored, each = np.maximum(rivals, NO_RIVAL), slopes[:, None]
    margins = np.tanh((scores[:, None] - floored) / MARGIN_SCALE)
    of_lead = each * head["margin"] * (1 - margins**2) / MARGIN_SCALE
    of_rivals = (-of_lead - each * head["rival"] * expit(floored)) * (rivals > NO_RIVAL)
    of_head = {"margin": each * margins, "rival": -each * softplus(floored)}
    return of_head, slopes + of_lead.sum(axis=1), of_rivals
