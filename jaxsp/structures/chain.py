"""A linear chain of tags.

A lattice unrolls its states into code. Here they are an axis, so more take no longer to compile.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxsp._runtime.pytrees import pytree_dataclass
from jaxsp.lattice import inference, restrictions
from jaxsp.lattice.structure import Structure
from jaxsp.structures import checks
from jaxsp.structures.algebra import Algebra, Values, concatenate, where
from jaxsp.structures.chart import Chart, choices_in, jit_on_any_mesh
from jaxsp.structures.fallback import any_in_batch

IGNORED = -100  # PyTorch's ignore_index
# With this many tags, a gradient recomputes each step's shares sooner than it can read them back.
TAGS_TO_RECOMPUTE = 24


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class Chain(Structure):
    """Log-weights for every tagging of one sequence: a linear-chain CRF, or an HMM.

    A tagging scores the sum of its emissions and transitions. Its `marginals` are [position, tag].
    `log_probability` sums over the tags of a position whose given tag is -100.

    Attributes:
        emissions: The log-weight of each tag at each position.
        transitions: The log-weight of going from each tag (the row) to each tag. With a leading
            axis, entry k leads into position k + 1.
        length: The true length. Entries past it are ignored. None means all.
        mask: Which positions have a tag. The chain passes over the others, such as a word's later
            pieces, so one transition joins the positions on either side.
        initial, final: The log-weight of starting, and of stopping, with each tag.

    >>> import jax.numpy as jnp, jaxsp
    >>> chain = jaxsp.Chain(jnp.array([[0, 2.0], [1, 0], [0, 2]]), jnp.eye(2))
    >>> jaxsp.viterbi(chain).tags.tolist()
    [1, 1, 1]
    """

    emissions: Float[Array, "n states"]
    transitions: Float[Array, "states states"] | Float[Array, "n-1 states states"]
    length: Int[ArrayLike, ""] | None = None
    _: dataclasses.KW_ONLY
    mask: Bool[ArrayLike, " n"] | None = None
    initial: Float[ArrayLike, " states"] | None = None
    final: Float[ArrayLike, " states"] | None = None

    def lengths_fit(self) -> Bool[Array, ""]:
        length = jnp.asarray(len(self.emissions) if self.length is None else self.length)
        return checks.kept_positions(length, len(self.emissions))[1]


class Tagging(NamedTuple):
    """A path through a chain.

    Attributes:
        score: The sum of its log-weights; -inf, with no tags, if the chain has no tagging.
        tags: One for each position, and -1 where that is masked or past the chain's length.
    """

    score: Float[Array, ""]
    tags: Int[Array, " n"]


def _has_earlier(kept: Bool[Array, " n"]) -> Bool[Array, " n"]:
    return kept & (jnp.arange(len(kept)) > jnp.argmax(kept))


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class _ChainChart(Chart):
    """Its weights are the emissions, which include ``initial`` and ``final``, and transitions."""

    path = Tagging

    def inside(self, algebra: Algebra, *weights: Values) -> Values:
        emissions, transitions = weights
        states = emissions.size(1)
        each = None
        if self.weights[1].ndim == 3:
            each = concatenate([algebra.ones(1, states, states), transitions])

        def step(before: Values, position: Any) -> tuple[Values, None]:
            kept, has_earlier, emitted, moves = position
            moves = transitions if moves is None else moves
            arriving = where(has_earlier, algebra.through(before, moves), before)
            return where(kept, algebra.weigh(arriving, emitted), before), None

        positions = self.kept, _has_earlier(self.kept), emissions, each
        last, _ = algebra.scan(step, algebra.ones(states), positions, states >= TAGS_TO_RECOMPUTE)
        return where(self.kept.any(), algebra.sum(last), algebra.ones())

    def decode(self, used: Bool[Array, "n states"]) -> tuple[Int[Array, " n"]]:
        return (choices_in(used, axis=1),)

    def score(self, *path: Array) -> Float[Array, ""]:
        (tags,), (emissions, transitions) = path, self.weights
        n, states = emissions.shape
        valid = jnp.all((tags >= 0) & (tags < states), where=self.kept)
        tags, positions = jnp.clip(tags, 0, states - 1), jnp.arange(n)
        earlier = tags[jax.lax.cummax(jnp.where(self.kept, positions, 0))[:-1]]
        steps = (positions[:-1],) if transitions.ndim == 3 else ()
        score = jnp.sum(emissions[positions, tags], where=self.kept)
        score += jnp.sum(transitions[*steps, earlier, tags[1:]], where=_has_earlier(self.kept)[1:])
        return jnp.where(valid, score, -np.inf)

    def given_score(self, *path: Array) -> Float[Array, ""]:
        (tags,), (emissions, transitions) = path, self.weights
        free = (tags == IGNORED) | ~self.kept

        def summed() -> Array:
            allowed = free[:, None] | (tags[:, None] == jnp.arange(emissions.shape[1]))
            weights = jnp.where(allowed, emissions, -np.inf), transitions
            return inference.total_of(dataclasses.replace(self, weights=weights))

        ignores = any_in_batch(jnp.any(free & self.kept))
        return jax.lax.cond(ignores, summed, lambda: self.score(tags))


@inference.check_structure.register(Chain)
def _check(chain: Chain) -> Chart:
    checks.require_axes("emissions", jnp.asarray(chain.emissions), "n", "states")
    n, states = jnp.asarray(chain.emissions).shape
    ends = [np.zeros(states, bool) if end is None else end for end in (chain.initial, chain.final)]
    emissions, transitions, initial, final = checks.as_log_weights(
        chain.emissions, chain.transitions, *ends
    )
    mask = jnp.asarray(np.ones(n) if chain.mask is None else chain.mask, bool)
    checks.require_shape("transitions", transitions, (states, states), (n - 1, states, states))
    checks.require_shape("initial", initial, (states,))
    checks.require_shape("final", final, (states,))
    checks.require_shape("mask", mask, (n,))
    return _chart(
        emissions, transitions, initial, final, mask, checks.check_length(chain.length, n)
    )


@jit_on_any_mesh
def _chart(
    emissions: Array, transitions: Array, initial: Array, final: Array, mask: Array, length: Array
) -> Chart:
    kept, fits = checks.kept_positions(length, len(mask))
    kept &= mask
    has_earlier, has_later = _has_earlier(kept), _has_earlier(kept[::-1])[::-1]
    emissions += jnp.where(has_earlier[:, None], 0, initial)
    emissions += jnp.where(has_later[:, None], 0, final)
    if transitions.ndim == 3:
        transitions = jnp.where(has_earlier[1:, None, None], transitions, 0)
    return _ChainChart((jnp.where(kept[:, None], emissions, 0), transitions), kept, fits)


@restrictions.constrained.register(Chain)
def _constrained(chain: Chain, known: Any, edits: Any) -> Chain:
    allowed = checks.allowed_choices(known, *_check(chain).weights[0].shape)
    return dataclasses.replace(chain, emissions=checks.only_where(allowed, chain.emissions))
