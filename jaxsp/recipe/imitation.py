"""Learning to search: a decoder learns to imitate an oracle, in states that it reaches itself."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from jaxsp._runtime.varying import varying_like
from jaxsp.recipe.beam import END, Decoder
from jaxsp.recipe.losses import Loss
from jaxsp.recipe.searches import log_sum_exp


class Oracle(NamedTuple):
    """Uses the true output y to give the cost of each token after any prefix.

    Attributes:
        start: ``start(y)`` is the state of the empty prefix, any pytree.
        costs: ``costs(y, state)`` is, for each token, the least cost of an output that continues
            with it. Entry 0 is the cost of ending here.
        advance: ``advance(y, state, token)`` is the state of the longer prefix.
    """

    start: Callable[[PyTree], PyTree]
    costs: Callable[[PyTree, PyTree], Float[Array, " tokens"]]
    advance: Callable[[PyTree, PyTree, Int[Array, ""]], PyTree]


def edit_distance_oracle(tokens: int) -> Oracle:
    """The oracle for Levenshtein distance to y, an array of tokens padded with 0.

    Its state is the prefix's distance from each prefix of y, as in Sabour et al. (2019).

    >>> import jax.numpy as jnp
    >>> oracle, y = edit_distance_oracle(4), jnp.array([1, 2, 0])
    >>> after_3 = oracle.advance(y, oracle.start(y), 3)
    >>> oracle.costs(y, after_3).tolist()  # 3 was an insertion, or it stood for 1
    [2, 1, 1, 2]
    """

    def advance(y: Array, distances: Array, token: Array) -> Array:
        positions, paired = jnp.arange(len(distances)), distances[:-1] + (y != token)
        reached = (distances + 1).at[1:].min(paired)
        return jax.lax.cummin(reached - positions) + positions

    def costs(y: Array, distances: Array) -> Array:
        length = jnp.sum(y != END)
        least = jnp.min(
            distances, where=jnp.arange(len(distances)) <= length, initial=len(y) + distances[0]
        )
        # Only a token that comes next in y, after a nearest prefix, adds nothing to the distance.
        free = jnp.any((y == jnp.arange(tokens)[:, None]) & (distances[:-1] == least), axis=1)
        return jnp.where(free, least, least + 1).at[END].set(distances[length])

    return Oracle(lambda y: jnp.arange(len(y) + 1), costs, advance)


def imitation_loss(
    decoder: Decoder, oracle: Oracle, max_length: int, oracle_share: float = 0.5, seed: int = 0
) -> Loss:
    """Σ over the steps of a roll-in, of −log of the policy's probability of a least costly token.

    The policy is the softmax of the decoder's scores. At each step the roll-in follows the oracle
    with probability ``oracle_share``, and otherwise the policy's best token. So 1 trains only on
    correct prefixes, and 0 only on the policy's. The random choices are seeded by the policy's
    first scores, so they change whenever the parameters do. Train it with `minibatch`.
    """
    if not 0 <= oracle_share <= 1:
        raise ValueError(f"oracle_share must be from 0 to 1, but is {oracle_share}.")

    def loss(params: PyTree, x: PyTree, y: PyTree) -> Array:
        def step(carry: Any, follows_oracle: Array) -> tuple[Any, Array]:
            state, known, ended = carry
            scores, costs = decoder.scores(params, x, state), oracle.costs(y, known)
            of_best = jnp.where(costs == costs.min(), scores, -np.inf)
            token = jnp.argmax(jnp.where(follows_oracle, of_best, scores))
            regret = jnp.where(ended, 0, log_sum_exp(scores) - log_sum_exp(of_best))
            state, known = decoder.advance(params, x, state, token), oracle.advance(y, known, token)
            return (state, known, ended | (token == END)), regret

        start = decoder.start(params, x)
        first = jax.lax.stop_gradient(decoder.scores(params, x, start))
        bits = first.astype(jnp.float32).view(jnp.uint32).sum(dtype=jnp.uint32)
        key = jax.random.fold_in(jax.random.key(seed), bits)
        coins = jax.random.bernoulli(key, float(oracle_share), (max_length + 1,))
        carry = varying_like((start, oracle.start(y), jnp.array(False)), (first, y))
        return jax.lax.scan(step, carry, coins)[1].sum()

    return loss
