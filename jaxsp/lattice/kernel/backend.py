"""The back end that calls the C++ kernel."""

import dataclasses
import functools
import logging
import shutil
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsp.budget import Budget
from jaxsp.lattice.checked import Checked, batch_shape, check, one_of
from jaxsp.lattice.edit import Edit
from jaxsp.lattice.kernel import build
from jaxsp.lattice.kernel.machine import KernelTask, describe_machine, describe_task
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.tasks import Task, Totals
from jaxsp.switches import SWITCH, scan_is_forced


class Kernel:
    # A batch's arrays should fit the cache. The kernel skips padding, so it can afford much.
    budget = Budget(rows=2048, cells=2**25, spare_cells=4e9)

    def supports(self, task: Task, form: Checked | None = None) -> bool:
        job = task.for_kernel()
        if job is None or scan_is_forced():
            return False
        if form is None:
            return shutil.which(build.compiler()[0]) is not None
        try:
            _load(form, job)
        except build.BuildError as error:
            _say_once(str(error))
            return False
        return True

    def sweep(self, task: Task, batch: Checked, extras: Sequence[Array]) -> list[Array]:
        form, job, sizes = one_of(batch), task.for_kernel(), batch_shape(batch, extras)
        assert job is not None
        # The kernel trusts the lengths. Those that do not fit are turned into NaN by its caller.
        limits = jnp.expand_dims(np.array(batch.shape, np.int32), range(len(sizes)))
        batch = dataclasses.replace(batch, lengths=jnp.clip(batch.lengths, 0, limits))
        edges: tuple[Array, ...] = ()
        if batch.band is not None:
            rows = jnp.expand_dims(
                jnp.arange(batch.shape[0] + 1, dtype=jnp.int32), range(len(sizes))
            )
            edges = batch.band_edges(rows, batch.lengths[..., :1], batch.lengths[..., 1:])
        results = task.results(form)
        unasked = [] if isinstance(task, Totals) else Totals(job.best).results(form)
        shapes = [jax.ShapeDtypeStruct(sizes + one.shape, one.dtype) for one in unasked + results]
        call = jax.ffi.ffi_call(_load(form, job), shapes)
        return list(call(*edges, *jax.tree.leaves(batch), *extras))[len(unasked) :]


def _load(form: Checked, job: KernelTask) -> str:
    return build.load(describe_machine(form, job), describe_task(job))


@functools.cache
def _say_once(reason: str) -> None:
    logging.getLogger("jaxsp").warning(
        f"jaxsp is using the slower scan instead of its CPU kernel, because {reason}. "
        f"Set CXX to a C++17 compiler, or {SWITCH}=scan to silence this."
    )


def why_no_kernel() -> str | None:
    """The reason that sweeps use the scan here; None if they use the kernel."""
    if scan_is_forced():
        return f"{SWITCH}=scan is set"
    if jax.default_backend() != "cpu":
        return f"the default device is a {jax.default_backend().upper()}"
    try:
        smallest = jax.eval_shape(lambda: check(Lattice((Edit(1, 1),), (0, 0))))
        _load(smallest, KernelTask("TOTAL", best=True))
    except build.BuildError as error:
        return str(error)
    return None
