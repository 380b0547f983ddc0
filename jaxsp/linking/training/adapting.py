"""What a model can learn from the tables alone: how to weigh the columns, and where to cut.

Training the CRFs here too gains under 0.01 of F1 on validation tables, in many times the time.
"""

import numpy as np
from jaxtyping import Bool, Float

from jaxsp.linking.compare.comparisons import WORTH_SWEEPING, Comparisons
from jaxsp.linking.model.link_model import NO_RIVAL, LinkModel, best_rivals, in_context
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.training.examples import ranked, with_near_misses
from jaxsp.linking.training.objective import train
from jaxsp.progress import Advance

LEAST_PAIRS = 20  # from which anything is concluded
SURE_SCORE, SURE_MARGIN, SURE_WEIGHT = -1.0, 3.0, 100
ROUNDS = 3
SHIFTS = np.linspace(-4, 4, 33)
# Sure pairs are chosen by their margins, so they cannot teach what a margin is worth.
FIXED = ("margin", "rival", "crfs")


def _bias_from_decoys(
    model: LinkModel, pairs: Pairs, scores: np.ndarray, leading: np.ndarray, sure: Pairs
) -> float:
    """How far to move the log-odds, so that zero is where a left row's best stops being a match.

    With a sure match hidden, the runner-up shows how the best of a row with no match would score.
    """
    head, rivals = model.params["head"], best_rivals(pairs, scores)
    top = ranked(pairs, scores, 3, pairs.max() + 1)[sure[:, 0]]
    second, third = np.where(top[:, 1:] < 0, NO_RIVAL, scores[top[:, 1:]]).T
    best = np.sort(in_context(head, scores[leading], rivals[leading]))
    decoys = np.sort(in_context(head, second, np.stack([third, rivals[top[:, 1], 1]], axis=1)))
    unmatched = min(2 * np.mean(best <= np.median(decoys)), 1)
    accepted, false = (1 - np.searchsorted(found, -SHIFTS) / len(found) for found in (best, decoys))
    f1 = 2 * (accepted - unmatched * false) / (accepted + 1 - unmatched + 1 / len(best))
    shift = min(SHIFTS[f1 >= f1.max() - 0.005], key=abs)
    # Where few rows have a match, accepting more is the riskier mistake.
    return shift * (1 - unmatched) ** 0.5 if shift > 0 else shift


def _bias_from_crowds(pairs: Pairs, scores: np.ndarray, leading: np.ndarray) -> float:
    """In one table, the odds of joining a cluster grow with its size, as in a Dirichlet process."""
    sampled, shift = np.unique(pairs[leading]), 0.0
    for _ in range(ROUNDS):
        linked = pairs[(scores + shift > 0) & (pairs[:, 0] != pairs[:, 1])]
        duplicates = np.bincount(linked.ravel(), minlength=pairs.max() + 1)[sampled]
        shift = np.log(np.maximum(duplicates, 1)).mean()
    return shift


def adapt(
    model: LinkModel,
    comparisons: Comparisons,
    scored: tuple[Pairs, Float[np.ndarray, " pairs"]],
    leading: Bool[np.ndarray, " pairs"],
    advance: Advance,
) -> LinkModel:
    """``leading`` marks each sampled record's best pair, and ``scored`` has all their rivals."""
    (pairs, scores), records = scored, comparisons.records
    likely = leading & (scores > 0)
    if likely.sum() < LEAST_PAIRS:
        return model
    # Where a row often has several matches, as a supplier has invoices, rivals say nothing.
    trust = np.maximum(1 - 2 * np.mean(best_rivals(pairs, scores)[likely] > 0, axis=0), 0)
    head = model.params["head"]
    adapted = model = model.with_params(margin=trust * head["margin"], rival=trust * head["rival"])
    if not trust[0]:
        shift = _bias_from_crowds(pairs, scores, leading) if records.one_table else 0
        return model.with_params(bias=head["bias"] + shift)
    for _ in range(ROUNDS):
        rivals = best_rivals(pairs, scores)[:, trust > 0].max(axis=1)
        sure = pairs[leading & (scores > SURE_SCORE) & (scores - rivals > SURE_MARGIN)]
        if len(sure) < LEAST_PAIRS:
            break
        examples = with_near_misses(records, sure, pairs, scores, min(1, SURE_WEIGHT / len(sure)))
        adapted = train(model, comparisons, examples, (pairs, scores), FIXED, advance)
        scores = comparisons.scores(adapted, pairs, WORTH_SWEEPING)
    if len(sure) < LEAST_PAIRS:
        return adapted
    shift = _bias_from_decoys(adapted, pairs, scores, leading, sure)
    return adapted.with_params(bias=adapted.params["head"]["bias"] + shift)
