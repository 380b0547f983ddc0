"""Single paths through a lattice."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsp.lattice.backward import Flows, sweep_back
from jaxsp.lattice.batching import on_whole_batch
from jaxsp.lattice.checked import Checked
from jaxsp.lattice.diagonals import Index
from jaxsp.lattice.forward import Forward
from jaxsp.lattice.lanes import in_lanes
from jaxsp.lattice.semirings import Semiring, Split


class Alignment(NamedTuple):
    """A path, padded to n + m steps so that it can leave ``jit`` and ``vmap``.

    Attributes:
        score: The sum of its log-weights; -inf, with no steps, if the lattice has no path.
        edits: For each step, its index in ``Lattice.edits``, and then -1.
        ends: For each step, the cell (i, j) where it ends, and then -1.
        start: The state that it starts in.
    """

    score: Float[Array, ""]
    edits: Int[Array, " steps"]
    ends: Int[Array, "steps 2"]
    start: Int[Array, ""]

    def script(self) -> list[tuple[int, slice, slice]]:
        """The edit script: each step's edit, and the slices of x and of y that it consumes."""
        if np.ndim(self.score):
            raise ValueError("This is a batch of alignments; pick one with jax.tree.map first.")
        steps, (i, j) = [], (0, 0)
        for edit, end in zip(self.edits.tolist(), self.ends.tolist(), strict=True):
            if edit >= 0:
                steps.append((edit, slice(i, end[0]), slice(j, end[1])))
                i, j = end
        return steps


class Trace(NamedTuple):
    """A path as the backward sweep finds it. At most one edit ends on each diagonal."""

    edit: Int[Array, "diagonals ..."]  # its index plus one, or zero for none
    x_end: Int[Array, "diagonals ..."]
    start: Int[Array, "..."]


def trace(lattice: Checked, semiring: Semiring, split_at: Callable[[Index, int], Split]) -> Trace:
    """Follows a flow that never divides."""

    def sweep(batch: Checked, results: Trace, on_cpu: bool) -> Trace:
        return in_lanes(lambda lanes: _follow(Forward(lanes, semiring), split_at), batch, on_cpu)

    steps = jax.ShapeDtypeStruct((sum(lattice.shape),), jnp.int32)
    shapes = Trace(steps, steps, jax.ShapeDtypeStruct((), jnp.int32))  # type: ignore[arg-type]
    return on_whole_batch(sweep, jax.lax.stop_gradient(lattice), shapes)


def _follow(forward: Forward, split_at: Callable[[Index, int], Split]) -> Trace:
    def record(tally: Array, flows: Flows, d: Index) -> Array:
        edit = sum(jnp.where(flow > 0, index + 1, 0) for index, flow in enumerate(flows.edits))
        i, _ = forward.diagonals.cells(d, len(forward.lanes))
        found = jnp.stack([jnp.max(edit, axis=0), jnp.where(edit > 0, i, 0).max(axis=0)])
        return tally.at[d].set(found.astype(tally.dtype), mode="drop")

    empty = jnp.zeros((forward.diagonals.count, 2, *forward.lanes), jnp.int32)
    _, ends, tally = sweep_back(forward, split_at, record, empty)
    return Trace(tally[1:, 0], tally[1:, 1], jnp.argmax(ends.initial, axis=0).astype(jnp.int32))


def alignment_of(path: Trace, score: Float[Array, ""]) -> Alignment:
    """Closes up the diagonals on which no edit ends."""
    taken = (path.edit > 0) & jnp.isfinite(score)
    order = jnp.argsort(~taken, stable=True)
    ends = jnp.stack([path.x_end, jnp.arange(1, len(taken) + 1) - path.x_end], axis=1)
    return Alignment(
        score,
        jnp.where(taken, path.edit - 1, -1)[order],
        jnp.where(taken[:, None], ends, -1)[order],
        path.start,
    )
