"""The sum over alignments, its marginals, and the best alignment."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsp.lattice import semirings
from jaxsp.lattice.alignment import Alignment, alignment_of, trace
from jaxsp.lattice.checked import Checked, check
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.terms import Table
from jaxsp.lattice.totals import total


def log_partition(lattice: Lattice) -> Float[Array, ""]:
    """log Σ exp(score) over all alignments; -inf if there is none.

    Its gradient with respect to any log-weight is that weight's expected count. Lengths that do
    not fit the arrays raise ValueError, or give NaN where they are traced.
    """
    return total(check(lattice))


def marginals(lattice: Lattice) -> Float[Array, "edits n+1 m+1"]:
    """The probability that the alignment has each edit ending at each cell.

    >>> import jax.numpy as jnp, jaxsp
    >>> lattice = jaxsp.Lattice.from_scores(jnp.zeros((1, 1)), jnp.zeros(1), jnp.zeros(1))
    >>> print(f"{jaxsp.marginals(lattice)[0, 1, 1]:.3f}")  # one of three paths substitutes
    0.333
    """
    return _marginals(check(lattice))


def viterbi(lattice: Lattice) -> Alignment:
    """The best alignment. Its score is differentiable, and ties go to the earlier edit.

    >>> import jax.numpy as jnp, jaxsp
    >>> x, y = jnp.array(list(b"kitten")), jnp.array(list(b"sitting"))
    >>> unit_costs = jaxsp.Lattice.from_scores(-1.0 * (x[:, None] != y), -jnp.ones(6), -jnp.ones(7))
    >>> best = jaxsp.viterbi(unit_costs)
    >>> float(best.score), best.script()[-1]
    (-3.0, (2, slice(6, 6, None), slice(6, 7, None)))
    """
    return _viterbi(check(lattice))


def best_score(lattice: Lattice) -> Float[Array, ""]:
    """``viterbi(lattice).score``, without tracing the search for the path."""
    return total(check(lattice), best=True)


def with_cell_weights(lattice: Checked, weights: list[Float[Array, "n+1 m+1"]]) -> Checked:
    """Adds a log-weight for each cell to each edit."""
    edits = tuple(
        dataclasses.replace(edit, weights=(*edit.weights, Table.dense(extra)))
        for edit, extra in zip(lattice.edits, weights, strict=True)
    )
    return dataclasses.replace(lattice, edits=edits)


@jax.jit
def _marginals(lattice: Checked) -> Float[Array, "edits n+1 m+1"]:
    n, m = lattice.shape
    probes = [jnp.zeros((n + 1, m + 1), lattice.initial.dtype)] * len(lattice.edits)
    counts = jax.grad(lambda probes: total(with_cell_weights(lattice, probes)))(probes)
    return jnp.where(lattice.lengths_fit(), jnp.stack(counts), jnp.nan)


@jax.jit
def _viterbi(lattice: Checked) -> Alignment:
    path = trace(lattice, semirings.MAX, lambda d, choice: semirings.split_to_best)
    return alignment_of(path, total(lattice, best=True))
