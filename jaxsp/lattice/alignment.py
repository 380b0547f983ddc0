"""Single paths through a lattice."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


def require_one(score: Array, paths: str) -> None:
    """Raises ValueError if the score is that of a batch of paths."""
    if np.ndim(score):
        raise ValueError(f"This is a batch of {paths}; pick one with jax.tree.map first.")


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
        """Undoes `script`, for `log_probability`. The score is unknown, so it is NaN."""
        steps = np.array([(edit, x.stop, y.stop) for edit, x, y in script], np.int32).reshape(-1, 3)
        return cls(
            jnp.array(np.nan), jnp.array(steps[:, 0]), jnp.array(steps[:, 1:]), jnp.array(start)
        )

    def script(self) -> list[tuple[int, slice, slice]]:
        """The edit script: each step's edit, and the slices of x and of y that it consumes."""
        require_one(self.score, "alignments")
        steps, (i, j) = [], (0, 0)
        for edit, end in zip(self.edits.tolist(), self.ends.tolist(), strict=True):
            if edit >= 0:
                steps.append((edit, slice(i, end[0]), slice(j, end[1])))
                i, j = end
        return steps
