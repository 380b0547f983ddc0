"""Compiles C++ into the user's cache, loads it, and registers its handlers with XLA."""

import ctypes
import functools
import platform
from pathlib import Path
from typing import Any

import jax
import jaxlib
from numpy._core._multiarray_umath import __cpu_features__

from jaxsp._runtime.cpus import thread_limit
from jaxsp.csrc import cache
from jaxsp.csrc.build import FLAGS, INSTRUCTIONS, KERNEL, BuildError, compile_with, compiler


def _instructions() -> tuple[str, ...]:
    """The flags for the widest vectors here. NumPy has already asked the processor."""
    avx2 = __cpu_features__.get("AVX2") and __cpu_features__.get("FMA3")
    return INSTRUCTIONS[64 if __cpu_features__.get("AVX512_SKX") else 32 if avx2 else 16]


@functools.cache
def _system() -> tuple[object, ...]:
    return platform.system(), platform.machine(), platform.libc_ver(), jaxlib.__version__


def shared_library(source: Path, headers: cache.Headers) -> tuple[str, ctypes.CDLL]:
    """Its key in the cache, and the library. One that is cached needs no compiler."""
    command = compiler(), FLAGS, _instructions()
    key = cache.key_of(source.parent, source.name, headers, command, _system())

    def make(path: Path) -> None:
        for name, text in headers:
            path.with_name(name).write_text(text)
        includes = "-I", str(path.parent), "-I", str(KERNEL), "-isystem", jax.ffi.include_dir()
        compile_with(*_instructions(), *includes, str(source), "-o", str(path))

    return key, cache.opened(key, ".so", make, lambda path: ctypes.CDLL(str(path)))


def register(name: str, handler: Any, xla_platform: str) -> str:
    # If XLA refused a handler before its backend had started, the whole backend would fail.
    jax.devices()
    try:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), xla_platform)
    except jax.errors.JaxRuntimeError as error:
        raise BuildError(f"XLA refused it ({error})") from error
    return name


@functools.cache
def load(headers: cache.Headers) -> str:
    """Registers the CPU kernel for one machine and task with XLA, and returns its name there."""
    key, library = shared_library(KERNEL / "handler.cc", headers)
    library.limit_threads(ctypes.c_int64(thread_limit()))
    return register(f"jaxsp_{key}", library.sweep, "cpu")
