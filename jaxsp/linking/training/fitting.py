"""From counts to a trained model: first from the tables alone, and then from any labels."""

import numpy as np
from scipy.special import expit

from jaxsp._runtime.progress import Advance
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.model.formulas import best_rivals, in_context
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.model.prior import Facts, Weights, head_from
from jaxsp.linking.pairs import Pairs, distinct_pairs
from jaxsp.linking.tables.labels import Labels
from jaxsp.linking.training import chance
from jaxsp.linking.training.examples import from_labels, with_anchors
from jaxsp.linking.training.facts import (
    counted_facts,
    estimated_facts,
    facts_of_chance,
    match_weights,
)
from jaxsp.linking.training.objective import train
from jaxsp.linking.training.sample import Sample
from jaxsp.matching.comparers import MISSING_LOG_ODDS

ANCHORED = 300  # left records whose confident pairs are trained on along with the labels
# The user's comparison mostly repeats what the spelling shows, so it starts at this share of the
# weight that it would have alone, and at no more than this weight for each standard deviation.
CUSTOM_SHARE, MOST_CUSTOM_WEIGHT = 0.5, 2.0


def _around(candidates: Pairs, chosen: np.ndarray, count: int, *others: Pairs) -> Pairs:
    """The candidates that involve a chosen record, of ``count`` in all, and the other pairs."""
    marked = np.zeros(count, bool)
    marked[chosen] = True
    near = candidates[marked[candidates[:, 0]] | marked[candidates[:, 1]]]
    return distinct_pairs(np.concatenate([near, *others]))[0]


def _with_custom_weights(model: LinkModel, sample: Sample, probabilities: np.ndarray) -> LinkModel:
    """Weighs the user's comparisons, by linear discriminant analysis of matches and near misses."""
    weights = np.zeros(len(model.columns))
    for k in model.compare:
        values = sample.seen.custom[:, k]
        classes = [
            w * sample.seen.present[:, k] + 1e-9 for w in match_weights(sample, probabilities)
        ]
        high, low = means = [np.average(values, weights=w) for w in classes]
        variances = [
            np.average((values - m) ** 2, weights=w) for m, w in zip(means, classes, strict=True)
        ]
        # Classes that are far apart must not make the standardised values huge.
        spread = float(max(np.mean(variances) ** 0.5, abs(high - low) / 4)) or 1.0
        weights[k] = min(CUSTOM_SHARE * (high - low) / spread, MOST_CUSTOM_WEIGHT)
        model = model.with_column(k, own_scale=(float(high + low) / 2, spread))
    return model.with_params(own=weights)


def with_counts(
    model: LinkModel, comparisons: Comparisons, candidates: Pairs, scores: np.ndarray
) -> tuple[LinkModel, Facts]:
    """The counted parameters and the estimated facts, from the first round's scores."""
    records, rivals = comparisons.records, best_rivals(candidates, scores)
    likely = expit(in_context(model.params["head"], scores, rivals))
    model, information = chance.with_things_counted(model, records, candidates, likely)
    sample = Sample.of(model, comparisons, candidates)
    scores, rivals, likely = (array[sample.places] for array in (scores, rivals, likely))
    facts = estimated_facts(sample, scores, rivals, likely, records.one_table)
    if len(model.columns) > 1:  # in one column, nothing tells EM a match from a near miss
        counted = chance.estimate(model, comparisons, sample, likely, information)
        model, facts = model.with_params(**counted.head), facts | facts_of_chance(counted)
    return _with_custom_weights(model, sample, likely), facts


def estimate(
    model: LinkModel, rounds: list[Weights], comparisons: Comparisons, candidates: Pairs
) -> LinkModel:
    """Sets the head from facts about the tables, which the second round knows more of."""
    facts, columns = counted_facts(comparisons.records), len(model.columns)
    model = model.with_params(**head_from(rounds[0], facts, columns))
    if not np.any(candidates[:, 0] != candidates[:, 1]):
        return model
    scores = comparisons.scores(model, candidates)
    model, estimates = with_counts(model, comparisons, candidates, scores)
    return model.with_params(**head_from(rounds[1], facts | estimates, columns))


def learn_from_labels(
    model: LinkModel, comparisons: Comparisons, candidates: Pairs, labels: Labels, advance: Advance
) -> tuple[LinkModel, Comparisons]:
    """Also gives comparisons under the new model: the same ones, unless its CRFs have changed."""
    records = comparisons.records
    known = records.pairs_of(labels.rows)
    distinct, places = distinct_pairs(known)
    comparable = (comparisons.scores(model, distinct) > MISSING_LOG_ODDS)[places]
    if not comparable.any():
        return model, comparisons
    sampled = np.random.default_rng(0).permutation(len(records.left))[:ANCHORED]
    pairs = _around(candidates, np.append(known, sampled), len(records), known)
    scores = comparisons.scores(model, pairs)
    examples = from_labels(records, labels.take(comparable), pairs, scores)
    examples = with_anchors(examples, sampled, pairs, model.log_odds(pairs, scores))
    if not len(examples.pairs):
        return model, comparisons
    trained = train(model, comparisons, examples, (pairs, scores), advance)
    return trained, Comparisons(trained, records)
