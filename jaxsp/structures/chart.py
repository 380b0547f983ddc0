"""The checked form of a structure, and every algorithm that follows from its recurrence."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice import expectations, inference, paths, semirings
from jaxsp.lattice.semirings import MAX, SUM, Semiring, Value
from jaxsp.lattice.totals import inner_product
from jaxsp.structures.algebra import Algebra, Values
from jaxsp.structures.fallback import first_exact
from jaxsp.structures.flows import Best, Counting, Flow, Sampling
from jaxsp.structures.ranking import Ranking

jit_on_any_mesh = functools.partial(inference.jit_on_its_mesh, inferred=True)

Counts = tuple[Float[Array, "..."], ...]  # one array for each of a chart's weights


@dataclasses.dataclass(frozen=True)
class Chart(abc.ABC):
    """A structure after its checks. A subclass is registered as a pytree.

    Attributes:
        weights: Arrays of log-weights of one dtype, with no NaN in their padding. The first has the
            shape of the marginals, and its entries that a path uses identify that path.
        kept: Which positions are not padding.
        fits: Whether the length fitted the arrays. It can be false only if that was traced.
    """

    weights: tuple[Float[Array, "..."], ...]
    kept: Bool[Array, " n"]
    fits: Bool[Array, ""]

    path: ClassVar[Any]  # a named tuple of a score and then the arrays that `decode` gives
    # Quicker functions from a chart to its total and counts. Each gives NaN if it may be inexact.
    shortcuts: ClassVar[tuple[Callable, ...]] = ()

    @property
    def length(self) -> Int[Array, ""]:
        return jnp.sum(self.kept)

    def lengths_fit(self) -> Bool[Array, ""]:
        return self.fits

    @abc.abstractmethod
    def inside(self, algebra: Algebra, *weights: Values) -> Values:
        """The sum over paths of the product of their weights, which come lifted."""

    @abc.abstractmethod
    def decode(self, used: Bool[Array, "..."]) -> tuple[Array, ...]:
        """The path that uses these entries of the first weights. With none, it is all padding."""

    @abc.abstractmethod
    def score(self, *path: Array) -> Float[Array, ""]:
        """The sum of a path's log-weights, or -inf if the arrays are not a path."""

    def given_score(self, *path: Array) -> Float[Array, ""]:
        """The score of a user's path. A structure may let that leave some choices open."""
        return self.score(*path)

    def total(self, best: bool) -> Float[Array, ""]:
        """The log of the sum over paths, or the best path's score."""
        if best:
            return self.semiring_sum(MAX)
        if self.shortcuts:
            return self.total_and_counts(best)[0]
        return semirings.log_of_scaled(self.semiring_sum(SUM))

    def total_and_counts(self, best: bool) -> tuple[Float[Array, ""], Counts]:
        if best:
            return self.flows(Best(self))
        return first_exact((*self.shortcuts, type(self).exact_counts), self)

    def exact_counts(self) -> tuple[Float[Array, ""], Counts]:
        """The log-partition and the expected counts, where no shortcut is precise enough."""
        return self.flows(Counting(self))

    def best_paths(self, k: int) -> tuple[Float[Array, " k"], Bool[Array, "k ..."]]:
        """Their scores, and the entries of the first weights that each uses."""
        if k == 1:
            score, (counts, *_) = self.flows(Best(self))
            return score[None], counts[None] > 0
        scores, (counts, *_) = self.flows(Ranking(self, k))
        # A sort may put NaN last, and so lose it.
        scores = jnp.where(jnp.isnan(self.total(best=True)), np.nan, scores)
        return scores, jnp.moveaxis(counts, -1, 0) > 0

    def random_path(self, key: PRNGKeyArray) -> tuple[Float[Array, ""], Bool[Array, "..."]]:
        """The total, and the entries of the first weights that one draw uses."""
        total, (counts, *_) = self.flows(Sampling(self, key))
        return total, counts > 0

    def semiring_sum(self, semiring: Semiring) -> Value:
        algebra = Algebra(semiring, self)
        return self.inside(algebra, *map(algebra.lift, self.weights)).arrays

    def flows(self, algebra: Flow) -> tuple[Array, Counts]:
        """The total, and the flow that reaches each log-weight."""

        def probed(*probes: Array) -> tuple[Array, Array]:
            total = self.inside(algebra, *map(algebra.lift, self.weights, probes)).arrays
            return total.probe, algebra.log(total.value)

        probes = list(map(algebra.probe_for, self.weights))
        _, send_back, total = jax.vjp(probed, *probes, has_aux=True)
        return total, send_back(varying_like(algebra.source(total), probes))


def choices_in(used: Bool[Array, "..."], axis: int) -> Int[Array, "..."]:
    """The index along an axis that is used, or -1 where none is."""
    return jnp.where(used.any(axis), used.argmax(axis), -1).astype(jnp.int32)


