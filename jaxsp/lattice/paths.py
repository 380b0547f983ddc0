"""Particular paths: the best, the k best, samples, and their probabilities.

A lattice's path is an `Alignment`, and a chain's is a `Tagging`.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsp.lattice.alignment import Alignment
from jaxsp.lattice.checked import Checked, check
from jaxsp.lattice.dispatch.batching import sweep
from jaxsp.lattice.dispatch.devices import on_its_mesh
from jaxsp.lattice.path_score import path_score
from jaxsp.lattice.scan.tasks import Task
from jaxsp.lattice.scan.traces import BestPath, BestPaths, RandomPath, Trace, alignment_of
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.temperature import Temperature, at_temperature
from jaxsp.lattice.totals import total
from jaxsp.structures.chain import Chain, chain_total, check_chain
from jaxsp.structures.taggings import Tagging, best_taggings, sample_tagging, tagging_score


def viterbi(lattice: Lattice | Chain) -> Any:
    """The best alignment. Its score is differentiable, and ties go to the earlier edit.

    >>> import jaxsp
    >>> best = jaxsp.viterbi(jaxsp.Lattice.from_tokens(list(b"kitten"), list(b"sitting")))
    >>> float(best.score), best.script()[-1]
    (-3.0, (2, slice(6, 6, None), slice(6, 7, None)))
    """
    if isinstance(lattice, Chain):
        return _best_tagging(check_chain(lattice))
    return _viterbi(check(lattice))


def top_k(lattice: Lattice | Chain, k: int) -> Any:
    """The k best alignments, best first, on a leading axis. Spare places have a score of -inf.

    >>> import jaxsp
    >>> jaxsp.top_k(jaxsp.Lattice.from_tokens([1], [2]), 4).score.tolist()
    [-1.0, -2.0, -2.0, -inf]
    """
    if not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"k must be a whole number, at least 1, but is {k!r}.")
    if isinstance(lattice, Chain):
        return best_taggings(check_chain(lattice), k=int(k))
    return _top_k(check(lattice), k=int(k))


def sample(lattice: Lattice | Chain, key: PRNGKeyArray, temperature: Temperature = 1.0) -> Any:
    """One exact draw from the distribution over alignments. Map over keys for more.

    Its score is under the lattice's own weights, whatever the temperature.
    """
    if isinstance(lattice, Chain):
        chain = check_chain(lattice)
        return at_temperature(
            chain, temperature, lambda at, _: sample_tagging(chain, at, key), _best_tagging
        )
    checked = check(lattice)
    return at_temperature(checked, temperature, lambda at, _: _sample(checked, at, key), _viterbi)


def log_probability(lattice: Lattice | Chain, alignment: Any) -> Float[Array, ""]:
    """The log-probability of an `Alignment`; -inf if it is not a path through the lattice.

    For a chain, give a `Tagging` or an array of tags.
    """
    if isinstance(lattice, Chain):
        chain, tags = check_chain(lattice), getattr(alignment, "tags", alignment)
        score = tagging_score(chain, jnp.asarray(tags))
        return jnp.where(score == -np.inf, -np.inf, score - chain_total(chain))
    if np.ndim(alignment.edits) != 1:
        raise ValueError("log_probability takes one alignment. Use jax.vmap for a batch.")
    return _log_probability(check(lattice), alignment)


@jax.jit
@on_its_mesh
def _log_probability(lattice: Checked, alignment: Alignment) -> Array:
    score = path_score(lattice, alignment.edits, alignment.ends, alignment.start)
    return jnp.where(score == -np.inf, -np.inf, score - total(lattice))


def _best_tagging(chain: Chain) -> Tagging:
    return jax.tree.map(lambda array: array[0], best_taggings(chain, k=1))


def _scored(lattice: Checked, path: Trace) -> Alignment:
    return alignment_of(path, functools.partial(path_score, lattice))


def _trace(task: Task, lattice: Checked, *extras: Array) -> Trace:
    return Trace(*sweep(task, jax.lax.stop_gradient(lattice), *extras))


@jax.jit
@on_its_mesh
def _viterbi(lattice: Checked) -> Alignment:
    # NaN leaves no path to follow, and must not pass for a lattice that has none.
    return alignment_of(_trace(BestPath(), lattice), lambda *_: total(lattice, best=True))


@jax.jit
@on_its_mesh
def _sample(lattice: Checked, tempered: Checked, key: PRNGKeyArray) -> Alignment:
    # A path meets each kind of choice at most once on each diagonal.
    draws = jax.random.uniform(key, (sum(lattice.shape) + 1, 2), lattice.initial.dtype)
    return _scored(lattice, _trace(RandomPath(), tempered, draws))


@functools.partial(jax.jit, static_argnames="k")
@on_its_mesh
def _top_k(lattice: Checked, k: int) -> Alignment:
    return jax.vmap(functools.partial(_scored, lattice))(_trace(BestPaths(k), lattice))
