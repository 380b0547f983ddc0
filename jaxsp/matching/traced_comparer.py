"""Any model, in JAX, on padded batches."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxsp import recipe
from jaxsp._runtime.progress import Advance, no_progress
from jaxsp.lattice import paths
from jaxsp.lattice.checked import check
from jaxsp.lattice.path_score import step_scores
from jaxsp.matching.batches import Batches, cached_partial, over_batch
from jaxsp.matching.comparers import CLASHES, OVERLAPS, Aligned, Ids, Scores
from jaxsp.models.base import Model, total
from jaxsp.models.word_crf.evidence import observe
from jaxsp.models.word_crf.overlaps import overlaps
from jaxsp.text.encoding import Encoded

_CHART_COST = 4  # a best path keeps a chart, so a cell costs this many times a score's


def _similarity(model: Model, viterbi: bool, params: PyTree, pair: Any, label: Any = None) -> Array:
    return model.similarity(params, pair, viterbi)


def _best_alignment(model: Model, viterbi: bool, params: PyTree, pair: Any) -> tuple[Any, ...]:
    """The arguments of `Aligned.of`."""
    lattice = model.match_lattice(params, *pair)
    best = paths.viterbi(lattice)
    scores = step_scores(check(lattice), best.edits, best.ends, best.start)
    on_x, on_y = model.position_scores(params, pair)
    scale = jnp.asarray(model.scale(params, pair))
    return best.edits, best.ends, scores, total(lattice, viterbi), on_x, on_y, scale


def _overlaps(_: PyTree, pair: Any) -> Array:
    return overlaps(jnp, observe(*pair).features)


@dataclasses.dataclass(frozen=True)
class TracedComparer:
    model: Model
    pool: Encoded
    viterbi: bool

    def similarities(self, params: PyTree, ids: Ids, advance: Advance = no_progress) -> Scores:
        batches = Batches(self.pool, ids, False, self.model.cell_cost)
        return batches.map(cached_partial(_similarity, self.model, self.viterbi), params, advance)

    def outline(self, params: PyTree, ids: Ids) -> None:
        """Returns None: in JAX the features compare all n × m positions, as the sweep does."""

    def overlaps(self, ids: Ids) -> np.ndarray:
        found = np.empty((len(ids), len(OVERLAPS + CLASHES)), np.float32)
        batches = Batches(self.pool, ids, False, self.model.cell_cost)
        for rows, part in batches.run(_overlaps, ()):
            found[rows] = part
        return found

    def similarities_and_overlaps(self, params: PyTree, ids: Ids) -> tuple[Scores, np.ndarray]:
        return self.similarities(params, ids), self.overlaps(ids)

    def align(self, params: PyTree, ids: Ids) -> list[Aligned]:
        batches = Batches(self.pool, ids, False, _CHART_COST * self.model.cell_cost)
        by_row: dict[int, Aligned] = {}
        best_alignment = cached_partial(_best_alignment, self.model, self.viterbi)
        for rows, found in batches.run(best_alignment, params):
            by_row.update(zip(rows.tolist(), map(Aligned.of, *found), strict=True))
        return [by_row[row] for row in range(len(ids))]

    def differentiable(self, ids: Ids) -> "_Differentiable":
        return _Differentiable(self, ids)


class _Differentiable:
    def __init__(self, comparer: TracedComparer, ids: Ids) -> None:
        self.function = cached_partial(_similarity, comparer.model, comparer.viterbi)
        self.batches = Batches(comparer.pool, ids, True, comparer.model.cell_cost)
        unset = np.zeros(len(ids), np.int32)
        self.chunks = self.batches.examples(unset, unset, comparer.model)

    def similarities(self, params: PyTree) -> Scores:
        found, params = np.empty(len(self.batches.ids), np.float32), jax.device_put(params)
        running = [over_batch(self.function, params, chunk.x) for chunk in self.chunks]
        for batch, values in zip(self.batches.plan, running, strict=True):
            found[batch.pairs] = np.asarray(values)[: len(batch.pairs)]
        return found

    def gradient(self, params: PyTree, slopes: Scores) -> PyTree:
        chunks = [
            chunk._replace(weights=np.pad(slopes[batch.pairs], (0, batch.rows - len(batch.pairs))))
            for batch, chunk in zip(self.batches.plan, self.chunks, strict=True)
        ]
        return recipe.Objective(self.function, chunks).value_and_gradient(params)[1]
