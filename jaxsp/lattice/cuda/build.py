"""Compiles a sweep for the GPU or for the emulator, and hands it to the launcher."""

import ctypes
import functools
from pathlib import Path

import jax

from jaxsp.lattice.cuda import nvrtc
from jaxsp.lattice.kernel import cache
from jaxsp.lattice.kernel.build import register, shared_library
from jaxsp.native.build import BuildError

FOLDER = Path(__file__).parent


def architecture() -> str:
    """That of this process's GPUs, as NVRTC names it."""
    try:
        devices = jax.local_devices(backend="cuda")
    except RuntimeError as error:
        raise BuildError("JAX finds no NVIDIA GPU") from error
    capabilities = {device.compute_capability for device in devices}
    if len(capabilities) > 1:
        raise BuildError("the GPUs here are of several kinds; pick with CUDA_VISIBLE_DEVICES")
    return "sm_" + capabilities.pop().replace(".", "")


def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise BuildError(f"the NVIDIA driver cannot be loaded ({error})") from error


@functools.cache
def _launcher() -> ctypes.CDLL:
    return shared_library(FOLDER / "launcher.cc", ())[1]


@functools.cache
def handler(emulated: bool) -> str:
    """Registers the launcher with XLA, and returns its name there."""
    if emulated:
        return register("jaxsp_emulated", _launcher().on_cpu, "cpu")
    return register("jaxsp_cuda", _launcher().on_gpu, "CUDA")


@functools.cache
def load(headers: cache.Headers, emulated: bool) -> str:
    """Makes one kernel known to the launcher, and returns its name there."""
    if emulated:
        (name, driver), binary = shared_library(FOLDER / "emulator.cc", headers), b""
    else:
        (name, binary), driver = nvrtc.cached_binary(headers, architecture()), _driver()

    def check(status: int) -> None:
        if status:
            cause = ctypes.c_char_p()
            driver.cuGetErrorName(status, ctypes.byref(cause))
            raise BuildError(f"the NVIDIA driver refused it ({(cause.value or b'?').decode()})")

    # The driver copies the binary. Unlike a module's, a library's kernel serves every device.
    library, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    check(driver.cuLibraryLoadData(ctypes.byref(library), binary, None, None, 0, None, None, 0))
    check(driver.cuLibraryGetKernel(ctypes.byref(kernel), library, b"sweep"))
    _launcher().add_sweep(name.encode(), kernel, driver.cuLaunchKernel, driver.cuGetErrorName)
    return name
