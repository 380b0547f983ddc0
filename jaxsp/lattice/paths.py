"""Particular alignments: the best, the k best, samples, and their probabilities.

Each search is the backward sweep with its own rule for where the flow goes at a sum.
"""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsp.lattice import semirings
from jaxsp.lattice.alignment import Alignment, Trace, alignment_of, follow, trace
from jaxsp.lattice.checked import Checked, check
from jaxsp.lattice.diagonals import Index
from jaxsp.lattice.forward import Forward
from jaxsp.lattice.path_score import path_score
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.temperature import Temperature, at_temperature
from jaxsp.lattice.totals import total


def viterbi(lattice: Lattice) -> Alignment:
    """The best alignment. Its score is differentiable, and ties go to the earlier edit.

    >>> import jaxsp
    >>> best = jaxsp.viterbi(jaxsp.Lattice.from_tokens(list(b"kitten"), list(b"sitting")))
    >>> float(best.score), best.script()[-1]
    (-3.0, (2, slice(6, 6, None), slice(6, 7, None)))
    """
    return _viterbi(check(lattice))


def top_k(lattice: Lattice, k: int) -> Alignment:
    """The k best alignments, best first, on a leading axis. Spare places have a score of -inf.

    >>> import jaxsp
    >>> jaxsp.top_k(jaxsp.Lattice.from_tokens([1], [2]), 4).score.tolist()
    [-1.0, -2.0, -2.0, -inf]
    """
    if not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"k must be a whole number, at least 1, but is {k!r}.")
    return _top_k(check(lattice), int(k))


def sample(lattice: Lattice, key: PRNGKeyArray, temperature: Temperature = 1.0) -> Alignment:
    """One exact draw from the distribution over alignments. Map over keys for more.

    Its score is under the lattice's own weights, whatever the temperature.
    """
    checked = check(lattice)
    return at_temperature(checked, temperature, lambda at, _: _sample(checked, at, key), _viterbi)


def log_probability(lattice: Lattice, alignment: Alignment) -> Float[Array, ""]:
    """The log-probability of an alignment; -inf if it is not a path through the lattice."""
    if np.ndim(alignment.edits) != 1:
        raise ValueError("log_probability takes one alignment. Use jax.vmap for a batch.")
    return _log_probability(check(lattice), alignment)


@jax.jit
def _log_probability(lattice: Checked, alignment: Alignment) -> Array:
    score = path_score(lattice, alignment.edits, alignment.ends, alignment.start)
    return jnp.where(score == -np.inf, -np.inf, score - total(lattice))


def _scored(lattice: Checked, path: Trace) -> Alignment:
    return alignment_of(path, functools.partial(path_score, lattice))


@jax.jit
def _viterbi(lattice: Checked) -> Alignment:
    def search(lattice: Checked, _: None) -> Trace:
        return follow(Forward(lattice, semirings.MAX), lambda d, choice: semirings.split_to_best)

    path = trace(search, lattice)
    # NaN leaves no path to follow, and must not pass for a lattice that has none.
    return alignment_of(path, lambda *_: total(lattice, best=True))


@jax.jit
def _sample(lattice: Checked, tempered: Checked, key: PRNGKeyArray) -> Alignment:
    def search(lattice: Checked, draws: Array) -> Trace:
        def split_at(d: Index, choice: int) -> semirings.Split:
            return functools.partial(semirings.split_at_random, draws[d, choice])

        lanes = np.broadcast_shapes(lattice.lengths.shape[1:], draws.shape[2:])
        lattice = dataclasses.replace(
            lattice, lengths=jnp.broadcast_to(lattice.lengths, (2, *lanes))
        )
        return follow(Forward(lattice, semirings.SUM), split_at)

    # A path meets each kind of choice at most once on each diagonal.
    draws = jax.random.uniform(key, (sum(lattice.shape) + 1, 2), lattice.initial.dtype)
    return _scored(lattice, trace(search, tempered, draws))


@functools.partial(jax.jit, static_argnums=1)
def _top_k(lattice: Checked, k: int) -> Alignment:
    """The last axis of a value lists its k best scores.

    The last axis of a flow has a place for each path, holding one more than the rank it follows.
    """

    def merge(terms: Sequence[Array]) -> tuple[Array, Array]:
        shape = np.broadcast_shapes(*map(jnp.shape, terms), (k,))
        return jax.lax.top_k(jnp.concat([jnp.broadcast_to(t, shape) for t in terms], axis=-1), k)

    def split(first: bool, terms: Sequence[Array], flow: Array) -> list[Array]:
        flow = flow * jnp.arange(1, k + 1) if first else flow
        rank = jnp.maximum(flow.astype(jnp.int32) - 1, 0)
        score, place = (jnp.take_along_axis(found, rank, axis=-1) for found in merge(terms))
        onward = jnp.where((flow > 0) & (score > -np.inf), place % k + 1, 0).astype(flow.dtype)
        return [jnp.where(place // k == index, onward, 0) for index in range(len(terms))]

    def search(lattice: Checked, _: None) -> Trace:
        ranked = jax.tree.map(lambda array: array[..., None], lattice)
        initial = jnp.where(jnp.arange(k) == 0, ranked.initial, -np.inf)
        semiring = semirings.MAX._replace(sum=lambda terms: merge(terms)[0])
        forward = Forward(dataclasses.replace(ranked, initial=initial), semiring)
        path = follow(forward, lambda d, choice: functools.partial(split, isinstance(d, int)))
        return jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), path)

    return jax.vmap(functools.partial(_scored, lattice))(trace(search, lattice, count=(k,)))
