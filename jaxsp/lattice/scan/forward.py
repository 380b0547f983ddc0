"""The forward sweep, in any semiring.

Every array of the lattice has trailing batch axes. A lane is one index into them, and holds a pair.

A value moves from where an edit begins to where it ends in hops of one cell. Each hop has a
register, which is a buffer of one diagonal. A span of k symbols is k hops. A span between marks is
one hop, which takes a new value at a mark and otherwise keeps the value that it holds. So a word
edit needs neither the chart nor a gather.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice.checked import Checked
from jaxsp.lattice.edit import Edit
from jaxsp.lattice.scan.diagonals import Diagonals, Index
from jaxsp.lattice.scan.weights import EditWeights
from jaxsp.lattice.semirings import Semiring, Value, select
from jaxsp.lattice.terms import Axis


class Hop(NamedTuple):
    axis: Axis
    marks: Bool[Array, "..."] | None


class Frontier(NamedTuple):
    """The values that the sweep carries from one diagonal to the next."""

    states: list[Value]  # a lane keeps these once it has reached its last cell
    registers: list[list[Value]]  # for each edit and hop


class Swept(NamedTuple):
    """The values of one step that the backward sweep reads."""

    earlier_states: list[Value]
    arrivals: list[Value]  # for each edit


class Forward:
    """The steps of the forward sweep over one lattice, or over one lattice in each lane."""

    def __init__(self, lattice: Checked, semiring: Semiring) -> None:
        self.lattice, self.semiring = lattice, semiring
        self.diagonals = Diagonals.of(lattice)
        self.dtype = lattice.initial.dtype
        rank = lattice.lengths.ndim - 1
        shapes = [leaf.shape[leaf.ndim - rank :] for leaf in jax.tree.leaves(lattice)]
        self.lanes = jnp.broadcast_shapes(*shapes)
        self.shape = (self.diagonals.width, *self.lanes)
        self.hops = [self._hops(edit) for edit in lattice.edits]
        self.weights = [EditWeights(edit, lattice, semiring) for edit in lattice.edits]
        self.zero = semiring.lift(jnp.array(-np.inf, self.dtype))
        self.transitions = [
            [semiring.lift(lattice.transitions[source, index]) for source in lattice.sources(edit)]
            for index, edit in enumerate(lattice.edits)
        ]

    def run(self) -> Value:
        """The semiring's sum over all alignments. No diagonal is kept."""
        later = jnp.arange(1, self.diagonals.count, dtype=jnp.int32)
        return self.semiring.sum(self.endings(self.advance(self.begin(), later)))

    def begin(self) -> Frontier:
        """The frontier at diagonal 0."""
        i, _ = self.diagonals.cells(0, len(self.lanes))
        states = [select(i == 0, self.semiring.lift(w), self.zero) for w in self.lattice.initial]
        registers = [[self.zero] * len(hops) for hops in self.hops]
        return varying_like(self._broadcast(Frontier(states, registers)), self.lattice)

    def advance(self, frontier: Frontier, diagonals: Int[Array, " steps"]) -> Frontier:
        """Steps over these diagonals, and keeps only the last frontier."""
        return jax.lax.scan(lambda f, d: (self.step(f, d)[0], None), frontier, diagonals)[0]

    def step(self, frontier: Frontier, d: Index) -> tuple[Frontier, Swept]:
        """Moves the frontier from diagonal d - 1 to diagonal d."""
        registers, arrivals = [], []
        for index, (hops, held) in enumerate(zip(self.hops, frontier.registers, strict=True)):
            incoming = [self.semiring.sum(self.departures(frontier.states, index)), *held[:-1]]
            registers.append(list(map(functools.partial(self._hop, d), hops, incoming, held)))
            arrivals.append(self.weights[index].apply(registers[-1][-1], d))
        states = []
        for state in range(self.lattice.states):
            entering = [arrivals[index] for index in self.lattice.entering(state)] or [self.zero]
            states.append(self.semiring.sum(entering) if len(entering) > 1 else entering[0])
        unfinished = d <= self.lattice.lengths[0] + self.lattice.lengths[1]
        states = select(unfinished, states, frontier.states)
        return self._broadcast(Frontier(states, registers)), Swept(frontier.states, arrivals)

    def departures(self, states: list[Value], index: int) -> list[Value]:
        """The value of starting an edit from each of its sources."""
        sources = self.lattice.sources(self.lattice.edits[index])
        return [
            self.semiring.times(states[source], transition)
            for source, transition in zip(sources, self.transitions[index], strict=True)
        ]

    def endings(self, frontier: Frontier) -> list[Value]:
        """The value of stopping in each state."""
        x_length, y_length = self.lattice.lengths
        slot = x_length - self.diagonals.first(x_length + y_length)
        index = jnp.broadcast_to(slot, (1, *self.lanes))
        ends = jax.tree.map(
            lambda array: jnp.take_along_axis(array, index, 0, mode="clip")[0], frontier.states
        )
        held = (slot >= 0) & (slot < self.diagonals.width)
        return [
            self.semiring.times(select(held, end, self.zero), self.semiring.lift(final))
            for end, final in zip(ends, self.lattice.final, strict=True)
        ]

    def takes_new_value(self, hop: Hop, d: Index) -> Array | bool:
        """Where a hop onto diagonal d takes the incoming value, and not its register's."""
        return True if hop.marks is None else self.diagonals.window(hop.marks, hop.axis, d - 1)

    def _hop(self, d: Index, hop: Hop, incoming: Value, held: Value) -> Value:
        value = incoming
        if hop.marks is not None:
            value = select(self.takes_new_value(hop, d), incoming, held)
        return jax.tree.map(
            lambda array, fill: self.diagonals.advance(array, hop.axis, d, fill), value, self.zero
        )

    def _hops(self, edit: Edit) -> list[Hop]:
        def along(axis: Axis, span: int | Array) -> list[Hop]:
            if isinstance(span, int):
                return [Hop(axis, None)] * span
            return [Hop(axis, self.diagonals.lay_out(span, axis))]

        return along("x", edit.x_span) + along("y", edit.y_span)

    def _broadcast(self, frontier: Frontier) -> Frontier:
        return jax.tree.map(lambda array: jnp.broadcast_to(array, self.shape), frontier)
