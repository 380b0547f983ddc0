"""Pretrains the weights that turn facts about a table into the link model's parameters, its head.

The objective is the log loss of candidate pairs, with each table counting by its weight, plus a
Gaussian prior. Each round is fitted in turn, on the estimates that the round before it gives.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from experiments.pretraining.compared_tables import Compared
from experiments.pretraining.link_terms import CENTRE, MERGES, OF_CONSTANTS, TERMS, WIDTH, Term
from jaxsp.linking.model import formulas, gradients, prior
from jaxsp.linking.model.formulas import NO_RIVAL, Head, Observed
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.model.prior import Facts, Weights
from jaxsp.linking.training import fitting
from jaxsp.linking.training.examples import TrainingPairs
from jaxsp.linking.training.objective import CompetingPairs, competing_pairs
from jaxsp.matching.comparers import MISSING_LOG_ODDS

EXAMPLES = 500  # pairs of each table in the loss
STEPS = 6  # of Gauss-Newton on each sample of them, at most
MOST_WEIGHT = 30  # caps a sampled pair's weight, so that a few draws cannot decide the fit
# The standard deviations of the noise added to the first round's scores, and to a generated table's
# CRFs. Both err more on a new table, and the noise teaches the weights to allow for that.
ERROR, CRF_ERROR = 0.7, 0.7


class Known(NamedTuple):
    """What is known of a table when a round starts."""

    table: Compared
    model: LinkModel
    facts: Facts
    crf_errors: np.ndarray

    def head(self, weights: Weights) -> Head:
        found = prior.head_from(weights, self.facts, len(self.model.columns))
        found["shift"] += self.crf_errors
        return self.model.with_params(**found).params["head"]

    def scores(self, weights: Weights, pairs: np.ndarray) -> np.ndarray:
        return self.table.comparisons.scores(self.model.with_params(**self.head(weights)), pairs)


def at_first(table: Compared, seed: int) -> Known:
    errors = np.random.default_rng([0, seed]).normal(0, CRF_ERROR, len(table.model.columns))
    return Known(table, table.model, table.facts, errors * (table.source is None))


def after_round(known: Known, weights: Weights, error: float) -> Known:
    table, model = known.table, known.model.with_params(**known.head(weights))
    scores = known.scores(weights, table.candidates) + np.float32(error)
    model, estimates = fitting.with_counts(model, table.comparisons, table.candidates, scores)
    return known._replace(model=model, facts=table.facts | estimates)


class Examples(NamedTuple):
    """A sample of one table's pairs, with their rivals."""

    known: Known
    log_odds: np.ndarray
    seen: Observed
    competing: CompetingPairs


def examples_of(known: Known, weights: Weights) -> Examples:
    """Draws them by priority sampling, which favours true pairs and those that score high."""
    table, scores = known.table, known.scores(weights, known.table.pairs)
    pairs, stands_for = table.pairs, np.minimum(table.stands_for, MOST_WEIGHT)
    in_context = formulas.in_context(
        known.head(weights), scores, formulas.best_rivals(pairs, scores)
    )
    chances = np.clip(expit(in_context + 2) * stands_for + table.labels / 2, 0.01, 1)
    # A cluster's pairs grow as the square of its size, so large clusters' pairs get lower weights.
    true = table.labels * stands_for
    partners = np.maximum(np.bincount(pairs.ravel(), true.repeat(2)), 1)[pairs].mean(axis=1)
    worth = stands_for * (partners**-0.5 if known.model.one_table else 1)
    worth *= table.weight / (worth @ table.labels + 30)
    keys = np.random.default_rng(0).random(len(pairs)) / chances
    order = np.flatnonzero(scores > MISSING_LOG_ODDS)
    order = order[np.argsort(keys[order])]
    drawn, cut = order[:EXAMPLES], keys[order[EXAMPLES]] if len(order) > EXAMPLES else np.inf
    weighed = worth[drawn] / np.minimum(cut * chances[drawn], 1)
    sample = TrainingPairs(pairs[drawn], table.labels[drawn], weighed, drawn < 0)
    used, competing = competing_pairs(sample, pairs, scores, rivals=2)
    return Examples(known, *table.comparisons.evidence(known.model, used), competing)


def as_weights(terms: Sequence[Term], vector: np.ndarray) -> Weights:
    weights: Weights = {}
    for (parameter, fact), weight in zip(terms, vector.tolist(), strict=True):
        weights.setdefault(parameter, {})[fact] = weight
    return weights


def as_vector(terms: Sequence[Term], weights: Weights) -> np.ndarray:
    return np.array([weights.get(parameter, {}).get(fact, 0) for parameter, fact in terms], float)


