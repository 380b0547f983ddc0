"""Finds the columns that follow a system of spelling, and learns a table of edits for each."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from jaxsp.linking.columns import kinds
from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs, distinct_pairs, places_among, unordered
from jaxsp.linking.tables.labels import Labels
from jaxsp.linking.training.self_training import (
    FOLDS,
    Candidates,
    Problem,
    cross_fitted,
    examples_of,
    gain,
    self_trained,
)
from jaxsp.linking.training.starting_spellings import script_counts
from jaxsp.models.spelling.evidence import NO_SPELLINGS, Scripts, Spellings
from jaxsp.models.spelling.table import EditTable, romanised_table
from jaxsp.models.spelling.words import pair_words, words_of
from jaxsp.text.words import in_latin_letters

Search = Callable[[np.ndarray, Sequence[Spellings]], Pairs]

QUERIES = 1000  # left records that a table is learned from
LEAST_VALUES = 30  # on each side. Fewer cannot show a system
MOST_TABLES = 4  # pairs of scripts that are tried in one column
# The quick test takes up to this many differing pairs, and letters of theirs. Generated systems
# with a tenth of partners gained over 0.3 in it, and all but one column of the table suite less.
PROBED_PAIRS, PROBED_LETTERS, PROBE_GAIN = 300, 6000, 0.3
# In nats for each pair of words. Where other columns guide the pairing, unrelated names at one
# address get paired, and a table that only explains those gained up to 1.1.
LEAST_GAIN, LEAST_GUIDED_GAIN = 1.0, 2.0
EXPLAINED = 4.0  # at these log-odds from the CRF a pair counts half, since it needs little help
# Among the tenth of queries that a shipped table fits best, at least this many, pinyin had a plain
# romanisation for nearly all, and names of mixed origin in Cyrillic for at most 55%.
LEAST_JUDGED, ROMANISED_SHARE = 20, 0.9


def _letters(text: str) -> list[str]:
    """Its romanisation, whatever the order of its words and the spaces between them."""
    return sorted(filter(str.isalnum, in_latin_letters(text).lower()))


def _best_pairs(pairs: Pairs, scores: Float[np.ndarray, " pairs"]) -> Int[np.ndarray, " queries"]:
    """The place of each query's best pair, from the highest score down."""
    order = np.argsort(-scores, kind="stable")
    firsts = np.unique(pairs[order, 0], return_index=True)[1]
    return order[np.sort(firsts)]


def _script_pairs(records: Records, k: int) -> list[Scripts]:
    """The pairs of a left script and a right one that have enough values, the commonest first."""
    left, right = (script_counts(records, k, span) for span in (records.left, records.right))
    sizes = {(a, b): min(left[a], right[b]) for a in left for b in right}
    found: list[Scripts] = []
    # Of two equal sizes, the rarer script gives the queries.
    for scripts in sorted(sizes, key=lambda scripts: (-sizes[scripts], left[scripts[0]])):
        if sizes[scripts] >= LEAST_VALUES and scripts[::-1] not in found:
            found.append(scripts)
    return found[:MOST_TABLES]


