"""Compiles a sweep for the GPU or for the emulator, and hands it to the launcher."""

import ctypes
import functools
from ctypes import byref
from typing import Any

import jax

from jaxsp.csrc import nvrtc
from jaxsp.csrc.build import CUDA_SOURCES, ZIG, BuildError, Headers, compiler
from jaxsp.lattice.dispatch.ffi import register, shared_library


def gpus() -> list[Any]:
    """This process's NVIDIA GPUs."""
    try:
        return jax.local_devices(backend="cuda")
    except RuntimeError:
        return []


def _architecture() -> str:
    """The architecture of this process's GPUs, as NVRTC names it."""
    capabilities = {gpu.compute_capability for gpu in gpus()}
    if not capabilities:
        raise BuildError("JAX finds no NVIDIA GPU")
    if len(capabilities) > 1:
        raise BuildError("the GPUs here are of several kinds; pick with CUDA_VISIBLE_DEVICES")
    return "sm_" + capabilities.pop().replace(".", "")


def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise BuildError(f"the NVIDIA driver cannot be loaded ({error})") from error


def _library(source: str, headers: Headers) -> tuple[str, ctypes.CDLL]:
    # Zig would first compile a C++ standard library, which these sources do not use.
    options = ("-nostdlib++", "-fno-exceptions") if compiler() == ZIG else ()
    return shared_library(CUDA_SOURCES / source, headers, *options)


@functools.cache
def _launcher() -> ctypes.CDLL:
    return _library("launcher.cc", ())[1]


@functools.cache
def handler(emulated: bool) -> str:
    """Registers the launcher with XLA, and returns its name there."""
    if emulated:
        return register("jaxsp_emulated", _launcher().on_cpu, "cpu")
    return register("jaxsp_cuda", _launcher().on_gpu, "CUDA")


@functools.cache
def load(headers: Headers, emulated: bool) -> str:
    """Loads one kernel, adds it to the launcher, and returns its name there."""
    if emulated:
        (name, driver), binary = _library("emulator.cc", headers), b""
    else:
        (name, binary), driver = nvrtc.cached_binary(headers, _architecture()), _driver()
    # The driver copies the binary. A CUlibrary serves every device, where a CUmodule serves one.
    library, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    _call(driver, "cuLibraryLoadData", byref(library), binary, None, None, 0, None, None, 0)
    _call(driver, "cuLibraryGetKernel", byref(kernel), library, b"sweep")
    for gpu in [] if emulated else gpus():
        _load_onto(driver, gpu.local_hardware_id, kernel)
    _launcher().add_sweep(name.encode(), kernel, driver.cuLaunchKernel, driver.cuGetErrorName)
    return name


def _load_onto(driver: ctypes.CDLL, ordinal: int, kernel: ctypes.c_void_p) -> None:
    """Loads the kernel onto one GPU now. The driver would wait for the first launch.

    By then it is too late to use the scan, and a load could deadlock with an exchange between GPUs.
    """
    device, context, function = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p()
    _call(driver, "cuDeviceGet", byref(device), ordinal)
    _call(driver, "cuDevicePrimaryCtxRetain", byref(context), device)  # the one that XLA uses
    _call(driver, "cuCtxPushCurrent_v2", context)
    try:
        _call(driver, "cuKernelGetFunction", byref(function), kernel)
    finally:
        _call(driver, "cuCtxPopCurrent_v2", byref(context))


def _call(driver: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(driver, function)(*arguments):
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, byref(name))
        cause = name.value.decode() if name.value else f"error {status}"
        raise BuildError(f"the NVIDIA driver refused it ({cause} in {function})")
