"""The edits of lattices from speech and time series. x is the frames, and y the labels."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsp.lattice.edit import Edit
from jaxsp.lattice.terms import OnX, OnY, Table

Edits = tuple[Edit, ...]

_AFTER_BLANK, _AFTER_LABEL = 0, 1


def _only_where(allowed: Array, like: Array) -> Array:
    return jnp.where(allowed, 0, -np.inf).astype(jnp.result_type(like, float))


def _require_labels(name: str, log_probs: Array, labels: Array, blank: int) -> None:
    if labels.ndim != 1 or jnp.issubdtype(labels.dtype, jnp.inexact):
        raise ValueError(f"{name} needs one sequence of integer labels. Use jax.vmap for a batch.")
    if not 0 <= blank < log_probs.shape[-1]:
        raise ValueError(f"blank must be from 0 to {log_probs.shape[-1] - 1}, but is {blank}.")


def ctc(log_probs: Float[Array, "T V"], labels: Int[Array, " U"], blank: int) -> Edits:
    """At cell (t, u), t frames have been read and u labels written."""
    if log_probs.ndim != 2:
        raise ValueError(
            f"ctc needs log_probs[T, V], not {log_probs.shape}. Use jax.vmap for a batch."
        )
    _require_labels("ctc", log_probs, labels, blank)
    codes = jnp.pad(labels, (1, 0), constant_values=blank)
    emit = Table(jnp.arange(-1, len(log_probs)), codes, log_probs)
    differs = OnY(_only_where(codes != jnp.roll(codes, 1), log_probs))
    return (
        Edit(1, 0, (OnX(jnp.pad(log_probs[:, blank], (1, 0))),), _AFTER_BLANK),
        Edit(1, 0, (emit,), _AFTER_LABEL, sources=(_AFTER_LABEL,)),
        Edit(1, 1, (emit,), _AFTER_LABEL, sources=(_AFTER_BLANK,)),
        Edit(1, 1, (emit, differs), _AFTER_LABEL, sources=(_AFTER_LABEL,)),
    )


def rnnt(
    log_probs: Float[Array, "T U+1 V"], labels: Int[Array, " U"], frames: Array, blank: int
) -> Edits:
    """``log_probs`` is indexed by where an edit begins, so it is shifted to where the edit ends."""
    _require_labels("rnnt", log_probs, labels, blank)
    if log_probs.ndim != 3 or log_probs.shape[1] != len(labels) + 1:
        raise ValueError(
            f"rnnt needs log_probs[T, U + 1, V] for {len(labels)} labels, not {log_probs.shape}."
        )
    written = jnp.take_along_axis(
        log_probs[:, :-1], labels[None, :, None], axis=2, wrap_negative_indices=False
    )
    has_frame = OnX(_only_where(jnp.arange(len(log_probs) + 1) < frames, log_probs))
    # The sweep reads the row after the last frame, so clear any NaN padding from it.
    written = jnp.where(jnp.arange(len(log_probs))[:, None] < frames, written[:, :, 0], 0)
    return (
        Edit(1, 0, (Table.dense(jnp.pad(log_probs[:, :, blank], ((1, 0), (0, 0)))),)),
        Edit(0, 1, (Table.dense(jnp.pad(written, ((0, 1), (1, 0)))), has_frame)),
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
