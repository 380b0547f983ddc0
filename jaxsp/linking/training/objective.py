"""Trains every column's CRF and the head together, on labelled pairs beside their rivals."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from jaxsp._optimize import descent
from jaxsp._optimize.descent import Vector
from jaxsp._optimize.driver import Stop
from jaxsp._runtime.progress import Advance
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.model.formulas import (
    NO_RIVAL,
    Head,
    head_shapes,
    in_context,
    softplus,
    terms,
)
from jaxsp.linking.model.gradients import through_context, through_terms
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs, distinct_pairs, pair_keys, unordered
from jaxsp.linking.training.examples import TrainingPairs, ranked
from jaxsp.matching.priors import prior_width
from jaxsp.models.word_crf import weights as word_weights
from jaxsp.models.word_crf.weights import Params

RIVALS = 3  # for each record, chosen by the model that training starts from
MAX_STEPS, TOLERANCE = 100, 2e-3
# The width of the prior on each of the head's parameters. Wider ones overfit fifty labels.
WIDTHS = {
    **dict.fromkeys(("shift", "cap", "floor", "overlap", "level"), 1.2),
    **{"cap if common": 0.2, "gain": 0.25, "beyond caps": 0.4, "near": 0.9, "sibling": 2.5},
    **{"own": 0.6, "bias": 1.2, "prior": 1.2, "trust": 1.0, "margin": 0.6, "rival": 0.2},
}


class CompetingPairs(NamedTuple):
    """Examples and their rivals, as places among the pairs that are scored. -1 is no rival."""

    pair: Int[np.ndarray, " examples"]
    rivals: Int[np.ndarray, "examples 2 rivals"]
    labels: Float[np.ndarray, " examples"]
    weights: Float[np.ndarray, " examples"]

    def strongest(self, scores: np.ndarray) -> Int[np.ndarray, "examples 2"]:
        """The place of each record's best rival. ``scores`` ends with that of no rival."""
        best = scores[self.rivals].argmax(2, keepdims=True)
        return np.take_along_axis(self.rivals, best, 2)[..., 0]


def competing_pairs(
    examples: TrainingPairs, pairs: Pairs, scores: np.ndarray, rivals: int = RIVALS
) -> tuple[Pairs, CompetingPairs]:
    places = np.searchsorted(pair_keys(pairs), pair_keys(examples.pairs))
    best = ranked(pairs, scores, rivals, pairs.max() + 1)[examples.pairs]
    hidden = examples.alone[:, None, None] & np.isin(best, places[examples.labels == 1])
    best = np.where(hidden | (best == places[:, None, None]), -1, best)
    used = np.union1d(places, best[best >= 0])
    best = np.where(best < 0, -1, np.searchsorted(used, best))
    return pairs[used], CompetingPairs(np.searchsorted(used, places), best, *examples[1:3])


def _tied(head: Head) -> Head:
    """Averages the left and right weights, for one table. Gradients get the same averaging."""
    return head | {name: np.full(2, np.mean(head[name])) for name in ("margin", "rival")}


class _ColumnPairs:
    """One column's distinct pairs of values, ready for every step of training."""

    def __init__(self, comparisons: Comparisons, pairs: Pairs, k: int) -> None:
        values = unordered(comparisons.values(pairs)[:, :, k])
        self.rows = np.flatnonzero(values[:, 0] > 0)
        distinct, self.places = distinct_pairs(values[self.rows])
        self.allowance = np.log(comparisons.tries(pairs)[self.rows, k])
        scorer = comparisons.scorers[k]
        self.pairs = scorer.comparer.differentiable(distinct)
        self.spelling = scorer.spelling and scorer.spelling.evidence(distinct)
        self.by_crf = np.ones(len(distinct), bool)

    def log_odds(self, crf: Params) -> np.ndarray:
        found = self.pairs.similarities(crf)
        if self.spelling:
            found, self.by_crf = self.spelling.beside(found), ~self.spelling.wins(found)
        return found[self.places] - self.allowance

    def gradient(self, crf: Params, slopes: np.ndarray) -> Vector:
        """From the loss's slope in each pair's log-odds, as `log_odds` last gave them."""
        summed = np.bincount(self.places, slopes[self.rows]) * self.by_crf
        return word_weights.as_vector(self.pairs.gradient(crf, summed))


