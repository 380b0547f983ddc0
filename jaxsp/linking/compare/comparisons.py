"""Each column's log-odds for pairs of records, each worked out once and only as far as needed."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit

from jaxsp.linking.columns.records import Records
from jaxsp.linking.model.link_model import LinkModel, best_rivals, in_context, pair_score
from jaxsp.linking.pairs import Pairs, distinct_pairs, pair_keys, unordered
from jaxsp.matching.comparers import MISSING_LOG_ODDS, word_comparer
from jaxsp.matching.scoring import Scorer
from jaxsp.progress import Advance, no_progress

# Whatever the threshold, a pair is swept if it may be this likely, so that near misses are exact.
WORTH_SWEEPING = 0.05
RIVAL_TOLERANCE = 1e-4  # how far estimated rivals may move such a pair's probability
CELLS_WORTH_SCREENING = 900  # in a mean pair. With fewer, its bounds cost more than its sweep
_PAIRS_AT_ONCE = 2**19

Places = Int[np.ndarray, " pairs"]
Scores = Float[np.ndarray, " pairs"]


class Comparisons:
    """Under one model's CRFs. A method's ``model`` must have the same CRFs, and any head."""

    def __init__(self, model: LinkModel, records: Records) -> None:
        self.records = records
        self.scorers = [
            Scorer(word_comparer(column.pool.with_rarity(counted.words)), crf, column.strings)
            for column, counted, crf in zip(
                records.columns, model.columns, model.params["crfs"], strict=True
            )
        ]
        self._keys = np.zeros(0, np.int64)
        # The true log-odds are taken to lie within the slack, which is zero once they are swept.
        self._log_odds, self._slack = np.zeros((2, 0, len(self.scorers)), np.float32)

    def log_odds(self, pairs: Pairs) -> Float[np.ndarray, "pairs columns"]:
        """Of distinct pairs. They are estimates for those that have not been swept."""
        places = self._places(pairs, screened=True)
        return self._log_odds[places]

    def scores(
        self, model: LinkModel, pairs: Pairs, threshold: float = 0, advance: Advance = no_progress
    ) -> Scores:
        """Each distinct pair's log-odds from its own columns, ignoring other candidates.

        They are estimates for pairs that cannot reach ``threshold``, or much move one that can.
        """
        places = self._places(pairs, threshold > 0, advance)
        if not threshold:
            self._sweep(pairs, places, np.ones(len(pairs), bool))
        elif self._slack[places].any():
            return self._screened(model, pairs, places, min(threshold, WORTH_SWEEPING))
        return self._bounds(model, pairs, places, (0,))[0]

    def _screened(self, model: LinkModel, pairs: Pairs, places: Places, least: float) -> Scores:
        head, bounds = model.params["head"], self._bounds(model, pairs, places, (-1, 0, 1))
        low, likely, high = bounds

        def sweep(chosen: Bool[np.ndarray, " pairs"]) -> None:
            rows = self._sweep(pairs, places, chosen)
            bounds[:, rows] = self._bounds(model, pairs[rows], places[rows], (0,))

        def probabilities(rows: np.ndarray | slice, rivals: np.ndarray) -> np.ndarray:
            return expit(in_context(head, high[rows], rivals[rows]))

        contends = probabilities(slice(None), best_rivals(pairs, low)) >= least
        sweep(contends)
        rows, weakest = np.flatnonzero(contends), best_rivals(pairs, low)
        spread = probabilities(rows, weakest), probabilities(rows, best_rivals(pairs, high))
        rows = rows[(np.maximum(*spread) >= least) & (np.ptp(spread, axis=0) > RIVAL_TOLERANCE)]
        to_beat = np.full(len(self.records), np.inf, np.float32)
        np.minimum.at(to_beat, pairs[rows].ravel(), weakest[rows].ravel())
        sweep(high > np.minimum(to_beat[pairs[:, 0]], to_beat[pairs[:, 1]]))
        return likely

    def _bounds(
        self, model: LinkModel, pairs: Pairs, places: Places, slacks: tuple[int, ...]
    ) -> Float[np.ndarray, "slacks pairs"]:
        """Scores with each multiple of the slack. A pair with no column to compare cannot match."""
        found = np.empty((len(slacks), len(pairs)), np.float32)
        for part in _parts(len(pairs)):
            seen, own = model.observe(self.records, pairs[part]), places[part]
            log_odds, slack = self._log_odds.take(own, 0), self._slack.take(own, 0)
            for scores, times in zip(found, slacks, strict=True):
                scores[part] = pair_score(model.params["head"], log_odds + times * slack, seen)
            found[:, part][:, ~seen.present.any(axis=1)] = MISSING_LOG_ODDS
        return found

    def _places(self, pairs: Pairs, screened: bool, advance: Advance = no_progress) -> Places:
        """Where the pairs are kept. Those that are new are compared first."""
        keys = pair_keys(pairs)
        new = np.flatnonzero(np.append(self._keys, -1)[np.searchsorted(self._keys, keys)] != keys)
        advance(len(keys) - len(new))
        if len(new):
            new = new[np.argsort(keys[new], kind="stable")]
            log_odds, slack = np.empty((2, len(new), len(self.scorers)), np.float32)
            for part in _parts(len(new)):
                values = self.records.values[pairs[new[part]]]
                for k in range(len(self.scorers)):
                    log_odds[part, k], slack[part, k] = self._compare(k, values[:, :, k], screened)
                advance(len(values))
            at = np.searchsorted(self._keys, keys[new])
            self._keys = np.insert(self._keys, at, keys[new])
            self._log_odds = np.insert(self._log_odds, at, log_odds, axis=0)
            self._slack = np.insert(self._slack, at, slack, axis=0)
        return np.searchsorted(self._keys, keys)

    def _sweep(self, pairs: Pairs, places: Places, chosen: np.ndarray) -> np.ndarray:
        """Makes the chosen pairs exact, and gives the rows of those that were not."""
        rows = np.flatnonzero(chosen)
        rows = rows[self._slack[places[rows]].any(axis=1)]
        for part in _parts(len(rows)):
            for k in range(len(self.scorers)):
                own = rows[part][self._slack[places[rows[part]], k] > 0]
                values = self.records.values[pairs[own], k]
                self._log_odds[places[own], k] = self._compare(k, values, screened=False)[0]
        self._slack[places[rows]] = 0
        return rows

    def _compare(self, k: int, values: Pairs, screened: bool) -> tuple[Scores, Scores]:
        """One column's log-odds and slack, by way of its distinct pairs of values."""
        distinct, places = distinct_pairs(unordered(values))
        cells = self.scorers[k].oriented.lengths[distinct].prod(axis=1, dtype=np.int64)
        if screened and cells.sum() > CELLS_WORTH_SCREENING * len(cells):
            log_odds, slack = self.scorers[k].estimate(distinct)
        else:
            log_odds, slack = self.scorers[k].log_odds(distinct), np.zeros(len(distinct))
        return np.where(log_odds == MISSING_LOG_ODDS, 0, log_odds)[places], slack[places]


def _parts(count: int) -> list[slice]:
    return [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, count, _PAIRS_AT_ONCE)]
