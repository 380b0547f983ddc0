"""Expected counts: the flow through each log-weight, which is the gradient of the sweep."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsp.lattice.scan.backward import Flows, sweep_back
from jaxsp.lattice.scan.diagonals import Index
from jaxsp.lattice.scan.forward import Forward
from jaxsp.lattice.semirings import Split, Value
from jaxsp.lattice.terms import Axis, Compare, OnY, Table, Term, table_index, weight_arrays


class _Tally(NamedTuple):
    by_term: list[list[Array]]  # for each array of weights, laid out as the sweep reads it
    by_source: list[list[Array]]  # for each edit


def total_and_counts(forward: Forward, split: Split, chart_bytes: int) -> tuple[Value, list[Array]]:
    """The sweep's result, and in each lane a count for every entry of `log_weights`."""
    lattice, counter = forward.lattice, _Counter(forward)
    total, ends, tally = sweep_back(forward, lambda d, choice: split, counter, chart_bytes)
    counts = [
        forward.diagonals.restore(count, _weight_axis(term))
        for (_, term), term_counts in zip(counter.terms, tally.by_term, strict=True)
        for count in term_counts
    ]
    columns, none = [], jnp.zeros(forward.lanes, forward.dtype)
    for edit, edit_counts in zip(lattice.edits, tally.by_source, strict=True):
        by_state = dict(zip(lattice.sources(edit), edit_counts, strict=True))
        columns.append(jnp.stack([by_state.get(state, none) for state in range(lattice.states)]))
    return total, [*counts, jnp.stack(columns, axis=1), *ends]


def _weight_axis(term: Term) -> Axis:
    return "table" if isinstance(term, Table) else "y" if isinstance(term, OnY) else "x"


class _Counter:
    def __init__(self, forward: Forward) -> None:
        self.forward = forward
        edits = enumerate(forward.weights)
        self.terms = [(index, term) for index, edit in edits for term in edit.terms]

    def empty(self) -> _Tally:
        lattice, lanes, dtype = self.forward.lattice, self.forward.lanes, self.forward.dtype

        def blank(weights: Value) -> Array:
            array = jax.tree.leaves(weights)[0]
            return jnp.zeros(array.shape[: array.ndim - len(lanes)] + lanes, dtype)

        return _Tally(
            [[blank(weights) for weights in weight_arrays(term)] for _, term in self.terms],
            [[jnp.zeros(lanes, dtype) for _ in lattice.sources(edit)] for edit in lattice.edits],
        )

    def add_diagonal(self, tally: _Tally, flows: Flows, d: Index) -> tuple[_Tally, dict]:
        by_term = [
            self._credit(self.forward.weights[index].window(term, d), counts, flows.edits[index], d)
            for (index, term), counts in zip(self.terms, tally.by_term, strict=True)
        ]
        by_source = jax.tree.map(lambda a, b: a + b.sum(0), tally.by_source, flows.transitions)
        kept = {index: flows.edits[index] for index, term in self.terms if isinstance(term, Table)}
        return _Tally(by_term, by_source), kept

    def add_block(self, tally: _Tally, kept: dict[int, Array], diagonals: Array) -> _Tally:
        def codes(index: int, term: Table, d: Array) -> tuple[Array, Array]:
            window: Any = self.forward.weights[index].window(term, d)
            return window.x_code, window.y_code

        by_term = list(tally.by_term)
        for number, (index, term) in enumerate(self.terms):
            if isinstance(term, Table):
                (counts,) = by_term[number]
                stacked = *jax.vmap(functools.partial(codes, index, term))(diagonals), kept[index]
                x_codes, y_codes, flows = (jax.lax.collapse(array, 0, 2) for array in stacked)
                cells = counts.at[table_index(Table(x_codes, y_codes, counts))]
                by_term[number] = [cells.add(flows, mode="drop", wrap_negative_indices=False)]
        return tally._replace(by_term=by_term)

    def _credit(self, term: Term, counts: list[Array], flow: Array, d: Index) -> list[Array]:
        """Adds the flow through one diagonal to the counts of the weights along a string."""
        if isinstance(term, Table):
            return counts
        parts = [flow]
        if isinstance(term, Compare):
            equal = term.x_code == term.y_code
            parts = [jnp.where(equal, flow, 0), jnp.where(equal, 0, flow)]
        return [
            self.forward.diagonals.add_to_window(count, _weight_axis(term), d, part)
            for count, part in zip(counts, parts, strict=True)
        ]
