"""An edit's weight along each diagonal of a sweep."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsp.lattice.checked import Checked
from jaxsp.lattice.edit import Edit
from jaxsp.lattice.scan.diagonals import Diagonals, Index
from jaxsp.lattice.semirings import Semiring, Value, select
from jaxsp.lattice.terms import Axis, Compare, OnX, OnY, Table, Term, map_arrays, table_index


class EditWeights:
    """Weights along a string are lifted into the semiring once, which keeps exp out of the loop."""

    def __init__(self, edit: Edit, lattice: Checked, semiring: Semiring) -> None:
        self.lattice, self.semiring = lattice, semiring
        self.diagonals = Diagonals.of(lattice)
        self.spans: dict[Axis, int | Array] = {"x": edit.x_span, "y": edit.y_span}
        self.terms = [map_arrays(self._prepare, term) for term in edit.weights]

    def window(self, term: Term, d: Index) -> Term:
        """One of `terms`, with its x and y arrays lined up with the slots of diagonal d."""

        def cut(value: Value, axis: Axis, weight: bool) -> Value:
            return jax.tree.map(lambda array: self.diagonals.window(array, axis, d), value)

        return map_arrays(cut, term)

    def apply(self, value: Value, d: Index) -> Value:
        """Multiplies values that arrive on diagonal d by the edit's weight there."""
        i, j = self.diagonals.cells(d, self.lattice.lengths.ndim - 1)
        factors, logs = [], []
        for term in (self.window(term, d) for term in self.terms):
            match term:
                case OnX(score) | OnY(score):
                    factors.append(score)
                case Compare(x_code, y_code, equal, unequal):
                    factors.append(select(x_code == y_code, equal, unequal))
                case Table():
                    cells = jnp.asarray(term.table).at[table_index(term)]
                    found = cells.get(mode="fill", fill_value=np.nan, wrap_negative_indices=False)
                    used = self._can_end_at(i, "x") & self._can_end_at(j, "y")
                    logs.append(jnp.where(used, found, 0))
        if self.lattice.band is not None:
            outside = jnp.array(-np.inf, self.lattice.initial.dtype)
            logs.append(jnp.where(self.lattice.in_band(i, j), 0, outside))
        if logs:
            factors.append(self.semiring.lift(functools.reduce(jnp.add, logs)))
        return functools.reduce(self.semiring.times, factors, value)

    def _prepare(self, array: Array, axis: Axis, weight: bool) -> Value:
        if not weight or axis == "table":
            return self.diagonals.lay_out(array, axis)
        positions = jnp.arange(len(array), dtype=jnp.int32).reshape(-1, *[1] * (array.ndim - 1))
        # Zero the padding, which may hold NaN. NaN times a zero flow would still be NaN.
        clean = jnp.where(self._can_end_at(positions, axis), array, 0)
        return self.semiring.lift(self.diagonals.lay_out(clean, axis))

    def _can_end_at(self, positions: Array, axis: Axis) -> Array:
        """Whether the edit can end at these positions of a string."""
        span = self.spans[axis]
        least = span if isinstance(span, int) else 1
        return (positions >= least) & (positions <= self.lattice.lengths[int(axis == "y")])
