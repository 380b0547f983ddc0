"""Each column's evidence for pairs of records, each worked out once and only as far as needed."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit

from jaxsp._runtime.progress import Advance, no_progress
from jaxsp.linking.columns import kinds
from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.values import joined_columns
from jaxsp.linking.compare.observations import nearness, own_comparison, says_something
from jaxsp.linking.model.formulas import Observed, best_rivals, in_context, pair_score
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs, distinct_pairs, pair_keys, unordered
from jaxsp.matching.comparers import CLASHES, MISSING_LOG_ODDS, OVERLAPS, word_comparer
from jaxsp.matching.scoring import Scorer

# Whatever the threshold, a pair is swept if it may be this likely, so that near misses are exact.
WORTH_SWEEPING = 0.05
RIVAL_TOLERANCE = 1e-4  # how far estimated rivals may move such a pair's probability
CELLS_WORTH_SCREENING = 900  # in a mean pair. With fewer, its bounds cost more than its sweep
FORBIDDEN = 2 * MISSING_LOG_ODDS  # the score of a pair that conflicts where it must agree
_SWAP_GAIN = 0.5  # in the two columns' cosines: more than chance gives, and less than one match
_PAIRS_AT_ONCE = 2**18

Places = Int[np.ndarray, " pairs"]
Scores = Float[np.ndarray, " pairs"]
ValuePairs = Int[np.ndarray, "pairs 2 columns"]


class _Kept(NamedTuple):
    """In order of the pairs' keys. The true log-odds are taken to lie within the slack."""

    keys: Int[np.ndarray, " pairs"]
    log_odds: Float[np.ndarray, "pairs columns"]
    slack: Float[np.ndarray, "pairs columns"]  # zero once a pair is swept
    overlaps: Int[np.ndarray, "pairs columns overlaps"]  # and clashes, out of 255
    own: Float[np.ndarray, "pairs comparisons"]
    swapped: Bool[np.ndarray, "pairs swappable"]


