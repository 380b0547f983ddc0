"""The edits of lattices from speech and time series. x is the frames, and y the labels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsp.lattice.edit import Edit
from jaxsp.lattice.terms import OnX, OnY, Table

Edits = tuple[Edit, ...]

_AFTER_BLANK, _AFTER_LABEL = 0, 1
WARPING = (1, 1), (1, 0), (0, 1)  # the spans of time warping


def as_ids(ids: Any) -> Array:
    """An empty list would otherwise be of floats."""
    return jnp.asarray(ids, None if np.size(ids) else int)


def _only_where(allowed: Array, like: Array) -> Array:
    return jnp.where(allowed, 0, -np.inf).astype(jnp.result_type(like, float))


def blank_index(blank: int, classes: int) -> int:
    """A negative blank counts from the end."""
    if not -classes <= blank < classes:
        raise ValueError(f"blank must be from 0 to {classes - 1}, or -1, but is {blank}.")
    return int(blank) % classes


def check_labels(labels: Array, counted: Array, blank: int, classes: int) -> Bool[Array, "..."]:
    """Which labels are classes other than the blank. It raises ValueError unless they are traced.

    Labels that are not counted may be anything.
    """
    labels = labels.astype(jnp.int32)  # in a narrow type, the number of classes would wrap
    valid = ((labels >= 0) & (labels < classes) & (labels != blank)) | ~counted
    if not isinstance(valid, jax.core.Tracer) and not valid.all():
        raise ValueError(
            f"Labels must be from 0 to {classes - 1}, and not the blank, {blank}, but one is "
            f"{labels[~valid][0]}. If that is padding, say so in the paddings or lengths."
        )
    return valid


def _require_one_sequence(name: str, labels: Array) -> None:
    if labels.ndim != 1 or jnp.issubdtype(labels.dtype, jnp.inexact):
        raise ValueError(f"{name} needs one sequence of integer labels. Use jax.vmap for a batch.")


def _is_counted(size: int, lengths: Any, axis: int) -> Bool[Array, " size"]:
    """Which frames (axis 0) or labels (axis 1) are not padding."""
    if lengths is None:
        return jnp.ones(size, bool)
    if (shape := jnp.asarray(lengths).shape) != (2,):
        raise ValueError(f"lengths should have shape (2,), not {shape}. Use jax.vmap for a batch.")
    return jnp.arange(size) < lengths[axis]


def ctc(
    log_probs: Float[Array, "T V"], labels: Int[Array, " U"], lengths: Any, blank: int
) -> Edits:
    """At cell (t, u), t frames have been read and u labels written."""
    if log_probs.ndim != 2:
        raise ValueError(
            f"ctc needs log_probs[T, V], not {log_probs.shape}. Use jax.vmap for a batch."
        )
    blank = blank_index(blank, log_probs.shape[1])
    _require_one_sequence("ctc", labels)
    valid = check_labels(labels, _is_counted(len(labels), lengths, 1), blank, log_probs.shape[1])
    # A code outside a table gives NaN.
    codes = jnp.pad(jnp.where(valid, labels.astype(jnp.int32), -1), (1, 0), constant_values=blank)
    emit = Table(jnp.arange(-1, len(log_probs)), codes, log_probs)
    differs = OnY(_only_where(codes != jnp.roll(codes, 1), log_probs))
    return (
        Edit(1, 0, (OnX(jnp.pad(log_probs[:, blank], (1, 0))),), _AFTER_BLANK),
        Edit(1, 0, (emit,), _AFTER_LABEL, sources=(_AFTER_LABEL,)),
        Edit(1, 1, (emit,), _AFTER_LABEL, sources=(_AFTER_BLANK,)),
        Edit(1, 1, (emit, differs), _AFTER_LABEL, sources=(_AFTER_LABEL,)),
    )


def blank_and_label_scores(
    scores: Float[Array, "T U+1 V"], labels: Int[Array, " U"], lengths: Any, blank: int
) -> tuple[Float[Array, "T U+1"], Float[Array, "T U"]]:
    """The entries that a transducer reads. Those of an invalid label are NaN."""
    _require_one_sequence("rnnt", labels)
    if scores.ndim != 3 or scores.shape[1] != len(labels) + 1:
        raise ValueError(
            f"rnnt needs log_probs[T, U + 1, V] for {len(labels)} labels, not {scores.shape}."
        )
    blank = blank_index(blank, scores.shape[2])
    valid = check_labels(labels, _is_counted(len(labels), lengths, 1), blank, scores.shape[2])
    written = jnp.take_along_axis(
        scores[:, :-1], labels.astype(jnp.int32)[None, :, None], axis=2, mode="clip"
    )
    return scores[:, :, blank], written[:, :, 0] + jnp.where(valid, 0, np.nan)


def transducer(blanks: Float[Array, "T U+1"], labels: Float[Array, "T U"], lengths: Any) -> Edits:
    """Scores are indexed by where an edit begins, so they are shifted to where it ends."""
    if blanks.ndim != 2 or labels.shape != (len(blanks), blanks.shape[1] - 1):
        raise ValueError(
            f"transducer needs blank_scores[T, U + 1] and label_scores[T, U], not {blanks.shape} "
            f"and {labels.shape}. Use jax.vmap for a batch."
        )
    is_frame = _is_counted(len(blanks), lengths, 0)
    has_frame = OnX(_only_where(jnp.append(is_frame, False), blanks))
    # The sweep reads the row after the last frame, so clear any NaN padding from it.
    labels = jnp.where(is_frame[:, None], labels, 0)
    return (
        Edit(1, 0, (Table.dense(jnp.pad(blanks, ((1, 0), (0, 0)))),)),
        Edit(0, 1, (Table.dense(jnp.pad(labels, ((0, 1), (1, 0)))), has_frame)),
    )


def visiting(name: str, scores: Float[Array, "n m"], *spans: tuple[int, int]) -> Edits:
    """Edits that score the cell where they end. None can end in row 0 or column 0."""
    if scores.ndim != 2:
        raise ValueError(
            f"{name} needs scores[n, m], not {scores.shape}. Use jax.vmap for a batch."
        )
    scores = scores.astype(jnp.result_type(scores, float))
    visit = Table.dense(jnp.pad(scores, (1, 0), constant_values=-np.inf))
    return tuple(Edit(*span, (visit,)) for span in spans)
