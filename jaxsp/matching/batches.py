"""Pairs as padded batches, for training and for scoring."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int, PyTree

from jaxsp._runtime.budget import Budget
from jaxsp._runtime.forks import refuse_if_forked
from jaxsp._runtime.progress import Advance, no_progress
from jaxsp.lattice.dispatch.backends import default_backend
from jaxsp.models.base import Model
from jaxsp.recipe import Examples
from jaxsp.recipe.sharding import current_mesh, map_rows, spread
from jaxsp.text.buckets import FINE_SIZES, SIZES, Batch, plan_batches
from jaxsp.text.encoding import Encoded, Text

TRAINING_SWEEPS = 200
SCORING_SWEEPS = 10
# With more pairs times cell cost than this, less padding is worth a few more compilations.
WORK_WORTH_FINE_SIZES = 2**22
# Training data with more positions than this is cut from the pool anew on each pass.
RESIDENT_POSITIONS = 2**23

PairFunction = Callable[[PyTree, tuple[Text, Text]], PyTree]

# JAX finds compiled code by a function's identity, so equal models must get the same function.
cached_partial: Callable[..., Any] = functools.lru_cache(maxsize=256)(functools.partial)


class Batches:
    """Pairs of ids into a pool, whose string 0 is empty and fills up short batches."""

    def __init__(
        self, pool: Encoded, ids: Int[np.ndarray, "pairs 2"], training: bool, cell_cost: int = 1
    ) -> None:
        refuse_if_forked()
        self.pool, self.ids = pool, ids
        devices = mesh.size if (mesh := current_mesh()) else 1
        budget = default_backend().budget
        sweeps = TRAINING_SWEEPS if training else SCORING_SWEEPS
        budget = Budget(
            budget.rows * devices,
            budget.cells * devices // cell_cost,
            budget.spare_cells / sweeps / cell_cost,
        )
        sizes = FINE_SIZES if training and len(ids) * cell_cost >= WORK_WORTH_FINE_SIZES else SIZES
        self.plan = plan_batches(pool.lengths[ids[:, 0]], pool.lengths[ids[:, 1]], budget, sizes)

    def texts(self, batch: Batch) -> tuple[Text, Text]:
        ids = _padded(self.ids, batch)
        return self.pool.take(ids[:, 0], batch.x_size), self.pool.take(ids[:, 1], batch.y_size)

    def examples(
        self, labels: np.ndarray, weights: np.ndarray, model: Model | None = None
    ) -> Sequence[Examples]:
        lazy = _LazyExamples(self, labels, weights, model)
        positions = sum(batch.rows * (batch.x_size + batch.y_size) for batch in self.plan)
        return jax.device_put(list(lazy)) if positions <= RESIDENT_POSITIONS else lazy

    def run(self, function: PairFunction, params: PyTree) -> Iterator[tuple[np.ndarray, PyTree]]:
        """For each batch, the numbers of its pairs and a function's results for them."""
        params, running = jax.device_put(params), []
        for batch in self.plan:
            # The next batch is cut and queued while the last one runs.
            running.append((batch.pairs, over_batch(function, params, self.texts(batch))))
            while len(running) > (0 if batch is self.plan[-1] else 2):
                pairs, results = running.pop(0)
                without_padding = operator.itemgetter(slice(len(pairs)))
                yield pairs, jax.tree.map(without_padding, jax.device_get(results))

    def map(
        self, function: PairFunction, params: PyTree, advance: Advance = no_progress
    ) -> Float[np.ndarray, " pairs"]:
        """A function's value for each pair, in the pairs' order."""
        values = np.empty(len(self.ids))
        for pairs, results in self.run(function, params):
            values[pairs] = results
            advance(len(pairs))
        return values


@functools.partial(jax.jit, static_argnums=(0, 1))
def _over_batch(function: PairFunction, mesh: Mesh | None, params: PyTree, pairs: PyTree) -> PyTree:
    return map_rows(function, mesh, params, pairs)


def over_batch(function: PairFunction, params: PyTree, pairs: PyTree) -> PyTree:
    """Maps the function over a batch. On a mesh, rows of padding may follow the results."""
    return _over_batch(function, current_mesh(), params, spread(pairs, current_mesh()))


def _padded(array: np.ndarray, batch: Batch) -> np.ndarray:
    padded = np.zeros((batch.rows, *array.shape[1:]), array.dtype)
    padded[: len(batch.pairs)] = array[batch.pairs]
    return padded


@functools.partial(jax.jit, static_argnums=0)
def _prepared(model: Model | None, pairs: tuple[Text, Text]) -> Any:
    return jax.vmap(model.prepare)(pairs) if model else pairs


@dataclasses.dataclass
class _LazyExamples(Sequence[Examples]):
    batches: Batches
    labels: np.ndarray
    weights: np.ndarray
    model: Model | None

    def __len__(self) -> int:
        return len(self.batches.plan)

    def __getitem__(self, index: Any) -> Any:
        batch = self.batches.plan[index]
        labels, weights = _padded(self.labels, batch), _padded(self.weights, batch)
        return Examples(_prepared(self.model, self.batches.texts(batch)), labels, weights)
