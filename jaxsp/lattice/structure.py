"""The edit lattice of two sequences under a finite-state machine."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxsp.lattice.terms import Compare, OnX, OnY, Table, Term

Span = int | Bool[Array, " positions"]
Lengths = tuple[Int[ArrayLike, ""], Int[ArrayLike, ""]] | Int[Array, "2"]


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


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Lattice:
    """Log-weights for every alignment of one pair of sequences. Use ``vmap`` for many pairs.

    An alignment starts in some state at cell (0, 0), takes edits, and stops at cell ``lengths``.
    Its score is ``initial``, plus the transition and the weight of each edit, plus ``final``.

    Attributes:
        edits: The kinds of step.
        shape: The padded lengths (n, m) that the arrays are laid out for.
        transitions: The log-weight of taking each edit from each state. None means zeros.
        initial: The log-weight of starting in each state. None means a start in state 0.
        final: The log-weight of stopping in each state. None means zeros.
        lengths: The true lengths. Entries past them are ignored. None means ``shape``.
        band: If given, edits may end only at cells with ``|i - j| <= band``, and a sweep costs
            (n + m) x band. It needs edits of fixed spans.
    """

    edits: tuple[Edit, ...]
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    transitions: Float[Array, "states edits"] | None = None
    initial: Float[Array, " states"] | None = None
    final: Float[Array, " states"] | None = None
    lengths: Lengths | None = None
    band: int | None = dataclasses.field(default=None, metadata={"static": True})

    @classmethod
    def from_scores(
        cls,
        substitute: Float[ArrayLike, "n m"],
        delete: Float[ArrayLike, " n"],
        insert: Float[ArrayLike, " m"],
        lengths: Lengths | None = None,
        *,
        gap_open: Float[ArrayLike, ""] | None = None,
        band: int | None = None,
    ) -> "Lattice":
        """The one-state lattice whose edits 0, 1 and 2 are substitute, delete and insert.

        With ``gap_open``, gaps are affine: there is a state for each edit, and each run of
        deletions or of insertions has that log-weight added once.

        With zero weights the partition function counts alignments (a Delannoy number):

        >>> import jax.numpy as jnp, jaxsp
        >>> lattice = jaxsp.Lattice.from_scores(jnp.zeros((2, 2)), jnp.zeros(2), jnp.zeros(2))
        >>> round(float(jnp.exp(jaxsp.log_partition(lattice))))
        13
        """
        substitute, delete, insert = map(jnp.asarray, (substitute, delete, insert))
        if substitute.ndim != 2 or (delete.shape, insert.shape) != (
            substitute.shape[:1],
            substitute.shape[1:],
        ):
            raise ValueError(
                "from_scores needs substitute[n, m], delete[n] and insert[m], but got shapes "
                f"{substitute.shape}, {delete.shape} and {insert.shape}. Use jax.vmap for a batch."
            )
        terms = (
            Table.dense(jnp.pad(substitute, (1, 0))),
            OnX(jnp.pad(delete, (1, 0))),
            OnY(jnp.pad(insert, (1, 0))),
        )
        return cls._of_three_edits(terms, (len(delete), len(insert)), lengths, gap_open, band)

    @classmethod
    def from_tokens(
        cls,
        x: Int[ArrayLike, " n"] | Sequence[int],
        y: Int[ArrayLike, " m"] | Sequence[int],
        substitute: tuple[Float[ArrayLike, ""], ...] | Float[ArrayLike, "ids ids"] = (0.0, -1.0),
        gap: Float[ArrayLike, ""] = -1.0,
        lengths: Lengths | None = None,
        *,
        gap_open: Float[ArrayLike, ""] | None = None,
        band: int | None = None,
    ) -> "Lattice":
        """Like `from_scores`, for integer ids, and with no n x m array. The default is unit costs.

        ``substitute`` is the log-weights of (equal, unequal) ids, or a table indexed by the two
        ids. ``gap`` is the log-weight of each deletion or insertion.
        """
        ids = [jnp.asarray(side, None if np.size(side) else int) for side in (x, y)]
        weights = jnp.asarray(substitute)
        if any(side.ndim != 1 for side in ids) or jnp.ndim(gap):
            raise ValueError("from_tokens needs x[n], y[m] and one gap. Use jax.vmap for a batch.")
        if weights.shape != (2,) and weights.ndim != 2:
            raise ValueError(f"substitute must be a pair or a table, not of shape {weights.shape}.")
        x_code, y_code = (jnp.pad(side, (1, 0)) for side in ids)
        if weights.ndim == 2:
            pair: Term = Table(x_code, y_code, weights)
        else:
            pair = Compare(x_code, y_code, weights[0], weights[1])
        shape = len(ids[0]), len(ids[1])
        return cls._of_three_edits((pair, OnX(gap), OnY(gap)), shape, lengths, gap_open, band)

    @classmethod
    def _of_three_edits(
        cls,
        terms: Sequence[Term],
        shape: tuple[int, int],
        lengths: Lengths | None,
        gap_open: Float[ArrayLike, ""] | None,
        band: int | None,
    ) -> "Lattice":
        edits = tuple(
            Edit(*spans, (terms[index],), 0 if gap_open is None else index)
            for index, spans in enumerate([(1, 1), (1, 0), (0, 1)])
        )
        opens = np.array([[0, 1, 1], [0, 0, 1], [0, 1, 0]], bool)
        transitions = None if gap_open is None else jnp.where(opens, gap_open, 0)
        return cls(edits, shape, transitions, lengths=lengths, band=band)
