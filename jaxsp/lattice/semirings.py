"""The semirings that a sweep computes in, and the rules that split flow in a backward sweep."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Value = Any  # a pytree of arrays, operated on element by element


class Semiring(NamedTuple):
    """Element-wise arithmetic on values, each of which is an array or a pytree of arrays.

    Attributes:
        lift: Turns log-weights into values. It must turn -inf into the semiring's zero, 0 into its
            one, and a sum of log-weights into the product of their values.
        times: Extends the paths of one value by those of another.
        sum: Merges the values of a list of alternatives.
    """

    lift: Callable[[Array], Value]
    times: Callable[[Value, Value], Value]
    sum: Callable[[Sequence[Value]], Value]


# Given alternatives and the flow that reached their sum, the flow that reaches each.
Split = Callable[[Sequence[Value], Array], list[Array]]


def select(condition: Array | bool, a: Value, b: Value) -> Value:
    return jax.tree.map(functools.partial(jnp.where, condition), a, b)


class Scaled(NamedTuple):
    """The number ``mantissa * 2 ** exponent``.

    It has the range of a logarithm, but a sum needs no exp or log. The exponent is a whole number
    held as a float, so that it cannot overflow and -inf can stand for zero.
    """

    mantissa: Float[Array, "..."]
    exponent: Float[Array, "..."]


def _bits(dtype: Any) -> tuple[Any, int, int]:
    """The integer type of a float type's size, and the float's mantissa width and exponent bias."""
    info = np.finfo(dtype)
    return np.dtype(f"int{info.bits}"), info.nmant, info.maxexp - 1


def _larger(a: Array, b: Array | int) -> Array:
    """A ``maximum`` that may drop NaN, and so is one instruction. The mantissas keep any NaN."""
    return jnp.where(a > b, a, b)


def _power_of_two(exponent: Array) -> Array:
    """``2 ** exponent`` for whole numbers, written straight into the bits; tiny powers give 0."""
    integer, width, bias = _bits(exponent.dtype)
    # Adding 2 ** width leaves the whole number in the float's lowest bits.
    biased = _larger(exponent, -bias) + (bias + 2.0**width)
    return (biased.view(integer) << width).view(exponent.dtype)


def _floor_log2(mantissa: Array) -> Array:
    integer, width, bias = _bits(mantissa.dtype)
    return ((jax.lax.stop_gradient(mantissa).view(integer) >> width) - bias).astype(mantissa.dtype)


def _lift_scaled(log_weight: Array) -> Scaled:
    log2_weight = log_weight * math.log2(math.e)
    exponent = jnp.floor(jax.lax.stop_gradient(log2_weight) + 0.5)
    return Scaled(jnp.exp2(jnp.where(exponent == -np.inf, 0, log2_weight - exponent)), exponent)


def _align(terms: Sequence[Scaled]) -> tuple[list[Array], Array]:
    """The terms' mantissas at the exponent that brings the largest between 1 and 2."""
    carries = [_floor_log2(term.mantissa) for term in terms]
    sizes = [term.exponent + carry for term, carry in zip(terms, carries, strict=True)]
    largest = functools.reduce(_larger, sizes)
    # Adding the carry to a huge exponent can round it away. Subtract it last, so it still applies.
    return [
        term.mantissa * _power_of_two(size - largest - carry)
        for term, size, carry in zip(terms, sizes, carries, strict=True)
    ], largest


def _sum_scaled(terms: Sequence[Scaled]) -> Scaled:
    mantissas, exponent = _align(terms)
    return Scaled(functools.reduce(jnp.add, mantissas), exponent)


def _times_scaled(a: Scaled, b: Scaled) -> Scaled:
    return Scaled(a.mantissa * b.mantissa, a.exponent + b.exponent)


def log_of_scaled(value: Scaled) -> Array:
    return jnp.log(jnp.where(value.mantissa == 0, 1, value.mantissa)) + value.exponent * math.log(2)


def split_in_proportion(terms: Sequence[Scaled], flow: Array) -> list[Array]:
    largest = functools.reduce(_larger, [term.exponent for term in terms])
    mantissas = [mantissas_at(term, largest) for term in terms]
    total = functools.reduce(jnp.add, mantissas)
    share = flow / jnp.where(total == 0, 1, total)
    return [mantissa * share for mantissa in mantissas]


def split_at_random(draw: Array, terms: Sequence[Scaled], flow: Array) -> list[Array]:
    """All the flow goes to one term, chosen in proportion by a uniform draw from [0, 1)."""
    shares = split_in_proportion(terms, jnp.ones_like(flow))
    bounds = list(itertools.accumulate(shares))
    flows = []
    for share, bound in zip(shares, bounds, strict=True):
        flows.append(jnp.where((share > 0) & (draw * bounds[-1] <= bound), flow, 0))
        flow = flow - flows[-1]
    return flows


def split_to_best(terms: Sequence[Array], flow: Array) -> list[Array]:
    """All the flow goes to the first best term. If ties shared it, it would not trace one path."""
    best = functools.reduce(jnp.maximum, terms)
    flow = jnp.where(best == -np.inf, 0, flow)
    flows = []
    for term in terms:
        flows.append(jnp.where(term == best, flow, 0))
        flow = flow - flows[-1]
    return flows


def mantissas_at(terms: Scaled, exponent: Array) -> Array:
    """The terms over ``2 ** exponent``, which is at least as large as their own."""
    return terms.mantissa * _power_of_two(terms.exponent - exponent)


def normalised(value: Scaled) -> Scaled:
    """The same number, with a mantissa between 1 and 2."""
    carry = _floor_log2(value.mantissa)
    return Scaled(value.mantissa * _power_of_two(-carry), value.exponent + carry)


def sum_first_axis(semiring: Semiring, value: Value) -> Value:
    """Sums over axis 0. A custom semiring has no reduction, so its rows are summed in pairs."""
    if semiring is MAX:
        return value.max(axis=0)
    if semiring is SUM:
        largest = value.exponent.max(axis=0)
        return normalised(Scaled(mantissas_at(value, largest).sum(axis=0), largest))

    def rows(part: Any) -> Value:
        return jax.tree.map(lambda array: array[part], value)

    while (count := len(jax.tree.leaves(value)[0])) > 1:
        half = count // 2
        merged = semiring.sum([rows(slice(half)), rows(slice(half, 2 * half))])
        value = jax.tree.map(
            lambda *parts: jnp.concatenate(parts), merged, rows(slice(2 * half, None))
        )
    return rows(0)


SUM = Semiring(_lift_scaled, _times_scaled, _sum_scaled)
MAX = Semiring(jnp.asarray, jnp.add, functools.partial(functools.reduce, jnp.maximum))
