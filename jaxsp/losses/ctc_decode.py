"""The likeliest labels under CTC: greedily, or by prefix beam search (Hannun et al., 2014)."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice.semirings import select
from jaxsp.lattice.topologies import blank_index
from jaxsp.losses.utterances import cleaned, for_each, kept_first, unpadded

LanguageModel = Callable[[Int[Array, " T"], Int[Array, ""]], Float[Array, " V"]]


class Transcript(NamedTuple):
    """Decoded labels. From a beam search, each array has an axis for the beam, best first.

    Attributes:
        score: The log-probability of the greedy path; or of the paths that the beam kept for
            these labels, plus the language model's scores. It is -inf for a spare place.
        labels: The labels, and then -1.
        length: How many there are.
    """

    score: Float[Array, "..."]
    labels: Int[Array, "... T"]
    length: Int[Array, "..."]


def ctc_decode(
    logits: Float[ArrayLike, "*batch T V"],
    logit_paddings: Float[ArrayLike, "*batch T"] | None = None,
    *,
    blank_id: int = 0,
    beam_width: int | None = None,
    language_model: LanguageModel | None = None,
) -> Transcript:
    """Takes each frame's best class and drops repeats and blanks; or searches with a beam.

    Args:
        logits, logit_paddings, blank_id: As for `ctc_loss`.
        beam_width: How many prefixes to keep, each summed over its paths. None is greedy.
        language_model: ``language_model(labels, length)`` gives, for one prefix padded with -1, the
            score to add for each next class. Put its weight and any length bonus in that score.
            The blank's entry is ignored. It needs a beam. Each call traces it, so use ``jax.jit``.

    >>> import jax.numpy as jnp, jaxsp
    >>> logits = jnp.log(jnp.array([[0.6, 0.4], [0.6, 0.4]]))  # "--" is the best path
    >>> jaxsp.ctc_decode(logits).labels.tolist()
    [-1, -1]
    >>> jaxsp.ctc_decode(logits, beam_width=2).labels[0].tolist()  # but three paths give "1"
    [1, -1]
    """
    logits = jnp.asarray(logits)
    if logits.ndim < 2 or 0 in logits.shape[-2:]:
        raise ValueError(f"Expected logits[batch, frames, classes], not shape {logits.shape}.")
    frames = logits, unpadded("logit_paddings", logit_paddings, logits.shape[:-1])
    blank, axes = blank_index(blank_id, logits.shape[-1]), logits.ndim - 2
    if beam_width is None and language_model is None:
        return for_each(_greedy, frames, axes, blank=blank)
    if not isinstance(beam_width, int | np.integer) or beam_width < 1:
        raise ValueError(f"A beam search needs a beam_width of at least 1, not {beam_width!r}.")
    # A model may read weights that have changed since, so no program compiled for it is reused.
    model = None if language_model is None else functools.partial(language_model)
    options = {"blank": blank, "width": int(beam_width), "language_model": model}
    return for_each(_beam_search, frames, axes, **options)


def _greedy(frames: tuple[Array, Array], *, blank: int) -> Transcript:
    logits, is_frame = cleaned(*frames), frames[1]
    score = jnp.sum(jax.nn.log_softmax(logits).max(axis=1), where=is_frame)
    classes = jnp.where(is_frame, logits.argmax(axis=1), blank)[kept_first(is_frame)]
    begins = (classes != blank) & (classes != jnp.append(blank, classes[:-1]))
    labels = jnp.where(begins, classes, -1)[kept_first(begins)].astype(jnp.int32)
    return Transcript(score, labels, begins.sum(dtype=jnp.int32))


class _Beam(NamedTuple):
    """Distinct prefixes. Each has the scores of its paths that end in a blank, and in a label."""

    labels: Int[Array, "width T"]
    length: Int[Array, " width"]
    after_blank: Float[Array, " width"]
    after_label: Float[Array, " width"]
    shared: Int[Array, "width width"]  # how many first labels each two prefixes have in common

    @property
    def score(self) -> Float[Array, " width"]:
        return jnp.logaddexp(self.after_blank, self.after_label)


def _advance(beam: _Beam, log_probs: Array, bonus: Float[Array, "width V"], blank: int) -> _Beam:
    """Reads one frame. Candidate [prefix, class] adds that class, or for the blank adds nothing."""
    (width, size), classes = beam.labels.shape, jnp.arange(len(log_probs))
    rows = jnp.arange(width)
    last = jnp.where(beam.length > 0, beam.labels[rows, beam.length - 1], blank)
    before = jnp.where(classes == last[:, None], beam.after_blank[:, None], beam.score[:, None])
    extended = before + log_probs + bonus

    # An extension may equal another prefix of the beam, which then takes its paths.
    alive = beam.score > -np.inf
    is_parent = (beam.shared == beam.length[:, None]) & (beam.length == beam.length[:, None] + 1)
    is_parent &= alive[:, None] & alive
    inherited = jnp.where(is_parent, extended[:, last], -np.inf).max(axis=0)
    extended = extended.at[:, last].min(jnp.where(is_parent, -np.inf, np.inf))
    after_blank = beam.score + log_probs[blank]
    after_label = jnp.logaddexp(beam.after_label + log_probs[last], inherited)

    candidates = extended.at[:, blank].set(jnp.logaddexp(after_blank, after_label))
    scores, places = jax.lax.top_k(candidates.ravel(), width)
    origins, added = jnp.divmod(places, len(classes))
    grows = added != blank
    length = beam.length[origins] + grows
    labels = (
        beam.labels[origins].at[rows, jnp.where(grows, length - 1, size)].set(added, mode="drop")
    )
    # Each prefix gained at most one label, so each two can share at most one more.
    shared = beam.shared[origins[:, None], origins]
    following = labels.at[rows[:, None], shared].get(mode="fill", fill_value=-1)
    shared += (following >= 0) & (following == following.T)
    after_blank = jnp.where(grows, -np.inf, after_blank[origins])
    return _Beam(
        labels, length, after_blank, jnp.where(grows, scores, after_label[origins]), shared
    )


def _beam_search(
    frames: tuple[Array, Array], *, blank: int, width: int, language_model: LanguageModel | None
) -> Transcript:
    log_probs, is_frame = jax.nn.log_softmax(cleaned(*frames)), frames[1]
    size, classes = log_probs.shape

    def step(beam: _Beam, frame: tuple[Array, Array]) -> tuple[_Beam, Array]:
        bonus = jnp.zeros((width, classes), log_probs.dtype)
        if language_model is not None:
            given = jax.vmap(language_model)(beam.labels, beam.length)
            if given.shape != bonus.shape:
                raise ValueError(
                    f"language_model should give {classes} scores, not shape {given.shape[1:]}."
                )
            is_read = (beam.score > -np.inf)[:, None] & (jnp.arange(classes) != blank) & frame[1]
            bonus = jnp.where(is_read, given, 0).astype(bonus.dtype)
        advanced = _advance(beam, frame[0], bonus, blank)
        return select(frame[1], advanced, beam), jnp.isnan(bonus + frame[0]).any()

    never = jnp.full(width, -np.inf, log_probs.dtype)
    counts = jnp.zeros((width, width), jnp.int32)
    start = _Beam(
        jnp.full((width, size), -1, jnp.int32), counts[0], never.at[0].set(0), never, counts
    )
    beam, read_nan = jax.lax.scan(step, varying_like(start, frames), (log_probs, is_frame))
    score = jnp.where(read_nan.any(), np.nan, beam.score)
    found = score > -np.inf
    return Transcript(score, jnp.where(found[:, None], beam.labels, -1), beam.length * found)
