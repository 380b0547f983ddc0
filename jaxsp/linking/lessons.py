"""What to train on: the user's labels, mined non-matches, and pairs that the model is sure of."""

import numpy as np
import scipy.sparse
from jaxtyping import Int

from jaxsp.linking.labels import Labels
from jaxsp.linking.model import LinkModel, best_rivals
from jaxsp.linking.records import Pairs, Records, distinct_pairs, pair_keys
from jaxsp.linking.training import Lessons, ranked, train
from jaxsp.matching.progress import Advance
from jaxsp.matching.scoring import MISSING_LOG_ODDS

MINED = 4  # non-matches for each match
SAMPLE = 2000  # left records, from which sure pairs are taken
SURE_SCORE, SURE_MARGIN, SURE_LEAST, SURE_WEIGHT = -1.0, 3.0, 20, 100
ROUNDS = 2
ENOUGH_LABELS = 1000
ALONE = 0.5
SELF_FIXED = ("margin", "rival")


def groups_of(pairs: Pairs, count: int) -> Int[np.ndarray, " records"]:
    """The same number for records that a chain of these pairs joins."""
    links = scipy.sparse.coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _touching(pairs: Pairs, chosen: np.ndarray, count: int) -> np.ndarray:
    marked = np.zeros(count, bool)
    marked[chosen] = True
    return marked[pairs[:, 0]] | marked[pairs[:, 1]]


def _lessons(pairs: Pairs, labels: np.ndarray | int, weight: float, alone: bool = False) -> Lessons:
    count = len(pairs)
    return Lessons(
        pairs, np.broadcast_to(labels, count), np.full(count, weight), np.full(count, alone)
    )


def _joined(parts: list[Lessons]) -> Lessons:
    return Lessons(*map(np.concatenate, zip(*parts, strict=True)))


def _with_near_misses(
    records: Records, matches: Pairs, pairs: Pairs, scores: np.ndarray, weight: float
) -> Lessons:
    """The matches, and as non-matches the best other candidates of their left records."""
    group = groups_of(matches, len(records))
    a, b = pairs.T
    apart = (group[a] != group[b]) & (scores > MISSING_LOG_ODDS)
    apart &= (records.values[a] != records.values[b]).any(axis=1)
    if records.one_table:  # a record may have more duplicates than are known
        apart &= scores < 0
    owners = np.unique(matches if records.one_table else matches[:, 0])
    best = ranked(pairs, np.where(apart, scores, -np.inf), MINED)[owners]
    places = np.unique(best[best >= 0])
    misses = pairs[places[apart[places]]]
    # Every row here has a match. Hiding it shows the model what a row without one looks like.
    return _joined(
        [
            _lessons(matches, 1, weight),
            _lessons(misses, 0, weight * (1 - ALONE)),
            _lessons(misses, 0, weight * ALONE, alone=True),
        ]
    )


def _sure_pairs(pairs: Pairs, scores: np.ndarray, eligible: np.ndarray) -> Pairs:
    """Those that are likely, and far ahead of the rivals of both their records."""
    ahead = scores - best_rivals(pairs, scores).max(axis=1) > SURE_MARGIN
    return pairs[eligible & ahead & (scores > SURE_SCORE)]


def fit(
    model: LinkModel, records: Records, candidates: Pairs, labels: Labels, advance: Advance
) -> LinkModel:
    """Adapts to the tables by self-training, and learns from any labels."""
    known, count = records.pairs_of(labels.rows), len(records)
    sample = np.random.default_rng(0).permutation(len(records.left))[:SAMPLE]
    sample = np.setdiff1d(sample, known) if len(known) < ENOUGH_LABELS else sample[:0]

    def around(chosen: np.ndarray, *others: Pairs) -> Pairs:
        near = candidates[_touching(candidates, chosen, count)]
        return distinct_pairs(np.concatenate([near, *others]))[0]

    # Only the sampled records' best candidates can be sure, and only they need their rivals.
    pairs = around(sample)
    best = ranked(pairs, model.scores(records, pairs), 1)
    best = best[sample[sample < len(best)], 0]
    leading = pairs[best[best >= 0]]
    pairs = around(np.concatenate([leading.ravel(), known.ravel()]), known)
    eligible = np.isin(pair_keys(pairs), pair_keys(leading)) & ~_touching(pairs, known, count)
    adapted, scores = model, model.scores(records, pairs)
    for _ in range(ROUNDS):
        sure = _sure_pairs(pairs, scores, eligible)
        if len(sure) < SURE_LEAST:
            break
        lessons = _with_near_misses(records, sure, pairs, scores, min(1, SURE_WEIGHT / len(sure)))
        adapted = train(model, records, lessons, (pairs, scores), SELF_FIXED, advance)
        scores = adapted.scores(records, pairs)

    comparable = model.observe(records, known).present.any(axis=1)
    if not comparable.any():
        return adapted
    known, answers = known[comparable], labels.labels[comparable]
    lessons = _lessons(known, answers, 1.0)
    if answers.mean() > 0.5:
        unlabelled = np.where(np.isin(pair_keys(pairs), pair_keys(known)), MISSING_LOG_ODDS, scores)
        mined = _with_near_misses(records, known[answers == 1], pairs, unlabelled, 1.0)
        lessons = _joined([mined, _lessons(known[answers == 0], 0, 1.0)])
    return train(adapted, records, lessons, (pairs, scores), (), advance)
