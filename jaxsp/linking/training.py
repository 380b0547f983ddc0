"""Trains every column's CRF and the head together, on labelled pairs beside their rivals."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from jaxsp import recipe
from jaxsp.linking.lessons import Lessons, ranked
from jaxsp.linking.model import (
    CRF,
    NO_RIVAL,
    LinkModel,
    Observed,
    in_context,
    pair_score,
    value_pairs,
)
from jaxsp.linking.records import Pairs, Records, distinct_pairs
from jaxsp.matching.batches import Batches, over_batch
from jaxsp.matching.progress import Advance
from jaxsp.matching.training import prior_width

RIVALS = 3  # for each record, chosen by the model that training starts from
MAX_STEPS, TOLERANCE = 100, 2e-3
# The width of the prior on each of the head's parameters.
WIDTHS = {
    **{"shift": 2.0, "agree": 2.0, "agree if rare": 2.0, "disagree": 2.0, "gain": 0.4},
    **{"beyond caps": 0.7, "near": 1.5, "bias": 2.0, "margin": 1.0, "rival": 0.3},
}


class _Contests(NamedTuple):
    """Lessons and rivals, as places among the pairs that are scored. -1 is no rival."""

    pair: Int[np.ndarray, " lessons"]
    rivals: Int[np.ndarray, "lessons 2 rivals"]
    labels: Int[np.ndarray, " lessons"]
    weights: Float[np.ndarray, " lessons"]


def _contests(lessons: Lessons, pairs: Pairs, scores: np.ndarray) -> tuple[Pairs, _Contests]:
    own = distinct_pairs(np.concatenate([pairs, lessons.pairs]))[1][len(pairs) :]
    rivals = ranked(pairs, scores, RIVALS, pairs.max() + 1)[lessons.pairs]
    hidden = lessons.alone[:, None, None] & np.isin(rivals, own[lessons.labels == 1])
    rivals = np.where(hidden | (rivals == own[:, None, None]), -1, rivals)
    used = np.union1d(own, rivals[rivals >= 0])
    rivals = np.where(rivals < 0, -1, np.searchsorted(used, rivals))
    return pairs[used], _Contests(np.searchsorted(used, own), rivals, *lessons[1:3])


def _padded(tree: Any) -> Any:
    """To a power of four rows, so that other tables meet the same compiled program."""
    rows = len(jax.tree.leaves(tree)[0])
    extra = 4 ** ((max(rows, 256) - 1).bit_length() + 1 >> 1) - rows
    return jax.tree.map(lambda a: np.pad(a, [(0, extra)] + [(0, 0)] * (a.ndim - 1)), tree)


def _head(start: PyTree, change: PyTree, one_table: bool, xp: Any) -> PyTree:
    """The learner moves the head in units of its prior's widths."""
    head = {name: start[name] + WIDTHS[name] * change.get(name, 0) for name in start}
    # In one table, neither record of a pair is the left one.
    tied = {name: xp.full(2, xp.mean(head[name])) for name in ("margin", "rival")}
    return head | tied if one_table else head


@jax.jit(static_argnums=2)
@jax.value_and_grad
def _loss_and_gradient(free: Any, fixed: Any, one_table: bool) -> Array:
    (change, log_odds), (start, seen, contests) = free, fixed
    head = _head(start, change, one_table, jnp)
    scores = pair_score(head, log_odds, seen, jnp)
    rivals = jnp.where(contests.rivals < 0, NO_RIVAL, scores[contests.rivals]).max(axis=-1)
    final = in_context(head, scores[contests.pair], rivals, jnp)
    return jnp.sum(contests.weights * jax.nn.softplus(final * (1 - 2 * contests.labels)))


def _log_odds_as_loss(params: PyTree, pair: Any, label: Array) -> Array:
    return CRF.log_odds(params, pair)


