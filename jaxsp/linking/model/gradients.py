"""The chain rule for formulas.py, so that linking needs no JAX and compiles nothing.

Each function takes the loss's slope in a formula's result, and gives its slopes in the arguments.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from jaxsp.linking.model import formulas
from jaxsp.linking.model.formulas import (
    EQUAL,
    LEVELS,
    MARGIN_SCALE,
    NO_RIVAL,
    Head,
    Observed,
    softplus,
)


def through_terms(
    head: Head,
    log_odds: Float[np.ndarray, "pairs columns"],
    seen: Observed,
    slopes: Float[np.ndarray, " pairs"],
) -> tuple[Head, Float[np.ndarray, "pairs columns"]]:
    """From the slopes in the scores: each pair's in the head, and in each column's log-odds."""
    terms, trust = formulas.terms(head, log_odds, seen), expit(head["trust"])
    scores = terms.scores()
    of_sum = slopes * np.exp(scores - terms.baseline - terms.evidence.sum(axis=1))
    of_evidence = of_sum[:, None] * seen.present
    of_odds = -(slopes * np.exp(scores))[:, None] * seen.present
    signs = np.concatenate([seen.clashes, formulas.conflicts(log_odds, seen)[..., None]], axis=2)
    of_siblings = of_odds[..., None] * signs * np.exp(head["sibling"])

    agreement = log_odds + head["shift"] + formulas.weighted(seen.overlaps, head["overlap"])
    raw_cap = head["cap"] - head["cap if common"] * np.log(seen.count)
    above_floor = expit(agreement + softplus(head["floor"]))
    above_cap, beyond = expit(agreement - softplus(raw_cap)), np.exp(head["beyond caps"])
    resemblance = formulas.resemblance(head, log_odds, seen)
    of_resemblance = (1 - trust) * of_evidence
    gained = of_resemblance * np.exp(head["gain"])
    of_agreement = gained * (above_floor - above_cap + beyond)
    of_cap = gained * above_cap * expit(raw_cap)
    of_trust = np.sum(of_evidence * (formulas.counted(head, seen) - resemblance), axis=1)
    of_level = head["level"][np.arange(len(head["level"])), seen.level]
    level = np.where(of_level < formulas.if_equal(head, seen), seen.level, EQUAL)
    by_pair = {
        "shift": of_agreement,
        "overlap": of_agreement[..., None] * seen.overlaps,
        "cap": of_cap,
        "cap if common": -of_cap * np.log(seen.count),
        "floor": gained * (above_floor - 1) * expit(head["floor"]),
        "gain": of_resemblance * (resemblance - formulas.weighted(seen.nearness, head["near"])),
        "beyond caps": gained * beyond * agreement,
        "near": of_resemblance[..., None] * seen.nearness,
        "level": trust * of_evidence[..., None] * (level[..., None] == np.arange(LEVELS)),
        "sibling": of_siblings,
        "own": of_evidence * seen.custom,
        "bias": (1 - trust) * of_sum,
        "prior": trust * of_sum,
        "trust": trust * (1 - trust) * (of_trust + of_sum * (head["prior"] - head["bias"])),
    }
    return by_pair, of_agreement - 2 * of_siblings[..., -1] * expit(log_odds)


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
    of_head = {"margin": each * (margins - head["centred"]), "rival": -each * softplus(floored)}
    return of_head, slopes + of_lead.sum(axis=1), of_rivals
