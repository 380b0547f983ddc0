"""The score of one given alignment."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsp.lattice.checked import Checked
from jaxsp.lattice.dispatch.devices import on_its_mesh
from jaxsp.lattice.edit import Span
from jaxsp.lattice.terms import Compare, OnX, OnY, Term

Steps = Int[Array, " steps"]


def _walk(
    lattice: Checked, edits: Steps, ends: Int[Array, "steps 2"], start: Int[Array, ""]
) -> tuple[Float[Array, " steps"], Float[Array, ""], Bool[Array, ""]]:
    """Each step's log-weight, the initial plus the final log-weight, and whether it is a path."""
    taken = edits >= 0
    count = jnp.sum(taken)
    cells = jnp.concatenate([jnp.zeros((1, 2), ends.dtype), ends])
    targets = jnp.array([edit.target for edit in lattice.edits])
    states = jnp.concatenate([start[None], targets[edits]])
    (i_before, j_before), (i, j) = cells[:-1].T, cells[1:].T

    scores, fits = lattice.allowed_transitions()[states[:-1], edits], jnp.zeros_like(taken)
    for index, edit in enumerate(lattice.edits):
        spans = _spans(edit.x_span, i_before, i) & _spans(edit.y_span, j_before, j)
        fits |= (edits == index) & spans
        for term in edit.weights:
            scores += jnp.where(edits == index, _weight(term, i, j), 0)
    if lattice.band is not None:
        fits &= lattice.in_band(i, j)
    valid = jnp.all(jnp.where(jnp.arange(len(edits)) < count, fits, ~taken))
    valid &= jnp.all(cells[count] == lattice.lengths) & (start >= 0) & (start < lattice.states)
    return jnp.where(taken, scores, 0), lattice.initial[start] + lattice.final[states[count]], valid


@functools.partial(on_its_mesh, inferred=True)
def path_score(
    lattice: Checked, edits: Steps, ends: Int[Array, "steps 2"], start: Int[Array, ""]
) -> Float[Array, ""]:
    """The sum of a path's log-weights, or -inf if it is not a path through the lattice."""
    steps, at_the_ends, valid = _walk(lattice, edits, ends, start)
    score = jnp.sum(steps) + at_the_ends
    score = jnp.where(valid & (score != -np.inf), score, -np.inf)
    return jnp.where(lattice.lengths_fit(), score, np.nan)


def step_scores(
    lattice: Checked, edits: Steps, ends: Int[Array, "steps 2"], start: Int[Array, ""]
) -> Float[Array, " steps"]:
    """The score, step by step. The steps share the first and last states' log-weights evenly."""
    steps, at_the_ends, _ = _walk(lattice, edits, ends, start)
    return jnp.where(edits >= 0, steps + at_the_ends / jnp.sum(edits >= 0), 0)


def _spans(span: Span, begin: Steps, end: Steps) -> Bool[Array, " steps"]:
    if isinstance(span, int):
        return end - begin == span
    last_mark = jax.lax.cummax(jnp.where(span, jnp.arange(len(span)), -1))
    return (end > begin) & (last_mark[end - 1] == begin)


def _weight(term: Term, i: Steps, j: Steps) -> Float[Array, " steps"]:
    if isinstance(term, OnX | OnY):
        return jnp.asarray(term.score)[i if isinstance(term, OnX) else j]
    x_code, y_code = jnp.asarray(term.x_code)[i], jnp.asarray(term.y_code)[j]
    if isinstance(term, Compare):
        return jnp.where(x_code == y_code, jnp.asarray(term.equal)[i], jnp.asarray(term.unequal)[i])
    cells = jnp.asarray(term.table).at[x_code, y_code]
    return cells.get(mode="fill", fill_value=np.nan, wrap_negative_indices=False)
