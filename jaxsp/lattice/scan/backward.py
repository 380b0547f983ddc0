"""The backward sweep: one unit of flow runs from the last cell back to the first.

Wherever the forward sweep summed alternatives, the flow splits among them. Split in proportion, the
flow through an arc is its posterior probability; sent to the best, it traces the Viterbi path.
Flows lie between 0 and 1, so they need no exponents.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice.scan.diagonals import Index
from jaxsp.lattice.scan.forward import Forward, Frontier, Swept
from jaxsp.lattice.semirings import Split, Value, select

# An exported program may leave the batch's size open. Its chart is planned as if for this many.
_OPEN_SIZE = 256


class Flows(NamedTuple):
    """The flow through one step of the sweep, slot by slot."""

    edits: list[Array]  # ending on its diagonal
    transitions: list[list[Array]]  # for each edit and source, beginning on the diagonal before


class Ends(NamedTuple):
    """The flow that starts and that stops in each state."""

    initial: Float[Array, "states ..."]
    final: Float[Array, "states ..."]


class Recorder(Protocol):
    """Adds flows to a tally. Scatters are slow, so they run once for each block of diagonals."""

    def empty(self) -> Any: ...

    def add_diagonal(self, tally: Any, flows: Flows, d: Index) -> tuple[Any, Any]:
        """The new tally, and what to keep for the block."""

    def add_block(self, tally: Any, kept: Any, diagonals: Array) -> Any: ...


def sweep_back(
    forward: Forward, split_at: Callable[[Index, int], Split], recorder: Recorder, chart_bytes: int
) -> tuple[Value, Ends, Any]:
    """Sweeps forward and then back.

    Args:
        forward: The forward sweep.
        split_at: Gives the rule for splitting flow, from a diagonal and a choice: 0 among the
            edits that enter a state, and 1 among the states that an edit leaves.
        recorder: Tallies the flows.
        chart_bytes: A larger chart is recomputed block by block, from checkpoints.

    Returns:
        The forward sweep's result, the flow at both ends, and the tally.
    """
    blocks = _blocks(forward, chart_bytes)
    if len(blocks) == 1:
        frontier, chart = jax.lax.scan(forward.step, forward.begin(), blocks[0])
    else:
        frontier, checkpoints = jax.lax.scan(
            lambda frontier, block: (forward.advance(frontier, block), frontier),
            forward.begin(),
            blocks,
        )
    endings = forward.endings(frontier)
    stops = split_at(0, 0)(endings, jnp.ones(forward.lanes, forward.dtype))

    def with_stops(flow: Frontier, d: Index) -> Frontier:
        i, j = forward.diagonals.cells(d, len(forward.lanes))
        last = (i == forward.lattice.lengths[0]) & (j == forward.lattice.lengths[1])
        return flow._replace(states=select(last, stops, flow.states))

    def step(carry: Any, diagonal: tuple[Array, Swept]) -> tuple[Any, Any]:
        (flow, tally), (d, swept) = carry, diagonal
        flow, flows = _step(forward, split_at, with_stops(flow, d), swept, d)
        tally, kept = recorder.add_diagonal(tally, flows, d)
        return (flow, tally), kept

    def reverse(carry: Any, block: Array, chart: Swept) -> Any:
        (flow, tally), kept = jax.lax.scan(step, carry, (block, chart), reverse=True)
        return flow, recorder.add_block(tally, kept, block)

    def redo(carry: Any, checkpoint: tuple[Frontier, Array]) -> tuple[Any, None]:
        frontier, block = checkpoint
        return reverse(carry, block, jax.lax.scan(forward.step, frontier, block)[1]), None

    none = jnp.zeros(forward.shape, forward.dtype)
    flow = Frontier([none] * len(stops), [[none] * len(hops) for hops in forward.hops])
    carry = varying_like((flow, recorder.empty()), forward.lattice)
    if len(blocks) == 1:
        flow, tally = reverse(carry, blocks[0], chart)
    else:
        (flow, tally), _ = jax.lax.scan(redo, carry, (checkpoints, blocks), reverse=True)
    starts = jnp.stack(with_stops(flow, 0).states)[:, -forward.diagonals.first(0)]
    return forward.semiring.sum(endings), Ends(starts, jnp.stack(stops)), tally


def _blocks(forward: Forward, most_bytes: int) -> Array:
    """The diagonals after the first, one block to a row. Spare ones at the end change nothing."""
    steps = max(forward.diagonals.count - 1, 1)
    arrays = (len(forward.hops) + forward.lattice.states) * len(jax.tree.leaves(forward.zero))
    cells = math.prod(size if isinstance(size, int) else _OPEN_SIZE for size in forward.shape)
    chart_bytes = steps * arrays * cells * forward.dtype.itemsize
    size = steps if chart_bytes <= most_bytes else math.isqrt(steps)
    return 1 + jnp.arange(math.ceil(steps / size) * size, dtype=jnp.int32).reshape(-1, size)


def _step(
    forward: Forward,
    split_at: Callable[[Index, int], Split],
    flow: Frontier,
    swept: Swept,
    d: Index,
) -> tuple[Frontier, Flows]:
    """`Forward.step` in reverse: takes the flow into its new frontier back to its old one."""
    lattice = forward.lattice

    def split(terms: list[Value], flow: Array, choice: int) -> list[Array]:
        return split_at(d, choice)(terms, flow) if len(terms) > 1 else [flow] * len(terms)

    ending: dict[int, Array] = {}
    for state, state_flow in enumerate(flow.states):
        entering = lattice.entering(state)
        shares = split([swept.arrivals[index] for index in entering], state_flow, 0)
        ending.update(zip(entering, shares, strict=True))

    states = [jnp.zeros(forward.shape, forward.dtype)] * lattice.states
    registers, transitions = [], []
    for index, edit in enumerate(lattice.edits):
        held, onward = [], ending[index]
        for number, hop in reversed(list(enumerate(forward.hops[index]))):
            last = number == len(forward.hops[index]) - 1
            carried = onward if last else flow.registers[index][number]
            if last and hop.marks is not None:
                carried += flow.registers[index][number]
            carried = forward.diagonals.retreat(carried, hop.axis, d)
            takes = forward.takes_new_value(hop, d)
            held.append(jnp.where(takes, 0, carried) + (0 if last else onward))
            onward = jnp.where(takes, carried, 0)
        registers.append(held[::-1])
        transitions.append(split(forward.departures(swept.earlier_states, index), onward, 1))
        for source, share in zip(lattice.sources(edit), transitions[-1], strict=True):
            states[source] = states[source] + share
    return Frontier(states, registers), Flows([ending[e] for e in sorted(ending)], transitions)
