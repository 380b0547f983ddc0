"""Dependency trees. Projective ones take Eisner's algorithm, and the others `matrix_tree.py`."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxsp._runtime.pytrees import pytree_dataclass
from jaxsp.lattice import inference, restrictions
from jaxsp.lattice.structure import Structure
from jaxsp.lattice.totals import at_least_zero
from jaxsp.structures import checks, matrix_tree
from jaxsp.structures.algebra import Algebra, Values, concatenate, where
from jaxsp.structures.chart import Chart, Counts, choices_in, jit_on_any_mesh
from jaxsp.structures.widths import by_width, over_widths, pushed, shifted


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class DependencyTree(Structure):
    """Log-weights for every dependency tree of a sentence. Node 0 is the root, and words follow.

    A tree gives each word one head, with no cycle, and scores the sum of those arcs. Its
    `marginals` have the shape of ``scores``.

    Attributes:
        scores: ``scores[head, dependent]``. Column 0 and the diagonal are ignored.
        length: The true number of nodes: the words, and 1 for the root. Entries past it are
            ignored. None means all.
        projective: Whether to forbid arcs that cross.
        single_root: Whether exactly one word has the root as its head.

    >>> import jax.numpy as jnp, jaxsp
    >>> scores = jnp.zeros((4, 4)).at[0, 2].set(1.0).at[2, 1].set(2.0).at[1, 3].set(3.0)
    >>> jaxsp.viterbi(jaxsp.DependencyTree(scores)).heads.tolist()
    [-1, 2, 0, 1]
    """

    scores: Float[Array, "n n"]
    length: Int[ArrayLike, ""] | None = None
    _: dataclasses.KW_ONLY
    projective: bool = dataclasses.field(default=False, metadata={"static": True})
    single_root: bool = dataclasses.field(default=True, metadata={"static": True})


class Dependencies(NamedTuple):
    """One dependency tree.

    Attributes:
        score: The sum of its arcs' log-weights; -inf, with no heads, if there is no tree.
        heads: Each node's head. It is -1 for node 0 and past the length.
    """

    score: Float[Array, ""]
    heads: Int[Array, " n"]


@dataclasses.dataclass(frozen=True)
class _ArcChart(Chart):
    single_root: bool = dataclasses.field(metadata={"static": True})

    path = Dependencies

    @property
    def is_word(self) -> Bool[Array, " n"]:
        return self.kept.at[0].set(False)

    @property
    def first(self) -> int:
        """The first node of the graph that the algorithms search.

        With a single root it is 1: they find a tree of words, and attach its top to node 0.
        Otherwise it is 0, and node 0 is the top.
        """
        return int(self.single_root and len(self.kept) > 1)

    def decode(self, used: Bool[Array, "n n"]) -> tuple[Int[Array, " n"]]:
        return (choices_in(used, axis=0),)

    def score(self, *path: Array) -> Float[Array, ""]:
        heads = jnp.where(self.is_word, path[0], 0)
        valid = jnp.all((heads >= 0) & (heads < jnp.maximum(self.length, 1)))
        heads = jnp.where(valid, heads, 0)
        arcs = self.weights[0][heads, jnp.arange(len(heads))]
        return jnp.where(valid & self.is_tree(heads), jnp.sum(arcs, where=self.is_word), -np.inf)

    def is_tree(self, heads: Int[Array, " n"]) -> Bool[Array, ""]:
        few_roots = jnp.sum(self.is_word & (heads == 0)) <= 1 if self.single_root else True
        return few_roots & jnp.all(matrix_tree.tops(heads) == 0)


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class _ProjectiveChart(_ArcChart):
    def is_tree(self, heads: Int[Array, " n"]) -> Bool[Array, ""]:
        nodes = jnp.where(self.is_word, jnp.arange(len(heads)), 0)
        low, high = jnp.minimum(nodes, heads), jnp.maximum(nodes, heads)
        crossing = (low[:, None] < low) & (low < high[:, None]) & (high[:, None] < high)
        return super().is_tree(heads) & ~crossing.any()

    def inside(self, algebra: Algebra, *weights: Values) -> Values:
        """Eisner's algorithm. A half is a head with all its descendants on one side."""
        (scores,) = weights
        arcs = scores[self.first :, self.first :]
        n, last = arcs.size(0), self.length - self.first - 1

        def joined(left: Values, right: Values) -> Values:
            return algebra.sum(algebra.times(left, right))

        # The charts hold right halves, left halves, and spans under an arc from end to end. Those
        # named "before" are a split's left parts, and those named "after" its right parts.
        def step(charts: Any, width: Array, arcs: Any) -> Any:
            right_before, right_after, left_before, left_after, arc_before, arc_after = charts
            facing = joined(right_before, left_after)
            arc_before = arc_before.with_row(width - 1, algebra.weigh(facing, arcs[0]))
            arc_after = pushed(arc_after, algebra.weigh(facing, arcs[1]))
            right, left = joined(arc_before, right_after), joined(left_before, arc_after)
            rights = right_before.with_row(width, right), shifted(pushed(right_after, right))
            lefts = left_before.with_row(width, left), shifted(pushed(left_after, left))
            return (*rights, *lefts, arc_before, shifted(arc_after)), (left, right)

        words, none = algebra.ones(1, n), algebra.zeros(1, n)
        rows = by_width(arcs), by_width(arcs.swapaxes(0, 1))
        found = over_widths(algebra, step, (*[words] * 4, none, none), rows, algebra.zeros())
        lefts, rights = map(concatenate, zip((words, words), *found, strict=True))
        if not self.first:
            return where(last > 0, rights[last, 0], algebra.ones())
        tops = jnp.arange(n)
        trees = algebra.times(lefts[:, 0], rights[jnp.maximum(last - tops, 0), tops])
        trees = where(tops <= last, algebra.weigh(trees, scores[0, 1:]), algebra.zeros(n))
        return where(last >= 0, algebra.sum(trees), algebra.ones())


