"""Single paths through a lattice."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
from jaxsp.lattice.semirings import Split


class Alignment(NamedTuple):
    """A path, padded to n + m steps so that it can leave ``jit`` and ``vmap``.

    Attributes:
        score: The sum of its log-weights; -inf, with no steps, if the lattice has no path.
        edits: For each step, its index in ``Lattice.edits``, and then -1.
        ends: For each step, the cell (i, j) where it ends, and then -1.
        start: The state that it starts in; -1 if there is no path.
    """

    score: Float[Array, ""]
    edits: Int[Array, " steps"]
    ends: Int[Array, "steps 2"]
    start: Int[Array, ""]

    @classmethod
    def from_script(cls, script: Sequence[tuple[int, slice, slice]], start: int = 0) -> "Alignment":
        """Undoes `script`, for `log_probability`. With no lattice to say, the score is NaN."""
        steps = np.array([(edit, x.stop, y.stop) for edit, x, y in script], np.int32).reshape(-1, 3)
        return cls(
            jnp.array(np.nan), jnp.array(steps[:, 0]), jnp.array(steps[:, 1:]), jnp.array(start)
        )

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


def trace(
    search: Callable[[Checked, Any], Trace],
    lattice: Checked,
    extra: Any = None,
    count: tuple[int, ...] = (),
) -> Trace:
    """Runs ``search(lattice, extra)`` in lanes. It finds one path, or ``count`` of them."""

    def sweep(batch: Any, results: Any, on_cpu: bool) -> Trace:
        return in_lanes(search, *batch, on_cpu=on_cpu)

    steps, one = (jax.ShapeDtypeStruct(count + s, jnp.int32) for s in ((sum(lattice.shape),), ()))
    inputs = jax.lax.stop_gradient((lattice, extra))
    return Trace(*on_whole_batch(sweep, inputs, (steps, steps, one)))


def follow(forward: Forward, split_at: Callable[[Index, int], Split]) -> Trace:
    """Follows a flow that never divides."""

    def record(tally: Array, flows: Flows, d: Index) -> Array:
        edit = sum(jnp.where(flow > 0, index + 1, 0) for index, flow in enumerate(flows.edits))
        i, _ = forward.diagonals.cells(d, len(forward.lanes))
        found = jnp.stack([jnp.max(edit, axis=0), jnp.where(edit > 0, i, 0).max(axis=0)])
        return tally.at[d].set(found.astype(tally.dtype), mode="drop")

    empty = jnp.zeros((forward.diagonals.count, 2, *forward.lanes), jnp.int32)
    _, ends, tally = sweep_back(forward, split_at, record, empty)
    start = jnp.where(ends.initial.max(axis=0) > 0, jnp.argmax(ends.initial, axis=0), -1)
    return Trace(tally[1:, 0], tally[1:, 1], start.astype(jnp.int32))


def alignment_of(path: Trace, score_of: Callable[[Array, Array, Array], Array]) -> Alignment:
    """Closes up the diagonals on which no edit ends, and scores (edits, ends, start)."""
    order = jnp.argsort(path.edit == 0, stable=True)
    edits = path.edit[order] - 1
    ends = jnp.stack([path.x_end[order], order.astype(jnp.int32) + 1 - path.x_end[order]], axis=1)
    score = score_of(edits, ends, path.start)
    taken = (edits >= 0) & jnp.isfinite(score)
    return Alignment(
        score, jnp.where(taken, edits, -1), jnp.where(taken[:, None], ends, -1), path.start
    )
