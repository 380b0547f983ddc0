"""The back end that calls the C++ kernel."""

import contextlib
import ctypes
import functools
import shutil
from collections.abc import Sequence

import jax
from jaxtyping import Array

from jaxsp._runtime.budget import Budget
from jaxsp._runtime.cpus import thread_limit
from jaxsp.csrc.build import CPU_SOURCES, BuildError, Headers, compiler
from jaxsp.lattice.checked import Checked, one_of
from jaxsp.lattice.dispatch.calls import operands_of, result_shapes
from jaxsp.lattice.dispatch.ffi import register, shared_library, shipped_kernel
from jaxsp.lattice.dispatch.machine import describe
from jaxsp.lattice.scan.tasks import Task


@functools.cache
def load(headers: Headers) -> str:
    """Registers the kernel for one machine and task with XLA, and returns its name there."""
    if path := shipped_kernel(headers):
        # It may need a newer C++ library than is here, or an older or newer XLA.
        with contextlib.suppress(OSError, BuildError):
            return _registered(path.stem.replace("-", "_"), ctypes.CDLL(str(path)))
    return _registered(*shared_library(CPU_SOURCES / "handler.cc", headers))


def _registered(key: str, library: ctypes.CDLL) -> str:
    library.limit_threads(ctypes.c_int64(thread_limit()))
    return register(f"jaxsp_{key}", library.sweep, "cpu")


class Kernel:
    name = "CPU kernel"
    # A batch's arrays should fit the cache. The kernel skips padding, so spare cells cost little.
    budget = Budget(rows=2048, cells=2**25, spare_cells=4e9)

    def supports(self, task: Task, batch: Checked | None = None) -> bool:
        job = task.for_kernel()
        if job is None:
            return False
        if batch is None:
            return shutil.which(compiler()[0]) is not None
        load(describe(one_of(batch), job))
        return True

    def sweep(self, task: Task, batch: Checked, extras: Sequence[Array]) -> list[Array]:
        job = task.for_kernel()
        assert job is not None
        unasked, asked = result_shapes(task, batch, extras)
        call = jax.ffi.ffi_call(load(describe(one_of(batch), job)), unasked + asked)
        return list(call(*operands_of(batch), *extras))[len(unasked) :]
