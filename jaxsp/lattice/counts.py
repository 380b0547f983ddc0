"""Expected counts: the flow through each log-weight, which is the gradient of the sweep."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsp.lattice.backward import Flows, sweep_back
from jaxsp.lattice.diagonals import Index
from jaxsp.lattice.forward import Forward
from jaxsp.lattice.semirings import Split, Value
from jaxsp.lattice.terms import Axis, Compare, OnX, OnY, Table, Term, table_index, weight_arrays


def total_and_counts(forward: Forward, split: Split) -> tuple[Value, list[Array]]:
    """The sweep's result, and in each lane a count for every entry of `log_weights`."""
    lattice, lanes = forward.lattice, forward.lanes
    terms = [(index, term) for index, edit in enumerate(forward.weights) for term in edit.terms]

    def blank(weights: Value) -> Array:
        array = jax.tree.leaves(weights)[0]
        return jnp.zeros(array.shape[: array.ndim - len(lanes)] + lanes, forward.dtype)

    def record(tally: Any, flows: Flows, d: Index) -> Any:
        by_term = [
            _credit(forward, forward.weights[index].window(term, d), counts, flows.edits[index], d)
            for (index, term), counts in zip(terms, tally[0], strict=True)
        ]
        return by_term, jax.tree.map(
            lambda a, b: a + b.sum(0, keepdims=True), tally[1], flows.transitions
        )

    slots = jnp.zeros((1, *lanes), forward.dtype)
    empty = (
        [[blank(weights) for weights in weight_arrays(term)] for _, term in terms],
        [[slots for _ in lattice.sources(edit)] for edit in lattice.edits],
    )
    total, ends, (by_term, by_source) = sweep_back(forward, lambda d, choice: split, record, empty)

    counts = [
        forward.diagonals.restore(count, _weight_axis(term))
        for (_, term), term_counts in zip(terms, by_term, strict=True)
        for count in term_counts
    ]
    columns = []
    for edit, edit_counts in zip(lattice.edits, by_source, strict=True):
        by_state = dict(zip(lattice.sources(edit), edit_counts, strict=True))
        columns.append(jnp.stack([by_state.get(s, slots).sum(0) for s in range(lattice.states)]))
    return total, [*counts, jnp.stack(columns, axis=1), *ends]


def _weight_axis(term: Term) -> Axis:
    return "table" if isinstance(term, Table) else "y" if isinstance(term, OnY) else "x"


def _credit(
    forward: Forward, term: Term, counts: list[Array], flow: Array, d: Index
) -> list[Array]:
    """Adds the flow through one diagonal to the counts of the weights that it read."""
    match term:
        case OnX() | OnY():
            parts = [flow]
        case Compare(x_code, y_code):
            parts = [jnp.where(x_code == y_code, flow, 0), jnp.where(x_code == y_code, 0, flow)]
        case Table(x_code, y_code):
            cells = counts[0].at[table_index(Table(x_code, y_code, counts[0]))]
            return [cells.add(flow, mode="drop", wrap_negative_indices=False)]
    return [
        forward.diagonals.add_to_window(count, _weight_axis(term), d, part)
        for count, part in zip(counts, parts, strict=True)
    ]
