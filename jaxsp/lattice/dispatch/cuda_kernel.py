"""The back end that launches the CUDA kernel, on a GPU or on the emulator."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array

from jaxsp._runtime.budget import Budget
from jaxsp.csrc.build import Headers
from jaxsp.lattice.checked import Checked, one_of
from jaxsp.lattice.dispatch import cuda_driver
from jaxsp.lattice.dispatch.calls import operands_of, result_shapes
from jaxsp.lattice.dispatch.cuda_plan import Plan, plan_launch
from jaxsp.lattice.dispatch.machine import describe
from jaxsp.lattice.scan.tasks import KernelTask, Task


@dataclasses.dataclass(frozen=True)
class Cuda:
    """Totals, counts and best paths, in float32.

    Attributes:
        scratch_bytes: The most that one launch may take for its chart and edges.
    """

    budget: Budget
    scratch_bytes: int
    emulated: bool

    @property
    def name(self) -> str:
        return "emulated CUDA kernel" if self.emulated else "CUDA kernel"

    def supports(self, task: Task, batch: Checked | None = None) -> bool:
        job = task.for_kernel()
        if job is None or job.name == "CURVATURE" or (job.name == "PATH" and not job.best):
            return False
        if batch is None:
            return True
        if batch.initial.dtype != np.float32:
            return False
        plan = plan_launch(batch, job, self.scratch_bytes)
        if plan is None:
            return False
        self._load(batch, job, plan)
        return True

    def sweep(self, task: Task, batch: Checked, extras: Sequence[Array]) -> list[Array]:
        job = task.for_kernel()
        assert job is not None
        plan = plan_launch(batch, job, self.scratch_bytes)
        assert plan is not None
        handler, name = self._load(batch, job, plan)
        operands = operands_of(batch)
        unasked, asked = result_shapes(task, batch, extras)
        scratch = [jax.ShapeDtypeStruct((max(size, 1),), np.float32) for size in plan.scratch]
        results = jax.ffi.ffi_call(handler, unasked + asked + scratch)(
            *operands,
            name=name,
            blocks=np.int64(plan.blocks),
            threads=np.int64(plan.threads),
            numbers=plan.numbers(batch, operands),
        )
        return list(results[len(unasked) : -len(scratch)])

    def _load(self, batch: Checked, job: KernelTask, plan: Plan) -> tuple[str, str]:
        """The launcher's name in XLA, and the kernel's name in the launcher."""
        handler = cuda_driver.handler(self.emulated)  # with no compiler, this fails at once
        return handler, cuda_driver.load(headers_for(batch, job, plan), self.emulated)


def headers_for(batch: Checked, job: KernelTask, plan: Plan) -> Headers:
    return *describe(one_of(batch), job), ("plan.h", plan.variant.header())
