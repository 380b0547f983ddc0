"""Candidate pairs with their scores, which is all that deciding needs."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from jaxsp._runtime.progress import Advance, no_progress
from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.tables.labels import NO_LABELS, Labels


@dataclasses.dataclass(frozen=True)
class Scored:
    """
    Attributes:
        pairs: Distinct pairs of records.
        scores: Each pair's log-odds from its columns alone, ignoring other candidates.
        log_odds: The scores, adjusted for each pair's rivals.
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


def score(
    model: LinkModel,
    comparisons: Comparisons,
    pairs: Pairs,
    labels: Labels = NO_LABELS,
    advance: Advance = no_progress,
) -> Scored:
    scores = comparisons.scores(model, pairs, advance)
    log_odds = model.log_odds(pairs, scores)
    return Scored(model, comparisons.records, comparisons, pairs, scores, log_odds, labels)
