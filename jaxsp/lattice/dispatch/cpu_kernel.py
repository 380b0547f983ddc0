"""The back end that calls the C++ kernel."""

import shutil
from collections.abc import Sequence

import jax
from jaxtyping import Array

from jaxsp._runtime.budget import Budget
from jaxsp.csrc.build import compiler
from jaxsp.lattice.checked import Checked, one_of
from jaxsp.lattice.dispatch import ffi as build
from jaxsp.lattice.dispatch.calls import operands_of, result_shapes
from jaxsp.lattice.dispatch.machine import describe
from jaxsp.lattice.scan.tasks import Task


class Kernel:
    name = "CPU kernel"
    # A batch's arrays should fit the cache. The kernel skips padding, so it can afford much.
    budget = Budget(rows=2048, cells=2**25, spare_cells=4e9)

    def supports(self, task: Task, batch: Checked | None = None) -> bool:
        job = task.for_kernel()
        if job is None:
            return False
        if batch is None:
            return shutil.which(compiler()[0]) is not None
        build.load(describe(one_of(batch), job))
        return True

    def sweep(self, task: Task, batch: Checked, extras: Sequence[Array]) -> list[Array]:
        job = task.for_kernel()
        assert job is not None
        unasked, asked = result_shapes(task, batch, extras)
        call = jax.ffi.ffi_call(build.load(describe(one_of(batch), job)), unasked + asked)
        return list(call(*operands_of(batch), *extras))[len(unasked) :]
