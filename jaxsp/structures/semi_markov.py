"""A sequence cut into tagged segments."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxsp._runtime.pytrees import pytree_dataclass
from jaxsp.lattice import inference, restrictions
from jaxsp.lattice.alignment import require_one
from jaxsp.lattice.structure import Structure
from jaxsp.structures import checks
from jaxsp.structures.algebra import Algebra, Values, concatenate, where
from jaxsp.structures.chain import TAGS_TO_RECOMPUTE
from jaxsp.structures.chart import Chart, jit_on_any_mesh
from jaxsp.structures.widths import pushed


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class SemiMarkov(Structure):
    """Log-weights for every way to cut a sequence into tagged segments: a semi-Markov CRF.

    A segmentation scores the sum of its segments and of the transitions between them. Its
    `marginals` have the shape of ``scores``.

    Attributes:
        scores: ``scores[start, width - 1, tag]`` is the log-weight of a segment. Those that would
            end past the length are ignored.
        transitions: The log-weight of going from each segment's tag (the row) to the next one's.
        length: The true length. None means all.

    >>> import jax.numpy as jnp, jaxsp
    >>> scores = jnp.zeros((3, 2, 2)).at[1, 1, 1].set(5.0).at[0, 0, 0].set(1.0)
    >>> jaxsp.viterbi(jaxsp.SemiMarkov(scores, jnp.zeros((2, 2)))).segments()
    [(0, 1, 0), (1, 3, 1)]
    """

    scores: Float[Array, "n widths tags"]
    transitions: Float[Array, "tags tags"]
    length: Int[ArrayLike, ""] | None = None


class Segmentation(NamedTuple):
    """A sequence's segments.

    Attributes:
        score: The sum of its log-weights; -inf, with no segments, if there is no segmentation.
        tags: The tag of each position's segment, and -1 past the length.
        starts: Whether a segment starts at each position.
    """

    score: Float[Array, ""]
    tags: Int[Array, " n"]
    starts: Bool[Array, " n"]

    def segments(self) -> list[tuple[int, int, int]]:
        """Each segment's start, its stop (one past its last position) and its tag."""
        require_one(self.score, "segmentations")
        tags = np.asarray(self.tags)
        starts = np.flatnonzero(self.starts).tolist()
        stops = [*starts[1:], int(np.sum(tags >= 0))]
        return [(start, stop, int(tags[start])) for start, stop in zip(starts, stops, strict=False)]


def _by_end(scores: Values) -> Values:
    """From [start, width - 1] to [last, width - 1]. What starts too soon repeats other entries."""
    lasts, widths = jnp.indices((scores.size(0), scores.size(1)), sparse=True)
    return scores[jnp.maximum(lasts - widths, 0), widths]


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class _SegmentChart(Chart):
    path = Segmentation

    def inside(self, algebra: Algebra, *weights: Values) -> Values:
        scores, transitions = weights
        _, widths, tags = self.weights[0].shape

        def step(entering: Values, ending: Values) -> tuple[Values, Values]:
            """``entering[w]`` sums the ways to begin a segment w positions back."""
            ended = algebra.sum(algebra.weigh(entering, ending))
            following = algebra.through(ended, transitions)
            return pushed(entering, following), ended

        first = concatenate([algebra.ones(1, tags), algebra.zeros(widths - 1, tags)])
        _, ended = algebra.scan(step, first, _by_end(scores), tags >= TAGS_TO_RECOMPUTE)
        return where(self.length > 0, algebra.sum(ended[self.length - 1]), algebra.ones())

    def decode(self, used: Bool[Array, "n widths tags"]) -> tuple[Array, Array]:
        starts, tags = used.any(axis=(1, 2)), used.any(axis=1).argmax(axis=1)
        start_of = jax.lax.cummax(jnp.where(starts, jnp.arange(len(starts)), 0))
        return jnp.where(self.kept & starts[0], tags[start_of], -1).astype(jnp.int32), starts

    def score(self, *path: Array) -> Float[Array, ""]:
        (tags, starts), (scores, transitions) = path, self.weights
        n, most_width, tag_count = scores.shape
        positions, starts = jnp.arange(n), starts.astype(bool) & self.kept
        next_start = jax.lax.cummin(jnp.where(starts, positions, self.length), reverse=True)
        widths = jnp.append(next_start[1:], self.length) - positions
        continues = (positions > 0) & (tags == jnp.roll(tags, 1))
        begins = (tags >= 0) & (tags < tag_count) & (widths <= most_width)
        valid = jnp.all(jnp.where(starts, begins, continues), where=self.kept)
        tags, widths = jnp.clip(tags, 0, tag_count - 1), jnp.clip(widths, 1, most_width)
        score = jnp.sum(scores[positions, widths - 1, tags], where=starts)
        score += jnp.sum(transitions[tags[:-1], tags[1:]], where=starts[1:])
        return jnp.where(valid, score, -np.inf)


@inference.check_structure.register(SemiMarkov)
def _check(structure: SemiMarkov) -> Chart:
    scores, transitions = checks.as_log_weights(structure.scores, structure.transitions)
    checks.require_axes("scores", scores, "start", "width - 1", "tag")
    checks.require_shape("transitions", transitions, (scores.shape[2],) * 2)
    return _chart(scores, transitions, checks.check_length(structure.length, len(scores)))


def _last_positions(scores: Array) -> Int[Array, "n widths"]:
    return jnp.arange(scores.shape[0])[:, None] + jnp.arange(scores.shape[1])


@jit_on_any_mesh
def _chart(scores: Array, transitions: Array, length: Array) -> Chart:
    kept, fits = checks.kept_positions(length, len(scores))
    within = _last_positions(scores) < jnp.sum(kept)
    return _SegmentChart((jnp.where(within[:, :, None], scores, 0), transitions), kept, fits)


@restrictions.constrained.register(SemiMarkov)
def _constrained(structure: SemiMarkov, known: Any, edits: Any) -> SemiMarkov:
    scores = _check(structure).weights[0]
    n, _, tags = scores.shape
    if checks.is_boolean(known) and jnp.asarray(known).ndim == 3:
        allowed = jnp.asarray(known)
        checks.require_shape("A Boolean known", allowed, scores.shape)
    else:
        banned = ~checks.allowed_choices(known, n, tags)
        allowed = jnp.cumsum(banned[jnp.minimum(_last_positions(scores), n - 1)], axis=1) == 0
    return dataclasses.replace(structure, scores=checks.only_where(allowed, structure.scores))
