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


def _instructions() -> tuple[str, ...]:
    """The flags for the widest vectors here. NumPy has already detected what is supported."""
    avx2 = __cpu_features__.get("AVX2") and __cpu_features__.get("FMA3")
    return build.INSTRUCTIONS[64 if __cpu_features__.get("AVX512_SKX") else 32 if avx2 else 16]


@functools.cache
def _system() -> tuple[object, ...]:
    return platform.system(), platform.machine(), platform.libc_ver(), jaxlib.__version__


def shared_library(source: Path, headers: cache.Headers, *options: str) -> tuple[str, ctypes.CDLL]:
    """Its key in the cache, and the library. One that is cached needs no compiler."""
    flags = build.FLAGS, _instructions(), options, build.extra_flags()
    settings = headers, build.compiler(), flags, _system()

    def make(path: Path) -> None:
        for name, text in headers:
            path.with_name(name).write_text(text)
        includes = "-I", str(path.parent), "-isystem", jax.ffi.include_dir()
        build.compile_with(source, path, *_instructions(), *options, *includes)

    return cache.cached(source, settings, ".so", make, lambda path: ctypes.CDLL(str(path)))


def register(name: str, handler: Any, xla_platform: str) -> str:
    # If XLA refused a handler before its backend had started, the whole backend would fail.
    jax.devices()
    try:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), xla_platform)
    except jax.errors.JaxRuntimeError as error:
        raise build.BuildError(f"XLA refused it ({error})") from error
    return name
