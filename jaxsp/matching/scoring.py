"""A fitted model over some strings, as a function from pairs of their ids to log-odds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from jaxsp._runtime.progress import Advance, no_progress
from jaxsp.matching.comparers import (
    CLASHES,
    MISSING_LOG_ODDS,
    OVERLAPS,
    Comparer,
    Ids,
    Orientation,
    Scores,
)
from jaxsp.models.spelling.evidence import SpellingScorer
from jaxsp.text.symbols import Symbols

PILOT = 256  # pairs in the sample that is swept exactly: about twenty for each predictor
SLACK = 1.5  # times the pilot's worst error. docs/speed.md measures what this misses
_OVERLAP_SCALE = 2.0  # from 1.5 to 3 did equally well on held-out names


def _as_if_spelt_alike(overlaps: np.ndarray, log_odds: Scores) -> Float[np.ndarray, "pairs 6"]:
    """Respelt values may share few letters, so their log-odds give a floor for their overlaps."""
    found = dict(zip(OVERLAPS + CLASHES, overlaps.T, strict=True))
    for name in ("cosine", "containment", "words covered"):
        found[name] = np.maximum(found[name], expit(log_odds / _OVERLAP_SCALE))
    found["words replaced"] = np.minimum(found["words replaced"], expit(-log_odds))
    found["one slip"] = np.zeros(len(log_odds))
    return np.stack(list(found.values()), axis=1)


class Scorer:
    """Scores pairs of ids into ``strings``. String 0 is empty, and stands for a missing value.

    A pair gets the model's log-odds, or those of ``spelling`` if they are higher.
    """

    def __init__(
        self,
        comparer: Comparer,
        params: Any,
        strings: Sequence[Symbols],
        symmetric: bool = True,
        calibration: tuple[float, float] = (1.0, 0.0),
        spelling: SpellingScorer | None = None,
    ) -> None:
        self.comparer, self.params, self.strings = comparer, params, strings
        self.oriented = Orientation(strings, symmetric)
        self.slope, self.intercept = calibration
        self.spelling = spelling

    def log_odds(self, ids: Ids, advance: Advance = no_progress) -> Scores:
        present, chosen = self._present(ids)
        advance(len(ids) - len(present))
        found = self.comparer.similarities(self.params, chosen, advance)
        return self._or_respelt(self._calibrated(found, present, len(ids)), ids)

    def log_odds_and_overlaps(self, ids: Ids) -> tuple[Scores, Float[np.ndarray, "pairs 6"]]:
        """`log_odds` and the comparer's `overlaps`, in less time than the two take apart."""
        present, chosen = self._present(ids)
        similarities, found = self.comparer.similarities_and_overlaps(self.params, chosen)
        overlaps = np.zeros((len(ids), found.shape[1]), np.float32)
        overlaps[present] = found
        log_odds = self._calibrated(similarities, present, len(ids))
        if self.spelling is None:
            return log_odds, overlaps
        evidence = self.spelling.evidence(ids)
        respelt = evidence.wins(log_odds)
        overlaps[respelt] = _as_if_spelt_alike(overlaps[respelt], evidence.log_odds[respelt])
        return evidence.beside(log_odds), overlaps

    def estimate(self, ids: Ids) -> tuple[Scores, Scores]:
        """Log-odds without most of the sweeps, and how far off each may be: zero if it is exact.

        A pilot sample is swept. The lattice's part of their log-odds is fitted by least
        squares to what is known without it, and the fit's worst error sets the slack.
        """
        present, chosen = self._present(ids)
        slack = np.zeros(len(ids))
        outline = self.comparer.outline(self.params, chosen) if len(chosen) > 4 * PILOT else None
        if outline is None:
            return self.log_odds(ids), slack
        pilot = np.random.default_rng(0).choice(len(chosen), PILOT, replace=False)
        exact = self.comparer.similarities(self.params, chosen[pilot])
        fit = np.linalg.lstsq(outline.predictors[pilot], exact - outline.rest[pilot], 1e-5)[0]
        found = outline.rest + np.einsum("ij,j", outline.predictors, fit)
        slack[present] = SLACK * abs(self.slope) * np.abs(exact - found[pilot]).max()
        found[pilot], slack[present[pilot]] = exact, 0
        return self._or_respelt(self._calibrated(found, present, len(ids)), ids), slack

    def _or_respelt(self, log_odds: Scores, ids: Ids) -> Scores:
        return self.spelling.evidence(ids).beside(log_odds) if self.spelling else log_odds

    def _present(self, ids: Ids) -> tuple[Int[np.ndarray, " pairs"], Ids]:
        """The rows that have text on both sides, and their ids in the order of x and y."""
        rows = np.flatnonzero((ids[:, 0] > 0) & (ids[:, 1] > 0))
        return rows, self.oriented(ids if len(rows) == len(ids) else ids.take(rows, axis=0))

    def _calibrated(self, similarities: Scores, rows: np.ndarray, count: int) -> Scores:
        log_odds = np.full(count, MISSING_LOG_ODDS)
        log_odds[rows] = self.slope * similarities.astype(float) + self.intercept
        return log_odds
