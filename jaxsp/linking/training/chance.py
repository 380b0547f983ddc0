"""Counts how often values agree by chance, and estimates by EM how often they agree in matches.

This is the model of Fellegi and Sunter (1969): u is the chance of a level among all pairs, and m
its chance among matches.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit

from jaxsp.linking.columns.column import Column
from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.model import formulas
from jaxsp.linking.model.counts import count_table
from jaxsp.linking.model.formulas import EQUAL, LEVELS, MOST_DIFFERING, Head, Observed
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs, distinct_pairs, unordered
from jaxsp.linking.training.sample import Sample

RANDOM_PAIRS = 20_000  # from which u is estimated, at all levels but equality
RANDOM_CELLS = 2e8  # of their lattices, so long values get fewer pairs
STEPS = 20
# m starts from this many matches at each level.
PSEUDO_MATCHES = np.array([0.2, 0.2, 0.2, 0.2, 0.2, 0.3, 0.2, 2.0, 0.6])
PSEUDO_DIFFERING = 10  # matches whose columns differ independently
SMOOTHING = 0.5, 30.0  # the least and the most rows that a column's mean frequency is worth
MOST_PARTNERED = 0.9  # of left rows, since the next table may have fewer partners


def _tables(column: Column, counts: Float[np.ndarray, " strings"]) -> dict[str, np.ndarray]:
    of_all, of_plain, _ = column.initials
    initials, places = np.unique([of_all, of_plain * (of_plain != of_all)], return_inverse=True)
    with_initials = np.bincount(places.ravel(), np.tile(counts, 2)) * (initials != 0)
    return {
        "value_counts": count_table(column.hashes[1:], counts[1:]),
        "initials_counts": count_table(initials, with_initials),
    }


def with_things_counted(
    model: LinkModel, records: Records, pairs: Pairs, probabilities: Float[np.ndarray, " pairs"]
) -> tuple[LinkModel, Float[np.ndarray, " columns"]]:
    """Counts each value's things, not its records, so that duplicates do not make it look common.

    Also gives `Counted.information`.
    """
    shares = np.ones(len(records.right))
    if records.one_table:
        others = probabilities * (pairs[:, 0] != pairs[:, 1])
        shares /= 1 + np.bincount(pairs.ravel(), others.repeat(2), len(records))
    smoothing, information = np.zeros((2, len(model.columns)))
    for k, column in enumerate(records.columns):
        ids, owners = records.entries(k, records.right)
        counts = np.bincount(ids, shares[owners], len(column.strings))
        model = model.with_column(k, **_tables(column, counts))
        counts, things = counts[1:], counts[1:].sum() + 1
        twos = counts * np.maximum(counts - 1, 0)
        threes = twos * np.maximum(counts - 2, 0)
        collision = (twos.sum() + 1) / things**2
        # A Dirichlet prior, by its moments. The more even the counts, the less one of them says.
        unevenness = (threes.sum() + 2) / (things**3 * collision**2 + 1) - 1
        smoothing[k] = np.clip(1 / max(unevenness, 1e-9), *SMOOTHING)
        information[k] = np.log(things / smoothing[k] + 1 / collision)
    return model.with_params(smoothing=smoothing), information


def random_pairs(records: Records) -> Pairs:
    cells = sum(np.mean(column.pool.lengths) ** 2 for column in records.columns)
    count, rng = (
        int(min(max(RANDOM_PAIRS, len(records) // 2), RANDOM_CELLS / (cells + 1) + 1)),
        np.random.default_rng(0),
    )
    sides = [rng.integers(span.start, span.stop, count) for span in (records.left, records.right)]
    pairs = distinct_pairs(unordered(np.stack(sides, axis=1)))[0]
    return pairs[pairs[:, 0] != pairs[:, 1]]


def _by_level(seen: Observed, weights: np.ndarray) -> Float[np.ndarray, "columns levels"]:
    columns = seen.level.shape[1]
    places = seen.level + LEVELS * np.arange(columns)
    totals = np.bincount(places.ravel(), (weights * seen.present).ravel(), columns * LEVELS)
    return totals.reshape(columns, LEVELS)


def _log_u(model: LinkModel, comparisons: Comparisons, information: np.ndarray) -> np.ndarray:
    """At equality it is that of a unique value, which `formulas.if_equal` raises for others."""
    pairs = random_pairs(comparisons.records)
    apart = expit(-comparisons.scores(model, pairs))[:, None]
    found = _by_level(comparisons.evidence(model, pairs)[1], apart)
    log_u = np.log((found + 0.5) / (found.sum(axis=1, keepdims=True) + 1))
    log_u[:, EQUAL] = -information
    return log_u


def _dependence(seen: Observed, weights: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The log of how much more often each number of columns differs than independence implies."""
    likely = np.flatnonzero(weights > 0.001)
    seen, weights = seen.take(likely), weights[likely]
    chances = np.zeros((MOST_DIFFERING + 1, len(weights)))
    chances[0] = 1
    for differs in (seen.present * rates).T:
        moved = chances[:-1] * differs
        chances[:-1] -= moved
        chances[1:] += moved
    found, expected = (
        np.bincount(formulas.differing(seen), weights, len(chances)),
        chances @ weights,
    )
    prior = PSEUDO_DIFFERING * (expected + 1) / (expected + 1).sum()
    ratios = np.log((found + prior) / (expected + prior))
    ratios[0] = ratios[:2].max()  # equal rows are never less likely than rows with one difference
    return ratios


class Counted(NamedTuple):
    head: Head  # the parameters that are counted
    m: Float[np.ndarray, "columns levels"]
    information: Float[np.ndarray, " columns"]  # minus the log of u, for equality on a unique value
    doubt: float  # the sum of p(1 - p) over the sum of p


def estimate(
    model: LinkModel,
    comparisons: Comparisons,
    sample: Sample,
    probabilities: Float[np.ndarray, " pairs"],
    information: Float[np.ndarray, " columns"],
) -> Counted:
    """Runs EM from these probabilities."""
    records, log_u = comparisons.records, _log_u(model, comparisons, information)
    pairs, seen, head = sample.pairs, sample.seen, dict(model.params["head"])
    for _ in range(STEPS):
        weights = probabilities * sample.ends
        m = _by_level(seen, weights[:, None]) + PSEUDO_MATCHES
        m /= m.sum(axis=1, keepdims=True)
        head["level"] = np.log(m) - log_u
        head["differing"] = _dependence(seen, weights, 1 - m[:, EQUAL])
        partners = (weights.sum() + 0.5) / (len(sample.records) + 1)
        odds = np.log(partners) if records.one_table else logit(min(partners, MOST_PARTNERED))
        head["prior"] = odds - np.log(len(records.right))
        scores = head["prior"] + np.sum(formulas.counted(head, seen) * seen.present, axis=1)
        odds = np.exp(np.minimum(scores, 200))
        # A left row's candidates, and having no partner, exclude each other.
        rivals = odds if records.one_table else np.bincount(pairs[:, 0], odds)[pairs[:, 0]]
        probabilities = odds / (1 + rivals)
    weights = probabilities * sample.ends
    doubt = (weights @ (1 - probabilities) + 1) / (weights.sum() + 3)
    estimated = {name: head[name] for name in ("level", "prior", "differing")}
    return Counted(estimated, m, information, float(doubt))
