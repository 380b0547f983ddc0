"""A small contextual encoder in plain JAX: embeddings read by a GRU in each direction."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jaxsp._runtime.varying import varying_like


def init_linear(key: PRNGKeyArray, inputs: int, outputs: int, scale: float = 1.0) -> PyTree:
    weight = scale * jax.random.normal(key, (inputs, outputs)) / inputs**0.5
    return {"weight": weight, "bias": jnp.zeros(outputs)}


def linear(params: PyTree, inputs: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
    return inputs @ params["weight"] + params["bias"]


def init_gru(key: PRNGKeyArray, symbols: int, width: int) -> PyTree:
    """A symbol's embedding is its input to the three gates, which saves a product at each step."""
    keys = jax.random.split(key)
    embedding = 0.3 * jax.random.normal(keys[0], (symbols, 3 * width))
    return {"embedding": embedding, "recurrent": init_linear(keys[1], width, 3 * width)}


def _gru_cell(params: PyTree, state: Array, embedded: Array) -> Array:
    inputs, hidden = jnp.split(embedded, 3), jnp.split(linear(params["recurrent"], state), 3)
    reset, keep = jax.nn.sigmoid(inputs[0] + hidden[0]), jax.nn.sigmoid(inputs[1] + hidden[1])
    return keep * state + (1 - keep) * jnp.tanh(inputs[2] + reset * hidden[2])


def gru_step(params: PyTree, state: Float[Array, " width"], symbol: Int[Array, ""]) -> Array:
    return _gru_cell(params, state, jnp.asarray(params["embedding"])[symbol])


def gru_states(
    params: PyTree, symbols: Int[Array, " n"], length: Int[Array, ""], reverse: bool = False
) -> Float[Array, "n+1 width"]:
    """Row i is the state after the first i symbols or, in reverse, after all the later ones."""

    def step(state: Array, entry: tuple[Array, Array]) -> tuple[Array, Array]:
        embedded, inside = entry
        state = jnp.where(inside, _gru_cell(params, state, embedded), state)
        return state, state

    entries = jnp.asarray(params["embedding"])[symbols], jnp.arange(len(symbols)) < length
    start = varying_like(jnp.zeros_like(params["recurrent"]["weight"][:, 0]), entries)
    states = jax.lax.scan(step, start, entries, reverse=reverse)[1]
    return jnp.vstack([states, start] if reverse else [start, states])


def init_encoder(key: PRNGKeyArray, symbols: int, width: int) -> PyTree:
    keys = jax.random.split(key)
    return {"before": init_gru(keys[0], symbols, width), "after": init_gru(keys[1], symbols, width)}


def contexts(
    params: PyTree, symbols: Int[Array, " n"], length: Int[Array, ""]
) -> Float[Array, "n+1 2*width"]:
    """For each position, the forward GRU's state and then the backward GRU's."""
    before = gru_states(params["before"], symbols, length)
    return jnp.hstack([before, gru_states(params["after"], symbols, length, reverse=True)])
