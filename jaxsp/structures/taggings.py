"""Particular taggings of a chain: the k best, samples, and their scores."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxsp.lattice import semirings
from jaxsp.lattice.dispatch.devices import on_its_mesh
from jaxsp.structures.chain import Chain, ChainSweep, inside, or_nan, without_padding

_on_any_mesh = functools.partial(on_its_mesh, inferred=True)


class Tagging(NamedTuple):
    """A path through a chain.

    Attributes:
        score: The sum of its log-weights; -inf, with no tags, if the chain has no tagging.
        tags: One for each position, and -1 past the chain's length.
    """

    score: Float[Array, ""]
    tags: Int[Array, " n"]


@jax.jit
@_on_any_mesh
def tagging_score(chain: Chain, tags: Int[Array, " n"]) -> Float[Array, ""]:
    """It is -inf if a tag within the chain's length is not one of its states."""
    chain, (n, states) = without_padding(chain), chain.emissions.shape
    if tags.shape != (n,):
        raise ValueError(f"Expected {n} tags, not shape {tags.shape}. Use jax.vmap for a batch.")
    valid = jnp.all(((tags >= 0) & (tags < states)) | ~inside(chain))
    tags = jnp.clip(tags, 0, states - 1)
    positions = (jnp.arange(n - 1),) if chain.transitions.ndim == 3 else ()
    score = jnp.sum(chain.emissions[jnp.arange(n), tags], where=inside(chain))
    score += jnp.sum(chain.transitions[*positions, tags[:-1], tags[1:]], where=inside(chain)[1:])
    return or_nan(chain, jnp.where(valid & (score != -np.inf), score, -np.inf))


def _scored(chain: Chain, tags: Array, found: Array) -> Tagging:
    """``found`` is -inf if the search found no tagging, and NaN if it met one."""
    score = jnp.where(jnp.isfinite(found), tagging_score(chain, tags), found)
    return Tagging(
        score, jnp.where(inside(chain) & jnp.isfinite(score), tags, -1).astype(jnp.int32)
    )


@functools.partial(jax.jit, static_argnames="k")
@_on_any_mesh
def best_taggings(chain: Chain, *, k: int) -> Tagging:
    """Each state keeps its k best scores. A place is a state times k, plus a rank."""
    sweep, states = (
        ChainSweep(jax.lax.stop_gradient(chain), semirings.MAX),
        chain.emissions.shape[1],
    )

    def best_of(scores: Array) -> tuple[Array, Array]:
        if k == 1:  # much faster than a sort
            return scores.max(-1, keepdims=True), scores.argmax(-1, keepdims=True)
        return jax.lax.top_k(scores, k)

    def step(ranked: Array, is_inside: Array, transitions: Array, emissions: Array) -> Any:
        arriving, places = best_of((transitions.T[:, :, None] + ranked).reshape(states, -1))
        following = jnp.where(is_inside, arriving + emissions[:, None], ranked)
        return following, jnp.where(is_inside, places.ravel(), jnp.arange(states * k))

    first = jnp.where(jnp.arange(k) == 0, sweep.emissions[0][:, None], -np.inf)
    # An empty chain has just one tagging.
    first = jnp.where(inside(chain)[0] | (jnp.arange(states) == 0)[:, None], first, -np.inf)
    ranked, pointers = sweep.along(step, first, sweep.emissions[1:])
    found, places = best_of(ranked.ravel())
    places = places.astype(pointers.dtype)
    places, later = jax.lax.scan(lambda at, back: (back[at], at), places, pointers, reverse=True)
    tags = jnp.concatenate([places[None], later]).T // k
    return jax.vmap(functools.partial(_scored, chain))(tags, found)


@jax.jit
@_on_any_mesh
def sample_tagging(chain: Chain, tempered: Chain, key: PRNGKeyArray) -> Tagging:
    """Draws the last tag, and then each earlier one given the next."""
    sweep = ChainSweep(jax.lax.stop_gradient(tempered), semirings.SUM)
    last, (chart, _) = sweep.forward()
    noise = jax.random.gumbel(key, chain.emissions.shape, chain.emissions.dtype)

    def draw(terms: semirings.Scaled, noise: Array) -> Array:
        shares = semirings.shares_of(terms, semirings.sum_first_axis(semirings.SUM, terms))
        return jnp.argmax(jnp.log(shares) + noise)

    def step(tag: Array, is_inside: Array, transitions: Any, entry: Any) -> tuple[Array, Array]:
        states, noise = entry
        into_tag = jax.tree.map(lambda array: array[:, tag], transitions)
        return jnp.where(is_inside, draw(semirings.SUM.times(states, into_tag), noise), tag), tag

    first, later = sweep.along(step, draw(last, noise[-1]), (chart, noise[:-1]), reverse=True)
    return _scored(chain, jnp.append(first, later), semirings.log_of_scaled(sweep.total(last)))
