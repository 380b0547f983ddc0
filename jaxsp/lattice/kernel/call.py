"""Chooses between the kernel and the scan, and calls the kernel."""

import dataclasses
import functools
import logging
import shutil
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsp.lattice.checked import Checked, check
from jaxsp.lattice.kernel import build
from jaxsp.lattice.kernel.machine import describe_machine, describe_task
from jaxsp.lattice.structure import Edit, Lattice
from jaxsp.switches import SWITCH, scan_is_forced


def kernel_is_likely() -> bool:
    """A guess that costs no compilation."""
    return not scan_is_forced() and shutil.which(build.compiler()[0]) is not None


def kernel_for(lattice: Checked, best: bool, wanted: Sequence[bool]) -> str | None:
    """The kernel's name for lattices of this form, or None if the scan must serve them."""
    if scan_is_forced() or lattice.band is not None:
        return None
    try:
        return build.load(describe_machine(lattice, wanted), describe_task(best, wanted))
    except build.BuildError as error:
        _say_once(str(error))
        return None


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
        build.load(describe_machine(smallest, ()), describe_task(True, ()))
    except build.BuildError as error:
        return str(error)
    return None


def call_kernel(name: str, lattice: Checked, results: list[jax.ShapeDtypeStruct]) -> list[Array]:
    # The kernel trusts the lengths. Those that do not fit are turned into NaN by its caller.
    lengths = jnp.clip(lattice.lengths, 0, np.array(lattice.shape, np.int32))
    operands = jax.tree.leaves(dataclasses.replace(lattice, lengths=lengths))
    return list(jax.ffi.ffi_call(name, results)(*operands))
