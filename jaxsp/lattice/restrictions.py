"""The same structure with fewer paths."""

import dataclasses
import functools
from collections.abc import Sequence, Set
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool

from jaxsp.lattice.checked import Checked, check
from jaxsp.lattice.edit import Edit, Span
from jaxsp.lattice.structure import Lattice, Structure
from jaxsp.lattice.terms import Compare, OnX, Table
from jaxsp.lattice.topologies import WARPING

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
    known: ArrayLike | Sequence[int | Set[int]],
    edits: Sequence[int] | None = None,
) -> AnyStructure:
    """Keeps the paths that agree with a partial gold answer.

    Its log-likelihood is ``log_partition(constrain(lattice, known)) - log_partition(lattice)``.

    Args:
        lattice: A lattice or another structure.
        known: For each symbol of x, the index in y that it aligns with; in a `Chain` or
            `SemiMarkov`, each position's tag; in a `DependencyTree`, each node's head. It is
            negative where that is not known, and for tags and heads it may be a set. In a
            `SpanTree` or `Grammar` it is [first, last]: the labels of spans that the tree must
            have, or Booleans for such spans of any label. For all but a lattice, Booleans in the
            shape of the `marginals` say what a path may use.
        edits: Which edits of a lattice may make a known link, by ending just after both symbols.
            The default is ``lattice.links``.

    >>> import jax.numpy as jnp, jaxsp
    >>> lattice = jaxsp.Lattice.from_scores(jnp.zeros((2, 2)), jnp.zeros(2), jnp.zeros(2))
    >>> round(float(jnp.exp(jaxsp.log_partition(jaxsp.constrain(lattice, [0, -1])))))  # of 13
    3
    """
    return constrained(lattice, known, edits)


@functools.singledispatch
def constrained(lattice: Any, known: Any, edits: Sequence[int] | None) -> Any:
    core = check(lattice)
    edits = lattice.links if edits is None else edits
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

    # In time warping a symbol of x aligns with several of y, and every cell of a path is a link.
    warps = _is_warping(core.edits, edits)

    def restricted(index: int, edit: Edit) -> Edit:
        if _is_zero(edit.x_span):
            return edit
        if warps and index in edits:
            term: Any = Table.dense(only_where(_keeps_cells(edit, columns, core)))
            return dataclasses.replace(edit, weights=(*edit.weights, term))
        clear, free = ~_passes_over(edit.x_span, columns > 0), columns == 0
        term = OnX(only_where(clear & free))
        if index in edits:
            term = Compare(columns, jnp.arange(core.shape[1] + 1), only_where(clear), term.score)
        return dataclasses.replace(edit, weights=(*edit.weights, term))

    return dataclasses.replace(
        lattice, edits=tuple(map(restricted, range(len(core.edits)), core.edits))
    )


def _is_warping(edits: Sequence[Edit], links: Sequence[int]) -> bool:
    """Whether the first three edits are those of time warping, and make the links."""
    spans = [(edit.x_span, edit.y_span) for edit in edits[:3]]
    fixed = all(isinstance(span, int) for pair in spans for span in pair)
    return fixed and tuple(spans) == WARPING and set(links) == {0, 1, 2}


def _keeps_cells(edit: Edit, columns: Array, lattice: Checked) -> Bool[Array, "n+1 m+1"]:
    """A path meets a row's known column if it enters no later, and leaves no sooner."""
    ends = jnp.arange(lattice.shape[1] + 1)
    enters = (columns[:, None] == 0) | (ends <= columns[:, None])
    leaves = ends - edit.y_span >= jnp.roll(columns, 1)[:, None]
    return enters & leaves & (columns <= lattice.lengths[1])[:, None]


def _is_zero(span: Span) -> bool:
    return isinstance(span, int) and span == 0


def check_known(known: Any, size: int) -> Array:
    array = jnp.asarray(known, None if np.size(known) else int)
    if array.shape != (size,) or not jnp.issubdtype(array.dtype, jnp.signedinteger):
        raise ValueError(
            f"known should be {size} signed integers, not {array.dtype}{list(array.shape)}."
        )
    return array.astype(jnp.int32)


def _passes_over(span: Span, linked: Array) -> Array:
    """Whether the edit that ends at each position consumes a linked symbol before its last one."""
    positions = jnp.arange(len(linked))

    def last_before(marked: Array) -> Array:
        return jnp.roll(jax.lax.cummax(jnp.where(marked, positions, 0)), 1).at[0].set(0)

    begins = positions - span if isinstance(span, int) else last_before(span)
    return last_before(linked) > jnp.maximum(begins, 0)
