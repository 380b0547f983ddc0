"""The tasks that a back end computes for each lattice of a batch."""

import abc
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsp.lattice import semirings
from jaxsp.lattice.checked import Checked, log_weights, with_log_weights
from jaxsp.lattice.scan.counts import total_and_counts
from jaxsp.lattice.scan.forward import Forward

Flags = tuple[bool, ...]  # one for each of `log_weights`


class KernelTask(NamedTuple):
    """The task that one kernel is compiled for. Its first result is always the total.

    Attributes:
        best: Whether it takes the maximum over alignments, and not the sum.
        wanted: For each of `log_weights`, whether it gets a result.
        given: For each, whether a direction for it follows the operands.
    """

    name: Literal["TOTAL", "COUNTS", "CURVATURE", "PATH"]
    best: bool = False
    wanted: tuple[bool, ...] = ()
    given: tuple[bool, ...] = ()


class Task(abc.ABC):
    """Subclasses are frozen dataclasses, so that they can be keys in JAX's compilation cache."""

    @abc.abstractmethod
    def results(self, lattice: Checked) -> list[jax.ShapeDtypeStruct]:
        """The shapes of the results, for one lattice."""

    @abc.abstractmethod
    def scan(self, lattice: Checked, extras: Sequence[Array], chart_bytes: int) -> list[Array]:
        """Computes the results in plain JAX. Every array has trailing lane axes."""

    def for_kernel(self) -> KernelTask | None:
        """The task as a kernel takes it, or None if no kernel can do it."""
        return None


def _shapes_of(lattice: Checked, flags: Flags) -> list[jax.ShapeDtypeStruct]:
    chosen = itertools.compress(log_weights(lattice), flags)
    return [jax.ShapeDtypeStruct(weights.shape, weights.dtype) for weights in chosen]


def replacing(lattice: Checked, flags: Flags, weights: Sequence[Array]) -> Checked:
    """The lattice with other values for the flagged log-weights."""
    new = iter(weights)
    old = zip(log_weights(lattice), flags, strict=True)
    return with_log_weights(lattice, [next(new) if flag else kept for kept, flag in old])


@dataclasses.dataclass(frozen=True)
class Totals(Task):
    """The log-partition or the best score, and then the wanted counts."""

    best: bool
    wanted: Flags = ()

    def results(self, lattice: Checked) -> list[jax.ShapeDtypeStruct]:
        return [jax.ShapeDtypeStruct((), lattice.initial.dtype), *_shapes_of(lattice, self.wanted)]

    def scan(self, lattice: Checked, extras: Sequence[Array], chart_bytes: int) -> list[Array]:
        forward = Forward(lattice, semirings.MAX if self.best else semirings.SUM)
        if any(self.wanted):
            split = semirings.split_to_best if self.best else semirings.split_in_proportion
            value, counts = total_and_counts(forward, split, chart_bytes)
        else:
            value, counts = forward.run(), []
        total = value if self.best else semirings.log_of_scaled(value)
        return [total, *itertools.compress(counts, self.wanted)]

    def for_kernel(self) -> KernelTask:
        return KernelTask("COUNTS" if any(self.wanted) else "TOTAL", self.best, self.wanted)


@dataclasses.dataclass(frozen=True)
class Curvature(Task):
    """How the wanted counts change as the given log-weights move along the extras.

    That is the Hessian of the log-partition times a vector. Each number of both sweeps carries its
    derivative, so it takes about twice the time and memory of the counts.
    """

    given: Flags
    wanted: Flags

    def results(self, lattice: Checked) -> list[jax.ShapeDtypeStruct]:
        return _shapes_of(lattice, self.wanted)

    def scan(self, lattice: Checked, extras: Sequence[Array], chart_bytes: int) -> list[Array]:
        def counts(*weights: Array) -> list[Array]:
            moved = replacing(lattice, self.given, weights)
            return Totals(False, self.wanted).scan(moved, (), chart_bytes // 2)[1:]

        # A weight that the lanes share may move differently in each.
        chosen = itertools.compress(log_weights(lattice), self.given)
        pairs = list(map(jnp.broadcast_arrays, chosen, extras))
        return jax.jvp(counts, [weights for weights, _ in pairs], [move for _, move in pairs])[1]

    def for_kernel(self) -> KernelTask:
        return KernelTask("CURVATURE", False, self.wanted, self.given)