class Comparisons:
    """Under one model's CRFs. A method's ``model`` may differ from it in the head and scales."""

    def __init__(self, model: LinkModel, records: Records) -> None:
        self.records, self._model = records, model
        self.columns, self._values = list(records.columns), records.values
        if model.swappable:
            self._join_swappable_columns()
        self.scorers = [
            Scorer(word_comparer(column.pool.with_rarity(counted.words)), crf, column.strings)
            for column, counted, crf in zip(
                self.columns, model.columns, model.params["crfs"], strict=True
            )
        ]
        self._rarity = [model.rarity(k, c.hashes).astype("f") for k, c in enumerate(self.columns)]
        self._usable = list(map(says_something, self.columns, model.columns))
        self._kept = self._blank(np.zeros(0, np.int64))

    def evidence(
        self, model: LinkModel, pairs: Pairs
    ) -> tuple[Float[np.ndarray, "pairs columns"], Observed]:
        """Of distinct pairs. The CRFs' log-odds are estimates for those not yet swept."""
        places = self._places(pairs, screened=True)
        return self._kept.log_odds[places], self._observe(model, pairs, places)

    def values(self, pairs: Pairs) -> ValuePairs:
        """What each column compares of distinct pairs, as places in ``columns``."""
        return self._values_at(pairs, self._places(pairs, screened=True))

    def scores(
        self, model: LinkModel, pairs: Pairs, threshold: float = 0, advance: Advance = no_progress
    ) -> Scores:
        """Each distinct pair's log-odds from its own columns, ignoring other candidates.

        They are estimates for pairs that cannot reach ``threshold``, or much move one that can.
        """
        places = self._places(pairs, threshold > 0, advance)
        if not threshold:
            self._sweep(pairs, places, np.ones(len(pairs), bool))
        elif self._kept.slack[places].any():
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
            own = places[part]
            seen, slack = self._observe(model, pairs[part], own), self._kept.slack.take(own, 0)
            for scores, times in zip(found[:, part], slacks, strict=True):
                log_odds = self._kept.log_odds.take(own, 0) + times * slack
                scores[:] = pair_score(model.params["head"], log_odds, seen)
                scores[~seen.present.any(axis=1)] = MISSING_LOG_ODDS
                if any(column.must_agree for column in model.columns):
                    scores[broken_rules(model, log_odds, seen).any(axis=1)] = FORBIDDEN
        return found

    def _observe(self, model: LinkModel, pairs: Pairs, places: Places) -> Observed:
        values, shape = self._values_at(pairs, places), (len(pairs), len(self.columns))
        present, (rarity, own) = np.empty(shape, bool), np.zeros((2, *shape), np.float32)
        near = np.empty((*shape, 2), np.float32)
        for k, column in enumerate(self.columns):
            left, right = values[:, :, k].T
            present[:, k] = self._usable[k][left] & self._usable[k][right]
            rarity[:, k] = np.minimum(self._rarity[k][left], self._rarity[k][right])
            near[:, k] = nearness(column, values[:, :, k])
        for k, found in zip(self._model.compare, self._kept.own[places].T, strict=True):
            centre, spread = model.columns[k].own_scale or (0, 1)
            own[:, k] = np.nan_to_num((found - centre) / spread)
        measured = self._kept.overlaps.take(places, 0) / np.float32(255)
        overlaps, clashes = np.split(measured, [len(OVERLAPS)], axis=2)
        equal = values[:, 0] == values[:, 1]
        overlaps[..., OVERLAPS.index("one slip")] *= ~equal  # its weight may be negative
        return Observed(present, rarity, near, equal, overlaps, clashes, own)

    def _join_swappable_columns(self) -> None:
        """Those of one kind share their strings, so that any two of those can be compared."""
        self._values, swappable = self._values.copy(), np.unique(self._model.swappable).tolist()
        for kind in {self.columns[k].kind for k in swappable}:
            group = [k for k in swappable if self.columns[k].kind == kind]
            joined, places = joined_columns([self.columns[k] for k in group])
            for k, own in zip(group, places, strict=True):
                self.columns[k], self._values[:, k] = joined, own[self._values[:, k]]

    def _values_at(self, pairs: Pairs, places: Places) -> ValuePairs:
        values = self._values[pairs]
        for k, columns in enumerate(self._model.swappable):
            _swap(values, self._kept.swapped[places, k], columns)
        return values

    def _blank(self, keys: np.ndarray) -> _Kept:
        shape = len(keys), len(self.columns)
        return _Kept(
            keys,
            np.empty(shape, np.float32),
            np.empty(shape, np.float32),
            np.empty((*shape, len(OVERLAPS + CLASHES)), np.uint8),
            np.empty((len(keys), len(self._model.compare)), np.float32),
            np.empty((len(keys), len(self._model.swappable)), bool),
        )

    def _places(self, pairs: Pairs, screened: bool, advance: Advance = no_progress) -> Places:
        """Where the pairs are kept. Those that are new are compared first."""
        keys, known = pair_keys(pairs), self._kept.keys
        new = np.flatnonzero(np.append(known, -1)[np.searchsorted(known, keys)] != keys)
        advance(len(keys) - len(new))
        if len(new):
            new = new[np.argsort(keys[new], kind="stable")]
            found = self._blank(keys[new])
            for part in _parts(len(new)):
                self._fill(_Kept(*(array[part] for array in found)), pairs[new[part]], screened)
                advance(len(new[part]))
            at = np.searchsorted(known, found.keys)
            both = zip(self._kept, found, strict=True)
            self._kept = _Kept(*(np.insert(old, at, added, axis=0) for old, added in both))
        return np.searchsorted(self._kept.keys, keys)

    def _fill(self, kept: _Kept, pairs: Pairs, screened: bool) -> None:
        values, own = self._values[pairs], dict(zip(self._model.compare, kept.own.T, strict=True))
        for k, (a, b) in enumerate(self._model.swappable):
            kept.swapped[:, k] = self._agree_if_swapped(values, a, b)
            _swap(values, kept.swapped[:, k], (a, b))
        for k, scorer in enumerate(self.scorers):
            distinct, places = distinct_pairs(unordered(values[:, :, k]))
            log_odds, slack = _log_odds(scorer, distinct, screened)
            kept.log_odds[:, k], kept.slack[:, k] = log_odds[places], slack[places]
            overlaps = np.round(255 * scorer.comparer.overlaps(distinct)).astype(np.uint8)
            kept.overlaps[:, k] = overlaps.take(places, 0)
            if k in own:
                about = self._model.compare[k], self._model.columns[k].name, self.columns[k]
                own[k][:] = own_comparison(*about, distinct)[places]

    def _agree_if_swapped(self, values: ValuePairs, a: int, b: int) -> Bool[np.ndarray, " pairs"]:
        def cosines(left: int, right: int, rows: np.ndarray | slice) -> np.ndarray:
            ids = np.stack([values[rows, 0, left], values[rows, 1, right]], axis=1)
            return self.scorers[a].comparer.overlaps(ids)[:, OVERLAPS.index("cosine")]

        gains = cosines(a, b, slice(None)) + cosines(b, a, slice(None))
        rows = np.flatnonzero(gains > _SWAP_GAIN)
        gains[rows] -= cosines(a, a, rows) + cosines(b, b, rows)
        return gains > _SWAP_GAIN

    def _sweep(self, pairs: Pairs, places: Places, chosen: np.ndarray) -> np.ndarray:
        """Makes the chosen pairs exact, and gives the rows of those that were not."""
        rows, kept = np.flatnonzero(chosen), self._kept
        rows = rows[kept.slack[places[rows]].any(axis=1)]
        for part in _parts(len(rows)):
            own = places[rows[part]]
            values = self._values_at(pairs[rows[part]], own)
            for k, scorer in enumerate(self.scorers):
                open_ = kept.slack[own, k] > 0
                distinct, at = distinct_pairs(unordered(values[open_, :, k]))
                kept.log_odds[own[open_], k] = _log_odds(scorer, distinct, screened=False)[0][at]
        kept.slack[places[rows]] = 0
        return rows


