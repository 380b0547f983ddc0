"""Connectionist temporal classification from logits: its loss, and forced alignment."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsp.lattice.edit import Edit
from jaxsp.lattice.inference import log_partition
from jaxsp.lattice.paths import viterbi
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.terms import OnX, OnY, Table
from jaxsp.losses.utterances import (
    Utterance,
    check_utterances,
    cleaned,
    for_each,
    kept_first,
    loss_of,
    normalisers,
)

_AXES = "frames, classes"
_AFTER_BLANK, _AFTER_LABEL, _BEFORE_LABEL = range(3)  # the states
_BLANK, _LABEL = range(2)  # the edits that read a frame


def ctc_loss(
    logits: Float[ArrayLike, "*batch T V"],
    logit_paddings: Float[ArrayLike, "*batch T"] | None,
    labels: Int[ArrayLike, "*batch U"],
    label_paddings: Float[ArrayLike, "*batch U"] | None,
    *,
    blank_id: int = 0,
    zero_infinity: bool = False,
) -> Float[Array, "*batch"]:
    """−log Σ p(frames' classes), over those that give the labels once repeats and blanks go.

    It takes the arguments of ``optax.ctc_loss``, and gives one loss for each example.

    Args:
        logits: Each frame's scores. They need no normalising.
        logit_paddings, label_paddings: 1 at the frames or labels to ignore, else 0. None means 0.
        labels: Classes other than the blank. Any other raises ValueError, or gives NaN if traced.
        blank_id: The blank's class. -1 is the last.
        zero_infinity: Labels that need more frames than there are have a loss of inf, with a
            gradient of zero. With this, the loss is 0.

    >>> import jax.numpy as jnp, jaxsp
    >>> loss = jaxsp.ctc_loss(jnp.zeros((1, 2, 2)), None, jnp.array([[1]]), None)
    >>> print(f"{jnp.exp(-loss[0]):.2f}")  # "11", "1-" and "-1", of four
    0.75
    """
    batch, blank = check_utterances(logits, logit_paddings, labels, label_paddings, blank_id, _AXES)
    options = {"blank": blank, "zero_infinity": bool(zero_infinity)}
    return for_each(_loss, batch, batch.labels.ndim - 1, **options)


class ForcedAlignment(NamedTuple):
    """The likeliest way for the frames to give the labels. Padding has -1, or a confidence of 0.

    Attributes:
        score: Its log-probability. If there are too few frames it is -inf, and all is padding.
        first, last: Each label's first and last frame, inclusive.
        confidence: Each label's mean probability over its frames.
        tokens: Each frame's class: a label or the blank.
    """

    score: Float[Array, "*batch"]
    first: Int[Array, "*batch U"]
    last: Int[Array, "*batch U"]
    confidence: Float[Array, "*batch U"]
    tokens: Int[Array, "*batch T"]


def forced_align(
    logits: Float[ArrayLike, "*batch T V"],
    logit_paddings: Float[ArrayLike, "*batch T"] | None,
    labels: Int[ArrayLike, "*batch U"],
    label_paddings: Float[ArrayLike, "*batch U"] | None,
    *,
    blank_id: int = 0,
) -> ForcedAlignment:
    """Finds each label's frames under CTC. The arguments are those of `ctc_loss`.

    >>> import jax, jax.numpy as jnp, jaxsp
    >>> logits = 5 * jax.nn.one_hot(jnp.array([[0, 2, 2, 0, 1]]), 3)
    >>> found = jaxsp.forced_align(logits, None, jnp.array([[2, 1]]), None)
    >>> found.first.tolist(), found.last.tolist()
    ([[1, 4]], [[2, 4]])
    """
    batch, blank = check_utterances(logits, logit_paddings, labels, label_paddings, blank_id, _AXES)
    return for_each(_align, batch, batch.labels.ndim - 1, blank=blank)


def _log_probs(
    utterance: Utterance, blank: int
) -> tuple[Int[Array, " U+1"], Float[Array, "T U+1"]]:
    """The blank and the labels, and each frame's log-probabilities of just those."""
    labels, faults = utterance.labels_in_order(blank)
    classes = jnp.pad(labels, (1, 0), constant_values=blank)
    logits = cleaned(utterance.logits, utterance.is_frame)
    most, rest = normalisers(logits)
    return classes, (logits - most)[:, classes] - rest + jnp.pad(faults, (1, 0))


def _lattice(utterance: Utterance, classes: Array, log_probs: Array) -> Lattice:
    """The paths of `Lattice.ctc`, in a form that sweeps twice as fast.

    Advancing to the next label is an edit that reads no frame. So one edit reads the labels'
    scores, where `Lattice.ctc` has three. At cell (t, u), t frames are read and u labels begun.
    """
    frames = jnp.pad(kept_first(utterance.is_frame), (1, 0))
    written = Table(frames, jnp.arange(len(classes)), log_probs)
    differs = OnY(jnp.where(classes != jnp.roll(classes, 1), 0, -np.inf))
    edits = (
        Edit(1, 0, (OnX(log_probs[frames, 0]),), _AFTER_BLANK, (_AFTER_BLANK, _AFTER_LABEL)),
        Edit(1, 0, (written,), _AFTER_LABEL, (_AFTER_LABEL, _BEFORE_LABEL)),
        Edit(0, 1, (), _BEFORE_LABEL, (_AFTER_BLANK,)),
        Edit(0, 1, (differs,), _BEFORE_LABEL, (_AFTER_LABEL,)),
    )
    final = jnp.zeros(3, log_probs.dtype).at[_BEFORE_LABEL].set(-np.inf)
    return Lattice(
        edits, (len(log_probs), len(classes) - 1), final=final, lengths=utterance.lengths
    )


def _loss(utterance: Utterance, *, blank: int, zero_infinity: bool) -> Float[Array, ""]:
    return loss_of(log_partition(_lattice(utterance, *_log_probs(utterance, blank))), zero_infinity)


def _align(utterance: Utterance, *, blank: int) -> ForcedAlignment:
    classes, log_probs = _log_probs(utterance, blank)
    path = viterbi(_lattice(utterance, classes, log_probs))
    size, frames = len(log_probs), jnp.arange(len(log_probs))
    # Each frame's column of ``log_probs``: 0 for a blank, u + 1 for label u, and -1 for padding.
    reads_frame = (path.edits == _BLANK) | (path.edits == _LABEL)
    steps = jnp.where(reads_frame, kept_first(utterance.is_frame)[path.ends[:, 0] - 1], size)
    chosen = jnp.where(path.edits == _LABEL, path.ends[:, 1], 0)
    columns = jnp.full(size, -1).at[steps].set(chosen, mode="drop")

    own_columns = jnp.where(utterance.is_label, jnp.cumsum(utterance.is_label), -2)
    owns = columns[:, None] == own_columns
    counts = owns.sum(axis=0)
    first = jnp.where(counts > 0, owns.argmax(axis=0), -1)
    last = jnp.where(owns, frames[:, None], -1).max(axis=0)
    chances = jnp.where(owns, jnp.exp(log_probs[frames, columns])[:, None], 0)
    tokens = jnp.where(columns >= 0, classes[columns], -1)
    return ForcedAlignment(path.score, first, last, chances.sum(0) / jnp.maximum(counts, 1), tokens)
