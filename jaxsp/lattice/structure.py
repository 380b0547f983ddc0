"""The edit lattice of two sequences under a finite-state machine."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsp._runtime.pytrees import pytree_dataclass
from jaxsp.lattice import topologies
from jaxsp.lattice.edit import Edit
from jaxsp.lattice.terms import Compare, OnX, OnY, Table, Term

Lengths = tuple[Int[ArrayLike, ""], Int[ArrayLike, ""]] | Int[Array, "2"]


class Structure:
    """Log-weights for a set of paths, as a pytree. `jaxsp.structures` says how to add a kind."""


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class Lattice(Structure):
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
        slanted: Whether the band follows the diagonal of unequal lengths. See `diagonal_band`.
        links: The edits that align the two symbols before their end, for `constrain`. None means
            those that consume from both strings.
    """

    edits: tuple[Edit, ...]
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    transitions: Float[Array, "states edits"] | None = None
    initial: Float[Array, " states"] | None = None
    final: Float[Array, " states"] | None = None
    lengths: Lengths | None = None
    band: int | None = dataclasses.field(default=None, metadata={"static": True})
    slanted: bool = dataclasses.field(default=False, metadata={"static": True})
    links: tuple[int, ...] | None = dataclasses.field(default=None, metadata={"static": True})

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
        ids = [topologies.as_ids(x), topologies.as_ids(y)]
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
    def ctc(
        cls,
        log_probs: Float[ArrayLike, "T V"],
        labels: Int[ArrayLike, " U"] | Sequence[int],
        lengths: Lengths | None = None,
        *,
        blank: int = 0,
    ) -> "Lattice":
        """Connectionist temporal classification. The loss is minus its `log_partition`.

        It does not normalise ``log_probs``; from logits, use `ctc_loss`. A ``blank`` of -1 is the
        last class. Each edit takes one frame: 0 is a blank, 1 repeats a label, 2 begins a label
        after a blank, and 3 begins one straight after another. ``lengths`` counts the frames and
        the labels.

        >>> import jax.numpy as jnp, jaxsp
        >>> lattice = jaxsp.Lattice.ctc(jnp.zeros((2, 2)), [1])  # "11", "1-" and "-1"
        >>> round(float(jnp.exp(jaxsp.log_partition(lattice))))
        3
        """
        log_probs, ids = jnp.asarray(log_probs), topologies.as_ids(labels)
        edits = topologies.ctc(log_probs, ids, lengths, blank)
        return cls(edits, (len(log_probs), len(ids)), lengths=lengths, links=(1, 2, 3))

    @classmethod
    def rnnt(
        cls,
        log_probs: Float[ArrayLike, "T U+1 V"],
        labels: Int[ArrayLike, " U"] | Sequence[int],
        lengths: Lengths | None = None,
        *,
        blank: int = 0,
    ) -> "Lattice":
        """`transducer`, where ``log_probs[t, u]`` is the choice at frame t after u labels.

        It does not normalise ``log_probs``; from logits, use `rnnt_loss`.
        """
        log_probs, ids = jnp.asarray(log_probs), topologies.as_ids(labels)
        return cls.transducer(
            *topologies.blank_and_label_scores(log_probs, ids, lengths, blank), lengths
        )

    @classmethod
    def transducer(
        cls,
        blank_scores: Float[ArrayLike, "T U+1"],
        label_scores: Float[ArrayLike, "T U"],
        lengths: Lengths | None = None,
    ) -> "Lattice":
        """Graves's RNN transducer, with no axis of classes. The loss is minus its `log_partition`.

        At frame t after u labels, edit 0 is a blank of ``blank_scores[t, u]``, which moves to the
        next frame. Edit 1 writes the next label, for ``label_scores[t, u]``.

        >>> import jax.numpy as jnp, jaxsp
        >>> lattice = jaxsp.Lattice.transducer(jnp.zeros((3, 2)), jnp.zeros((3, 1)))
        >>> round(float(jnp.exp(jaxsp.log_partition(lattice))))  # the label takes any frame
        3
        """
        blanks, labels = jnp.asarray(blank_scores), jnp.asarray(label_scores)
        edits = topologies.transducer(blanks, labels, lengths)
        return cls(edits, (len(labels), labels.shape[1]), lengths=lengths, links=(0,))

    @classmethod
    def dtw(cls, scores: Float[ArrayLike, "n m"], lengths: Lengths | None = None) -> "Lattice":
        """Dynamic time warping, where ``scores`` are negated costs.

        Soft-DTW with smoothing γ is ``-log_partition(lattice, temperature=γ)``. Edits 0, 1 and 2
        advance both series, x alone and y alone.
        """
        edits = topologies.visiting("dtw", jnp.asarray(scores), *topologies.WARPING)
        rows, columns = jnp.shape(jnp.asarray(scores))
        return cls(edits, (rows, columns), lengths=lengths, links=(0, 1, 2))

    @classmethod
    def monotonic(
        cls, scores: Float[ArrayLike, "n m"], lengths: Lengths | None = None
    ) -> "Lattice":
        """Each of n frames goes to one of m tokens, in order, and each token gets at least one.

        This is the monotonic alignment of speech synthesis. Edit 0 gives a frame to the next token,
        and edit 1 to the same token.
        """
        edits = topologies.visiting("monotonic", jnp.asarray(scores), (1, 1), (1, 0))
        rows, columns = jnp.shape(jnp.asarray(scores))
        return cls(edits, (rows, columns), lengths=lengths, links=(0, 1))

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