class _Learner:
    """Learns one column's table for one pair of scripts, from a sample of the left records."""

    def __init__(
        self,
        model: LinkModel,
        comparisons: Comparisons,
        candidates: Pairs,
        labels: Labels,
        k: int,
        scripts: Scripts,
    ) -> None:
        self.model, self.comparisons, self.k, self.scripts = model, comparisons, k, scripts
        self.records = records = comparisons.records
        self.column, self.values = records.columns[k], records.values[:, k]
        names, script_of = self.column.scripts
        is_query, self.is_other = (
            (script_of[self.values] == names.index(script)) & (self.values > 0)
            for script in scripts
        )
        is_query[records.left.stop :] = self.is_other[: records.right.start] = False
        self.known, self.answers = records.pairs_of(labels.rows), labels.labels
        shuffled = np.random.default_rng(0).permutation(len(records.left))
        labelled = np.isin(shuffled, self.known[self.answers == 1])
        shuffled = np.append(shuffled[labelled], shuffled[~labelled])
        self.queries = shuffled[is_query[shuffled]][:QUERIES]
        self.is_query = np.bincount(self.queries, minlength=len(records)) > 0
        near = candidates[self.is_query[candidates[:, 0]] | self.is_query[candidates[:, 1]]]
        self.found = self._directed(np.concatenate([near, self.known]))

    def _directed(self, pairs: Pairs) -> Pairs:
        """The distinct pairs of a query and a record in the other script, in that order."""
        pairs = np.concatenate([pairs, pairs[:, ::-1]])
        query, other = pairs.T
        kept = self.is_query[query] & self.is_other[other] & (query != other)
        return distinct_pairs(pairs[kept])[0]

    def _known(self, pairs: Pairs) -> np.ndarray:
        return np.append(self.answers, np.nan)[places_among(unordered(pairs), self.known)]

    @functools.cached_property
    def start(self) -> EditTable | None:
        """None if one side's values are all too long to respell."""
        if shipped := self.model.spellings[self.k].between(*self.scripts):
            return shipped[0]
        others = np.flatnonzero(self.is_other)
        sides = self.queries, others[:: 1 + len(others) // QUERIES]
        texts = ([self.column.strings[at] for at in self.values[side].tolist()] for side in sides)
        xs, ys = ([word for text in side for word in words_of(text)] for side in texts)
        return romanised_table(xs, ys) if xs and ys else None

    def is_romanised(self) -> bool:
        """Whether plain romanisation explains the pairs, so a table adds only near misses."""
        shipped = self.model.spellings[self.k].between(*self.scripts)
        if not shipped or not len(self.found):
            return False
        strings, values = self.column.strings, distinct_pairs(self.values[self.found])[0]
        best = _best_pairs(values, pair_words(shipped[0], strings, values).ratios)
        judged = values[best[: max(len(best) // 10, LEAST_JUDGED)], 0]
        letters = functools.cache(lambda value: _letters(strings[value]))
        pairs = values[np.isin(values[:, 0], judged)].tolist()
        explained = {query for query, other in pairs if letters(query) == letters(other)}
        return len(explained) >= ROMANISED_SHARE * max(len(judged), LEAST_JUDGED)

    def shows_a_system(self) -> bool:
        """A quick test, on the queries' best candidates, that spares most columns the rounds."""
        if len(self.column.strings) < LEAST_VALUES:  # as in a survey's many columns of answers
            return False
        pairs, places = distinct_pairs(unordered(self.found))
        scores = self.comparisons.scores(self.model, pairs)[places]
        scores = np.where(self._known(self.found) == 1, np.inf, scores)
        best = _best_pairs(self.found, scores)
        values = self.values[self.found[best]]
        lengths, differ = self.column.pool.lengths[values[:, 0]], values[:, 0] != values[:, 1]
        within = np.cumsum(differ) <= PROBED_PAIRS
        within &= np.cumsum(lengths * differ) <= PROBED_LETTERS
        probed = differ & within
        if probed.sum() < LEAST_VALUES or (start := self.start) is None:
            return False
        chosen, rows = np.unique(places[best[probed]], return_inverse=True)
        by_crf = self.comparisons.evidence(self.model, pairs[chosen])[0][rows, self.k]
        paired = pair_words(start, self.column.strings, values[probed])
        examples = examples_of(paired, expit(EXPLAINED - by_crf))
        tables = cross_fitted([start] * FOLDS, start, examples, digraphs=False)
        # A system is worth learning only if it touches many of the words in these rows.
        letters = sum(len(word) * weight for (word, _), weight in examples.items())
        return gain(tables, start, examples) * letters / lengths[within].sum() >= PROBE_GAIN

    def _other_columns(self, pairs: Pairs) -> np.ndarray:
        if len(self.model.columns) == 1:
            return np.zeros(len(pairs))
        distinct, places = distinct_pairs(unordered(pairs))
        log_odds, seen = self.comparisons.evidence(self.model, distinct)
        seen.present[:, self.k] = False
        return self.model.terms(log_odds, seen).evidence.sum(axis=1)[places]

    def table(self, search_for: Search) -> EditTable | None:
        is_one_script = self.scripts[0] == self.scripts[1]
        if not len(self.found) or (is_one_script and not self.shows_a_system()):
            return None
        if self.start is None:
            return None

        def candidates(table: EditTable, queries: np.ndarray) -> Candidates:
            spellings = [NO_SPELLINGS] * len(self.model.columns)
            spellings[self.k] = Spellings({self.scripts: table}, sought=self.scripts[1:])
            pairs = self._directed(np.concatenate([self.found, search_for(queries, spellings)]))
            pairs = pairs[np.isin(pairs[:, 0], queries)]
            return Candidates(
                pairs, self.values[pairs], self._other_columns(pairs), self._known(pairs)
            )

        strings, rarity = self.column.strings, self.model.columns[self.k].words
        texts = [strings[at] for at in self.values[self.queries].tolist()]
        problem = Problem(self.queries, texts, candidates, strings, rarity, self.is_other.sum())
        is_guided = is_one_script and len(self.model.columns) > 1
        return self_trained(self.start, problem, LEAST_GUIDED_GAIN if is_guided else LEAST_GAIN)


def learn(
    model: LinkModel,
    comparisons: Comparisons,
    candidates: Pairs,
    labels: Labels,
    search_for: Search,
) -> LinkModel:
    """The model itself, unless some column's candidates bear out a new table, or need none."""
    learned = model
    for k, kind in enumerate(model.kinds):
        for scripts in _script_pairs(comparisons.records, k) if kind in kinds.WORDS else ():
            learner = _Learner(model, comparisons, candidates, labels, k, scripts)
            if learner.is_romanised():
                spellings = learned.spellings[k].with_romanised(scripts)
                learned = learned.with_column(k, spellings=spellings)
            elif table := learner.table(search_for):
                spellings = learned.spellings[k].with_learned(scripts, table)
                learned = learned.with_column(k, spellings=spellings)
    return learned


def is_within_scripts(model: LinkModel) -> bool:
    """Whether `learn` changed nothing between two scripts."""
    changed = (scripts for s in model.spellings for scripts in (*s.learned, *s.romanised))
    return all(left == right for left, right in changed)
