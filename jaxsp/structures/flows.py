"""Algebras that send flow back from the total, for counts, the best path and samples.

Each pairs a value with a probe: a zero whose gradient is the flow that reaches that value. As in a
lattice's backward sweep, the rule that splits flow at a sum decides the result.
"""

import abc
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice import semirings
from jaxsp.lattice.semirings import MAX, SUM, Scaled, Value, sum_first_axis
from jaxsp.structures.algebra import Algebra, Values


class Probed(NamedTuple):
    value: Value
    probe: Float[Array, "..."]


def stored(array: Array) -> Array:
    """Marks a small result that a backward pass keeps even where it recomputes the rest."""
    return checkpoint_name(array, "stored")


class Flow(Algebra, abc.ABC):
    """Subclasses say how flow splits at a sum."""

    paths: tuple[int, ...] = ()  # a probe's last axis, if it follows several paths

    def lift(self, log_weights: Array, probe: Array | None = None) -> Values:
        probe = self.probe_for(log_weights) if probe is None else probe
        return Values(Probed(self.semiring.lift(log_weights), probe))

    def probe_for(self, log_weights: Array) -> Array:
        return varying_like(jnp.zeros(log_weights.shape + self.paths, self.dtype), self.inputs)

    def times(self, a: Values, b: Values) -> Values:
        product = self.semiring.times(a.arrays.value, b.arrays.value)
        return Values(Probed(product, a.arrays.probe + b.arrays.probe))

    @abc.abstractmethod
    def sum(self, terms: Values) -> Values:
        """Each term's probe counts in the sum's probe by that term's share of the flow."""

    def log(self, total: Value) -> Array:
        return semirings.log_of_scaled(total) if self.semiring is SUM else total

    def source(self, log_total: Array) -> Array:
        """The flow that leaves the total."""
        return jnp.isfinite(log_total).astype(self.dtype)

    def scan(self, step: Callable, carry: Any, entries: Any, recompute: bool = False) -> Any:
        if recompute:
            policy = jax.checkpoint_policies.save_only_these_names("stored")
            step = jax.checkpoint(step, prevent_cse=False, policy=policy)
        return super().scan(step, carry, entries)


class Counting(Flow):
    """Flow splits in proportion, and so is each weight's expected count."""

    def __init__(self, inputs: Any) -> None:
        super().__init__(SUM, inputs)

    def sum(self, terms: Values, store: Callable = lambda array: array) -> Values:
        values, probes = terms.arrays
        exponent = store(values.exponent.max(axis=0))
        parts = semirings.mantissas_at(values, exponent)
        whole = store(parts.sum(axis=0))
        probe = jnp.sum(parts * probes, axis=0) * (1 / jnp.where(whole == 0, 1, whole))
        return Values(Probed(semirings.normalised(Scaled(whole, exponent)), probe))

    def through(self, vector: Values, weights: Values) -> Values:
        return self.sum(self.weigh(vector[:, None], weights), stored)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def routed(route: Callable, vector: Array, matrix: Array, facts: Any) -> Array:
    """The probe of `Algebra.through`. ``route(facts, flow)`` gives the flow into the vector.

    So a choice is made only where a path passes, and not for every result.
    """
    return matrix[0]


def _route_back(route: Callable, facts: Any, flow: Array) -> tuple[Array, Array, None]:
    onward = route(facts, flow).astype(flow.dtype)
    return onward, ((onward > 0)[:, None] & (flow > 0)).astype(flow.dtype), None


routed.defvjp(lambda route, vector, matrix, facts: (matrix[0], facts), _route_back)


def _first(chosen: Bool[Array, "terms ..."]) -> Int[Array, "..."]:
    # XLA vectorises this minimum on a CPU, but not argmax.
    numbers = jax.lax.broadcasted_iota(jnp.int32, chosen.shape, 0)
    return jnp.min(jnp.where(chosen, numbers, len(chosen) - 1), axis=0)


class OnePath(Flow):
    """All the flow at a sum goes to one term."""

    @staticmethod
    @abc.abstractmethod
    def choose(terms: Value, draws: Any) -> Int[Array, "..."]:
        """An index along the first axis."""

    def draws(self, shape: tuple[int, ...]) -> Any:
        """The random numbers that `choose` needs, if any."""
        return None

    def sum(self, terms: Values) -> Values:
        values, probes = terms.arrays
        chosen = self.choose(values, self.draws(probes.shape[1:]))
        probe = jnp.take_along_axis(probes, chosen[None], axis=0, mode="promise_in_bounds")[0]
        return Values(Probed(sum_first_axis(self.semiring, values), probe))

    def through(self, vector: Values, weights: Values) -> Values:
        def route(facts: Any, flow: Array) -> Array:
            of_vector, of_weights, draw = facts
            terms = self.semiring.times(of_vector, Values(of_weights)[:, _first(flow > 0)].arrays)
            return (jnp.arange(size) == self.choose(terms, draw)) * flow.sum()

        size, facts = vector.size(0), (vector.arrays.value, weights.arrays.value, self.draws(()))
        sums = sum_first_axis(self.semiring, self.times(vector[:, None], weights).arrays.value)
        return Values(Probed(sums, routed(route, vector.arrays.probe, weights.arrays.probe, facts)))


class Best(OnePath):
    """It takes the first best term."""

    def __init__(self, inputs: Any) -> None:
        super().__init__(MAX, inputs)

    @staticmethod
    def choose(terms: Array, draws: None) -> Int[Array, "..."]:
        return _first(terms == terms.max(axis=0))


class Sampling(OnePath):
    """It draws a term in proportion. Each sum takes a fresh key."""

    def __init__(self, inputs: Any, key: PRNGKeyArray) -> None:
        super().__init__(SUM, (inputs, key))
        self.key = key

    def _fresh_key(self) -> PRNGKeyArray:
        self.key, fresh = jax.random.split(self.key)
        return fresh

    def draws(self, shape: tuple[int, ...]) -> Float[Array, "..."]:
        return jax.random.uniform(self._fresh_key(), shape, self.dtype)

    @staticmethod
    def choose(terms: Scaled, draws: Array) -> Int[Array, "..."]:
        parts = semirings.mantissas_at(terms, terms.exponent.max(axis=0))
        bounds = jnp.cumsum(parts, axis=0)
        # Rounding may leave the last bound above that of the last term that is not zero.
        reach = jnp.max(jnp.where(parts > 0, bounds, 0), axis=0)
        return _first((parts > 0) & (draws * reach <= bounds))

    def scan(self, step: Callable, carry: Any, entries: Any, recompute: bool = False) -> Any:
        def with_its_key(carry: Any, keyed: Any) -> Any:
            outer, (self.key, entry) = self.key, keyed
            result = step(carry, entry)
            self.key = outer
            return result

        keys = jax.random.split(self._fresh_key(), len(jax.tree.leaves(entries)[0]))
        return super().scan(with_its_key, carry, (keys, entries), recompute)