def _in_weights(by_pair: Head, known: Known, weights: Weights) -> np.ndarray:
    """From each pair's slopes in the head to its slopes in the weights of those parameters."""
    columns, found = len(known.model.columns), []
    sums = prior.weighted_sums(weights, known.facts, columns)
    for parameter, of_facts in weights.items():
        name, place = prior.place_of(parameter)
        count = len(next(iter(by_pair.values())))
        if name not in by_pair:
            found.append(np.zeros((count, len(of_facts))))
            continue
        slopes = by_pair[name] * (expit(sums[name]) if name in prior.POSITIVE else 1)
        slopes = slopes * (1 - known.facts["one table"] * (name == "rival"))
        width = columns if name in formulas.OF_COLUMNS else 1
        slopes = slopes[place].reshape(count, width, -1).sum(axis=2)
        found.append(slopes @ np.stack([np.resize(known.facts[f], width) for f in of_facts], 1))
    return np.hstack(found)


def _scores(examples: Examples, head: Head) -> tuple[np.ndarray, np.ndarray]:
    """Of all the pairs, and the places among them of each example's strongest rivals."""
    scores = np.append(formulas.terms(head, examples.log_odds, examples.seen).scores(), NO_RIVAL)
    return scores, examples.competing.strongest(scores)


def log_odds_of(examples: Examples, weights: Weights) -> np.ndarray:
    head = examples.known.head(weights)
    scores, strongest = _scores(examples, head)
    return formulas.in_context(head, scores[examples.competing.pair], scores[strongest])


def _log_loss(examples: Examples, log_odds: np.ndarray) -> float:
    _, _, labels, worth = examples.competing
    return worth @ (formulas.softplus(log_odds) - labels * log_odds)


def loss_and_derivatives(examples: Examples, weights: Weights) -> tuple:
    """The loss, its gradient and its Gauss-Newton matrix."""
    known, log_odds, seen, (pair, _, labels, worth) = examples
    head = known.head(weights)
    scores, strongest = _scores(examples, head)
    found = formulas.in_context(head, scores[pair], scores[strongest])
    of_context, of_own, of_rivals = gradients.through_context(
        head, scores[pair], scores[strongest], np.ones(len(pair))
    )
    by_pair = gradients.through_terms(head, log_odds, seen, np.ones(len(log_odds)))[0]
    of_scores = _in_weights(by_pair, known, weights)
    slopes = _in_weights(of_context, known, weights) + of_own[:, None] * of_scores[pair]
    slopes += np.einsum("es,esw->ew", of_rivals, of_scores[strongest])
    likely = expit(found)
    # The error stands in for the variance where it is larger, which keeps the steps short.
    curvature = worth * np.maximum(likely * (1 - likely), abs(likely - labels) / 8)
    gradient = worth * (likely - labels) @ slopes
    return _log_loss(examples, found), gradient, slopes.T * curvature @ slopes


def gaussian_prior(terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
    """Its mean and its precisions."""
    widths = np.array([WIDTH[parameter.partition(": ")[0]] for parameter, _ in terms])
    widths *= [OF_CONSTANTS if fact == "constant" else 1 for _, fact in terms]
    return as_vector(terms, CENTRE), widths**-2.0


def fit(tables: Sequence[Examples], terms: Sequence[Term], start: Weights, steps: int) -> Weights:
    """By Gauss-Newton steps, each halved until it lowers the objective.

    A parameter's terms must be next to each other.
    """
    (mean, precisions), vector = gaussian_prior(terms), as_vector(terms, start)

    def objective(vector: np.ndarray) -> float:
        weights = as_weights(terms, vector)
        losses = (_log_loss(table, log_odds_of(table, weights)) for table in tables)
        return sum(losses) + precisions @ (vector - mean) ** 2 / 2

    for _ in range(steps):
        found = (loss_and_derivatives(table, as_weights(terms, vector)) for table in tables)
        loss, gradient, curvature = map(sum, zip(*found, strict=True))
        before, pull = loss + precisions @ (vector - mean) ** 2 / 2, precisions * (vector - mean)
        step = np.linalg.solve(curvature + np.diag(precisions), gradient + pull)
        while not (after := objective(vector - step)) <= before + 1e-9:
            step /= 2
        vector -= step
        if before - after < 3e-4 * after:
            break
    return as_weights(terms, vector)


def fitted_rounds(tables: Sequence[Compared], steps: int) -> tuple[list[Weights], list[Examples]]:
    """For tables of one width. Also gives the last round's examples."""
    width, rng = prior.width_of(len(tables[0].model.columns)), np.random.default_rng(1)
    known, weights, rounds = list(map(at_first, tables, range(len(tables)))), CENTRE, []
    for terms in TERMS[width]:
        if rounds:
            known = [after_round(one, weights, rng.normal(0, ERROR)) for one in known]
        start = {name: CENTRE.get(name, {}) | weights.get(name, {}) for name, _ in terms}
        weights = as_weights(terms, as_vector(terms, start))
        for _ in range(2):  # the second sample is drawn by better weights
            examples = [examples_of(one, weights) for one in known]
            weights = fit(examples, terms, weights, steps)
        rounds.append(weights)
    return [*rounds[:-1], weights | MERGES[width]], examples
