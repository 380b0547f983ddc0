"""A linear chain of tags, and its algorithms.

A lattice unrolls its states into code. Here they are an axis, so more take no longer to compile.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice import expectations, inference, paths, restrictions, semirings
from jaxsp.lattice.semirings import MAX, SUM, Semiring, Value, select, sum_first_axis
from jaxsp.lattice.structure import Structure
from jaxsp.lattice.totals import inner_product

_jit_on_any_mesh = functools.partial(inference.jit_on_its_mesh, inferred=True)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Chain(Structure):
    """Log-weights for every tagging of one sequence: a linear-chain CRF, or an HMM.

    A tagging scores the sum of its emissions and transitions. Add the weights for starting and
    stopping to the first and last emissions.

    Attributes:
        emissions: The log-weight of each tag at each position.
        transitions: The log-weight of going from each tag (the row) to each tag. With a leading
            axis, entry k leads from position k to position k + 1.
        length: The true length. Entries past it are ignored. None means all.

    >>> import jax.numpy as jnp, jaxsp
    >>> chain = jaxsp.Chain(jnp.array([[0, 2.0], [1, 0], [0, 2]]), jnp.eye(2))
    >>> jaxsp.viterbi(chain).tags.tolist()
    [1, 1, 1]
    """

    emissions: Float[Array, "n states"]
    transitions: Float[Array, "states states"] | Float[Array, "n-1 states states"]
    length: Int[ArrayLike, ""] | None = None

    def lengths_fit(self) -> Bool[Array, ""]:
        length = jnp.asarray(len(self.emissions) if self.length is None else self.length)
        return (length >= 0) & (length <= len(self.emissions))


class Tagging(NamedTuple):
    """A path through a chain.

    Attributes:
        score: The sum of its log-weights; -inf, with no tags, if the chain has no tagging.
        tags: One for each position, and -1 past the chain's length.
    """

    score: Float[Array, ""]
    tags: Int[Array, " n"]


@inference.check_structure.register(Chain)
def _check_chain(chain: Chain) -> Chain:
    """Fills in the length and gives the weights one dtype, or raises ValueError with the cause."""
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


def _inside(chain: Chain) -> Bool[Array, " n"]:
    return jnp.arange(len(chain.emissions)) < jnp.asarray(chain.length)


def _or_nan(chain: Chain, value: Array) -> Array:
    """NaN if a traced length does not fit."""
    return value + jnp.where(chain.lengths_fit(), 0, jnp.nan)


def _without_padding(chain: Chain) -> Chain:
    """Zeroes the padding, which may hold NaN. NaN times a zero flow would still be NaN."""
    emissions = jnp.where(_inside(chain)[:, None], chain.emissions, 0)
    transitions = chain.transitions
    if transitions.ndim == 3:
        transitions = jnp.where(_inside(chain)[1:, None, None], transitions, 0)
    return Chain(emissions, transitions, chain.length)


class _Sweep:
    """The forward algorithm, in any semiring."""

    def __init__(self, chain: Chain, semiring: Semiring) -> None:
        self.chain, self.semiring = _without_padding(chain), semiring
        self.fixed = chain.transitions.ndim == 2
        self.emissions = semiring.lift(self.chain.emissions)
        self.transitions = semiring.lift(self.chain.transitions)

    def along(self, step: Any, carry: Any, entries: Any, reverse: bool = False) -> Any:
        """Scans ``step(carry, is_inside, transitions, entry)`` over the positions after 0."""

        def take(carry: Any, position: Any) -> Any:
            is_inside, transitions, entry = position
            return step(carry, is_inside, self.transitions if self.fixed else transitions, entry)

        positions = _inside(self.chain)[1:], None if self.fixed else self.transitions, entries
        carry = varying_like(carry, (self.chain, carry))
        return jax.lax.scan(take, carry, positions, reverse=reverse)

    def arcs(self, states: Value, transitions: Value) -> Value:
        """The value of each move [from, to]."""
        return self.semiring.times(jax.tree.map(lambda a: a[:, None], states), transitions)

    def forward(self) -> tuple[Value, tuple[Value, Value]]:
        """The last position's states, and each step's earlier states and sums of arcs."""

        def step(states: Value, is_inside: Array, transitions: Value, emissions: Value) -> Any:
            arriving = sum_first_axis(self.semiring, self.arcs(states, transitions))
            following = self.semiring.times(arriving, emissions)
            return select(is_inside, following, states), (states, arriving)

        first = jax.tree.map(lambda array: array[0], self.emissions)
        later = jax.tree.map(lambda array: array[1:], self.emissions)
        return self.along(step, first, later)

    def total(self, last: Value) -> Value:
        """An empty chain has one tagging, of score zero."""
        one = self.semiring.lift(jnp.zeros((), self.chain.emissions.dtype))
        return select(_inside(self.chain)[0], sum_first_axis(self.semiring, last), one)


@inference.sum_of.register(Chain)
def _sum(chain: Chain, semiring: Semiring) -> Value:
    sweep = _Sweep(chain, semiring)
    return sweep.total(sweep.forward()[0])


def _share_to_best(terms: Array, _: Array) -> Array:
    """Gives all the flow to the first best term, so that the counts are of one tagging."""
    best = jax.nn.one_hot(terms.argmax(axis=0), len(terms), dtype=terms.dtype, axis=0)
    return best * (terms > -np.inf)


def _total_and_counts(best: bool, chain: Chain) -> tuple[Array, list[Array]]:
    """One unit of flow runs back from the last position, as in a lattice's backward sweep."""
    sweep = _Sweep(chain, MAX if best else SUM)
    shares: Any = _share_to_best if best else semirings.shares_of
    last, chart = sweep.forward()
    total = sweep.total(last)

    def step(carry: Any, is_inside: Array, transitions: Value, entry: Any) -> Any:
        (flow, tally), (states, arriving) = carry, entry
        here = jnp.where(is_inside, flow, 0)
        moves = shares(sweep.arcs(states, transitions), arriving) * here
        flow = jnp.where(is_inside, moves.sum(axis=1), flow)
        if sweep.fixed:
            return (flow, tally + moves), (here, None)
        return (flow, None), (here, moves)

    stops = jnp.where(_inside(chain)[0], shares(last, total), 0)
    tally = jnp.zeros_like(chain.transitions) if sweep.fixed else None
    (first, tally), (later, each) = sweep.along(step, (stops, tally), chart, reverse=True)
    counts = [jnp.concatenate([first[None], later]), tally if sweep.fixed else each]
    return total if best else semirings.log_of_scaled(total), counts


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(best: bool, chain: Chain) -> Array:
    return _sum(chain, MAX) if best else semirings.log_of_scaled(_sum(chain, SUM))