def conflicts(
    model: LinkModel, log_odds: np.ndarray, seen: Observed
) -> Bool[np.ndarray, "pairs columns"]:
    """Words conflict if their CRF takes them for different, and other values if they differ."""
    worded = np.array([column.format.kind in kinds.WORDS for column in model.columns])
    return seen.present & ~seen.equal & ((log_odds < 0) | ~worded)


def broken_rules(
    model: LinkModel, log_odds: np.ndarray, seen: Observed
) -> Bool[np.ndarray, "pairs columns"]:
    return conflicts(model, log_odds, seen) & [column.must_agree for column in model.columns]


def _log_odds(scorer: Scorer, ids: Pairs, screened: bool) -> tuple[Scores, Scores]:
    """One column's log-odds and slack, for distinct pairs of its values."""
    cells = scorer.oriented.lengths[ids].prod(axis=1, dtype=np.int64)
    if screened and cells.sum() > CELLS_WORTH_SCREENING * len(cells):
        log_odds, slack = scorer.estimate(ids)
    else:
        log_odds, slack = scorer.log_odds(ids), np.zeros(len(ids))
    return np.where(ids[:, 0] > 0, log_odds, 0), slack


def _swap(values: ValuePairs, rows: Bool[np.ndarray, " pairs"], columns: tuple[int, int]) -> None:
    """Exchanges two of the right records' values."""
    a, b = columns
    values[rows, 1, a], values[rows, 1, b] = values[rows, 1, b], values[rows, 1, a]


def _parts(count: int) -> list[slice]:
    return [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, count, _PAIRS_AT_ONCE)]