class JointObjective:
    """The examples' log loss plus a Gaussian prior, as a function of one vector.

    The vector is the change in the head's free parameters, in units of their priors' widths, and
    then in each CRF. An example depends on its rivals' scores too.
    """

    def __init__(
        self,
        model: LinkModel,
        comparisons: Comparisons,
        examples: TrainingPairs,
        scored: tuple[Pairs, np.ndarray],
    ) -> None:
        pairs, self.competing = competing_pairs(examples, *scored)
        self.model, (self.log_odds, self.seen) = model, comparisons.evidence(model, pairs)
        self.columns = [_ColumnPairs(comparisons, pairs, k) for k in range(len(model.columns))]
        self.crfs = list(map(word_weights.as_vector, model.params["crfs"]))
        shapes = head_shapes(len(model.columns))
        self.shapes = {name: shapes[name] for name in WIDTHS}
        sizes = [len(self._in_widths(model.params["head"])), *map(len, self.crfs)]
        self.stops = np.cumsum(sizes)
        crf_width = prior_width(examples.labels == 1, examples.weights * (examples.labels % 1 == 0))
        self.precisions = np.repeat([1.0] + [crf_width**-2] * len(self.crfs), sizes)

    def model_at(self, position: Vector) -> LinkModel:
        of_head, *of_crfs = np.split(position, self.stops[:-1])
        head = dict(self.model.params["head"])
        for name, change in word_weights.from_vector(of_head, self.shapes).items():
            head[name] = head[name] + WIDTHS[name] * change
        moved = zip(self.crfs, of_crfs, strict=True)
        crfs = [word_weights.from_vector(start + change) for start, change in moved]
        return self.model.with_params(crfs, **(_tied(head) if self.model.one_table else head))

    def __call__(self, position: Vector) -> tuple[float, Vector]:
        params = self.model_at(position).params
        learned = list(enumerate(zip(self.columns, params["crfs"], strict=False)))
        for k, (column, crf) in learned:
            self.log_odds[column.rows, k] = column.log_odds(crf)
        loss, of_head, slopes = self._loss_and_slopes(params["head"])
        gradient = [self._in_widths(_tied(of_head) if self.model.one_table else of_head)]
        gradient += [column.gradient(crf, slopes[:, k]) for k, (column, crf) in learned]
        pull = self.precisions * position
        return loss + descent.dot(pull, position), np.concatenate(gradient) + 2 * pull

    def _in_widths(self, head: Head) -> Vector:
        return word_weights.as_vector({k: WIDTHS[k] * head[k] for k in self.shapes}, self.shapes)

    def _loss_and_slopes(self, head: Head) -> tuple[float, Head, np.ndarray]:
        """The loss, and its slopes in the head and in each column's log-odds."""
        pair, _, labels, weights = self.competing
        scores = np.append(terms(head, self.log_odds, self.seen).scores(), NO_RIVAL)
        strongest = self.competing.strongest(scores)
        contested = scores[pair], scores[strongest]
        log_odds = in_context(head, *contested)
        of_context, *slopes = through_context(
            head, *contested, weights * (expit(log_odds) - labels)
        )
        of_scores = np.zeros(len(scores))
        for places, found in zip((pair, strongest), slopes, strict=True):
            np.add.at(of_scores, places.ravel(), found.ravel())
        of_head, of_log_odds = through_terms(head, self.log_odds, self.seen, of_scores[:-1])
        loss = descent.dot(weights, softplus(log_odds) - labels * log_odds)
        summed = {k: part.sum(axis=0, dtype=float) for k, part in (of_head | of_context).items()}
        return loss, summed, of_log_odds


def train(
    model: LinkModel,
    comparisons: Comparisons,
    examples: TrainingPairs,
    scored: tuple[Pairs, np.ndarray],
    advance: Advance,
) -> LinkModel:
    """Starts from the model, which is also the mean of the prior.

    ``scored`` holds the examples' pairs and all their rivals, distinct and sorted, with scores.
    """
    objective = JointObjective(model, comparisons, examples, scored)
    found = descent.lbfgs(
        objective,
        np.zeros(objective.stops[-1]),
        MAX_STEPS,
        TOLERANCE,
        on_step=lambda _, loss: advance(1, f"loss {loss:.5g}"),
    )
    if found.stop is Stop.NOT_FINITE:
        raise ValueError(f"Training failed: {found.stop.value}.")
    return objective.model_at(found.position)
