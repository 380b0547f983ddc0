"""Spanning trees of a directed graph: their total, the best ones and exact samples.

By the matrix-tree theorem the total is a determinant. An LU factorisation loses its digits where a
cycle is heavy. The elimination of Grassmann, Taksar and Heyman does not, since it never subtracts:
removing a node passes its dependents on to its heads, and the pivot is the sum of its remaining
heads. With the maximum for a sum, the same steps give the best tree's score.

Putting the nodes back one by one turns a tree of the smaller graph into one of the larger. Each
arc either was there before or passed through the node, and a draw or the maximum decides which.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice.semirings import select
from jaxsp.structures import plain_floats

# With no entry of its inverse above this, a Laplacian gave marginals within 4e-5 in float32.
LARGEST_INVERSE = 128


class Graph(NamedTuple):
    """Weights of the arcs [head, dependent], and of each node's being the top of the tree."""

    arcs: Float[Array, "n n"]
    tops: Float[Array, " n"]


class _Arithmetic(NamedTuple):
    zero: float
    one: float
    plus: Callable[[Array, Array], Array]
    times: Callable[[Array, Array], Array]
    normalise: Callable[[Array], tuple[Array, Array]]  # gives the terms over their sum, and the sum


def _log_plus(a: Array, b: Array) -> Array:
    """``logaddexp``, whose two shares sum to 1 even at -1e9, and are not NaN at -inf."""
    larger = jax.lax.stop_gradient(jnp.maximum(a, b))
    shift = jnp.where(larger == -np.inf, 0, larger)
    shares = jnp.exp(a - shift) + jnp.exp(b - shift)
    return larger + jnp.log(jnp.where(larger == -np.inf, 1, shares))


def _normalise_plain(terms: Array) -> tuple[Array, Array]:
    total = terms.sum()
    return terms * plain_floats.reciprocal(total), total


def _normalise_best(terms: Array) -> tuple[Array, Array]:
    best = jax.lax.stop_gradient(terms).max()
    return terms - best, best


def _normalise_logs(terms: Array) -> tuple[Array, Array]:
    below_best, best = _normalise_best(terms)
    rest = jnp.log(jnp.exp(below_best).sum())
    return below_best - rest, best + rest


_PLAIN = _Arithmetic(0, 1, jnp.add, jnp.multiply, _normalise_plain)
_LOGS = _Arithmetic(-np.inf, 0, _log_plus, jnp.add, _normalise_logs)
_BEST = _Arithmetic(-np.inf, 0, jnp.maximum, jnp.add, _normalise_best)


class _Removal(NamedTuple):
    """One step of the elimination."""

    graph: Graph  # before it
    heads: Float[Array, " n"]  # the removed node's, over their sum
    pivot: Float[Array, ""]  # that sum


def _remove(arithmetic: _Arithmetic, graph: Graph, node: Int[Array, ""]) -> tuple[Graph, _Removal]:
    """Removes the last remaining node. The tops take the pivot as a factor, so the total stays."""
    zero, one, plus, times, normalise = arithmetic
    remaining = jnp.arange(len(graph.tops)) < node
    column = jnp.where(remaining, graph.arcs[:, node], zero)
    # A node with no head must be the top, and then its heads' shares do not matter.
    headless = jnp.all(column == zero)
    heads, pivot = normalise(jnp.where(headless & remaining, one, column))
    pivot = jnp.where(headless, zero, pivot)
    dependents = graph.arcs[node]
    arcs = plus(graph.arcs, times(heads[:, None], dependents))
    tops = plus(times(graph.tops, pivot), times(graph.tops[node], dependents))
    return Graph(arcs, tops), _Removal(graph, heads, pivot)


def _eliminate(arithmetic: _Arithmetic, graph: Graph) -> tuple[Array, _Removal]:
    """The sum over trees, and the removal of each node from 1 on."""
    step, nodes = functools.partial(_remove, arithmetic), jnp.arange(1, len(graph.tops))
    last, removals = jax.lax.scan(step, varying_like(graph, graph), nodes, reverse=True)
    return last.tops[0], removals


