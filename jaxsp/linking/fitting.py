"""From a starting model to a trained one: first the tables alone, and then any labels."""

import numpy as np

from jaxsp.linking.adapting import adapt
from jaxsp.linking.labels import Labels
from jaxsp.linking.lessons import from_labels, ranked
from jaxsp.linking.model import LinkModel
from jaxsp.linking.records import Pairs, Records, distinct_pairs, pair_keys
from jaxsp.linking.training import train
from jaxsp.matching.progress import Advance

SAMPLE = 2000  # left records that it adapts to
ENOUGH_LABELS = 1000  # past which adapting adds nothing


def _touching(pairs: Pairs, chosen: np.ndarray, count: int) -> np.ndarray:
    marked = np.zeros(count, bool)
    marked[chosen] = True
    return marked[pairs[:, 0]] | marked[pairs[:, 1]]


def fit(
    model: LinkModel, records: Records, candidates: Pairs, labels: Labels, advance: Advance
) -> LinkModel:
    known, count = records.pairs_of(labels.rows), len(records)

    def around(chosen: np.ndarray, *others: Pairs) -> Pairs:
        near = candidates[_touching(candidates, chosen, count)]
        return distinct_pairs(np.concatenate([near, *others]))[0]

    sample = np.random.default_rng(0).permutation(len(records.left))[:SAMPLE]
    if len(known) < ENOUGH_LABELS and len(pairs := around(sample)):
        best = ranked(pairs, model.scores(records, pairs), 1, count)[sample, 0]
        leaders = pairs[best[best >= 0]]
        pairs = around(leaders)
        leading = np.isin(pair_keys(pairs), pair_keys(leaders))
        model = adapt(model, records, (pairs, model.scores(records, pairs)), leading, advance)

    comparable = model.observe(records, known).present.any(axis=1)
    if not comparable.any():
        return model
    pairs = around(known, known)
    scores = model.scores(records, pairs)
    lessons = from_labels(records, known[comparable], labels.labels[comparable], pairs, scores)
    if not len(lessons.pairs):
        return model
    return train(model, records, lessons, (pairs, scores), (), advance)
