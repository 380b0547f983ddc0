"""From a starting model to a trained one: first the tables alone, and then any labels."""

import numpy as np

from jaxsp.linking.compare.comparisons import WORTH_SWEEPING, Comparisons
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs, distinct_pairs, is_among
from jaxsp.linking.tables.labels import Labels
from jaxsp.linking.training.adapting import adapt
from jaxsp.linking.training.examples import from_labels, ranked
from jaxsp.linking.training.objective import train
from jaxsp.progress import Advance

SAMPLE = 2000  # left records that it adapts to
ENOUGH_LABELS = 1000  # past which adapting adds nothing


def _touching(pairs: Pairs, chosen: np.ndarray, count: int) -> np.ndarray:
    marked = np.zeros(count, bool)
    marked[chosen] = True
    return marked[pairs[:, 0]] | marked[pairs[:, 1]]


def fit(
    model: LinkModel, comparisons: Comparisons, candidates: Pairs, labels: Labels, advance: Advance
) -> tuple[LinkModel, Comparisons]:
    """Also gives comparisons under the new model: the same ones, unless its CRFs have changed."""
    records = comparisons.records
    known, count = records.pairs_of(labels.rows), len(records)

    def scores_of(pairs: Pairs) -> np.ndarray:
        return comparisons.scores(model, pairs, WORTH_SWEEPING)

    def around(chosen: np.ndarray, *others: Pairs) -> Pairs:
        near = candidates[_touching(candidates, chosen, count)]
        return distinct_pairs(np.concatenate([near, *others]))[0]

    sample = np.random.default_rng(0).permutation(len(records.left))[:SAMPLE]
    if len(known) < ENOUGH_LABELS and len(pairs := around(sample)):
        best = ranked(pairs, scores_of(pairs), 1, count)[sample, 0]
        leaders = pairs[best[best >= 0]]
        pairs = around(leaders)
        leading = is_among(pairs, leaders)
        model = adapt(model, comparisons, (pairs, scores_of(pairs)), leading, advance)

    comparable = model.observe(records, known).present.any(axis=1)
    if not comparable.any():
        return model, comparisons
    pairs = around(known, known)
    scores = scores_of(pairs)
    examples = from_labels(records, known[comparable], labels.labels[comparable], pairs, scores)
    if not len(examples.pairs):
        return model, comparisons
    trained = train(model, comparisons, examples, (pairs, scores), (), advance)
    return trained, Comparisons(trained, records)
