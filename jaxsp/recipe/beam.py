"""Greedy and beam search over token sequences."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from jaxsp._runtime.varying import varying_like
from jaxsp.recipe.searches import Hypotheses, Score, Search

END = 0


class Decoder(NamedTuple):
    """Scores a sequence one token at a time. Token 0 ends a sequence and pads it.

    Attributes:
        start: ``start(params, x)`` is the state of the empty prefix, any pytree.
        scores: ``scores(params, x, state)`` is the score of the prefix followed by each token.
            Entry 0 is the final score of the sequence that ends here.
        advance: ``advance(params, x, state, token)`` is the state of the longer prefix.
    """

    start: Callable[[PyTree, PyTree], PyTree]
    scores: Callable[[PyTree, PyTree, PyTree], Float[Array, " tokens"]]
    advance: Callable[[PyTree, PyTree, PyTree, Int[Array, ""]], PyTree]


def prefix_decoder(score: Score, tokens: int, max_length: int) -> Decoder:
    """Decodes with the score function alone, by scoring each prefix as if it were complete."""

    def advance(params: PyTree, x: PyTree, prefix: Array, token: Array) -> Array:
        return prefix.at[jnp.sum(prefix != END)].set(token, mode="drop")

    def scores(params: PyTree, x: PyTree, prefix: Array) -> Array:
        extensions = jnp.arange(tokens, dtype=jnp.int32)
        return jax.vmap(lambda token: score(params, x, advance(params, x, prefix, token)))(
            extensions
        )

    return Decoder(lambda params, x: jnp.zeros(max_length, jnp.int32), scores, advance)


def _is_open(beam: Any) -> Array:
    _, _, totals, ended = beam
    return jnp.any(~ended & (totals > -np.inf))


def beam_search(
    score: Score, decoder: Decoder, max_length: int, width: int, *, stop_early: bool = False
) -> Search:
    """Keeps the best ``width`` sequences, ended or not, at each length; best first in the result.

    Outputs are integer arrays of ``max_length`` tokens, padded with 0. With ``stop_early``, it
    stops once they have all ended. That is faster, but ``jax.grad`` cannot pass through it.

    >>> import jax.numpy as jnp
    >>> def score(params, x, y):  # rewards the tokens of x and penalises others
    ...     return jnp.sum(jnp.where(y == x, 1.0, -1.0) * (y != 0))
    >>> search = beam_search(score, prefix_decoder(score, tokens=4, max_length=4), 4, width=2)
    >>> search.predict(None, jnp.array([3, 1, 2, 0])).tolist()
    [3, 1, 2, 0]
    """
    if width < 1 or max_length < 1:
        raise ValueError(f"width and max_length must be at least 1, not {width} and {max_length}.")

    def hypotheses(params: PyTree, x: PyTree) -> Hypotheses:
        def step(beam: Any, position: Array) -> tuple[Any, None]:
            states, outputs, totals, ended = beam
            scores = jax.vmap(lambda state: decoder.scores(params, x, state))(states)
            ends = jnp.arange(scores.shape[1]) == END
            scores = jnp.where(ended[:, None], totals[:, None], scores)
            closed = (ended[:, None] | (position == max_length)) & ~ends
            scores = jnp.where(closed | (totals == -np.inf)[:, None], -np.inf, scores)
            totals, choice = jax.lax.top_k(scores.ravel(), width)
            parent, token = jnp.divmod(choice, scores.shape[1])
            states = jax.tree.map(lambda array: array[parent], states)
            states = jax.vmap(lambda s, t: decoder.advance(params, x, s, t))(states, token)
            outputs = outputs[parent].at[:, position].set(token, mode="drop")
            return (states, outputs, totals, token == END), None

        start = decoder.start(params, x)
        first = decoder.scores(params, x, start)
        beam = (
            jax.tree.map(lambda array: jnp.stack([array] * width), start),
            jnp.zeros((width, max_length), jnp.int32),
            jnp.full(width, -np.inf, first.dtype).at[0].set(0),
            jnp.zeros(width, bool),
        )
        beam = varying_like(beam, (start, first))
        if stop_early:
            beam, _ = jax.lax.while_loop(
                lambda carry: _is_open(carry[0]) & (carry[1] <= max_length),
                lambda carry: (step(*carry)[0], carry[1] + 1),
                (beam, varying_like(jnp.array(0), first)),
            )
        else:
            beam, _ = jax.lax.scan(step, beam, jnp.arange(max_length + 1))
        return Hypotheses(*beam[1:3])

    return Search(score, hypotheses)


def greedy_search(score: Score, decoder: Decoder, max_length: int) -> Search:
    """Takes the best token at each step: a beam of width one."""
    return beam_search(score, decoder, max_length, width=1)
