"""The log-partition function and the best score, with their derivatives.

The first derivative is the backward sweep's counts, and the second is the `Curvature` task.
"""

import dataclasses
import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from jaxsp.lattice.checked import Checked, log_weights
from jaxsp.lattice.dispatch.batching import sweep
from jaxsp.lattice.dispatch.devices import on_its_mesh
from jaxsp.lattice.scan.tasks import Curvature, Flags, Totals, replacing
from jaxsp.lattice.terms import Table, Term

# One cell's gather and scatter take about as long as clearing and summing this many table entries.
TABLE_ENTRIES_PER_CELL = 4


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(best: bool, lattice: Checked) -> Array:
    return sweep(Totals(best), lattice)[0]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value_and_counts(task: Totals, lattice: Checked) -> list[Array]:
    return sweep(task, lattice)


def inner_product(counts: list[Array], weights: list[Array]) -> Float[Array, ""]:
    """Counts times weights, where an unused weight adds nothing even if it is -inf or NaN."""
    products = [
        jnp.sum(count * jnp.where(count == 0, 0, weight))
        for count, weight in zip(counts, weights, strict=True)
    ]
    return functools.reduce(jnp.add, products)


def at_least_zero(value: Array) -> Array:
    """Clears the rounding error from a value that cannot be negative, and keeps its gradient."""
    return value - jax.lax.stop_gradient(jnp.minimum(value, 0))


def _changes(tangents: Any) -> tuple[Flags, list[Array]]:
    """Which log-weights change, and by how much."""
    changes = log_weights(tangents)
    flags = tuple(not isinstance(change, SymbolicZero) for change in changes)
    return flags, list(itertools.compress(changes, flags))


def _cells_of(term: Table) -> Float[Array, "n+1 m+1"]:
    cells = jnp.asarray(term.table).at[jnp.ix_(term.x_code, term.y_code)]
    return cells.get(mode="fill", fill_value=np.nan, wrap_negative_indices=False)


def _with_large_tables_gathered(lattice: Checked, wanted: Flags, *weights: Array) -> Checked:
    """Replaces each large table by the dense array of the entries that the pair reads.

    A sweep returns a whole table of counts for each pair. This way, the transpose of the gather
    adds up a batch's counts in one table.
    """
    lattice, cells = replacing(lattice, wanted, weights), math.prod(n + 1 for n in lattice.shape)

    def gathered(term: Term) -> Term:
        if not isinstance(term, Table) or not any(term.table is table for table in weights):
            return term
        if np.size(term.table) <= TABLE_ENTRIES_PER_CELL * cells:
            return term
        return Table.dense(on_its_mesh(_cells_of, inferred=True)(term))

    edits = (dataclasses.replace(e, weights=tuple(map(gathered, e.weights))) for e in lattice.edits)
    return dataclasses.replace(lattice, edits=tuple(edits))


@functools.partial(_value.defjvp, symbolic_zeros=True)
def _value_jvp(best: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (lattice,), (wanted, changes) = primals, _changes(tangents)
    if not changes:
        value = _value(best, lattice)
        return value, jnp.zeros_like(value)
    gather = functools.partial(_with_large_tables_gathered, lattice, wanted)
    weights = list(itertools.compress(log_weights(lattice), wanted))
    lattice, moved = jax.jvp(gather, weights, changes)
    value, *counts = _value_and_counts(Totals(best, wanted), lattice)
    # A total of NaN or +inf, or lengths that do not fit, must show in the gradient too.
    spoilt = jnp.where(lattice.lengths_fit() & (value < np.inf), 0, np.nan).astype(value.dtype)
    counts = [count + spoilt for count in counts]
    return value, inner_product(counts, list(itertools.compress(log_weights(moved), wanted)))


@functools.partial(_value_and_counts.defjvp, symbolic_zeros=True)
def _value_and_counts_jvp(task: Totals, primals: Any, tangents: Any) -> Any:
    (lattice,), (given, changes) = primals, _changes(tangents)
    value, *counts = _value_and_counts(task, lattice)
    if given == task.wanted:
        slope = inner_product(counts, changes)
    else:
        slope = _value_jvp(task.best, primals, tangents)[1]
    if task.best or not changes:  # the best path's counts are piecewise constant
        return [value, *counts], [slope, *map(jnp.zeros_like, counts)]
    return [value, *counts], [slope, *sweep(Curvature(given, task.wanted), lattice, *changes)]


@functools.partial(jax.jit, static_argnames="best")
@on_its_mesh
def total(lattice: Checked, *, best: bool = False) -> Float[Array, ""]:
    """The log of the sum over alignments, or the best alignment's score."""
    return _value(best, lattice) + jnp.where(lattice.lengths_fit(), 0, jnp.nan)