def _differentiated(total_of: Any, chart: "_SpanningChart") -> tuple[Float[Array, ""], Counts]:
    total, counts = jax.value_and_grad(lambda w: total_of(chart.graph(w)))(*chart.weights)
    # Division makes this gradient a difference, which may round to just below zero.
    return total, (jnp.where(total == -np.inf, 0, at_least_zero(counts)),)


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class _SpanningChart(_ArcChart):
    shortcuts = tuple(functools.partial(_differentiated, way) for way in matrix_tree.QUICK_TOTALS)

    def inside(self, algebra: Algebra, *weights: Values) -> Values:
        raise ValueError(
            "Non-projective trees have no polynomial algorithm in a custom semiring, since the "
            "matrix-tree theorem needs division. Give projective=True."
        )

    def graph(self, scores: Array) -> matrix_tree.Graph:
        """Padding hangs from the first node, by arcs of no score."""
        nodes = jnp.arange(len(scores))
        only_first = jnp.where(nodes == self.first, 0, -np.inf).astype(scores.dtype)
        is_arc = self.kept[:, None] & self.is_word & (nodes[:, None] != nodes)
        arcs = jnp.where(is_arc, scores, -np.inf)
        arcs = jnp.where(~self.kept & (nodes > self.first), only_first[:, None], arcs)
        tops = jnp.where(self.is_word.any(), arcs[0], only_first) if self.first else only_first
        return matrix_tree.Graph(arcs[self.first :, self.first :], tops[self.first :])

    def used(self, heads: Int[Array, " nodes"]) -> Bool[Array, "n n"]:
        """The arcs of one of the graph's trees, in which the top's head is -1."""
        heads = jnp.pad(heads + self.first, (self.first, 0))
        return (jnp.arange(len(heads))[:, None] == heads) & self.is_word

    def total(self, best: bool) -> Float[Array, ""]:
        return self.total_and_counts(best)[0]

    def total_and_counts(self, best: bool) -> tuple[Float[Array, ""], Counts]:
        if not best:
            return super().total_and_counts(best)
        scores, used = jax.lax.stop_gradient(self).best_paths(1)
        counts = (used[0] & jnp.isfinite(scores[0])).astype(scores.dtype)
        score = jnp.sum(self.weights[0], where=used[0])
        return jnp.where(jnp.isfinite(scores[0]), score, scores[0]), (counts,)

    def exact_counts(self) -> tuple[Float[Array, ""], Counts]:
        return _differentiated(matrix_tree.exact_total, self)

    def best_paths(self, k: int) -> tuple[Float[Array, " k"], Bool[Array, "k n n"]]:
        scores, heads = matrix_tree.best_trees(self.graph(*self.weights), k)
        return scores, jax.vmap(self.used)(heads)

    def random_path(self, key: PRNGKeyArray) -> tuple[Float[Array, ""], Bool[Array, "n n"]]:
        total, heads = matrix_tree.random_tree(self.graph(*self.weights), key)
        return total, self.used(heads)


@inference.check_structure.register(DependencyTree)
def _check(tree: DependencyTree) -> Chart:
    (scores,) = checks.as_log_weights(tree.scores)
    checks.require_axes("scores", scores, "nodes", "nodes")
    length = checks.check_length(tree.length, len(scores))
    options = {"projective": bool(tree.projective), "single_root": bool(tree.single_root)}
    return _chart(scores, length, **options)


@jit_on_any_mesh
def _chart(scores: Array, length: Array, *, projective: bool, single_root: bool) -> Chart:
    kept, fits = checks.kept_positions(length, len(scores))
    is_arc = kept[:, None] & kept.at[0].set(False) & ~jnp.eye(len(kept), dtype=bool)
    kind = _ProjectiveChart if projective else _SpanningChart
    return kind((jnp.where(is_arc, scores, 0),), kept, fits, single_root)


@restrictions.constrained.register(DependencyTree)
def _constrained(tree: DependencyTree, known: Any, edits: Any) -> DependencyTree:
    allowed = checks.allowed_choices(known, *_check(tree).weights[0].shape)
    # Booleans are laid out as the scores are, but heads are listed by their dependents.
    allowed = allowed if checks.is_boolean(known) else allowed.T
    return dataclasses.replace(tree, scores=checks.only_where(allowed, tree.scores))
