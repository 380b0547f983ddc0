"""The parts that add up to an edit's log-weight.

Arrays along a string have one entry per position, 0 to n, and are read at the position where the
edit ends. So entry i describes an edit whose last symbol is ``x[i - 1]``.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsp._runtime.pytrees import pytree_dataclass

Axis = Literal["x", "y", "table"]


def _array(axis: Axis, *, weight: bool) -> Any:
    return dataclasses.field(metadata={"axis": axis, "weight": weight})


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class OnX:
    """Adds ``score[i]`` to an edit that ends at cell (i, j)."""

    score: Float[ArrayLike, "#n+1"] = _array("x", weight=True)


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class OnY:
    """Adds ``score[j]`` to an edit that ends at cell (i, j)."""

    score: Float[ArrayLike, "#m+1"] = _array("y", weight=True)


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class Compare:
    """Adds ``equal[i]`` where ``x_code[i] == y_code[j]``, and ``unequal[i]`` elsewhere."""

    x_code: Int[ArrayLike, " n+1"] = _array("x", weight=False)
    y_code: Int[ArrayLike, " m+1"] = _array("y", weight=False)
    equal: Float[ArrayLike, "#n+1"] = _array("x", weight=True)
    unequal: Float[ArrayLike, "#n+1"] = _array("x", weight=True)


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class Table:
    """Adds ``table[x_code[i], y_code[j]]``. A code outside the table gives NaN."""

    x_code: Int[ArrayLike, " n+1"] = _array("x", weight=False)
    y_code: Int[ArrayLike, " m+1"] = _array("y", weight=False)
    table: Float[ArrayLike, "rows columns"] = _array("table", weight=True)

    @classmethod
    def dense(cls, scores: Float[ArrayLike, "n+1 m+1"]) -> "Table":
        """Adds ``scores[i, j]``: one free log-weight for each cell."""
        if jnp.ndim(scores) != 2:
            raise ValueError(f"Table.dense needs scores[n + 1, m + 1], not {jnp.shape(scores)}.")
        rows, columns = jnp.shape(scores)
        return cls(jnp.arange(rows, dtype=jnp.int32), jnp.arange(columns, dtype=jnp.int32), scores)


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class Probe(Table):
    """A table of zeros, added to an edit only for its gradient. The kernel never reads it."""


Term = OnX | OnY | Compare | Table
AnyTerm = TypeVar("AnyTerm", bound=Term)


def map_arrays(function: Callable[[Array, Axis, bool], Any], term: AnyTerm) -> AnyTerm:
    """Replaces each array of a term by ``function(array, its axis, whether it holds weights)``."""
    changes = {
        field.name: function(
            getattr(term, field.name), field.metadata["axis"], field.metadata["weight"]
        )
        for field in dataclasses.fields(term)
    }
    return dataclasses.replace(term, **changes)


def weight_arrays(term: Term) -> list[Array]:
    """The arrays of a term that hold log-weights, in pytree order."""
    fields = dataclasses.fields(term)
    return [getattr(term, field.name) for field in fields if field.metadata["weight"]]


def table_index(term: Table) -> tuple[Array, ...]:
    """The index that reads the table at the term's codes. Axes after the first two are lanes."""
    lanes = jnp.shape(term.table)[2:]
    codes = jnp.asarray(term.x_code), jnp.asarray(term.y_code)
    if all(size == 1 for code in codes for size in code.shape[1:]):
        # All lanes read the same cells, so one index gathers a cell for every lane.
        return tuple(code.reshape(-1) for code in codes)
    return (*codes, *jnp.indices(lanes, sparse=True))
