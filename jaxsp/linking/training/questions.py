"""The pairs whose labels would teach the head most, by Bayesian experimental design.

Near its present values, a pair's log-odds are linear in the head's parameters. So a label shrinks
their covariance by a known amount. Each question is the one that most shrinks the variance of all
the doubtful pairs' log-odds, given the labels and questions before it.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, ndtr

from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.model.formulas import best_rivals
from jaxsp.linking.model.gradients import through_context, through_terms
from jaxsp.linking.pairs import is_among, places_among
from jaxsp.linking.training.objective import WIDTHS
from jaxsp.matching.comparers import MISSING_LOG_ODDS

POOL = 3000  # pairs, drawn at random from those within DOUBTFUL log-odds of the threshold
DOUBTFUL = 6.0


class Questions(NamedTuple):
    """``changes`` is how many other decisions the answers up to each are expected to reverse."""

    places: Int[np.ndarray, " questions"]  # among the scored pairs
    changes: Float[np.ndarray, " questions"]


def _open_pairs(scored: Scored) -> Int[np.ndarray, " open"]:
    """Unlabelled pairs on which a decision rests. Between two tables, each left record's best."""
    pairs, log_odds = scored.pairs, scored.log_odds
    open_ = (pairs[:, 0] != pairs[:, 1]) & (log_odds > MISSING_LOG_ODDS / 2)
    if not scored.records.one_table:
        best = np.full(len(scored.records), -np.inf)
        np.maximum.at(best, pairs[:, 0], log_odds)
        open_ &= log_odds == best[pairs[:, 0]]
    places = np.flatnonzero(open_)
    return places[~is_among(pairs[places], scored.records.pairs_of(scored.labels.rows))]


def _slopes(scored: Scored, places: np.ndarray) -> Float[np.ndarray, "places parameters"]:
    """The log-odds' gradient in the head's parameters, each in units of its prior's width."""
    head, rivals = scored.model.params["head"], best_rivals(scored.pairs, scored.scores)[places]
    of_context, slopes, _ = through_context(
        head, scored.scores[places], rivals, np.ones(len(places))
    )
    evidence = scored.comparisons.evidence(scored.model, scored.pairs[places])
    found = through_terms(head, *evidence, slopes)[0] | of_context
    return np.hstack(
        [width * found[name].reshape(len(places), -1) for name, width in WIDTHS.items()]
    )


def _information(log_odds: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """A label's Fisher information, p(1 - p), with p averaged over the log-odds' variance."""
    likely = expit(log_odds / np.sqrt(1 + np.pi * variance / 8))
    return likely * (1 - likely)


def choose_questions(
    scored: Scored, cut: float, count: int, about: Int[np.ndarray, " rows"] | None = None
) -> Questions:
    """``cut`` is the threshold's log-odds. No record comes twice while others are left.

    Each has one of the rows that they are ``about``, if those are given.
    """
    open_ = _open_pairs(scored)
    if about is not None:
        open_ = open_[np.isin(scored.pairs[open_], scored.records.of_row[0][about]).any(axis=1)]
    if not len(open_):
        return Questions(open_, np.zeros(0))
    distance = abs(scored.log_odds[open_] - cut)
    nearest = np.sort(distance)[: 3 * count].max()
    doubtful = open_[distance <= max(DOUBTFUL, nearest)]
    pool = np.random.default_rng(0).permutation(doubtful)[:POOL]
    known = places_among(scored.records.pairs_of(scored.labels.rows), scored.pairs)
    known = np.unique(known[known >= 0])
    slopes, of_known = np.split(_slopes(scored, np.append(pool, known)), [len(pool)])
    learned = of_known.T * _information(scored.log_odds[known], np.zeros(1)) @ of_known
    covariance = np.linalg.inv(np.eye(len(learned)) + learned)

    pairs, log_odds, spread = scored.pairs[pool], scored.log_odds[pool], slopes @ covariance
    start = variance = np.sum(spread * slopes, axis=1)
    at_stake = slopes.T * _information(log_odds - cut, start) @ slopes
    chosen, changes, repeats = [], [], np.zeros(len(pool))
    for _ in range(min(count, len(pool))):
        information = _information(log_odds, variance)
        shrinking = information / (1 + information * variance)
        gains = shrinking * np.sum(spread @ at_stake * spread, axis=1)
        chosen.append(best := np.argmax(np.where(repeats == repeats.min(), gains, -1)))
        repeats += np.isin(pairs, pairs[best]).any(axis=1)
        repeats[best] = np.inf
        spread = spread - shrinking[best] * np.outer(slopes @ spread[best], spread[best])
        variance = np.sum(spread * slopes, axis=1)
        moves = np.sqrt(np.maximum(start - variance, 1e-12))
        changes.append(ndtr(-abs(log_odds - cut) / moves)[np.isfinite(repeats)].sum())
    return Questions(pool[chosen], np.array(changes) * len(doubtful) / len(pool))