def _levelled(graph: Graph) -> tuple[Graph, Float[Array, ""]]:
    """The graph with each node's best choice at zero, and the score that every tree lost."""
    best_arcs, tops = jax.lax.stop_gradient((graph.arcs.max(axis=0), graph.tops))
    # A tree has one top, so the tops can all move until just one node prefers to be it.
    leads = jnp.where(tops == -np.inf, -np.inf, tops - best_arcs)
    lowering = jnp.clip(0, leads.at[leads.argmax()].set(-np.inf).max(), leads.max())
    lowering = jnp.where(jnp.isfinite(lowering), lowering, 0)
    best = jnp.maximum(best_arcs, tops - lowering)
    best = jnp.where(best == -np.inf, 0, best)
    return Graph(graph.arcs - best, graph.tops - lowering - best), best.sum() + lowering


def _as_chances(graph: Graph) -> tuple[Graph, Float[Array, ""]]:
    """Plain floats in which each node's choices sum to 1, and the log of what every tree lost."""
    graph, shift = _levelled(graph)
    arcs, tops = jnp.exp(graph.arcs), jnp.exp(graph.tops)
    sums = jax.lax.stop_gradient(arcs.sum(axis=0) + tops)
    return Graph(arcs / sums, tops / sums), shift + jnp.log(sums).sum()


@jax.custom_jvp
def _log_determinant_and_inverse(matrix: Float[Array, "n n"]) -> tuple[Array, Array]:
    factors = jax.scipy.linalg.lu_factor(matrix)
    inverse = jax.scipy.linalg.lu_solve(factors, jnp.eye(len(matrix), dtype=matrix.dtype))
    return jnp.log(jnp.abs(jnp.diag(factors[0]))).sum(), inverse


@_log_determinant_and_inverse.defjvp
def _log_determinant_and_inverse_jvp(primals: Any, tangents: Any) -> Any:
    (value, inverse), (change,) = _log_determinant_and_inverse(*primals), tangents
    of_inverse = -plain_floats.product("ab,bc,cd->ad", inverse, change, inverse)
    return (value, inverse), (jnp.sum(inverse.T * change), of_inverse)


def _by_factorisation(graph: Graph) -> Float[Array, ""]:
    """The Laplacian is that of Koo et al. (2007), with the tops in its first row."""
    (arcs, tops), shift = _as_chances(graph)
    most = jax.lax.stop_gradient(tops).max()
    laplacian = (jnp.diag(arcs.sum(axis=0)) - arcs).at[0].set(tops * (1 / most))
    value, inverse = _log_determinant_and_inverse(laplacian)
    limits = jnp.finfo(tops.dtype)
    exact = jnp.all(jnp.abs(inverse) < LARGEST_INVERSE) & (most * limits.eps**2 > limits.tiny)
    return value + jnp.log(most) + shift + jnp.where(exact, 0, np.nan)


def _by_plain_elimination(graph: Graph) -> Float[Array, ""]:
    graph, shift = _as_chances(graph)
    total, limits = _eliminate(_PLAIN, graph)[0], jnp.finfo(graph.tops.dtype)
    # These are chances, so each underflow takes less than the smallest float from the total.
    exact = total * limits.eps > len(graph.tops) ** 3 * limits.tiny
    return plain_floats.log(total) + shift + jnp.where(exact, 0, np.nan)


def exact_total(graph: Graph) -> Float[Array, ""]:
    """The log of the sum over trees, by elimination in logarithms.

    It removes √n nodes at a time, so that the gradient stores that many graphs and not n.
    """

    @jax.checkpoint
    def step(graph: Graph, node: Array) -> tuple[Graph, None]:
        return select(node > 0, _remove(_LOGS, graph, jnp.maximum(node, 1))[0], graph), None

    @jax.checkpoint
    def block(graph: Graph, nodes: Array) -> tuple[Graph, None]:
        return jax.lax.scan(step, graph, nodes)

    (graph, shift), size = _levelled(graph), math.isqrt(len(graph.tops)) + 1
    nodes = len(graph.tops) - 1 - jnp.arange(size * size).reshape(size, size)
    return jax.lax.scan(block, varying_like(graph, graph), nodes)[0].tops[0] + shift


# Each gives `exact_total` several times as fast, or NaN if it may be inexact. The first is faster.
QUICK_TOTALS = _by_factorisation, _by_plain_elimination


def tops(heads: Int[Array, " n"]) -> Int[Array, " n"]:
    """Where each node's chain of heads ends: at a node that is its own head, or in a cycle."""
    doublings = max(len(heads) - 1, 1).bit_length()
    return jax.lax.fori_loop(0, doublings, lambda _, above: above[above], heads)


