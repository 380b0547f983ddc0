"""One kind of step through a lattice."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool

from jaxsp.lattice.terms import Term

Span = int | Bool[Array, " positions"]


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True)
class Edit:
    """One kind of step through a lattice.

    Attributes:
        x_span: How much of x the edit consumes: a fixed number of symbols, or a Boolean array that
            marks the positions where it can begin. It then begins at the last mark before its end,
            which is how an edit consumes a word.
        y_span: The same for y.
        weights: Terms whose sum is the edit's log-weight at each cell where it ends. A weight of
            -inf forbids the edit there.
        target: The state that the edit enters.
        sources: The states that it can leave; None for all. Listing them only saves work, since a
            transition of -inf forbids a source too.
    """

    x_span: Span
    y_span: Span
    weights: tuple[Term, ...] = ()
    target: int = 0
    sources: tuple[int, ...] | None = None
    _fixed: tuple[int | None, ...] = dataclasses.field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.weights, Term | jax.Array | np.ndarray):
            raise ValueError("An edit's weights are a tuple of terms, such as (OnX(scores),).")
        spans = self.x_span, self.y_span
        fixed = tuple(int(s) if isinstance(s, int | np.integer) else None for s in spans)
        object.__setattr__(self, "_fixed", fixed)

    def tree_flatten(self) -> tuple[Any, Any]:
        spans = zip(self._fixed, (self.x_span, self.y_span), strict=True)
        marks = tuple(span if fixed is None else None for fixed, span in spans)
        sources = None if self.sources is None else tuple(self.sources)
        return (marks, tuple(self.weights)), (self._fixed, self.target, sources)

    @classmethod
    def tree_unflatten(cls, static: Any, children: Any) -> "Edit":
        (marks, weights), (fixed, target, sources) = children, static
        x_span, y_span = (m if f is None else f for f, m in zip(fixed, marks, strict=True))
        edit = cls(x_span, y_span, weights, target, sources)
        # JAX may put integers, such as vmap's axes, where the marks were. They are not fixed spans.
        object.__setattr__(edit, "_fixed", fixed)
        return edit