def _or_nan(chart: Chart, value: Array) -> Array:
    return value + jnp.where(chart.fits, 0, np.nan)


def _total_and_counts(best: bool, chart: Chart) -> tuple[Array, list[Array]]:
    """Where the total is NaN or +inf, the counts are NaN."""
    total, counts = chart.total_and_counts(best)
    total = _or_nan(chart, total)
    return total, [count + jnp.where(total < np.inf, 0, np.nan) for count in counts]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(best: bool, chart: Chart) -> Array:
    return _or_nan(chart, chart.total(best))


@_value.defjvp
def _value_jvp(best: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (total, counts), (change,) = _total_and_counts(best, *primals), tangents
    return total, inner_product(counts, list(change.weights))


@inference.total_of.register(Chart)
@jit_on_any_mesh
def _total(chart: Chart, *, best: bool = False) -> Float[Array, ""]:
    return _value(best, chart)


@inference.marginals_of.register(Chart)
@jit_on_any_mesh
def _marginals(chart: Chart, *, best: bool = False) -> Float[Array, "..."]:
    return _total_and_counts(best, chart)[1][0]


@inference.sum_of.register(Chart)
def _sum(chart: Chart, semiring: Semiring) -> Value:
    return chart.semiring_sum(semiring)


@expectations.mean_score.register(Chart)
def _mean_score(p: Chart, q: Chart) -> tuple[Array, Array, Array]:
    alike = len({jax.tree.structure(p), jax.tree.structure(q)}) == 1 and all(
        a.shape[-b.ndim :] == b.shape[-a.ndim :] for a, b in zip(p.weights, q.weights, strict=True)
    )
    if not alike:
        raise ValueError(
            "kl_divergence needs two structures with the same options, and with scores or "
            "emissions of the same shape."
        )
    # One chain may have transitions for each position, and the other one matrix for all.
    pairs = list(map(jnp.broadcast_arrays, p.weights, q.weights))
    p = dataclasses.replace(p, weights=tuple(of_p for of_p, _ in pairs))
    log_p, counts = expectations.total_and_counts(p)
    mean = inner_product(counts, [of_q for _, of_q in pairs])
    return log_p, mean, jnp.array_equal(p.kept, q.kept)


@paths.score_of.register(Chart)
def _score(chart: Chart, path: Any) -> Float[Array, ""]:
    """A path is the chart's named tuple, or its arrays without the score."""
    names = chart.path._fields[1:]
    if isinstance(path, chart.path):
        path = path[1:]
    elif len(names) == 1:
        path = (path,)
    if not isinstance(path, tuple | list) or len(path) != len(names):
        raise ValueError(f"Expected a {chart.path.__name__}, or its ({', '.join(names)}).")
    arrays = tuple(map(jnp.asarray, path))
    used = jax.ShapeDtypeStruct(chart.weights[0].shape, bool)
    for name, array, expected in zip(
        names, arrays, jax.eval_shape(chart.decode, used), strict=True
    ):
        if array.shape != expected.shape or jnp.issubdtype(array.dtype, jnp.inexact):
            raise ValueError(
                f"Expected {name} of {expected.dtype}{list(expected.shape)}, not "
                f"{array.dtype}{list(array.shape)}. Use jax.vmap for a batch."
            )
    # In a narrow type, the number of tags would wrap.
    return _score_of_arrays(chart, tuple(array.astype(jnp.int32) for array in arrays))


@jit_on_any_mesh
def _score_of_arrays(chart: Chart, arrays: tuple[Array, ...]) -> Float[Array, ""]:
    return _or_nan(chart, chart.given_score(*arrays))


def _scored(chart: Chart, found: Float[Array, ""], used: Bool[Array, "..."]) -> Any:
    """``found`` is -inf if the search found no path, and NaN if it read a NaN weight."""
    found = _or_nan(chart, found)
    path = chart.decode(used & jnp.isfinite(found))
    return chart.path(jnp.where(jnp.isfinite(found), chart.score(*path), found), *path)


@paths.best_path.register(Chart)
@jit_on_any_mesh
def _best_path(chart: Chart) -> Any:
    scores, used = jax.lax.stop_gradient(chart).best_paths(1)
    return _scored(chart, scores[0], used[0])


@paths.best_paths.register(Chart)
@jit_on_any_mesh
def _best_paths(chart: Chart, *, k: int) -> Any:
    return jax.vmap(functools.partial(_scored, chart))(*jax.lax.stop_gradient(chart).best_paths(k))


@paths.random_path.register(Chart)
@jit_on_any_mesh
def _random_path(chart: Chart, tempered: Chart, key: PRNGKeyArray) -> Any:
    return _scored(chart, *jax.lax.stop_gradient(tempered).random_path(key))
