"""The chain rule for the formulas in model.py, so that linking needs no JAX and compiles nothing.

Each function takes the loss's slope in a formula's result, and gives its slopes in the arguments.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from jaxsp.linking.model.link_model import MARGIN_SCALE, NO_RIVAL, Head, Observed, softplus


def through_pair_score(
    head: Head,
    log_odds: Float[np.ndarray, "pairs columns"],
    seen: Observed,
    slopes: Float[np.ndarray, " pairs"],
) -> tuple[Head, Float[np.ndarray, "pairs columns"]]:
    """Slopes in the head, and in each column's log-odds."""
    shifted = log_odds + head["shift"]
    agreement = head["agree"] + head["agree if rare"] * seen.rarity
    most, least = softplus(agreement), softplus(head["disagree"])
    above_floor, above_cap = expit(shifted + least), expit(shifted - most)
    capped = softplus(shifted + least) - softplus(shifted - most) - least
    beyond = np.exp(head["beyond caps"])

    counted = slopes[:, None] * seen.present
    gained = counted * np.exp(head["gain"])
    of_log_odds = gained * (above_floor - above_cap + beyond)
    of_agreement = gained * above_cap * expit(agreement)
    by_pair = {
        "shift": of_log_odds,
        "agree": of_agreement,
        "agree if rare": of_agreement * seen.rarity,
        "disagree": gained * (above_floor - 1) * expit(head["disagree"]),
        "gain": gained * (capped + beyond * shifted),
        "beyond caps": gained * beyond * shifted,
        "near": counted[:, :, None] * seen.nearness,
        "bias": slopes,
    }
    return {name: part.sum(axis=0, dtype=float) for name, part in by_pair.items()}, of_log_odds


def through_context(
    head: Head,
    scores: Float[np.ndarray, " pairs"],
    rivals: Float[np.ndarray, "pairs 2"],
    slopes: Float[np.ndarray, " pairs"],
) -> tuple[Head, Float[np.ndarray, " pairs"], Float[np.ndarray, "pairs 2"]]:
    """Slopes in the head, in the pairs' own scores, and in their rivals'."""
    floored, each = np.maximum(rivals, NO_RIVAL), slopes[:, None]
    margins = np.tanh((scores[:, None] - floored) / MARGIN_SCALE)
    of_lead = each * head["margin"] * (1 - margins**2) / MARGIN_SCALE
    of_rivals = (-of_lead - each * head["rival"] * expit(floored)) * (rivals > NO_RIVAL)
    of_head = {
        "margin": np.sum(each * margins, axis=0),
        "rival": -np.sum(each * softplus(floored), axis=0),
    }
    return of_head, slopes + of_lead.sum(axis=1), of_rivals
