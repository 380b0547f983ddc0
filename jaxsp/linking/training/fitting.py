"""From counts to a trained model: first from the tables alone, and then from any labels."""

import numpy as np
from scipy.special import expit

from jaxsp._runtime.progress import Advance
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.model.prior import Weights, head_from
from jaxsp.linking.pairs import Pairs, distinct_pairs
from jaxsp.linking.tables.labels import Labels
from jaxsp.linking.training.examples import from_labels, ranked, with_anchors
from jaxsp.linking.training.facts import Sample, counted_facts, estimated_facts, match_weights
from jaxsp.linking.training.objective import train
from jaxsp.matching.comparers import MISSING_LOG_ODDS

SAMPLE = 2000  # left records from which a table's facts are estimated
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


def estimate(
    model: LinkModel, rounds: list[Weights], comparisons: Comparisons, candidates: Pairs
) -> LinkModel:
    """Sets the head from facts about the tables, which each round estimates better."""
    records = comparisons.records
    facts = counted_facts(model, records)
    model = model.with_params(**head_from(rounds[0], facts))
    sampled = np.random.default_rng(0).permutation(len(records.left))[:SAMPLE]
    pairs = _around(candidates, sampled, len(records))
    if not np.any(pairs[:, 0] != pairs[:, 1]):
        return model
    best = ranked(pairs, comparisons.scores(model, pairs), 1, len(records))[sampled]
    sampled = sampled[best[:, 0] >= 0]
    pairs = _around(candidates, pairs[best[best >= 0]], len(records))
    for weights in rounds[1:]:
        scores = comparisons.scores(model, pairs)
        sample = Sample(sampled, pairs, *comparisons.evidence(model, pairs))
        log_odds = model.log_odds(pairs, scores)
        model = model.with_params(
            **head_from(weights, estimated_facts(facts, sample, scores, log_odds))
        )
    return _with_custom_weights(model, sample, expit(log_odds))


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
    examples = from_labels(records, known[comparable], labels.labels[comparable], pairs, scores)
    examples = with_anchors(examples, sampled, pairs, model.log_odds(pairs, scores))
    if not len(examples.pairs):
        return model, comparisons
    trained = train(model, comparisons, examples, (pairs, scores), advance)
    return trained, Comparisons(trained, records)
