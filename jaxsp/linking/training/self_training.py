"""Soft EM for one table of edits, on a column's candidate pairs, with no need of labels.

The words are split into folds, and each is scored by a table fitted on the others. So a wrong guess
cannot confirm itself, and every pair can judge the result.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from jaxsp.linking.pairs import Pairs, ranks_within
from jaxsp.linking.training.leads import excess_leads, standard_errors
from jaxsp.models.spelling import sweeps
from jaxsp.models.spelling.learning import fitted
from jaxsp.models.spelling.table import EditTable
from jaxsp.models.spelling.words import Paired, WordPairs, digits_of, pair_words
from jaxsp.text.scripts import spelt_words
from jaxsp.text.words import Rarity

FOLDS, ROUNDS, STEPS = 3, 4, 3
NO_PARTNER = 3.0  # its score, above the log of the number of possible partners
LEAST_PARTNERED = 0.1  # the share of queries that are taken to have a partner, however weak
LEAST_WEIGHT = 0.01  # a pair of words that weighs less is not worth its sweep
DOUBT = 20  # a mean gain is shrunk as if this many more pairs had gained nothing
# Names resemble other names, so tables with no true pair gained up to 4 nats. So there must also be
# signs of partners: leads of this many standard errors, or this share of queries with a sure one.
# Leads miss the partners in a cluster, which tie with each other.
LEAST_LEAD, SURE_SHARE = 2.5, 0.08
# A sure partner is this far above "no partner", and above the query's tenth candidate. Values that
# share a pattern or an ending all score high, and there the best led the tenth by about 7.
SURE_SCORE, SURE_LEAD, CHANCE_RANK = 10.0, 16.0, 10

Examples = dict[tuple[str, str], float]  # pairs of words, and the chance that each is a respelling


class Candidates(NamedTuple):
    """Distinct pairs of a query's record and another.

    Attributes:
        values: The two records' places in the column's strings.
        evidence: What the other columns add to the log-odds.
        known: 1 for a labelled match, 0 for a labelled non-match, and otherwise NaN.
    """

    pairs: Pairs
    values: Pairs
    evidence: Float[np.ndarray, " pairs"]
    known: Float[np.ndarray, " pairs"]


def _may_teach(x: str, y: str) -> bool:
    """Equal words would only teach that copying is common, and numbers are not respelt."""
    numbers = {digits_of(x), digits_of(y)} - {""}
    return x != y and len(numbers) < 2


def examples_of(paired: Paired, weights: Float[np.ndarray, " value_pairs"]) -> Examples:
    """Each pair of differing words, once.

    A word counts for less if it is far less alike than its value's best, as if it were replaced.
    """
    best = np.full(len(weights), -np.inf)
    np.maximum.at(best, paired.owners, paired.word_ratios)
    alike = expit(paired.word_ratios - np.minimum(best, 0)[paired.owners] + 2)
    of_words, (xs, ys, ids) = weights[paired.owners] * alike, paired.words
    heavy = np.flatnonzero(of_words > LEAST_WEIGHT)
    heavy = heavy[np.argsort(of_words[heavy], kind="stable")]
    found = zip(ids[heavy].tolist(), of_words[heavy].tolist(), strict=True)
    return {(xs[x], ys[y]): weight for (x, y), weight in found if _may_teach(xs[x], ys[y])}


def _fold_of(word: str) -> int:
    return zlib.crc32(word.encode()) % FOLDS


def _in_folds(examples: Examples, folds: set[int]) -> tuple[WordPairs, np.ndarray]:
    chosen = {words: weight for words, weight in examples.items() if _fold_of(words[0]) in folds}
    xs, ys = ([words[side] for words in chosen] for side in (0, 1))
    return WordPairs.side_by_side(xs, ys), np.array(list(chosen.values()))


def cross_fitted(
    tables: Sequence[EditTable], start: EditTable, examples: Examples, digraphs: bool
) -> list[EditTable]:
    """For each fold, its table after some steps of EM on the other folds."""
    return [
        fitted(table, start, *_in_folds(examples, {*range(FOLDS)} - {fold}), STEPS, digraphs)
        for fold, table in enumerate(tables)
    ]


def gain(tables: Sequence[EditTable], start: EditTable, *chosen: Examples) -> float:
    """The nats that the folds' tables add to the log ratio of a pair of words, on average."""
    gained, weight = 0.0, 0.0
    for examples in chosen:
        for fold, table in enumerate(tables):
            words, weights = _in_folds(examples, {fold})
            gained += weights @ (_log_ratios(table, words) - _log_ratios(start, words))
            weight += weights.sum()
    return float(gained / (weight + DOUBT))


