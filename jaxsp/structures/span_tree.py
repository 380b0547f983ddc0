"""Binary trees that score each labelled span on its own."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsp._runtime.pytrees import pytree_dataclass
from jaxsp.lattice import inference, restrictions
from jaxsp.lattice.structure import Structure
from jaxsp.structures import checks
from jaxsp.structures.algebra import Algebra, Values, where
from jaxsp.structures.chart import Chart, Counts, jit_on_any_mesh
from jaxsp.structures.cky import TreeChart, allowed_spans, cky, is_span
from jaxsp.structures.flows import Counting
from jaxsp.structures.plain_floats import rescaled
from jaxsp.structures.widths import by_width


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class SpanTree(Structure):
    """Log-weights for every labelled binary tree over a sentence: a tree CRF.

    A tree scores the sum of its 2n − 1 spans, single words included. Its `marginals` have the
    shape of ``scores``, and its paths are `Bracketing`.

    Attributes:
        scores: ``scores[first, last, label]`` is the log-weight of the span from word ``first`` to
            word ``last``, inclusive. Entries with ``last < first`` are ignored.
        length: The true number of words. Entries past it are ignored. None means all.

    >>> import jax.numpy as jnp, jaxsp
    >>> jaxsp.viterbi(jaxsp.SpanTree(jnp.zeros((3, 3, 2)).at[0, 1, 1].set(1.0))).spans()
    [(0, 2, 0), (0, 1, 1), (0, 0, 0), (1, 1, 0), (2, 2, 0)]
    """

    scores: Float[Array, "n n labels"]
    length: Int[ArrayLike, ""] | None = None


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class _SpanChart(TreeChart):
    def inside(self, algebra: Algebra, *weights: Values) -> Values:
        def combine(left: Values, right: Values, row: Values) -> Values:
            return algebra.times(algebra.sum(algebra.times(left, right)), row)

        (scores,) = weights
        spans = by_width(algebra.sum(scores.map(lambda array: jnp.moveaxis(array, 2, 0))))
        sentences = cky(algebra, spans[0], spans, combine, algebra.zeros())
        return where(self.length > 0, sentences[self.length - 1], algebra.ones())

    def exact_counts(self) -> tuple[Float[Array, ""], Counts]:
        """Summing each span's labels beforehand halves the time when there are many."""
        shares, scale = rescaled(self.weights[0])
        sums = jnp.where(scale == -np.inf, 1, shares.sum(axis=2))[:, :, None]
        unlabelled = dataclasses.replace(self, weights=(jnp.log(sums) + scale[:, :, None],))
        total, (counts,) = unlabelled.flows(Counting(unlabelled))
        return total, (shares * (counts / sums),)


@inference.check_structure.register(SpanTree)
def _check(tree: SpanTree) -> Chart:
    (scores,) = checks.as_log_weights(tree.scores)
    checks.require_axes("scores", scores, "n", "n", "labels")
    return _chart(scores, checks.check_length(tree.length, len(scores)))


@jit_on_any_mesh
def _chart(scores: Array, length: Array) -> Chart:
    kept, fits = checks.kept_positions(length, len(scores))
    return _SpanChart((jnp.where(is_span(kept)[:, :, None], scores, 0),), kept, fits)


@restrictions.constrained.register(SpanTree)
def _constrained(tree: SpanTree, known: Any, edits: Any) -> SpanTree:
    allowed = allowed_spans(known, _check(tree))
    return dataclasses.replace(tree, scores=checks.only_where(allowed, tree.scores))
