"""Some left records and their candidates, from which facts about a table are estimated."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.model.formulas import Observed
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs

RECORDS, CELLS = 4000, 40_000  # the most records, and the most records times columns


class Sample(NamedTuple):
    """
    Attributes:
        places: Of its pairs among the candidates.
        ends: How many of each pair's two records are sampled.
    """

    records: Int[np.ndarray, " sampled"]
    places: Int[np.ndarray, " pairs"]
    pairs: Pairs
    ends: Int[np.ndarray, " pairs"]
    log_odds: Float[np.ndarray, "pairs columns"]
    seen: Observed

    @classmethod
    def of(cls, model: LinkModel, comparisons: Comparisons, candidates: Pairs) -> "Sample":
        records, count = comparisons.records, min(RECORDS, CELLS // len(model.columns) + 1)
        sampled = np.random.default_rng(0).permutation(len(records.left))[:count]
        if not np.isin(candidates[candidates[:, 0] != candidates[:, 1]], sampled).any():
            sampled = np.arange(len(records.left))  # few records have a candidate at all
        is_sampled = np.bincount(sampled, minlength=len(records))
        ends = is_sampled[candidates[:, 0]] + is_sampled[candidates[:, 1]]
        places = np.flatnonzero(ends)
        pairs = candidates[places]
        return cls(sampled, places, pairs, ends[places], *comparisons.evidence(model, pairs))
