"""Compiles C++ into the user's cache, loads it, and registers its handlers with XLA."""

import ctypes
import functools
import platform
from pathlib import Path
from typing import Any

import jax
import jaxlib
from numpy._core._multiarray_umath import __cpu_features__

from jaxsp.csrc import build, cache


def _widest_vectors() -> int:
    """In bytes. NumPy has already detected what is supported."""
    avx2 = __cpu_features__.get("AVX2") and __cpu_features__.get("FMA3")
    return 64 if __cpu_features__.get("AVX512_SKX") else 32 if avx2 else 16


@functools.cache
def _system() -> tuple[object, ...]:
    return platform.system(), platform.machine(), platform.libc_ver(), jaxlib.__version__


def shipped_kernel(headers: build.Headers) -> Path | None:
    """The widest build that runs here. There is none for a user who sets compiler flags."""
    if build.extra_flags() or headers not in build.standard_forms().values():
        return None
    widths = [width for width in reversed(build.INSTRUCTIONS) if width <= _widest_vectors()]
    return next(filter(Path.exists, (build.kernel_path(headers, w) for w in widths)), None)


def shared_library(source: Path, headers: build.Headers, *options: str) -> tuple[str, ctypes.CDLL]:
    """Its key in the cache, and the library. One that is cached needs no compiler."""
    instructions = build.INSTRUCTIONS[_widest_vectors()]
    flags = build.FLAGS, instructions, options, build.extra_flags()
    settings = headers, build.compiler(), flags, _system()

    def make(path: Path) -> None:
        build.compile_handler(source, path, headers, *instructions, *options)

    return cache.cached(source, settings, ".so", make, lambda path: ctypes.CDLL(str(path)))


def register(name: str, handler: Any, xla_platform: str) -> str:
    # If XLA refused a handler before its backend had started, the whole backend would fail.
    jax.devices()
    try:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), xla_platform)
    except jax.errors.JaxRuntimeError as error:
        raise build.BuildError(f"XLA refused it ({error})") from error
    return name
