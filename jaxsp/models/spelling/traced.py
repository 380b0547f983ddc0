"""The sweeps of segmented words in JAX: for best alignments, and in place of the native library."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsp._runtime.forks import refuse_if_forked
from jaxsp.lattice.dispatch.backends import default_backend
from jaxsp.lattice.inference import log_partition
from jaxsp.lattice.paths import viterbi
from jaxsp.models.spelling.model import spelling_lattice
from jaxsp.models.spelling.segments import Segmented
from jaxsp.text.buckets import Batch, plan_batches

_TABLE_STEP = 256  # tables are padded to a multiple of this, to limit recompilation

Padded = tuple[Array, Array, tuple[Array, Array]]  # each side's segments, and their lengths


def _log_table(table: np.ndarray) -> Float[np.ndarray, "rows columns"]:
    with np.errstate(divide="ignore"):
        return np.log(np.pad(table, [(0, -size % _TABLE_STEP) for size in table.shape]), dtype="f")


def _batches(xs: Segmented, ys: Segmented, ids: np.ndarray) -> list[Batch]:
    refuse_if_forked()
    return plan_batches(xs.lengths[ids[:, 0]], ys.lengths[ids[:, 1]], default_backend().budget)


def _padded(xs: Segmented, ys: Segmented, ids: np.ndarray, batch: Batch) -> Any:
    """A short batch is filled up by repeating its pairs."""
    x, y = ids[np.resize(batch.pairs, batch.rows)].T
    left = xs.segments.take(xs.starts[x, None] + np.arange(batch.x_size + 1), axis=0, mode="clip")
    right = ys.segments.take(ys.starts[y, None] + np.arange(batch.y_size + 1), axis=0, mode="clip")
    return left, right, (xs.lengths[x].astype(np.int32), ys.lengths[y].astype(np.int32))


@functools.partial(jax.jit, static_argnums=0)
def _on_batch(function: Any, table: Array, pairs: Padded) -> Any:
    return jax.vmap(lambda *pair: function(spelling_lattice(table, *pair)))(*pairs)


@jax.jit
def _counts(table: Array, pairs: Padded, weights: Array) -> Array:
    return jax.vjp(lambda table: _on_batch(log_partition, table, pairs), table)[1](weights)[0]


def sweep(
    table: np.ndarray, xs: Segmented, ys: Segmented, ids: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's total. Given weights, also the sum of their weighted expected counts."""
    logs, found, counts = jnp.asarray(_log_table(table)), np.empty(len(ids)), np.zeros(table.shape)
    for batch in _batches(xs, ys, ids):
        pairs, size = _padded(xs, ys, ids, batch), len(batch.pairs)
        found[batch.pairs] = np.asarray(_on_batch(log_partition, logs, pairs))[:size]
        if weights is not None:
            of_batch = np.pad(weights[batch.pairs], (0, batch.rows - size)).astype(logs.dtype)
            counts += np.asarray(_counts(logs, pairs, of_batch))[: len(table), : table.shape[1]]
    return found, counts


def best_alignment(table: np.ndarray, x: Segmented, y: Segmented) -> Int[np.ndarray, "steps 2"]:
    """For one word on each side, the left and right segment of each edit."""
    ids = np.zeros((1, 2), int)
    (batch,) = _batches(x, y, ids)
    best = _on_batch(viterbi, _log_table(table), _padded(x, y, ids, batch._replace(rows=1)))
    script = jax.tree.map(lambda part: np.asarray(part)[0], best).script()
    return np.array(
        [
            (x.segments[i.stop, i.stop - i.start], y.segments[j.stop, j.stop - j.start])
            for _, i, j in script
        ]
    )
