"""Tables of edits for pairs of scripts, and the log-odds that they give to pairs of strings."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxsp.models.spelling.sweeps import Ids
from jaxsp.models.spelling.table import EditTable
from jaxsp.models.spelling.words import Paired, pair_words
from jaxsp.text.scripts import scripts_of
from jaxsp.text.words import Rarity, in_glyphs, in_latin_letters

Scripts = tuple[str, str]  # of a table's left side and of its right


class Calibration(NamedTuple):
    """A pair's log-odds are slope × log ratio + intercept, or its CRF's if those are higher.

    Across scripts the CRF compares romanisations, which can mislead, so it may bear the handicap.
    """

    slope: float
    intercept: float
    handicap: float


@dataclasses.dataclass(frozen=True)
class Spellings:
    """What a matcher, or a column of a link model, knows of respelling.

    Attributes:
        tables: Each serves pairs in either order. Both of its scripts may be the same.
        learned: Those that were fitted to the user's tables.
        romanised: Pairs of scripts that have no table, since plain romanisation explains them.
        sought: The scripts that a search respells its queries into.
    """

    tables: Mapping[Scripts, EditTable] = dataclasses.field(default_factory=dict)
    calibration: Calibration = Calibration(1.0, 0.0, 0.0)
    learned: tuple[Scripts, ...] = ()
    sought: tuple[str, ...] = ()
    romanised: tuple[Scripts, ...] = ()

    def between(self, source: str, target: str) -> list[EditTable]:
        """The tables from one script to another. Within a script, that is one in each direction."""
        forward, backward = self.tables.get((source, target)), self.tables.get((target, source))
        return [table for table in (forward, backward and backward.reversed) if table]

    def with_learned(self, scripts: Scripts, table: EditTable) -> "Spellings":
        tables = {key: kept for key, kept in self.tables.items() if key != scripts[::-1]}
        learned = (*self.learned, scripts)
        return dataclasses.replace(self, tables=tables | {scripts: table}, learned=learned)

    def with_romanised(self, scripts: Scripts) -> "Spellings":
        tables = {key: kept for key, kept in self.tables.items() if set(key) != set(scripts)}
        return dataclasses.replace(self, tables=tables, romanised=(*self.romanised, scripts))


NO_SPELLINGS = Spellings()


class Reading(NamedTuple):
    """Some of the pairs, read by one table. If ``exchanged``, their second strings are its left."""

    scripts: Scripts
    exchanged: bool
    rows: Int[np.ndarray, " pairs"]
    paired: Paired


class Evidence(NamedTuple):
    """Some pairs' log ratios, and how they combine with the CRF's log-odds.

    Attributes:
        handicapped: Whether the pair is two single words across scripts, whose romanisations
            differ. More words do not mislead the CRF.
    """

    calibration: Calibration
    ratios: Float[np.ndarray, " pairs"]
    handicapped: Bool[np.ndarray, " pairs"]

    @property
    def log_odds(self) -> Float[np.ndarray, " pairs"]:
        return self.calibration.slope * self.ratios + self.calibration.intercept

    def wins(self, by_crf: Float[np.ndarray, " pairs"]) -> Bool[np.ndarray, " pairs"]:
        return self.log_odds == self.beside(by_crf)

    def beside(self, by_crf: Float[np.ndarray, " pairs"]) -> Float[np.ndarray, " pairs"]:
        return np.maximum(self.log_odds, by_crf - self.calibration.handicap * self.handicapped)


class SpellingScorer:
    """Scores pairs of ids into ``strings``. A pair that no table serves gets -inf."""

    def __init__(self, spellings: Spellings, strings: Sequence[str], rarity: Rarity | None) -> None:
        self.spellings, self.strings, self.rarity = spellings, strings, rarity
        self.scripts, self.script_of = scripts_of(strings)
        self.usable = [key for key in spellings.tables if set(key) <= set(self.scripts)]

    @functools.cached_property
    def _plain_ids(self) -> Int[np.ndarray, "strings 2"]:
        """An id for each string's romanisation, and one for the letters that it looks like."""
        ids: dict[str, int] = {}
        plain = (read(text) for text in self.strings for read in (in_latin_letters, in_glyphs))
        return np.reshape([ids.setdefault(text.lower(), len(ids)) for text in plain], (-1, 2))

    def readings(self, ids: Ids) -> Iterator[Reading]:
        for key in self.usable:
            left, right = map(self.scripts.index, key)
            for exchanged, oriented in ((False, ids), (True, ids[:, ::-1])):
                scripts = self.script_of[oriented]
                rows = np.flatnonzero((scripts[:, 0] == left) & (scripts[:, 1] == right))
                if len(rows):
                    table = self.spellings.tables[key]
                    paired = pair_words(table, self.strings, oriented[rows], self.rarity)
                    yield Reading(key, exchanged, rows, paired)

    def evidence(self, ids: Ids) -> Evidence:
        ratios, handicapped = np.full(len(ids), -np.inf), np.zeros(len(ids), bool)
        for (left, right), _, rows, paired in self.readings(ids):
            ratios[rows] = np.maximum(ratios[rows], paired.ratios)
            handicapped[rows] = (left != right) & paired.are_words
        if handicapped.any():
            handicapped &= np.all(self._plain_ids[ids[:, 0]] != self._plain_ids[ids[:, 1]], axis=1)
        return Evidence(self.spellings.calibration, ratios, handicapped)


def spelling_scorer(
    spellings: Spellings, strings: Sequence[Any], rarity: Rarity | None
) -> SpellingScorer | None:
    """None if no table serves any pair of the strings."""
    if not spellings.tables:
        return None
    scorer = SpellingScorer(spellings, strings, rarity)
    return scorer if scorer.usable else None
