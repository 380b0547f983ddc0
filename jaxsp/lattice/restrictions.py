"""The same structure with fewer paths."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int

from jaxsp.lattice.checked import check
from jaxsp.lattice.edit import Edit, Span
from jaxsp.lattice.structure import Lattice, Structure
from jaxsp.lattice.terms import Compare, OnX

AnyStructure = TypeVar("AnyStructure", bound=Structure)


def diagonal_band(lattice: Lattice, width: int) -> Lattice:
    """Keeps edits within ``width`` of the line from the first cell to the last.

    The width is counted in symbols of the shorter string. For equal lengths this is ``band=width``.

    >>> import jaxsp
    >>> lattice = jaxsp.diagonal_band(jaxsp.Lattice.from_tokens([1] * 400, [1] * 80), 20)
    >>> float(jaxsp.log_partition(lattice, temperature=0))
    -320.0
    """
    return dataclasses.replace(lattice, band=width, slanted=True)


def constrain(
    lattice: AnyStructure,
    known: Int[ArrayLike, " n"] | Sequence[int],
    edits: Sequence[int] | None = None,
) -> AnyStructure:
    """Keeps the paths that agree with a partial gold answer.

    Its log-likelihood is ``log_partition(constrain(lattice, known)) - log_partition(lattice)``.

    Args:
        lattice: A lattice or a chain.
        known: For each symbol of x, the index in y that it aligns with; in a chain, each position's
            tag. It is -1 where that is not known.
        edits: Which edits may make a known link, by ending just after both symbols. The default is
            those that consume from both strings.

    >>> import jax.numpy as jnp, jaxsp
    >>> lattice = jaxsp.Lattice.from_scores(jnp.zeros((2, 2)), jnp.zeros(2), jnp.zeros(2))
    >>> round(float(jnp.exp(jaxsp.log_partition(jaxsp.constrain(lattice, [0, -1])))))  # of 13
    3
    """
    return constrained(lattice, known, edits)


@functools.singledispatch
def constrained(lattice: Any, known: Any, edits: Sequence[int] | None) -> Any:
    core = check(lattice)
    if edits is None:
        edits = [
            k for k, e in enumerate(core.edits) if not (_is_zero(e.x_span) or _is_zero(e.y_span))
        ]
    if not set(edits) <= set(range(len(core.edits))):
        raise ValueError(f"edits must be from 0 to {len(core.edits) - 1}, but are {list(edits)}.")
    # For each position of x, the position of y that it must align with, or zero if unknown.
    columns = jnp.pad(jnp.maximum(check_known(known, core.shape[0]) + 1, 0), (1, 0))

    def only_where(allowed: Array) -> Array:
        return jnp.where(allowed, 0, -np.inf).astype(core.initial.dtype)

    def restricted(index: int, edit: Edit) -> Edit:
        if _is_zero(edit.x_span):
            return edit
        clear, free = ~_passes_over(edit.x_span, columns > 0), columns == 0
        term: Any = OnX(only_where(clear & free))
        if index in edits:
            term = Compare(columns, jnp.arange(core.shape[1] + 1), only_where(clear), term.score)
        return dataclasses.replace(edit, weights=(*edit.weights, term))

    return dataclasses.replace(
        lattice, edits=tuple(map(restricted, range(len(core.edits)), core.edits))
    )


def _is_zero(span: Span) -> bool:
    return isinstance(span, int) and span == 0


def check_known(known: Any, size: int) -> Array:
    array = jnp.asarray(known, None if np.size(known) else int)
    if array.shape != (size,) or not jnp.issubdtype(array.dtype, jnp.signedinteger):
        raise ValueError(
            f"known should be {size} signed integers, not {array.dtype}{list(array.shape)}."
        )
    return array


def _passes_over(span: Span, linked: Array) -> Array:
    """Whether the edit that ends at each position consumes a linked symbol before its last one."""
    positions = jnp.arange(len(linked))

    def last_before(marked: Array) -> Array:
        return jnp.roll(jax.lax.cummax(jnp.where(marked, positions, 0)), 1).at[0].set(0)

    begins = positions - span if isinstance(span, int) else last_before(span)
    return last_before(linked) > jnp.maximum(begins, 0)