def _restore(heads: Int[Array, " n"], step: Any) -> tuple[Array, None]:
    """Puts a node back into a tree of the nodes before it. The top's head is -1."""
    node, (graph, shares, pivot), noise = step
    nodes = jnp.arange(len(heads), dtype=heads.dtype)
    earlier, is_top = nodes < node, heads < 0
    direct = jnp.where(is_top, graph.tops + pivot, graph.arcs[heads, nodes])
    passing = jnp.where(is_top, graph.tops[node], shares[heads]) + graph.arcs[node]
    heads = jnp.where(earlier & (passing - direct > noise[0] - noise[1]), node, heads)
    # The node may take any head that is not its own descendant. If there is none, it is the top.
    free = earlier & (tops(jnp.where(earlier & (heads >= 0), heads, nodes)) != node)
    choices = jnp.where(free, graph.arcs[:, node], -np.inf)
    head = jnp.argmax(choices - choices.max() + noise[2])
    return heads.at[node].set(jnp.where(free.any(), head, -1).astype(heads.dtype)), None


def _find_tree(arithmetic: _Arithmetic, graph: Graph, noise: Array) -> tuple[Array, Array]:
    graph, shift = _levelled(graph)
    total, removals = _eliminate(arithmetic, graph)
    n = len(graph.tops)
    start = varying_like(jnp.full(n, -1, jnp.int32), (graph, noise))
    heads, _ = jax.lax.scan(_restore, start, (jnp.arange(1, n, dtype=jnp.int32), removals, noise))
    return total + shift, heads


def random_tree(graph: Graph, key: PRNGKeyArray) -> tuple[Float[Array, ""], Int[Array, " n"]]:
    """The log of the sum over trees, and the heads of one draw."""
    n = len(graph.tops)
    return _find_tree(_LOGS, graph, jax.random.gumbel(key, (n - 1, 3, n), graph.tops.dtype))


def _best_tree(graph: Graph) -> tuple[Float[Array, ""], Int[Array, " n"]]:
    return _find_tree(_BEST, graph, jnp.zeros((len(graph.tops) - 1, 3, 1), graph.tops.dtype))


def best_trees(graph: Graph, k: int) -> tuple[Float[Array, " k"], Int[Array, "k n"]]:
    """The scores and heads of the k best trees, by Lawler's method.

    Each tree splits the other trees of its part into n parts, by the first node whose head differs.
    The next best tree is the best of some part.
    """
    first_score, first_heads = _best_tree(graph)
    if k == 1:
        return first_score[None], first_heads[None]
    n = len(graph.tops)
    nodes = jnp.arange(n)

    def part_of(allowed: Bool[Array, "n+1 n"], heads: Array, differing: Array) -> Array:
        """Which heads each node may take. The first row is for being the top."""
        chosen = jnp.arange(-1, n)[:, None] == heads
        return allowed & jnp.where(nodes < differing, chosen, (nodes > differing) | ~chosen)

    def best_in(allowed: Array) -> tuple[Array, Array]:
        weights = jnp.where(allowed, jnp.vstack([graph.tops, graph.arcs]), -np.inf)
        return _best_tree(Graph(weights[1:], weights[0]))

    def step(found: Any, rank: Array) -> Any:
        parts, trees, waiting_scores, waiting_trees = found
        split = jax.lax.map(lambda d: best_in(part_of(parts[rank], trees[rank], d)), nodes)
        waiting_scores = waiting_scores.at[rank].set(split[0])
        waiting_trees = waiting_trees.at[rank].set(split[1])
        parent, differing = best = jnp.divmod(jnp.argmax(waiting_scores), n)
        score = waiting_scores[best]
        parts = parts.at[rank + 1].set(part_of(parts[parent], trees[parent], differing))
        trees = trees.at[rank + 1].set(waiting_trees[best])
        return (parts, trees, waiting_scores.at[best].set(-np.inf), waiting_trees), score

    start = (
        jnp.ones((k, n + 1, n), bool),
        jnp.tile(first_heads, (k, 1)),
        jnp.full((k - 1, n), -np.inf, first_score.dtype),
        jnp.zeros((k - 1, n, n), jnp.int32),
    )
    (_, trees, *_), scores = jax.lax.scan(step, varying_like(start, graph), jnp.arange(k - 1))
    # Once the trees run out, later steps split parts that do not exist.
    scores = jax.lax.cummin(jnp.append(first_score, scores))
    return jnp.where(first_score < np.inf, scores, np.nan), trees
