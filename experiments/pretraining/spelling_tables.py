"""The tables of edits that jaxsp ships: fitted by EM, and then trained as an edit CRF."""

from collections.abc import Sequence

import numpy as np
import optax
from scipy.special import expit, softmax

from experiments.data.datasets import Pair
from jaxsp.models.spelling import sweeps
from jaxsp.models.spelling.learning import fitted
from jaxsp.models.spelling.segments import Segmented
from jaxsp.models.spelling.table import EditTable, romanised_table
from jaxsp.models.spelling.words import WordPairs
from jaxsp.text.scripts import spelt_words

EM_ROUNDS, EM_STEPS, DISCOUNT = 4, 3, 0.3
# A shipped table weighs as much as this many edits when a user's tables are fitted from it.
SHIPPED_COUNTS = 10_000
# Each word competes with its nearest rivals in a block of words, and with "no partner".
MOST_CRF_PAIRS, BLOCK, CANDIDATES, NO_PARTNER, SLOPE = 36_000, 1500, 12, 3.0, 0.7
WRONG_PAIRS = 0.01  # the data pairs some words wrongly, so a loss is capped at −log of this
# More steps, or a wider prior, did worse on the held-out words.
CRF_STEPS, PRECISION = 20, 1.0
# So large an epsilon keeps the steps small for rare edits, whose gradients are mostly noise.
ADAM = optax.adam(0.1, b1=0.8, b2=0.95, eps=0.3)


def word_pairs(pairs: Sequence[Pair]) -> WordPairs:
    xs, ys = (["".join(spelt_words(word)) for word in side] for side in zip(*pairs, strict=True))
    return WordPairs.side_by_side(xs, ys)


def _encoded(table: EditTable, pairs: WordPairs) -> tuple[Segmented, Segmented]:
    return table.left.encode(pairs.xs), table.right.encode(pairs.ys)


def _rescaled(table: EditTable, factors: np.ndarray | float = 1.0) -> EditTable:
    edits = table.edits.copy()
    edits["count"] *= factors
    edits["count"] *= SHIPPED_COUNTS / edits["count"].sum()
    return EditTable(edits)


def generative_table(pairs: WordPairs) -> EditTable:
    """Each round weighs a pair by the chance that its words are respellings at all."""
    start = romanised_table(pairs.xs, pairs.ys)
    table = fitted(start, start, pairs, np.ones(len(pairs.ids)), 2 * EM_STEPS, digraphs=False)
    for _ in range(EM_ROUNDS):
        ratios = sweeps.log_ratios(table.probabilities, *_encoded(table, pairs), pairs.ids)
        table = fitted(table, start, pairs, expit(ratios + 2), EM_STEPS, discount=DISCOUNT)
    return _rescaled(table)


def _with_hard_negatives(table: EditTable, pairs: WordPairs) -> np.ndarray:
    """For each x, its pair with its y and then with the likeliest others."""
    found = []
    for start in range(0, min(len(pairs.ids) - CANDIDATES, MOST_CRF_PAIRS), BLOCK):
        block = (side[start : start + BLOCK] for side in (pairs.xs, pairs.ys))
        ratios = all_ratios(table, WordPairs.side_by_side(*block))
        np.fill_diagonal(ratios, np.inf)
        best = np.argsort(-ratios, axis=1)[:, :CANDIDATES]
        found.append(start + np.stack(np.broadcast_arrays(best[:, :1], best), axis=2))
    return np.concatenate(found).reshape(-1, 2)


def _marginal_counts(probabilities: np.ndarray, xs: Segmented, weights: np.ndarray) -> np.ndarray:
    """The expected counts of edits given each x alone, which are its marginal's gradient."""
    by_segment = probabilities.sum(axis=1)
    taken = sweeps.expected_counts(*sweeps.marginal_problem(probabilities, xs), weights)[:, 0]
    taken[0] = (taken.sum() + weights.sum()) * by_segment[0] / (1 - by_segment[0])
    return probabilities * (taken / np.maximum(by_segment, 1e-30))[:, None]


def _gradient(table: EditTable, xs: Segmented, ys: Segmented, ids: np.ndarray) -> np.ndarray:
    """Of the log-probability of each x's right candidate, in the logarithm of each edit's count."""
    probabilities = table.probabilities
    scores = SLOPE * sweeps.log_ratios(probabilities, xs, ys, ids).reshape(-1, CANDIDATES)
    chances = softmax(np.insert(scores, CANDIDATES, NO_PARTNER, axis=1), axis=1)[:, :-1]
    trusted = chances[:, :1] / (chances[:, :1] + WRONG_PAIRS)
    slopes = (SLOPE * trusted * (np.eye(CANDIDATES)[0] - chances)).ravel()
    found = sweeps.expected_counts(probabilities, xs, ys, ids, slopes)
    of_xs, of_ys = (np.bincount(side, slopes, len(xs.lengths)) for side in ids.T)
    found -= _marginal_counts(probabilities, xs, of_xs)
    found -= _marginal_counts(probabilities.T, ys, of_ys).T
    found -= probabilities * found.sum()
    return found[table.left.ids(table.edits["left"]), table.right.ids(table.edits["right"])]


def discriminative_table(start: EditTable, pairs: WordPairs) -> EditTable:
    """The same lattice as an edit CRF: Adam on the log loss of each word among its rivals."""
    xs, ys = _encoded(start, pairs)
    ids = _with_hard_negatives(start, pairs)
    changes = np.zeros(len(start.edits))
    state = ADAM.init(changes)
    for _ in range(CRF_STEPS):
        gradient = _gradient(_rescaled(start, np.exp(changes)), xs, ys, ids) - PRECISION * changes
        step, state = ADAM.update(-gradient, state)
        changes += np.asarray(step)
    return _rescaled(start, np.exp(changes))


def all_ratios(table: EditTable, pairs: WordPairs) -> np.ndarray:
    """Of every x with every y."""
    ids = np.stack(np.mgrid[: len(pairs.xs), : len(pairs.ys)], axis=2).reshape(-1, 2)
    ratios = sweeps.log_ratios(table.probabilities, *_encoded(table, pairs), ids)
    return ratios.reshape(len(pairs.xs), -1)


def first_place(table: EditTable, pairs: WordPairs) -> float:
    """The share of the xs whose y has the best ratio of all the ys."""
    return float(np.mean(all_ratios(table, pairs).argmax(axis=1) == np.arange(len(pairs.xs))))
