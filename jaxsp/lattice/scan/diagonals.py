"""The geometry of a sweep: which cell each slot of each anti-diagonal holds.

Diagonal d holds the cells with i + j = d, and slot k of it is the cell with i = first(d) + k. No
cell depends on another of its diagonal. Arrays have the slot axis first and any lanes after it.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxsp.lattice.checked import Checked
from jaxsp.lattice.terms import Axis

Index = Int[Array, ""] | int


@dataclasses.dataclass(frozen=True)
class Diagonals:
    """Slots run along the shorter string, or across the band if that is narrower."""

    n: int
    m: int
    radius: int | None  # the largest |i - j| held, if slots run across a band

    @classmethod
    def of(cls, lattice: Checked) -> "Diagonals":
        n, m = lattice.shape
        if lattice.band is None or lattice.slanted:  # a slanted band differs between lanes
            return cls(n, m, None)
        # An edit moves along x and then along y, so it may leave the band on its way.
        radius = lattice.band + max(int(edit.x_span) for edit in lattice.edits)
        return cls(n, m, radius if radius < min(n, m) else None)

    @property
    def count(self) -> int:
        return self.n + self.m + 1

    @property
    def width(self) -> int:
        return (min(self.n, self.m) if self.radius is None else self.radius) + 1

    def first(self, d: Index) -> Index:
        if self.radius is not None:
            return (d - self.radius + 1) // 2
        return 0 if self.n <= self.m else d - self.m

    def cells(self, d: Index, lane_axes: int) -> tuple[Array, Array]:
        """The positions i and j of each slot."""
        i = self.first(d) + jnp.arange(self.width, dtype=jnp.int32).reshape(-1, *[1] * lane_axes)
        return i, d - i

    def lay_out(self, array: Array, axis: Axis) -> Array:
        """Pads an array along a string, reversing y, so that every window is a plain slice."""
        array = array[::-1] if axis == "y" else array
        return jnp.pad(array, [(self._margin(axis),) * 2] + [(0, 0)] * (array.ndim - 1))

    def restore(self, array: Array, axis: Axis) -> Array:
        """Undoes `lay_out`."""
        array = array[self._margin(axis) : len(array) - self._margin(axis)]
        return array[::-1] if axis == "y" else array

    def window(self, array: Array, axis: Axis, d: Index) -> Array:
        """The entries of a laid-out array for the slots of diagonal d."""
        if not self._margin(axis):
            return array
        return jax.lax.dynamic_slice_in_dim(array, self._start(axis, d), self.width)

    def add_to_window(self, array: Array, axis: Axis, d: Index, values: Array) -> Array:
        total = self.window(array, axis, d) + values
        if not self._margin(axis):
            return total
        return jax.lax.dynamic_update_slice_in_dim(array, total, self._start(axis, d), 0)

    def advance(self, values: Array, axis: Axis, d: Index, fill: Any) -> Array:
        """Moves values one cell along an axis, from diagonal d - 1 to diagonal d."""
        return _shift(values, self._drift(d) - (axis == "x"), fill)

    def retreat(self, values: Array, axis: Axis, d: Index) -> Array:
        """The transpose of `advance`: from diagonal d to diagonal d - 1."""
        return _shift(values, (axis == "x") - self._drift(d), 0)

    def _drift(self, d: Index) -> Index:
        return int(self.n > self.m) if self.radius is None else self.first(d) - self.first(d - 1)

    def _margin(self, axis: Axis) -> int:
        """The padding at each end. An array that every diagonal reads whole needs none."""
        stationary = self.radius is None and (axis == "x") == (self.n <= self.m)
        return 0 if stationary or axis == "table" else self.width

    def _start(self, axis: Axis, d: Index) -> Index:
        return self.width + self.first(d) + (0 if axis == "x" else self.m - d)


def _shift(values: Array, by: Index, fill: Any) -> Array:
    """``values[k + by]`` for each slot k, where ``by`` is -1, 0 or 1."""
    fill = jnp.asarray(fill, values.dtype)
    lanes = [(0, 0, 0)] * (values.ndim - 1)
    if isinstance(by, int):
        return jax.lax.pad(values, fill, [(-by, by, 0), *lanes]) if by else values
    padded = jax.lax.pad(values, fill, [(1, 1, 0), *lanes])
    return jax.lax.dynamic_slice_in_dim(padded, by + 1, len(values))
