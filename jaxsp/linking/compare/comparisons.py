"""Each column's evidence for pairs of records. A pair is compared once, and then cached."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from jaxsp._runtime.progress import Advance, no_progress
from jaxsp.linking.columns import kinds
from jaxsp.linking.columns.column import joined_columns
from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.statements import SIGNS, signs
from jaxsp.linking.compare.alternatives import best_alternatives
from jaxsp.linking.compare.observations import custom_comparison, levels, nearness
from jaxsp.linking.model.counts import counts_in
from jaxsp.linking.model.formulas import CLASHES, EQUAL, ONE_EDIT, OVERLAPS, RETIRED, SLIP, Observed
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs, distinct_pairs, pair_keys, unordered
from jaxsp.linking.ragged import Ragged
from jaxsp.matching import comparers
from jaxsp.matching.comparers import MISSING_LOG_ODDS, word_comparer
from jaxsp.matching.scoring import Scorer
from jaxsp.models.spelling.evidence import spelling_scorer

FORBIDDEN = 2 * MISSING_LOG_ODDS  # the score of a pair that conflicts where it must agree
LEAST_ALLOWED = (FORBIDDEN + MISSING_LOG_ODDS) / 2  # rivals move log-odds far less than this
_SWAP_GAIN = 0.5  # in the two columns' cosines: more than chance gives, and less than one match
_SHARED = 1.5  # a value with a count this high, which is an estimate, belongs to several things
_LITTLE = 0.25  # of the cosine and the words covered together. One shared word of two gives more
_PAIRS_AT_ONCE = 2**18
_CELLS_AT_ONCE = 2**16  # pairs times columns, for the formula's arrays to stay in the cache
_MEASURED = comparers.OVERLAPS + comparers.CLASHES  # by the word CRF. The signs follow them
_COSINE, _ONE_SLIP = map(_MEASURED.index, ("cosine", "one slip"))

Places = Int[np.ndarray, " pairs"]
Evidence = tuple[Float[np.ndarray, "pairs columns"], Observed]  # the CRFs' log-odds, and the rest
ValuePairs = Int[np.ndarray, "pairs 2 columns"]


class _Cache(NamedTuple):
    """The pairs compared so far, sorted by key."""

    keys: Int[np.ndarray, " pairs"]
    log_odds: Float[np.ndarray, "pairs columns"]
    levels: UInt8[np.ndarray, "pairs columns"]
    measured: UInt8[np.ndarray, "pairs columns measures"]  # out of 255
    signs: UInt8[np.ndarray, "pairs columns"]  # one in each bit
    custom: Float[np.ndarray, "pairs comparisons"]
    swapped: Bool[np.ndarray, "pairs swappable"]
    chosen: Int[np.ndarray, "pairs 2 listed"]  # in each column that has alternatives
    tries: Float[np.ndarray, "pairs listed"]


class Comparisons:
    """Compares records with one model's CRFs. Its methods take distinct pairs.

    A method's ``model`` may differ from that one in its head and scales, but not in its CRFs or
    spellings.
    """

    def __init__(self, model: LinkModel, records: Records) -> None:
        self.records, self._model = records, model
        self.columns, self._values = list(records.columns), records.values
        self._alternatives = dict(records.alternatives)
        if model.swappable:
            self._join_swappable_columns()
        self.scorers = [
            Scorer(
                word_comparer(column.pool.with_rarity(counted.words)),
                crf,
                column.strings,
                spelling=spelling_scorer(counted.spellings, column.strings, counted.words),
            )
            for column, counted, crf in zip(
                self.columns, model.columns, model.params["crfs"], strict=True
            )
        ]
        self._cache = self._blank(np.zeros(0, np.int64))

    def evidence(self, model: LinkModel, pairs: Pairs) -> Evidence:
        return self._evidence_at(model, pairs, self._places(pairs))

    def values(self, pairs: Pairs) -> ValuePairs:
        """The two values that each column compares, as places in ``columns``."""
        return self._values_at(pairs, self._places(pairs))

    def swapped(self, pairs: Pairs) -> Bool[np.ndarray, "pairs swappable"]:
        places = self._places(pairs)
        return self._cache.swapped[places]

    def tries(self, pairs: Pairs) -> Float[np.ndarray, "pairs columns"]:
        """How many pairs of alternatives were tried. A column's odds are divided by this."""
        return self._tries_at(self._places(pairs))

    def scores(
        self, model: LinkModel, pairs: Pairs, advance: Advance = no_progress
    ) -> Float[np.ndarray, " pairs"]:
        """Each pair's log-odds from its columns alone, ignoring other candidates."""
        places, found = self._places(pairs, advance), np.empty(len(pairs), np.float32)
        for part in _parts(len(pairs), _CELLS_AT_ONCE // len(self.columns) or 1):
            log_odds, seen = self._evidence_at(model, pairs[part], places[part])
            scores = model.terms(log_odds, seen).scores()
            scores[~seen.present.any(axis=1)] = MISSING_LOG_ODDS
            if any(column.must_agree for column in model.columns):
                scores[broken_rules(model, log_odds, seen).any(axis=1)] = FORBIDDEN
            found[part] = scores
        return found

    def _evidence_at(self, model: LinkModel, pairs: Pairs, places: Places) -> Evidence:
        values, shape = self._values_at(pairs, places), (len(pairs), len(self.columns))
        present = np.minimum(values[:, 0], values[:, 1]) > 0
        level, features = self._cache.levels.take(places, 0), self._features_at(places)
        count, custom = np.zeros((2, *shape), np.float32)
        near = np.zeros((*shape, 2), np.float32)
        for k, (column, counted) in enumerate(zip(self.columns, model.columns, strict=True)):
            hashes = column.hashes[values[:, :, k].T]
            counts = counts_in(counted.value_counts, hashes)
            count[:, k] = np.maximum(*counts)
            level[(level[:, k] == ONE_EDIT) & (np.minimum(*counts) < _SHARED), k] = SLIP
            if counted.placeholders:
                present[:, k] &= ~np.isin(hashes, counted.placeholders).any(axis=0)
            if column.kind in kinds.MEASURED:
                near[:, k] = nearness(column, values[:, :, k])
            # An acronym counts by this value's share of the things that have those initials.
            if len(rows := np.flatnonzero(features["acronym"][:, k])):
                acronyms = column.initials.acronym[values[rows, :, k]].sum(axis=1)
                shares = count[rows, k] / counts_in(counted.initials_counts, acronyms)
                features["acronym"][rows, k] = np.minimum(shares, 1)
        for k, found in zip(self._model.compare, self._cache.custom[places].T, strict=True):
            centre, spread = model.columns[k].own_scale or (0, 1)
            custom[:, k] = np.nan_to_num((found - centre) / spread)
        if self._alternatives:
            count *= self._tries_at(places)  # each try is a further chance to agree
        overlaps, clashes, retired = (
            np.moveaxis(np.stack([features[name] for name in names]), 0, 2)
            for names in (OVERLAPS, CLASHES, RETIRED)
        )
        seen = Observed(present, level, count, near, overlaps, clashes, custom, retired)
        return self._cache.log_odds.take(places, 0), seen

    def _tries_at(self, places: Places) -> Float[np.ndarray, "pairs columns"]:
        tries = np.ones((len(places), len(self.columns)), np.float32)
        tries[:, list(self._alternatives)] = self._cache.tries[places]
        return tries

    def _features_at(self, places: Places) -> dict[str, Float[np.ndarray, "pairs columns"]]:
        """The overlaps and clashes, by name."""
        level, bits = self._cache.levels.take(places, 0), self._cache.signs.take(places, 0)
        measured = np.moveaxis(self._cache.measured.take(places, 0), 2, 0)
        found = dict(zip(_MEASURED, measured / np.float32(255), strict=True))
        found |= {name: (bits >> k & 1).astype(np.float32) for k, name in enumerate(SIGNS)}
        found["one slip"] *= level != EQUAL  # its weight may be negative
        are_words = [column.kind in kinds.WORDS for column in self.columns]
        shared = found["cosine"] + found["words covered"] + found["acronym"]
        found["nothing alike"] = (shared < _LITTLE) & (level < ONE_EDIT) & are_words
        # A date's parts say how it differs.
        are_dates = [column.kind == "date" and not column.format.legacy for column in self.columns]
        found["numbers differ"][:, are_dates] = 0
        return found

    def _join_swappable_columns(self) -> None:
        """Pools the strings of swappable columns of one kind, to compare across columns."""
        self._values, swappable = self._values.copy(), np.unique(self._model.swappable).tolist()
        for kind in {self.columns[k].kind for k in swappable}:
            group = [k for k in swappable if self.columns[k].kind == kind]
            joined, places = joined_columns([self.columns[k] for k in group])
            for k, new_places in zip(group, places, strict=True):
                self.columns[k], self._values[:, k] = joined, new_places[self._values[:, k]]
                if (values := self._alternatives.get(k)) is not None:
                    self._alternatives[k] = Ragged(values.starts, new_places[values.items])

    def _values_at(self, pairs: Pairs, places: Places) -> ValuePairs:
        values = self._values[pairs]
        if self._alternatives:
            values[:, :, list(self._alternatives)] = self._cache.chosen[places]
        for k, columns in enumerate(self._model.swappable):
            _swap(values, self._cache.swapped[places, k], columns)
        return values

    def _blank(self, keys: np.ndarray) -> _Cache:
        shape = len(keys), len(self.columns)
        return _Cache(
            keys,
            np.empty(shape, np.float32),
            np.empty(shape, np.uint8),
            np.empty((*shape, len(_MEASURED)), np.uint8),
            np.empty(shape, np.uint8),
            np.empty((len(keys), len(self._model.compare)), np.float32),
            np.empty((len(keys), len(self._model.swappable)), bool),
            np.empty((len(keys), 2, len(self._alternatives)), np.int32),
            np.empty((len(keys), len(self._alternatives)), np.float32),
        )

    def _places(self, pairs: Pairs, advance: Advance = no_progress) -> Places:
        """The pairs' places in the cache. New pairs are compared and added first."""
        keys, known = pair_keys(pairs), self._cache.keys
        new = np.flatnonzero(np.append(known, -1)[np.searchsorted(known, keys)] != keys)
        advance(len(keys) - len(new))
        if len(new):
            new = new[np.argsort(keys[new], kind="stable")]
            found = self._blank(keys[new])
            for part in _parts(len(new), _PAIRS_AT_ONCE):
                self._fill(_Cache(*(array[part] for array in found)), pairs[new[part]])
                advance(len(new[part]))
            self._cache = _merged(self._cache, found) if len(known) else found
        return np.searchsorted(self._cache.keys, keys)

    def _fill(self, entries: _Cache, pairs: Pairs) -> None:
        values = self._values[pairs]
        custom = dict(zip(self._model.compare, entries.custom.T, strict=True))
        for at, (k, listed) in enumerate(self._alternatives.items()):
            best = best_alternatives(
                self.columns[k], self.scorers[k], listed, pairs, values[..., k]
            )
            entries.chosen[..., at], entries.tries[:, at] = best
            values[..., k] = entries.chosen[..., at]
        for k, (a, b) in enumerate(self._model.swappable):
            entries.swapped[:, k] = self._agree_if_swapped(values, a, b)
            _swap(values, entries.swapped[:, k], (a, b))
        for k, (column, scorer) in enumerate(zip(self.columns, self.scorers, strict=True)):
            distinct, places = distinct_pairs(unordered(values[:, :, k]))
            log_odds, measured = scorer.log_odds_and_overlaps(distinct)
            entries.log_odds[:, k] = np.where(distinct[:, 0] > 0, log_odds, 0)[places]
            entries.measured[:, k] = np.round(255 * measured).astype(np.uint8).take(places, 0)
            slips = measured[:, _ONE_SLIP] > 0
            entries.levels[:, k] = levels(column, distinct, log_odds, slips)[places]
            found = signs(column.statements, column.initials, distinct) & (
                column.kind in kinds.WORDS
            )
            entries.signs[:, k] = np.packbits(found, axis=1, bitorder="little")[places, 0]
            if k in custom:
                function, name = self._model.compare[k], self._model.columns[k].name
                custom[k][:] = custom_comparison(function, name, column, distinct)[places]
        entries.log_odds[:, list(self._alternatives)] -= np.log(entries.tries)

    def _agree_if_swapped(self, values: ValuePairs, a: int, b: int) -> Bool[np.ndarray, " pairs"]:
        def cosines(left: int, right: int, rows: np.ndarray | slice) -> np.ndarray:
            ids = np.stack([values[rows, 0, left], values[rows, 1, right]], axis=1)
            return self.scorers[a].comparer.overlaps(ids)[:, _COSINE]

        gains = cosines(a, b, slice(None)) + cosines(b, a, slice(None))
        rows = np.flatnonzero(gains > _SWAP_GAIN)
        gains[rows] -= cosines(a, a, rows) + cosines(b, b, rows)
        return gains > _SWAP_GAIN


def broken_rules(
    model: LinkModel, log_odds: np.ndarray, seen: Observed
) -> Bool[np.ndarray, "pairs columns"]:
    """Where a column that must agree conflicts.

    Text conflicts if its CRF gives it odds below even. Other values conflict if they differ at all.
    """
    is_text = np.array([column.format.kind in kinds.WORDS for column in model.columns])
    conflicts = seen.present & ~seen.equal & ((log_odds < 0) | ~is_text)
    return conflicts & [column.must_agree for column in model.columns]


def _merged(cache: _Cache, added: _Cache) -> _Cache:
    at = np.searchsorted(cache.keys, added.keys)
    return _Cache(*(np.insert(old, at, new, axis=0) for old, new in zip(cache, added, strict=True)))


def _swap(values: ValuePairs, rows: Bool[np.ndarray, " pairs"], columns: tuple[int, int]) -> None:
    """Exchanges two of the right records' values."""
    a, b = columns
    values[rows, 1, a], values[rows, 1, b] = values[rows, 1, b], values[rows, 1, a]


def _parts(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
