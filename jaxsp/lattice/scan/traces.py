"""Searches for paths. Each is the backward sweep with a different rule for splitting flow."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsp.lattice import semirings
from jaxsp.lattice.alignment import Alignment
from jaxsp.lattice.checked import Checked
from jaxsp.lattice.scan.backward import Flows, sweep_back
from jaxsp.lattice.scan.diagonals import Index
from jaxsp.lattice.scan.forward import Forward
from jaxsp.lattice.scan.tasks import KernelTask, Task
from jaxsp.lattice.semirings import Split


class Trace(NamedTuple):
    """A path as the backward sweep finds it. At most one edit ends on each diagonal."""

    total: Float[Array, "..."]  # of the sweep that found it; NaN if that read a NaN weight
    edit: Int[Array, "diagonals ..."]  # its index plus one, or zero for none
    x_end: Int[Array, "diagonals ..."]
    start: Int[Array, "..."]


class _PathTask(Task):
    def results(self, lattice: Checked) -> list[jax.ShapeDtypeStruct]:
        shapes = (sum(lattice.shape),), (sum(lattice.shape),), ()
        total = jax.ShapeDtypeStruct((), lattice.initial.dtype)
        return [total, *(jax.ShapeDtypeStruct(shape, jnp.int32) for shape in shapes)]


@dataclasses.dataclass(frozen=True)
class BestPath(_PathTask):
    def scan(self, lattice: Checked, extras: Sequence[Array], chart_bytes: int) -> list[Array]:
        forward = Forward(lattice, semirings.MAX)
        return _follow(forward, lambda d, choice: semirings.split_to_best, chart_bytes)

    def for_kernel(self) -> KernelTask:
        return KernelTask("PATH", best=True)


@dataclasses.dataclass(frozen=True)
class RandomPath(_PathTask):
    """Its extra is uniform draws: for each diagonal, one for an edit and one for a state."""

    def scan(self, lattice: Checked, extras: Sequence[Array], chart_bytes: int) -> list[Array]:
        def split_at(d: Index, choice: int) -> Split:
            return functools.partial(semirings.split_at_random, draws[d, choice])

        (draws,) = extras
        lanes = jnp.broadcast_shapes(lattice.lengths.shape[1:], draws.shape[2:])
        lengths = jnp.broadcast_to(lattice.lengths, (2, *lanes))
        forward = Forward(dataclasses.replace(lattice, lengths=lengths), semirings.SUM)
        return _follow(forward, split_at, chart_bytes)

    def for_kernel(self) -> KernelTask:
        return KernelTask("PATH")


@dataclasses.dataclass(frozen=True)
class BestPaths(_PathTask):
    """The k best paths.

    The last axis of a value lists its k best scores. The last axis of a flow has an entry for each
    path: one plus the rank of the score that the path follows there, or zero if it does not pass.
    """

    k: int

    def results(self, lattice: Checked) -> list[jax.ShapeDtypeStruct]:
        return [one.update(shape=(self.k, *one.shape)) for one in super().results(lattice)]

    def scan(self, lattice: Checked, extras: Sequence[Array], chart_bytes: int) -> list[Array]:
        def split_at(d: Index, choice: int) -> Split:
            return functools.partial(self._split, isinstance(d, int))

        ranked = jax.tree.map(lambda array: array[..., None], lattice)
        initial = jnp.where(jnp.arange(self.k) == 0, ranked.initial, -np.inf)
        semiring = semirings.MAX._replace(sum=lambda terms: self._merge(terms)[0])
        forward = Forward(dataclasses.replace(ranked, initial=initial), semiring)
        totals, *paths = _follow(forward, split_at, chart_bytes)
        # A sort may put NaN last, and so lose it.
        best = Forward(lattice, semirings.MAX).run()[..., None]
        totals = jnp.where(jnp.isnan(best), np.nan, totals)
        return [jnp.moveaxis(array, -1, 0) for array in (totals, *paths)]

    def _merge(self, terms: Sequence[Array]) -> tuple[Array, Array]:
        shape = jnp.broadcast_shapes(*map(jnp.shape, terms), (self.k,))
        pooled = jnp.concat([jnp.broadcast_to(term, shape) for term in terms], axis=-1)
        return jax.lax.top_k(pooled, self.k)

    def _split(self, first: bool, terms: Sequence[Array], flow: Array) -> list[Array]:
        flow = flow * jnp.arange(1, self.k + 1) if first else flow
        rank = jnp.maximum(flow.astype(jnp.int32) - 1, 0)
        score, place = (jnp.take_along_axis(found, rank, axis=-1) for found in self._merge(terms))
        onward = jnp.where((flow > 0) & (score > -np.inf), place % self.k + 1, 0).astype(flow.dtype)
        return [jnp.where(place // self.k == index, onward, 0) for index in range(len(terms))]


@dataclasses.dataclass(frozen=True)
class _PathRecorder:
    """Records the edits of a flow that follows a single path."""

    forward: Forward

    def empty(self) -> Array:
        return jnp.zeros((self.forward.diagonals.count, 2, *self.forward.lanes), jnp.int32)

    def add_diagonal(self, tally: Array, flows: Flows, d: Index) -> tuple[Array, Array]:
        edit = sum(jnp.where(flow > 0, index + 1, 0) for index, flow in enumerate(flows.edits))
        i, _ = self.forward.diagonals.cells(d, len(self.forward.lanes))
        return tally, jnp.stack([jnp.max(edit, axis=0), jnp.where(edit > 0, i, 0).max(axis=0)])

    def add_block(self, tally: Array, kept: Array, diagonals: Array) -> Array:
        return tally.at[diagonals].set(kept.astype(tally.dtype), mode="drop")


def _follow(
    forward: Forward, split_at: Callable[[Index, int], Split], chart_bytes: int
) -> list[Array]:
    total, ends, tally = sweep_back(forward, split_at, _PathRecorder(forward), chart_bytes)
    start = jnp.where(ends.initial.max(axis=0) > 0, jnp.argmax(ends.initial, axis=0), -1)
    total = semirings.log_of_scaled(total) if forward.semiring is semirings.SUM else total
    return [
        jnp.broadcast_to(total, start.shape),
        tally[1:, 0],
        tally[1:, 1],
        start.astype(jnp.int32),
    ]


def alignment_of(path: Trace, score_of: Callable[[Array, Array, Array], Array]) -> Alignment:
    """Drops the diagonals where no edit ends. ``score_of(edits, ends, start)`` gives the score."""
    count = len(path.edit)
    steps = jnp.stack([path.edit - 1, path.x_end, jnp.arange(1, count + 1) - path.x_end], axis=1)
    places = jnp.where(path.edit > 0, jnp.cumsum(path.edit > 0) - 1, count)
    steps = jnp.full_like(steps, -1).at[places].set(steps, mode="drop").astype(jnp.int32)
    edits, ends = steps[:, 0], steps[:, 1:]
    # A NaN weight leaves no path, which would score -inf.
    score = jnp.where(path.total < np.inf, score_of(edits, ends, path.start), path.total)
    taken = (edits >= 0) & jnp.isfinite(score)
    return Alignment(
        score, jnp.where(taken, edits, -1), jnp.where(taken[:, None], ends, -1), path.start
    )
