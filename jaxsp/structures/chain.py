"""A linear chain of tags, and its forward and backward sweeps.

A lattice unrolls its states into code. Here they are an axis, so more take no longer to compile.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice import semirings
from jaxsp.lattice.dispatch.devices import on_its_mesh
from jaxsp.lattice.semirings import MAX, SUM, Semiring, Value, select, sum_first_axis
from jaxsp.lattice.totals import inner_product


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Chain:
    """Log-weights for every tagging of one sequence: a linear-chain CRF, or an HMM.

    A tagging scores the sum of its emissions and transitions. Add the weights for starting and
    stopping to the first and last emissions.

    Attributes:
        emissions: The log-weight of each tag at each position.
        transitions: That of going from each tag (the row) to each tag. With a leading axis, entry k
            leads from position k to position k + 1.
        length: The true length. Entries past it are ignored. None means all.

    >>> import jax.numpy as jnp, jaxsp
    >>> chain = jaxsp.Chain(jnp.array([[0, 2.0], [1, 0], [0, 2]]), jnp.eye(2))
    >>> jaxsp.viterbi(chain).tags.tolist()
    [1, 1, 1]
    """

    emissions: Float[Array, "n states"]
    transitions: Float[Array, "states states"] | Float[Array, "n-1 states states"]
    length: Int[ArrayLike, ""] | None = None


def check_chain(chain: Chain) -> Chain:
    """With its length filled in and one dtype, or ValueError with the cause."""
    emissions, transitions = jnp.asarray(chain.emissions), jnp.asarray(chain.transitions)
    if emissions.ndim != 2 or not emissions.size:
        raise ValueError(
            f"A chain needs emissions[n, states], neither of them 0, not {emissions.shape}. "
            "Use jax.vmap for a batch."
        )
    n, states = emissions.shape
    if transitions.shape not in (shapes := [(states, states), (n - 1, states, states)]):
        raise ValueError(
            f"transitions should have shape {shapes[0]} or {shapes[1]}, not {transitions.shape}."
        )
    given = n if chain.length is None else chain.length
    length = jnp.asarray(given)
    if length.ndim or jnp.issubdtype(length.dtype, jnp.inexact):
        raise ValueError(f"length should be one integer, not {length.dtype}{list(length.shape)}.")
    if not isinstance(given, jax.core.Tracer) and not 0 <= int(given) <= n:  # type: ignore[arg-type]
        raise ValueError(f"length {given} does not fit a chain of {n} positions.")
    dtype = jnp.promote_types(jnp.result_type(float, emissions, transitions), jnp.float32)
    return Chain(emissions.astype(dtype), transitions.astype(dtype), length.astype(jnp.int32))


def inside(chain: Chain) -> Bool[Array, " n"]:
    return jnp.arange(len(chain.emissions)) < jnp.asarray(chain.length)


def or_nan(chain: Chain, value: Array) -> Array:
    """NaN if a traced length does not fit."""
    length = jnp.asarray(chain.length)
    return value + jnp.where((length >= 0) & (length <= len(chain.emissions)), 0, jnp.nan)


def without_padding(chain: Chain) -> Chain:
    """Padding may hold anything, and NaN times a zero flow is still NaN."""
    emissions, transitions = (
        jnp.where(inside(chain)[:, None], chain.emissions, 0),
        chain.transitions,
    )
    if transitions.ndim == 3:
        transitions = jnp.where(inside(chain)[1:, None, None], transitions, 0)
    return Chain(emissions, transitions, chain.length)


class ChainSweep:
    def __init__(self, chain: Chain, semiring: Semiring) -> None:
        self.chain, self.semiring = without_padding(chain), semiring
        self.fixed = chain.transitions.ndim == 2
        self.emissions = semiring.lift(self.chain.emissions)
        self.transitions = semiring.lift(self.chain.transitions)

    def along(self, step: Any, carry: Any, entries: Any, reverse: bool = False) -> Any:
        """Scans ``step(carry, is_inside, transitions, entry)`` over the positions after 0."""

        def take(carry: Any, position: Any) -> Any:
            is_inside, own, entry = position
            return step(carry, is_inside, self.transitions if self.fixed else own, entry)

        positions = inside(self.chain)[1:], None if self.fixed else self.transitions, entries
        return jax.lax.scan(
            take, varying_like(carry, (self.chain, carry)), positions, reverse=reverse
        )

    def arcs(self, states: Value, transitions: Value) -> Value:
        """The value of each move [from, to]."""
        return self.semiring.times(jax.tree.map(lambda a: a[:, None], states), transitions)

    def forward(self) -> tuple[Value, tuple[Value, Value]]:
        """The last position's states; and for each later position, the states before it and the
        sums of the arcs into it.
        """

        def step(states: Value, is_inside: Array, transitions: Value, emissions: Value) -> Any:
            arriving = sum_first_axis(self.semiring, self.arcs(states, transitions))
            following = self.semiring.times(arriving, emissions)
            return select(is_inside, following, states), (states, arriving)

        first, later = (
            jax.tree.map(lambda a, k=k: a[k], self.emissions) for k in (0, slice(1, None))
        )
        return self.along(step, first, later)

    def total(self, last: Value) -> Value:
        """An empty chain has one tagging, of score zero."""
        one = self.semiring.lift(jnp.zeros((), self.chain.emissions.dtype))
        return select(inside(self.chain)[0], sum_first_axis(self.semiring, last), one)


def _share_to_best(terms: Array, _: Array) -> Array:
    """The first best term takes all, so that the counts are of one tagging."""
    best = jax.nn.one_hot(terms.argmax(axis=0), len(terms), dtype=terms.dtype, axis=0)
    return best * (terms > -np.inf)


def _total_and_counts(best: bool, chain: Chain) -> tuple[Array, list[Array]]:
    """One unit of flow runs back from the last position, as in a lattice's backward sweep."""
    sweep = ChainSweep(chain, MAX if best else SUM)
    shares: Any = _share_to_best if best else semirings.shares_of
    last, chart = sweep.forward()
    total = sweep.total(last)

    def step(carry: Any, is_inside: Array, transitions: Value, entry: Any) -> Any:
        (flow, tally), (states, arriving) = carry, entry
        here = jnp.where(is_inside, flow, 0)
        moves = shares(sweep.arcs(states, transitions), arriving) * here
        flow = jnp.where(is_inside, moves.sum(axis=1), flow)
        return (
            ((flow, tally + moves), (here, None)) if sweep.fixed else ((flow, None), (here, moves))
        )

    stops = jnp.where(inside(chain)[0], shares(last, total), 0)
    tally = jnp.zeros_like(chain.transitions) if sweep.fixed else None
    (first, tally), (later, each) = sweep.along(step, (stops, tally), chart, reverse=True)
    counts = [jnp.concatenate([first[None], later]), tally if sweep.fixed else each]
    return total if best else semirings.log_of_scaled(total), counts


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(best: bool, chain: Chain) -> Array:
    sweep = ChainSweep(chain, MAX if best else SUM)
    total = sweep.total(sweep.forward()[0])
    return total if best else semirings.log_of_scaled(total)


@_value.defjvp
def _value_jvp(best: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (value, counts), (change,) = _total_and_counts(best, *primals), tangents
    return value, inner_product(counts, [change.emissions, change.transitions])


@functools.partial(jax.jit, static_argnames="best")
@functools.partial(on_its_mesh, inferred=True)
def chain_total(chain: Chain, *, best: bool = False) -> Float[Array, ""]:
    """The log of the sum over taggings, or the best tagging's score."""
    return or_nan(chain, _value(best, chain))


@functools.partial(jax.jit, static_argnames="best")
@functools.partial(on_its_mesh, inferred=True)
def chain_marginals(chain: Chain, *, best: bool = False) -> Float[Array, "n states"]:
    return or_nan(chain, _total_and_counts(best, chain)[1][0])
