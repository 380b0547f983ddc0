"""Particular paths: the best, the k best, samples, and their probabilities.

A lattice's path is an `Alignment`. Each other structure has its own named tuple, such as `Tagging`.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsp.lattice.alignment import Alignment
from jaxsp.lattice.checked import Checked
from jaxsp.lattice.dispatch.batching import sweep
from jaxsp.lattice.inference import check_structure, jit_on_its_mesh, total_of
from jaxsp.lattice.path_score import path_score
from jaxsp.lattice.scan.tasks import Task
from jaxsp.lattice.scan.traces import BestPath, BestPaths, RandomPath, Trace, alignment_of
from jaxsp.lattice.structure import Structure
from jaxsp.lattice.temperature import Temperature, at_temperature
from jaxsp.lattice.totals import at_least_zero


def viterbi(lattice: Structure) -> Any:
    """The best alignment. Its score is differentiable, and ties go to the earlier edit.

    >>> import jaxsp
    >>> best = jaxsp.viterbi(jaxsp.Lattice.from_tokens(list(b"kitten"), list(b"sitting")))
    >>> float(best.score), best.script()[-1]
    (-3.0, (2, slice(6, 6, None), slice(6, 7, None)))
    """
    return best_path(check_structure(lattice))


def top_k(lattice: Structure, k: int) -> Any:
    """The k best alignments, best first, on a leading axis. Spare places have a score of -inf.

    >>> import jaxsp
    >>> jaxsp.top_k(jaxsp.Lattice.from_tokens([1], [2]), 4).score.tolist()
    [-1.0, -2.0, -2.0, -inf]
    """
    if not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"k must be a whole number, at least 1, but is {k!r}.")
    return best_paths(check_structure(lattice), k=int(k))


def sample(lattice: Structure, key: PRNGKeyArray, temperature: Temperature = 1.0) -> Any:
    """One exact draw from the distribution over alignments. Map over keys for more.

    Its score is the sum of the original log-weights, whatever the temperature.
    """
    checked = check_structure(lattice)
    return at_temperature(
        checked, temperature, lambda divided, _: random_path(checked, divided, key), best_path
    )


def log_probability(lattice: Structure, alignment: Any) -> Float[Array, ""]:
    """The log-probability of an `Alignment`; -inf if it is not a path through the lattice.

    For another structure, give its kind of path, or the path's arrays without its score: tags,
    (tags, starts), labels or heads.
    """
    checked = check_structure(lattice)
    return _normalised(score_of(checked, alignment), total_of(checked))


@jax.jit
def _normalised(score: Array, log_partition: Array) -> Array:
    impossible = (score == -np.inf) | (log_partition == -np.inf)
    return jnp.where(impossible, -np.inf, 0 - at_least_zero(log_partition - score))


@functools.singledispatch
@jit_on_its_mesh
def score_of(lattice: Checked, alignment: Alignment) -> Float[Array, ""]:
    if np.ndim(alignment.edits) != 1:
        raise ValueError("log_probability takes one alignment. Use jax.vmap for a batch.")
    return path_score(lattice, alignment.edits, alignment.ends, alignment.start)


def _scored(lattice: Checked, path: Trace) -> Alignment:
    return alignment_of(path, functools.partial(path_score, lattice))


def _trace(task: Task, lattice: Checked, *extras: Array) -> Trace:
    return Trace(*sweep(task, jax.lax.stop_gradient(lattice), *extras))


@functools.singledispatch
@jit_on_its_mesh
def best_path(lattice: Checked) -> Alignment:
    return _scored(lattice, _trace(BestPath(), lattice))


@functools.singledispatch
@jit_on_its_mesh
def random_path(lattice: Checked, tempered: Checked, key: PRNGKeyArray) -> Alignment:
    # On each diagonal, a path chooses at most one edit and one state.
    draws = jax.random.uniform(key, (sum(lattice.shape) + 1, 2), lattice.initial.dtype)
    return _scored(lattice, _trace(RandomPath(), tempered, draws))


@functools.singledispatch
@jit_on_its_mesh
def best_paths(lattice: Checked, *, k: int) -> Alignment:
    return jax.vmap(functools.partial(_scored, lattice))(_trace(BestPaths(k), lattice))