@_value.defjvp
def _value_jvp(best: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (value, counts), (change,) = _total_and_counts(best, *primals), tangents
    return value, inner_product(counts, [change.emissions, change.transitions])


@inference.total_of.register(Chain)
@_jit_on_any_mesh
def _total(chain: Chain, *, best: bool = False) -> Float[Array, ""]:
    """The log of the sum over taggings, or the best tagging's score."""
    return _or_nan(chain, _value(best, chain))


@inference.marginals_of.register(Chain)
@_jit_on_any_mesh
def _marginals(chain: Chain, *, best: bool = False) -> Float[Array, "n states"]:
    return _or_nan(chain, _total_and_counts(best, chain)[1][0])


@expectations.mean_score.register(Chain)
def _mean_score(p: Chain, q: Chain) -> tuple[Array, Array, Array]:
    if p.emissions.shape != q.emissions.shape:
        raise ValueError("kl_divergence needs two chains with emissions of the same shape.")
    p_transitions, q_transitions = jnp.broadcast_arrays(p.transitions, q.transitions)
    log_p, counts = expectations.total_and_counts(Chain(p.emissions, p_transitions, p.length))
    mean = inner_product(counts, [q.emissions, q_transitions])
    return log_p, mean, jnp.asarray(p.length == q.length)


@restrictions.constrained.register(Chain)
def _constrained(chain: Chain, known: Any, edits: Any) -> Chain:
    emissions = _check_chain(chain).emissions
    tags = restrictions.check_known(known, len(emissions))[:, None]
    allowed = (tags < 0) | (tags == jnp.arange(emissions.shape[1]))
    return dataclasses.replace(chain, emissions=jnp.where(allowed, emissions, -np.inf))


@paths.score_of.register(Chain)
def _score(chain: Chain, tagging: Any) -> Float[Array, ""]:
    return _score_of_tags(chain, jnp.asarray(getattr(tagging, "tags", tagging)))


@_jit_on_any_mesh
def _score_of_tags(chain: Chain, tags: Int[Array, " n"]) -> Float[Array, ""]:
    """It is -inf if a tag within the chain's length is not one of its states."""
    chain, (n, states) = _without_padding(chain), chain.emissions.shape
    if tags.shape != (n,):
        raise ValueError(f"Expected {n} tags, not shape {tags.shape}. Use jax.vmap for a batch.")
    valid = jnp.all(((tags >= 0) & (tags < states)) | ~_inside(chain))
    tags = jnp.clip(tags, 0, states - 1)
    positions = (jnp.arange(n - 1),) if chain.transitions.ndim == 3 else ()
    score = jnp.sum(chain.emissions[jnp.arange(n), tags], where=_inside(chain))
    score += jnp.sum(chain.transitions[*positions, tags[:-1], tags[1:]], where=_inside(chain)[1:])
    return _or_nan(chain, jnp.where(valid & (score != -np.inf), score, -np.inf))


def _scored(chain: Chain, tags: Array, found: Array) -> Tagging:
    """``found`` is -inf if the search found no tagging, and NaN if it read a NaN weight."""
    score = jnp.where(jnp.isfinite(found), _score_of_tags(chain, tags), found)
    tags = jnp.where(_inside(chain) & jnp.isfinite(score), tags, -1)
    return Tagging(score, tags.astype(jnp.int32))


@paths.best_path.register(Chain)
def _best_tagging(chain: Chain) -> Tagging:
    return jax.tree.map(lambda array: array[0], _best_taggings(chain, k=1))


@paths.best_paths.register(Chain)
@_jit_on_any_mesh
def _best_taggings(chain: Chain, *, k: int) -> Tagging:
    """Each state keeps its k best scores. A place, which indexes them all, is state * k + rank."""
    sweep = _Sweep(jax.lax.stop_gradient(chain), MAX)
    states = chain.emissions.shape[1]

    def best_of(scores: Array) -> tuple[Array, Array]:
        if k == 1:  # much faster than a sort
            return scores.max(-1, keepdims=True), scores.argmax(-1, keepdims=True)
        return jax.lax.top_k(scores, k)

    def step(ranked: Array, is_inside: Array, transitions: Array, emissions: Array) -> Any:
        arriving, places = best_of((transitions.T[:, :, None] + ranked).reshape(states, -1))
        following = jnp.where(is_inside, arriving + emissions[:, None], ranked)
        return following, jnp.where(is_inside, places.ravel(), jnp.arange(states * k))

    first = jnp.where(jnp.arange(k) == 0, sweep.emissions[0][:, None], -np.inf)
    # An empty chain has just one tagging.
    first = jnp.where(_inside(chain)[0] | (jnp.arange(states) == 0)[:, None], first, -np.inf)
    ranked, pointers = sweep.along(step, first, sweep.emissions[1:])
    found, places = best_of(ranked.ravel())
    places = places.astype(pointers.dtype)
    places, later = jax.lax.scan(lambda at, back: (back[at], at), places, pointers, reverse=True)
    tags = jnp.concatenate([places[None], later]).T // k
    return jax.vmap(functools.partial(_scored, chain))(tags, found)


@paths.random_path.register(Chain)
@_jit_on_any_mesh
def _random_tagging(chain: Chain, tempered: Chain, key: PRNGKeyArray) -> Tagging:
    """Draws the last tag, and then each earlier one given the next."""
    sweep = _Sweep(jax.lax.stop_gradient(tempered), SUM)
    last, (chart, _) = sweep.forward()
    noise = jax.random.gumbel(key, chain.emissions.shape, chain.emissions.dtype)

    def draw(terms: semirings.Scaled, noise: Array) -> Array:
        shares = semirings.shares_of(terms, sum_first_axis(SUM, terms))
        return jnp.argmax(jnp.log(shares) + noise)

    def step(tag: Array, is_inside: Array, transitions: Any, entry: Any) -> tuple[Array, Array]:
        states, noise = entry
        into_tag = jax.tree.map(lambda array: array[:, tag], transitions)
        return jnp.where(is_inside, draw(SUM.times(states, into_tag), noise), tag), tag

    first, later = sweep.along(step, draw(last, noise[-1]), (chart, noise[:-1]), reverse=True)
    return _scored(chain, jnp.append(first, later), semirings.log_of_scaled(sweep.total(last)))
