"""Chooses the back end that sweeps a batch: the C++ kernel, the CUDA kernel or the scan."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import jax
from jaxtyping import Array

from jaxsp._runtime.budget import Budget
from jaxsp._runtime.switches import SWITCH, chosen_sweep, warn_once
from jaxsp.csrc.build import BuildError
from jaxsp.lattice.checked import Checked, check
from jaxsp.lattice.dispatch import cuda_driver
from jaxsp.lattice.dispatch.cpu_kernel import Kernel
from jaxsp.lattice.dispatch.cuda_kernel import Cuda
from jaxsp.lattice.edit import Edit
from jaxsp.lattice.scan.lanes import in_lanes
from jaxsp.lattice.scan.tasks import Task, Totals
from jaxsp.lattice.structure import Lattice


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def budget(self) -> Budget:
        """Limits on a batch. Sweeping ``spare_cells`` of padding costs about one compilation."""

    def supports(self, task: Task, batch: Checked | None = None) -> bool:
        """Raises BuildError if the task suits it, but it cannot be compiled or loaded here.

        Only the batch's shapes matter. Without it, the answer costs no compilation.
        """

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
    name = "scan"

    def supports(self, task: Task, batch: Checked | None = None) -> bool:
        return True

    def sweep(self, task: Task, batch: Checked, extras: Sequence[Array]) -> list[Array]:
        def scan(lattice: Checked, extras: Sequence[Array]) -> list[Array]:
            return task.scan(lattice, extras, self.chart_bytes)

        return in_lanes(scan, batch, extras, self.chunk_cells)


# A chunk keeps one step's arrays in the second-level cache.
CPU_SCAN = Scan(Budget(rows=4096, cells=2**23, spare_cells=1e8), 128 * 2**20, chunk_cells=9600)
# Each step launches kernels, so there should be few steps, and each should be wide.
ACCELERATOR_SCAN = Scan(Budget(rows=65536, cells=2**26, spare_cells=4e9), 2**31, chunk_cells=None)
CUDA = Cuda(ACCELERATOR_SCAN.budget, ACCELERATOR_SCAN.chart_bytes, emulated=False)
EMULATED = Cuda(CPU_SCAN.budget, CPU_SCAN.chart_bytes, emulated=True)


def _wanted(platform: str) -> Backend | None:
    """The kernel that the switch asks for on a platform; None for the scan."""
    choice = chosen_sweep()
    if choice == "scan":
        return None
    if (choice, platform) == ("cuda", "gpu"):
        return CUDA
    if (choice, platform) == ("emulated", "cpu"):
        return EMULATED
    if choice != "auto":
        needed = "an NVIDIA GPU" if choice == "cuda" else "the CPU"
        warn_once(
            f"{SWITCH}={choice} is set, but JAX is not running this on {needed}, so jaxsp cannot "
            "use that kernel. It may be faster with the switch unset."
        )
    if platform == "cpu":
        return Kernel()
    # JAX calls AMD's cards "gpu" too.
    return CUDA if platform == "gpu" and cuda_driver.gpus() else None


def backend_for(
    task: Task, batch: Checked | None, platform: str, portable: bool = False
) -> Backend:
    """A kernel if one supports the task, or else the scan. ``portable`` rules out kernels."""
    scan = CPU_SCAN if platform == "cpu" else ACCELERATOR_SCAN
    if portable or (kernel := _wanted(platform)) is None:
        return scan
    try:
        return kernel if kernel.supports(task, batch) else scan
    except BuildError as error:
        warn_once(
            f"jaxsp is using the scan instead of its {kernel.name}, because {error}. "
            f"Set {SWITCH}=scan to silence this."
        )
        return scan


def default_backend() -> Backend:
    """The back end that will most likely score a batch here."""
    return backend_for(Totals(best=False), None, jax.default_backend())


def what_sweeps() -> str:
    """The back end that runs a small lattice here, and if that is the scan, why."""
    platform = jax.default_backend()
    kernel = _wanted(platform)
    if chosen_sweep() == "scan":
        return f"scan, because {SWITCH}=scan is set"
    if kernel is None:
        return f"scan, because the default device is a {jax.devices()[0].device_kind}"
    with jax.enable_x64(False):
        smallest = jax.eval_shape(lambda: check(Lattice((Edit(1, 1),), (0, 0))))
    try:
        kernel.supports(Totals(best=True), smallest)
    except BuildError as error:
        return f"scan, because {error}"
    return kernel.name
