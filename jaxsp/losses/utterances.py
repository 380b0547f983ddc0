"""The arguments that the speech losses share: logits, labels and their paddings, as in optax."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsp.lattice import topologies
from jaxsp.lattice.checked import float_type
from jaxsp.lattice.dispatch.devices import on_its_mesh
from jaxsp.lattice.totals import at_least_zero


class Utterance(NamedTuple):
    """One example, or a batch with leading axes."""

    logits: Float[Array, "T ... V"]
    is_frame: Bool[Array, " T"]
    labels: Int[Array, " U"]
    is_label: Bool[Array, " U"]

    @property
    def lengths(self) -> Int[Array, "2"]:
        return jnp.stack([self.is_frame.sum(), self.is_label.sum()])

    def labels_in_order(self, blank: int) -> tuple[Int[Array, " U"], Float[Array, " U"]]:
        """The labels with their padding last, and for each 0, or NaN if it is not valid."""
        valid = topologies.check_labels(self.labels, self.is_label, blank, self.logits.shape[-1])
        labels = jnp.where(valid & self.is_label, self.labels.astype(jnp.int32), blank)
        order = kept_first(self.is_label)
        return labels[order], jnp.where(valid, 0, np.nan)[order]


def unpadded(name: str, paddings: Any, shape: tuple[int, ...]) -> Bool[Array, "..."]:
    """Where the paddings are 0. None means no padding."""
    paddings = np.zeros(shape, bool) if paddings is None else jnp.asarray(paddings)
    if paddings.shape != shape:
        raise ValueError(
            f"{name} should have shape {shape}, with 1 at the padding, not {paddings.shape}. "
            "From lengths, it is jnp.arange(size) >= lengths[:, None]."
        )
    return jnp.asarray(paddings == 0)


def check_utterances(
    logits: Any, logit_paddings: Any, labels: Any, label_paddings: Any, blank_id: int, axes: str
) -> tuple[Utterance, int]:
    """The batch and the blank's index. ``axes`` names those of one example's logits."""
    logits, ids = jnp.asarray(logits), topologies.as_ids(labels)
    batch = ids.shape[:-1]
    fits = ids.ndim > 0 and logits.ndim == len(batch) + len(axes.split(", "))
    if not fits or logits.shape[: len(batch)] != batch or 0 in logits.shape[len(batch) :]:
        raise ValueError(
            f"Expected logits[batch, {axes}] with at least one frame, and labels[batch, labels], "
            f"not shapes {logits.shape} and {ids.shape}."
        )
    if jnp.issubdtype(ids.dtype, jnp.inexact):
        raise ValueError(f"labels must be integers, not {ids.dtype}.")
    is_frame = unpadded("logit_paddings", logit_paddings, logits.shape[: ids.ndim])
    is_label = unpadded("label_paddings", label_paddings, ids.shape)
    blank = topologies.blank_index(blank_id, logits.shape[-1])
    topologies.check_labels(ids, is_label, blank, logits.shape[-1])
    return Utterance(logits, is_frame, ids, is_label), blank


def for_each(function: Callable, batch: Any, axes: int, **static: Any) -> Any:
    """``function(example, **static)``, mapped over the leading axes, as one compiled call."""
    return _mapped(batch, function=function, axes=axes, static=tuple(static.items()))


@functools.partial(jax.jit, static_argnames=("function", "axes", "static"))
def _mapped(batch: Any, function: Callable, axes: int, static: tuple) -> Any:
    mapped = functools.partial(on_its_mesh(function, inferred=True), **dict(static))
    for _ in range(axes):
        mapped = jax.vmap(mapped)
    return mapped(batch)


def kept_first(kept: Bool[Array, " n"]) -> Int[Array, " n"]:
    """The order that moves padding to the end."""
    return jnp.argsort(~kept, stable=True)


def cleaned(values: Float[Array, "... V"], kept: Bool[Array, "..."]) -> Float[Array, "... V"]:
    """At least float32, with zeros for the padding, which may hold NaN."""
    return jnp.where(kept[..., None], values, 0).astype(float_type(values))


def normalisers(logits: Float[Array, "... V"]) -> tuple[Float[Array, "... 1"], ...]:
    """The log-softmax is ``logits - most - rest``. Adding the two first would lose digits."""
    most = jax.lax.stop_gradient(logits).max(axis=-1, keepdims=True)
    return most, jnp.log(jnp.exp(logits - most).sum(axis=-1, keepdims=True))


def loss_of(log_likelihood: Array, zero_infinity: bool) -> Array:
    loss = at_least_zero(0 - log_likelihood)
    return jnp.where(loss == np.inf, 0, loss) if zero_infinity else loss