class _ColumnPairs:
    """One column's distinct pairs of values, encoded once for every step of training."""

    def __init__(self, model: LinkModel, records: Records, pairs: Pairs, k: int) -> None:
        ids = records.values[pairs, k]
        self.rows = np.flatnonzero(ids.min(axis=1) > 0)
        strings, distinct, self.places = value_pairs(ids[self.rows], records.columns[k])
        self.batches = Batches(CRF.pool(strings, model.columns[k].words), distinct, True, 4)
        unset = np.zeros(len(distinct), np.int32)
        self.chunks = self.batches.examples(unset, unset, CRF)

    def log_odds(self, params: PyTree) -> np.ndarray:
        found, params = np.empty(len(self.batches.ids), np.float32), jax.device_put(params)
        running = [over_batch(CRF.log_odds, params, chunk.x) for chunk in self.chunks]
        for batch, values in zip(self.batches.plan, running, strict=True):
            found[batch.pairs] = np.asarray(values)[: len(batch.pairs)]
        return found[self.places]

    def gradient(self, params: PyTree, slopes: np.ndarray) -> PyTree:
        """By the chain rule, from the loss's slope in each pair's log-odds."""
        summed = np.bincount(self.places, slopes[self.rows], len(self.batches.ids))
        chunks = [
            chunk._replace(weights=np.pad(summed[batch.pairs], (0, batch.rows - len(batch.pairs))))
            for batch, chunk in zip(self.batches.plan, self.chunks, strict=True)
        ]
        return recipe.Objective(_log_odds_as_loss, chunks).value_and_gradient(params)[1]


@dataclasses.dataclass(frozen=True)
class _JointObjective:
    """A lesson depends on its rivals' scores too, so the gradient takes two passes over pairs."""

    model: LinkModel
    columns: list[_ColumnPairs]  # none, if the CRFs stay as they are
    log_odds: Float[np.ndarray, "pairs columns"]
    seen: Observed
    contests: _Contests
    centre: PyTree
    width: float

    def value_and_gradient(self, params: PyTree) -> tuple[float, PyTree]:
        columns = list(zip(self.columns, params["crfs"], strict=True))
        for k, (column, crf) in enumerate(columns):
            self.log_odds[column.rows, k] = column.log_odds(crf)
        fixed = self.model.params["head"], self.seen, self.contests
        loss, (head, slopes) = jax.device_get(
            _loss_and_gradient((params["head"], self.log_odds), fixed, self.model.one_table)
        )
        crfs = [column.gradient(crf, slopes[:, k]) for k, (column, crf) in enumerate(columns)]
        gradient, total = {"crfs": crfs, "head": head}, float(loss)
        for part, width in (("crfs", self.width), ("head", 1.0)):
            away = jax.tree.map(np.subtract, params[part], self.centre[part])
            total += sum(float(np.sum(a**2)) for a in jax.tree.leaves(away)) / width**2
            gradient[part] = jax.tree.map(
                lambda g, a, w=width: g + 2 * a / w**2, gradient[part], away
            )
        return total, gradient


def train(
    model: LinkModel,
    records: Records,
    lessons: Lessons,
    scored: tuple[Pairs, np.ndarray],
    fixed: tuple[str, ...],
    advance: Advance,
) -> LinkModel:
    """Starts from the model, and is drawn towards it.

    ``scored`` holds the lessons' pairs and all their rivals, distinct and sorted, with scores.
    ``fixed`` names parameters of the head to leave alone, or "crfs".
    """
    pairs, contests = _contests(lessons, *scored)
    learned = () if "crfs" in fixed else range(len(model.columns))
    columns = [_ColumnPairs(model, records, pairs, k) for k in learned]
    seen = model.observe(records, pairs)
    log_odds = np.zeros_like(seen.rarity) if columns else model.column_log_odds(records, pairs)
    head = model.params["head"]
    start = {
        "crfs": [model.params["crfs"][k] for k in learned],
        "head": {name: np.zeros_like(head[name]) for name in head if name not in fixed},
    }
    width = prior_width(lessons.labels, lessons.weights)
    seen, contests = jax.device_put((_padded(seen), _padded(contests)))
    objective: Any = _JointObjective(
        model, columns, _padded(log_odds), seen, contests, start, width
    )
    learner = recipe.lbfgs(MAX_STEPS, TOLERANCE)
    result = learner(objective, start, lambda _, loss: advance(1, f"loss {loss:.5g}"))
    if result.stop is recipe.Stop.NOT_FINITE:
        raise ValueError(f"Training failed: {result.stop.value}.")
    found = jax.device_get(result.params)
    head = _head(head, found["head"], model.one_table, np)
    return model.with_params({"crfs": found["crfs"] or model.params["crfs"], "head": head})
