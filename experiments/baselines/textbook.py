"""Log-partitions as they are usually written in JAX: a scan, whose gradient is automatic."""

import jax
import jax.numpy as jnp
from jax.nn import logsumexp

NEVER = -1e9  # -inf would make the gradient of logsumexp NaN


def chain(emissions: jax.Array, transitions: jax.Array) -> jax.Array:
    def step(states: jax.Array, emitted: jax.Array) -> tuple[jax.Array, None]:
        return logsumexp(states[:, None] + transitions, axis=0) + emitted, None

    return logsumexp(jax.lax.scan(step, emissions[0], emissions[1:])[0])


def semi_markov(scores: jax.Array, transitions: jax.Array) -> jax.Array:
    def step(entering: jax.Array, ending: jax.Array) -> tuple[jax.Array, jax.Array]:
        ended = logsumexp(entering + ending, axis=0)
        following = logsumexp(ended[:, None] + transitions, axis=0)
        return jnp.concatenate([following[None], entering[:-1]]), ended

    ends, widths = jnp.indices(scores.shape[:2], sparse=True)
    first = jnp.full(scores.shape[1:], NEVER).at[0].set(0)
    return logsumexp(jax.lax.scan(step, first, scores[ends - widths, widths])[1][-1])


def _by_width(scores: jax.Array) -> jax.Array:
    widths, firsts = jnp.indices(scores.shape[:2], sparse=True)
    return scores[firsts, (firsts + widths) % len(scores)]


def _moved(right_parts: jax.Array, row: jax.Array) -> jax.Array:
    """The right parts [split, start] of the spans of the next width."""
    return jnp.roll(jnp.concatenate([row[None], right_parts[:-1]]), -1, axis=1)


def _cky(words: jax.Array, combine, rows: jax.Array) -> jax.Array:
    def step(charts: tuple, entry: tuple) -> tuple:
        (left, right), (width, row) = charts, entry
        inside = combine(left, right) + row
        return (left.at[width].set(inside), _moved(right, inside)), None

    empty = jnp.full((len(words), *words.shape), NEVER)
    charts = empty.at[0].set(words), _moved(empty, words)
    return jax.lax.scan(step, charts, (jnp.arange(1, len(words)), rows))[0][0][-1, 0]


def span_tree(scores: jax.Array) -> jax.Array:
    spans = _by_width(logsumexp(scores, axis=2))
    return _cky(spans[0], lambda left, right: logsumexp(left + right, axis=0), spans[1:])


def grammar(emissions: jax.Array, rules: jax.Array, root: jax.Array) -> jax.Array:
    """By matrix products, after a shift for each span. `logsumexp` is many times as slow."""
    (n, preterminals), parents = emissions.shape, len(rules)
    weights = jnp.exp(rules)

    def combine(left: jax.Array, right: jax.Array) -> jax.Array:
        of_right = jax.lax.stop_gradient(right.max(axis=2, keepdims=True))
        most = jax.lax.stop_gradient((left + of_right).max(axis=(0, 2), keepdims=True))
        pairs = jnp.einsum(
            "sib,sic->ibc", jnp.exp(left + of_right - most), jnp.exp(right - of_right)
        )
        inside = jnp.log(jnp.einsum("ibc,abc->ia", pairs, weights)) + most[0]
        return jnp.pad(inside, ((0, 0), (0, preterminals)), constant_values=NEVER)

    words = jnp.pad(emissions, ((0, 0), (parents, 0)), constant_values=NEVER)
    return logsumexp(_cky(words, combine, jnp.zeros(n - 1))[:parents] + root)


def eisner(scores: jax.Array) -> jax.Array:
    """Projective trees, with any number of words under the root."""

    def step(charts: tuple, entry: tuple) -> tuple:
        rights, rights_after, lefts, lefts_after, arcs, arcs_after = charts
        width, rightwards, leftwards = entry
        facing = logsumexp(rights + lefts_after, axis=0)
        arcs = arcs.at[width - 1].set(facing + rightwards)
        arcs_after = jnp.concatenate([(facing + leftwards)[None], arcs_after[:-1]])
        right, left = logsumexp(arcs + rights_after, axis=0), logsumexp(lefts + arcs_after, axis=0)
        rights, rights_after = rights.at[width].set(right), _moved(rights_after, right)
        lefts, lefts_after = lefts.at[width].set(left), _moved(lefts_after, left)
        return (rights, rights_after, lefts, lefts_after, arcs, jnp.roll(arcs_after, -1, 1)), None

    empty = jnp.full(scores.shape, NEVER)
    entries = jnp.arange(1, len(scores)), _by_width(scores)[1:], _by_width(scores.T)[1:]
    return jax.lax.scan(step, (*[empty.at[0].set(0)] * 4, empty, empty), entries)[0][0][-1, 0]


def matrix_tree(scores: jax.Array) -> jax.Array:
    """Trees with one word under the root, by the determinant of Koo et al.'s Laplacian."""
    most = jax.lax.stop_gradient(scores[:, 1:].max(axis=0))
    weights = jnp.exp(scores[:, 1:] - most)
    arcs = weights[1:] * (1 - jnp.eye(len(most)))
    laplacian = (jnp.diag(arcs.sum(axis=0)) - arcs).at[0].set(weights[0])
    return jnp.linalg.slogdet(laplacian)[1] + most.sum()
