"""The RNN transducer's loss from logits, which keeps no second array of their size."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxsp.lattice.inference import log_partition
from jaxsp.lattice.structure import Lattice
from jaxsp.losses.utterances import (
    Utterance,
    check_utterances,
    cleaned,
    for_each,
    kept_first,
    loss_of,
    normalisers,
)


def rnnt_loss(
    logits: Float[ArrayLike, "*batch T U+1 V"],
    logit_paddings: Float[ArrayLike, "*batch T"] | None,
    labels: Int[ArrayLike, "*batch U"],
    label_paddings: Float[ArrayLike, "*batch U"] | None,
    *,
    blank_id: int = 0,
    zero_infinity: bool = False,
) -> Float[Array, "*batch"]:
    """−log Σ p(path), over the ways to write the labels while a blank ends each frame.

    ``logits[..., t, u, :]`` is the joint network's output at frame t after u labels. The other
    arguments are those of `ctc_loss`. To avoid the joint's array too, see `Lattice.transducer`.

    >>> import jax.numpy as jnp, jaxsp
    >>> loss = jaxsp.rnnt_loss(jnp.zeros((1, 2, 2, 2)), None, jnp.array([[1]]), None)
    >>> print(f"{jnp.exp(-loss[0]):.2f}")  # "1--" and "-1-", each of probability 1/8
    0.25
    """
    axes = "frames, labels + 1, classes"
    batch, blank = check_utterances(logits, logit_paddings, labels, label_paddings, blank_id, axes)
    if batch.logits.shape[-2] != batch.labels.shape[-1] + 1:
        raise ValueError(
            f"Expected logits[batch, {axes}] for {batch.labels.shape[-1]} labels, not shape "
            f"{batch.logits.shape}."
        )
    options = {"blank": blank, "zero_infinity": bool(zero_infinity)}
    return for_each(_loss, batch, batch.labels.ndim - 1, **options)


def _loss(utterance: Utterance, *, blank: int, zero_infinity: bool) -> Float[Array, ""]:
    labels, faults = utterance.labels_in_order(blank)
    reached = jnp.arange(len(labels) + 1) <= utterance.lengths[1]
    choices = jnp.stack([jnp.full(len(labels) + 1, blank), jnp.append(labels, blank)], axis=1)
    scores = _log_probs(utterance.logits, utterance.is_frame[:, None] & reached, choices)
    scores = scores[kept_first(utterance.is_frame)]
    lattice = Lattice.transducer(scores[:, :, 0], scores[:, :-1, 1] + faults, utterance.lengths)
    return loss_of(log_partition(lattice), zero_infinity)


def _normalisers(logits: Array, kept: Array) -> tuple[Float[Array, "T U+1 1"], ...]:
    def of(part: Any) -> tuple[Array, ...]:
        return normalisers(cleaned(logits[part], kept[part]))

    # On a CPU, XLA stores what it is about to reduce, so it is given one frame at a time.
    return jax.lax.platform_dependent(
        cpu=lambda: jax.lax.map(of, jnp.arange(len(logits))), default=lambda: of(slice(None))
    )


def _chosen(logits: Array, kept: Array, choices: Array) -> Float[Array, "T U+1 2"]:
    return cleaned(jnp.take_along_axis(logits, choices[None], axis=2), kept)


@jax.custom_jvp
def _log_probs(
    logits: Float[Array, "T U+1 V"], kept: Bool[Array, "T U+1"], choices: Int[Array, "U+1 2"]
) -> Float[Array, "T U+1 2"]:
    most, rest = _normalisers(logits, kept)
    return _chosen(logits, kept, choices) - most - rest


@_log_probs.defjvp
def _log_probs_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """It masks and does not gather, so that the gradient is one pass with no array of zeros."""
    (logits, kept, choices), change = primals, cleaned(tangents[0], primals[1])
    most, rest = _normalisers(logits, kept)
    mean = jnp.sum(jnp.exp(cleaned(logits, kept) - most - rest) * change, axis=2)
    classes = jnp.arange(logits.shape[2])
    slopes = [jnp.sum(change, 2, where=classes == column[:, None]) - mean for column in choices.T]
    return _chosen(logits, kept, choices) - most - rest, jnp.stack(slopes, axis=2)
