"""What other thresholds would give. Each is decided in full, so its figures are the output's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.review.evaluation import Evaluation, evaluate
from jaxsp.linking.review.outcome import Linked
from jaxsp.linking.tables.labels import Ids
from jaxsp.linking.tables.truth import Truth

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
FEW_THRESHOLDS, LARGE = (0.3, 0.5, 0.7, 0.9), 50_000  # records, above which few are tried
LISTED = 100  # pairs in each list


class AtThreshold(NamedTuple):
    """``lists`` has pairs of rows that it gains, loses and misses, and the full count of each."""

    threshold: float
    in_use: bool
    counts: dict[str, int]
    evaluation: Evaluation
    lists: dict[str, tuple[Pairs, int]]


def _evenly(pairs: Pairs) -> Pairs:
    return pairs[np.linspace(0, len(pairs) - 1, min(len(pairs), LISTED)).round().astype(int)]


def at_each_threshold(
    scored: Scored, outcome: Any, ids: Sequence[Ids], truth: Truth | None
) -> list[AtThreshold]:
    # ``outcome`` and ``other`` are of one class, which `Outcome` cannot say.
    def described(other: Any) -> AtThreshold:
        evaluation = evaluate(scored, truth, other)
        lists = {"gained": other.beyond(outcome, scored), "lost": outcome.beyond(other, scored)}
        if evaluation.counts:
            lists["missed"] = evaluation.missed, evaluation.counts.true - evaluation.counts.right
        lists = {name: (_evenly(pairs), int(count)) for name, (pairs, count) in lists.items()}
        counts = other.counts(scored)
        return AtThreshold(float(other.threshold), other is outcome, counts, evaluation, lists)

    others = set(FEW_THRESHOLDS if len(scored.records) > LARGE else THRESHOLDS)
    if not (isinstance(outcome, Linked) and outcome.lenient):  # then its own flag gives other links
        others.discard(outcome.threshold)
    found = [described(outcome), *(described(outcome.at(scored, ids, one)) for one in others)]
    return sorted(found, key=lambda one: one.threshold)