def _log_ratios(table: EditTable, words: WordPairs) -> Float[np.ndarray, " pairs"]:
    xs, ys = table.left.encode(words.xs), table.right.encode(words.ys)
    return np.logaddexp(sweeps.log_ratios(table.probabilities, xs, ys, words.ids), 0)


def _best_scores(query: Int[np.ndarray, " pairs"], scores: np.ndarray) -> np.ndarray:
    best = np.full(query.max() + 1, -1e9)
    np.maximum.at(best, query, scores)
    return best


def posteriors(candidates: Candidates, scores: np.ndarray) -> Float[np.ndarray, " pairs"]:
    """Each query's candidates and "no partner", whose score is zero, share one softmax.

    No other record then gives out more than 1, or EM could pair every query with the same few.
    """
    query, other = (np.unique(side, return_inverse=True)[1] for side in candidates.pairs.T)
    scores = np.where(candidates.known == 0, -np.inf, scores)
    best = _best_scores(query, scores)
    no_partner = min(0, np.quantile(best, 1 - LEAST_PARTNERED) - 1)
    top = np.maximum(best, no_partner)
    odds = np.exp(scores - top[query])
    found = odds / (np.bincount(query, odds) + np.exp(no_partner - top))[query]
    found /= np.maximum(np.bincount(other, found), 1)[other]
    answered = np.bincount(query, candidates.known == 1) > 0
    return np.where(answered[query], candidates.known == 1, found)


def _have_partners(candidates: Candidates, scores: np.ndarray) -> bool:
    if np.any(candidates.known == 1):
        return True
    query = np.unique(candidates.pairs[:, 0], return_inverse=True)[1]
    order = np.lexsort((-scores, query))
    by_chance = order[ranks_within(query[order]) == CHANCE_RANK - 1]
    best = _best_scores(query, scores)
    least = np.full(len(best), SURE_SCORE)
    least[query[by_chance]] = np.maximum(scores[by_chance] + SURE_LEAD, SURE_SCORE)
    sure = np.mean(best > least)
    return bool(sure >= SURE_SHARE or standard_errors(excess_leads(query, scores)) >= LEAST_LEAD)


class Problem(NamedTuple):
    """What a table is learned from.

    Attributes:
        queries: Their records, and ``texts`` their values.
        candidates: Searches for some of the queries with a table.
        others: The number of possible partners.
    """

    queries: Int[np.ndarray, " queries"]
    texts: Sequence[str]
    candidates: Callable[[EditTable, np.ndarray], Candidates]
    strings: Sequence[str]
    rarity: Rarity
    others: int


def _expectation(problem: Problem, tables: Sequence[EditTable]) -> tuple[Examples, bool]:
    """The likely respellings, and `_have_partners`. A query is in its longest word's fold."""
    longest = (max(spelt_words(text), key=len, default="") for text in problem.texts)
    folds = np.array(list(map(_fold_of, longest)))
    parts = [
        problem.candidates(table, problem.queries[folds == k]) for k, table in enumerate(tables)
    ]
    paired = [
        pair_words(table, problem.strings, part.values, problem.rarity)
        for table, part in zip(tables, parts, strict=True)
    ]
    candidates = Candidates(*map(np.concatenate, zip(*parts, strict=True)))
    scores = np.concatenate([part.ratios for part in paired]) + candidates.evidence
    scores -= np.log(problem.others) + NO_PARTNER
    # Squaring leaves the doubtful pairs little weight, since most of those are wrong.
    weights = posteriors(candidates, scores) ** 2
    stops = np.cumsum([len(part.pairs) for part in parts])
    examples: Examples = {}
    for part, of_part in zip(paired, np.split(weights, stops[:-1]), strict=True):
        examples |= examples_of(part, of_part)
    return examples, _have_partners(candidates, scores)


def self_trained(start: EditTable, problem: Problem, least_gain: float) -> EditTable | None:
    """None unless it explains pairs that it was not fitted on better than ``start`` does.

    Each round searches again. The gain is taken over the pairs that the start chose and those that
    the result chose, since each favours its choice. It gives up early if the gain lags.
    """
    tables = [start] * FOLDS
    first = examples = _expectation(problem, tables)[0]
    for done in range(ROUNDS):
        tables = cross_fitted(tables, start, examples, digraphs=done > 0)
        examples, have_partners = _expectation(problem, tables)
        if gain(tables, start, first, examples) < least_gain * (done + 1) / ROUNDS:
            return None
    if not have_partners:
        return None
    return fitted(tables[0], start, *_in_folds(examples, {*range(FOLDS)}), 2 * STEPS)
