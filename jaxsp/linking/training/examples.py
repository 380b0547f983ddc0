"""What to train on: matches and non-matches, given or mined."""

import warnings
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit

from jaxsp.linking.columns.records import Records
from jaxsp.linking.pairs import Pairs, groups_of, is_among, pair_keys
from jaxsp.linking.tables.labels import Labels
from jaxsp.matching.comparers import MISSING_LOG_ODDS

MINED = 4  # non-matches for each match
ALONE = 0.5  # the share of a mined non-match's weight for which the true match is no rival
# The log-odds, either way, past which an unlabelled pair can be an anchor. Clear duplicates in one
# cluster are each other's rivals, which leaves them under 2.
SURE = 1.5
ANCHOR_WEIGHT = 0.05  # a label's weight is 1
WITHIN_REACH = 3  # a known match is trained on if it ranks this high for its row, or is sure


class TrainingPairs(NamedTuple):
    """Pairs to learn from. An ``alone`` pair is taken as if its records had no match."""

    pairs: Pairs
    labels: Float[np.ndarray, " pairs"]  # the probability of a match
    weights: Float[np.ndarray, " pairs"]
    alone: Bool[np.ndarray, " pairs"]


def ranked(
    pairs: Pairs, scores: np.ndarray, count: int, records: int
) -> Int[np.ndarray, "records count"]:
    """The places of each record's best pairs, then -1."""
    record, place = pairs.ravel(), np.repeat(np.arange(len(pairs)), 2)
    order = np.lexsort((-scores[place], record))
    order = order[(pairs[:, 0] != pairs[:, 1])[place[order]]]
    rank = np.arange(len(order)) - np.searchsorted(record[order], record[order])
    best = np.full((records, count), -1, np.int32)
    best[record[order][rank < count], rank[rank < count]] = place[order][rank < count]
    return best


def _training_pairs(
    pairs: Pairs, labels: np.ndarray | float, weight: float, alone: bool = False
) -> TrainingPairs:
    count = len(pairs)
    return TrainingPairs(
        pairs, np.broadcast_to(labels, count), np.full(count, weight), np.full(count, alone)
    )


def _joined(parts: list[TrainingPairs]) -> TrainingPairs:
    return TrainingPairs(*map(np.concatenate, zip(*parts, strict=True)))


def _with_near_misses(
    records: Records, matches: Pairs, pairs: Pairs, scores: np.ndarray
) -> TrainingPairs:
    """The matches, and as non-matches the best other candidates of their left records."""
    group = groups_of(matches, len(records))
    a, b = pairs.T
    apart = (group[a] != group[b]) & (scores > MISSING_LOG_ODDS)
    apart &= (records.values[a] != records.values[b]).any(axis=1)
    owners = np.unique(matches[:, 0])
    best = ranked(pairs, np.where(apart, scores, -np.inf), MINED, len(records))[owners]
    places = np.unique(best[best >= 0])
    misses = pairs[places[apart[places]]]
    # Every row here has a match. Hiding it shows the model what a row without one looks like.
    return _joined(
        [
            _training_pairs(matches, 1, 1.0),
            _training_pairs(misses, 0, 1 - ALONE),
            _training_pairs(misses, 0, ALONE, alone=True),
        ]
    )


def _within_reach(records: Records, matches: Pairs, pairs: Pairs, scores: np.ndarray) -> Pairs:
    """Drops matches ranked below third, such as renamed firms, which would reward dissimilarity."""
    places = np.searchsorted(pair_keys(pairs), pair_keys(matches))
    leading = ranked(pairs, scores, WITHIN_REACH, len(records))[matches[:, 0]]
    near = (leading == places[:, None]).any(axis=1) | (scores[places] > SURE)
    if not near.all():
        warnings.warn(
            f"{np.sum(~near)} of {len(near)} known matches are much less alike than other "
            "candidates of their rows. They are linked, but not trained on.",
            stacklevel=2,
        )
    return matches[near]


def with_anchors(
    examples: TrainingPairs, sampled: np.ndarray, pairs: Pairs, log_odds: np.ndarray
) -> TrainingPairs:
    """Adds the sampled records' best other pairs that the model is sure of, with soft labels.

    Labels are mostly on doubtful pairs, and may all be non-matches. Without these, the simplest way
    to fit them could be to give up the clear cases.
    """
    log_odds = np.where(is_among(pairs, examples.pairs), MISSING_LOG_ODDS, log_odds)
    best = ranked(pairs, log_odds, 2, max(pairs.max(), sampled.max()) + 1)[sampled]
    best = np.unique(best[best >= 0])
    best = best[(abs(log_odds[best]) > SURE) & (log_odds[best] > MISSING_LOG_ODDS / 2)]
    anchors = _training_pairs(pairs[best], expit(log_odds[best]), ANCHOR_WEIGHT)
    # The labelled non-matches must not outweigh all the matches, labelled or not.
    lacking = examples.weights @ (1 - 2 * examples.labels)
    matches = log_odds[best] > 0
    anchors.weights[matches] = max(ANCHOR_WEIGHT, min(lacking / max(matches.sum(), 1), 1))
    return _joined([examples, anchors])


def fact_weights(
    labels: Labels, known: Pairs, pairs: Pairs, log_odds: np.ndarray
) -> Float[np.ndarray, " labels"]:
    """For one table. The labels that state one fact share a weight of one.

    A fact is a decision about clusters, or one row's like answers about the rows of one cluster.
    ``known`` has the labels' records, and the scored pairs show the clusters.
    """
    cluster = groups_of(pairs[log_odds > 0], pairs.max() + 1)
    degrees, each = np.bincount(labels.rows.ravel())[labels.rows], np.arange(len(known))
    hub = degrees.argmax(axis=1)
    plain = labels.decision_names == ""
    decision = np.unique(labels.decision_names.astype(str), return_inverse=True)[1]
    about = [decision, plain * (1 + labels.rows[each, hub]), plain * cluster[known[each, 1 - hub]]]
    _, part, sizes = np.unique(
        np.stack([*about, labels.labels], axis=1), axis=0, return_inverse=True, return_counts=True
    )
    weights = 1 / sizes[part.ravel()]
    # A split has matches and non-matches, and each kind gets half.
    return np.where(plain, weights, weights / np.bincount(decision, weights)[decision])


def from_labels(records: Records, given: Labels, pairs: Pairs, scores: np.ndarray) -> TrainingPairs:
    """Non-matches are mined only if most of the labels are matches.

    In one table they never are, since a match's rivals may be further duplicates.
    """
    known, labels = records.pairs_of(given.rows), given.labels
    if records.one_table:
        weights = fact_weights(given, records.of_row[0][given.rows], pairs, scores)
        return _training_pairs(known, labels, 1.0)._replace(weights=weights)
    if labels.mean() <= 0.5:
        return _training_pairs(known, labels, 1.0)
    unlabelled = np.where(is_among(pairs, known), MISSING_LOG_ODDS, scores)
    matches = _within_reach(records, known[labels == 1], pairs, scores)
    mined = _with_near_misses(records, matches, pairs, unlabelled)
    return _joined([mined, _training_pairs(known[labels == 0], 0, 1.0)])
