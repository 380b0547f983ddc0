"""What sweeps a batch: the C++ kernel, or the scan as tuned for a CPU or for an accelerator."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import jax
from jaxtyping import Array

from jaxsp.budget import Budget
from jaxsp.lattice.checked import Checked
from jaxsp.lattice.kernel.backend import Kernel
from jaxsp.lattice.lanes import in_lanes
from jaxsp.lattice.tasks import Task, Totals


class Backend(Protocol):
    @property
    def budget(self) -> Budget:
        """Its spare cells cost about as much to sweep as one more shape costs to compile."""

    def supports(self, task: Task, form: Checked | None = None) -> bool:
        """``form`` has one lattice's shapes. Without it, the answer costs no compilation."""

    def sweep(self, task: Task, batch: Checked, extras: Sequence[Array]) -> list[Array]:
        """Every array has the same number of leading batch axes, of size 1 where it is shared."""


@dataclasses.dataclass(frozen=True)
class Scan:
    """Plain JAX, which serves every task.

    Attributes:
        chart_bytes: A larger chart is recomputed from checkpoints, at the cost of a third sweep.
        chunk_cells: The slots times lanes of one diagonal to sweep at a time; None for all.
    """

    budget: Budget
    chart_bytes: int
    chunk_cells: int | None

    def supports(self, task: Task, form: Checked | None = None) -> bool:
        return True

    def sweep(self, task: Task, batch: Checked, extras: Sequence[Array]) -> list[Array]:
        def scan(lattice: Checked, extras: Sequence[Array]) -> list[Array]:
            return task.scan(lattice, extras, self.chart_bytes)

        return in_lanes(scan, batch, extras, self.chunk_cells)


# A chunk keeps one step's arrays in the second-level cache.
CPU_SCAN = Scan(Budget(rows=4096, cells=2**23, spare_cells=1e8), 128 * 2**20, chunk_cells=9600)
# Each step launches kernels, so there should be few steps, and each should be wide.
ACCELERATOR_SCAN = Scan(Budget(rows=65536, cells=2**26, spare_cells=4e9), 2**31, chunk_cells=None)


def backend_for(task: Task, form: Checked | None, platform: str, portable: bool = False) -> Backend:
    """The fastest that supports the task. A ``portable`` program may call no foreign code."""
    if platform != "cpu":
        return ACCELERATOR_SCAN
    return Kernel() if not portable and Kernel().supports(task, form) else CPU_SCAN


def default_backend() -> Backend:
    """The one that will most likely score a batch here."""
    return backend_for(Totals(best=False), None, jax.default_backend())
