"""Candidate pairs with their scores, which is all that deciding needs."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxsp._runtime.progress import Advance, no_progress
from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import LEAST_ALLOWED, Comparisons
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.tables.labels import NO_LABELS, Labels

# A rule adds this to log-odds, which are first raised to minus half of it. So a pair that a rule
# joins is certain, and the model still ranks such pairs.
BY_RULE = 400.0


@dataclasses.dataclass(frozen=True)
class Scored:
    """
    Attributes:
        pairs: Distinct pairs of records.
        scores: Each pair's log-odds from its columns alone, ignoring other candidates.
        log_odds: The scores, adjusted for each pair's rivals, and raised where a rule fires.
        given: If the user gave the candidates, those pairs of rows and their places in ``pairs``.
    """

    model: LinkModel
    records: Records
    comparisons: Comparisons
    pairs: Pairs
    scores: Float[np.ndarray, " pairs"]
    log_odds: Float[np.ndarray, " pairs"]
    labels: Labels = NO_LABELS
    given: tuple[Pairs, Int[np.ndarray, " given"]] | None = None

    @functools.cached_property
    def by_rule(self) -> Bool[np.ndarray, " pairs"]:
        return np.asarray(fired_rules(self.records, self.pairs, self.scores).any(axis=1))


def fired_rules(
    records: Records, pairs: Pairs, scores: np.ndarray
) -> Bool[np.ndarray, "pairs rules"]:
    """Those of ``same_if``. A conflict under ``must_agree`` overrules them."""
    return records.fired_rules(pairs) & (scores > LEAST_ALLOWED)[:, None]


def raised_by_rules(log_odds: np.ndarray, fired: Bool[np.ndarray, "pairs rules"]) -> np.ndarray:
    return np.where(fired.any(axis=1), BY_RULE + np.maximum(log_odds, -BY_RULE / 2), log_odds)


def score(
    model: LinkModel,
    comparisons: Comparisons,
    pairs: Pairs,
    labels: Labels = NO_LABELS,
    advance: Advance = no_progress,
) -> Scored:
    scores = comparisons.scores(model, pairs, advance)
    log_odds = raised_by_rules(
        model.log_odds(pairs, scores), fired_rules(comparisons.records, pairs, scores)
    )
    return Scored(model, comparisons.records, comparisons, pairs, scores, log_odds, labels)
