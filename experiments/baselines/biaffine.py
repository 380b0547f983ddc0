"""A small scorer of arcs after Dozat and Manning (2017): two-way LSTMs and a bilinear form."""

import jax
import jax.numpy as jnp

EMBEDDING, STATE, NODE, LAYERS, DROPOUT = 32, 64, 64, 2, 0.3
ATTRIBUTES = 3  # of each word


def init(key: jax.Array, attributes: int, relations: int) -> dict:
    keys = iter(jax.random.split(key, LAYERS + 3))

    def dense(*shape: int) -> jax.Array:
        """Its last row is the bias."""
        return jax.random.normal(next(keys), shape) / shape[-2] ** 0.5

    inputs = [ATTRIBUTES * EMBEDDING] + [2 * STATE] * (LAYERS - 1)
    return {
        "embeddings": 0.3 * jax.random.normal(next(keys), (attributes, EMBEDDING)),
        "lstms": [dense(2, STATE + size + 1, 4 * STATE) for size in inputs],
        "roles": dense(2 * STATE + 1, 4 * NODE),
        "arcs": jnp.zeros((NODE, NODE + 1)),
        "relations": dense(3 * NODE + 1, relations),
    }


def _affine(inputs: jax.Array, weights: jax.Array) -> jax.Array:
    return inputs @ weights[:-1] + weights[-1]


def _lstm(weights: jax.Array, inputs: jax.Array, is_word: jax.Array, reverse: bool) -> jax.Array:
    def step(carry: tuple, entry: tuple) -> tuple:
        (state, cell), (read, counts) = carry, entry
        enter, forget, leave, new = jnp.split(read + state @ weights[:STATE], 4)
        cell = counts * (jax.nn.sigmoid(forget + 1) * cell + jax.nn.sigmoid(enter) * jnp.tanh(new))
        state = jax.nn.sigmoid(leave) * jnp.tanh(cell)
        return (state, cell), state

    entries = _affine(inputs, weights[STATE:]), is_word
    return jax.lax.scan(step, (jnp.zeros(STATE),) * 2, entries, reverse=reverse)[1]


def encode(params: dict, ids: jax.Array, length: jax.Array, key: jax.Array | None = None) -> list:
    """Each node as an arc's head and dependent, and as a relation's. A key turns on dropout."""

    def dropped(values: jax.Array, layer: int) -> jax.Array:
        if key is None:
            return values
        kept = jax.random.bernoulli(jax.random.fold_in(key, layer), 1 - DROPOUT, values.shape[1:])
        return values * kept / (1 - DROPOUT)

    is_word = jnp.arange(len(ids)) < length
    values = dropped(params["embeddings"][ids].reshape(len(ids), -1), 0)
    for layer, (forwards, backwards) in enumerate(params["lstms"], 1):
        both = _lstm(forwards, values, is_word, False), _lstm(backwards, values, is_word, True)
        values = dropped(jnp.hstack(both), layer)
    return jnp.split(jax.nn.leaky_relu(_affine(values, params["roles"]), 0.1), 4, axis=1)


def arc_scores(params: dict, nodes: list) -> jax.Array:
    """[head, dependent]."""
    return nodes[0] @ _affine(nodes[1], params["arcs"].T).T


def relation_scores(params: dict, nodes: list, heads: jax.Array) -> jax.Array:
    """[dependent, relation], given each one's head."""
    of_heads = nodes[2][heads]
    return _affine(jnp.hstack([of_heads, nodes[3], of_heads * nodes[3]]), params["relations"])
