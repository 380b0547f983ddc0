"""The algebra that finds the k best paths."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsp.lattice.semirings import MAX
from jaxsp.structures.algebra import Values
from jaxsp.structures.flows import Flow, Probed, routed, stored


@jax.custom_vjp
def _reranked(probe: Float[Array, "... k"], ranks: Int[Array, "... k"]) -> Array:
    """A path at rank r of a result goes on at ``ranks[r - 1]`` of this operand."""
    return probe


def _onward(ranks: Int[Array, "... k"], flow: Float[Array, "... k"]) -> Array:
    index = jnp.maximum(flow.astype(jnp.int32) - 1, 0)
    onward = jnp.take_along_axis(ranks, index, axis=-1, mode="clip")
    return jnp.where(flow > 0, onward, 0).astype(flow.dtype)


_reranked.defvjp(lambda probe, ranks: (probe, ranks), lambda *pair: (_onward(*pair), None))


class Ranking(Flow):
    """The last axis of a value lists its k best scores.

    The last axis of a flow has an entry for each of the k best paths: the rank, from 1, of the
    score that the path takes there, or 0 if it does not pass. A lifted weight has only rank 1, so
    its flow counts its uses.
    """

    def __init__(self, inputs: Any, k: int) -> None:
        def lift(log_weights: Array) -> Array:
            return jnp.where(jnp.arange(k) == 0, log_weights[..., None], -np.inf)

        super().__init__(MAX._replace(lift=lift), inputs)
        self.k, self.paths = k, (k,)

    def source(self, log_total: Array) -> Array:
        return super().source(log_total) * jnp.arange(1, self.k + 1, dtype=self.dtype)

    def times(self, a: Values, b: Values) -> Values:
        # The pair of ranks (r, s) is no better than r × s pairs, so few can be among the k best.
        pairs = [(r, s) for r in range(self.k) for s in range(self.k // (r + 1))]
        of_a, of_b = jnp.array(pairs, jnp.int32).T
        best, places = jax.lax.top_k(a.arrays.value[..., of_a] + b.arrays.value[..., of_b], self.k)
        first, second = jnp.broadcast_arrays(a.arrays.probe, b.arrays.probe)
        probe = _reranked(first, of_a[places] + 1) + _reranked(second, of_b[places] + 1)
        return Values(Probed(best, probe))

    def weigh(self, values: Values, weights: Values) -> Values:
        scores = values.arrays.value + weights.arrays.value[..., :1]
        ranks = jnp.ones(scores.shape, jnp.int32)
        used = _reranked(jnp.broadcast_to(weights.arrays.probe, scores.shape), ranks)
        return Values(Probed(scores, values.arrays.probe + used))

    def sum(self, terms: Values) -> Values:
        scores, probes = terms.arrays
        best, places = self._merged(scores)
        return Values(Probed(best, _reranked(probes, self._ranks(places, len(scores))).sum(axis=0)))

    def through(self, vector: Values, weights: Values) -> Values:
        def route(places: Array, flow: Array) -> Array:
            return self._ranks(_onward(places + 1, flow).max(axis=0).astype(jnp.int32) - 1, size)

        size = vector.size(0)
        best, places = self._merged(self.weigh(vector[:, None], weights).arrays.value)
        return Values(
            Probed(best, routed(route, vector.arrays.probe, weights.arrays.probe, stored(places)))
        )

    def _merged(self, scores: Float[Array, "terms ... k"]) -> tuple[Array, Int[Array, "... k"]]:
        """The k best of all the terms' scores, and their places: term × k + the index in it."""
        return jax.lax.top_k(jax.lax.collapse(jnp.moveaxis(scores, 0, -2), -2), self.k)

    def _ranks(self, places: Int[Array, "... k"], terms: int) -> Int[Array, "terms ... k"]:
        """The rank in each term that each place names, or 0 if it names another term."""
        numbers = jax.lax.broadcasted_iota(jnp.int32, (terms, *places.shape), 0)
        return jnp.where(places // self.k == numbers, places % self.k + 1, 0)
