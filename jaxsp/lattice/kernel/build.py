"""Compiles the kernel into the user's cache, and loads it."""

import contextlib
import ctypes
import functools
import hashlib
import platform
import tempfile
from pathlib import Path

import jax
import jaxlib
import platformdirs
from numpy._core._multiarray_umath import __cpu_features__

from jaxsp.cpus import thread_limit
from jaxsp.native.build import (
    FLAGS,
    INSTRUCTIONS,
    KERNEL,
    BuildError,
    compile_with,
    compiler,
    sources,
)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("jaxsp") / "kernels"


def _instructions() -> tuple[str, ...]:
    """The flags for the widest vectors here. NumPy has already asked the processor."""
    avx2 = __cpu_features__.get("AVX2") and __cpu_features__.get("FMA3")
    return INSTRUCTIONS[64 if __cpu_features__.get("AVX512_SKX") else 32 if avx2 else 16]


@functools.cache
def _fingerprint(command: tuple[str, ...]) -> str:
    """All that a kernel depends on. It needs no compiler to run, or even to be there."""
    texts = [path.read_text() for path in sources(KERNEL)]
    system = platform.system(), platform.machine(), platform.libc_ver()
    return repr((command, FLAGS, _instructions(), system, jaxlib.__version__, texts))


def _build(machine: str, task: str, key: str) -> Path:
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    # Processes that start together each build their own copy, and the rename is atomic.
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        Path(folder, "machine.h").write_text(machine)
        Path(folder, "task.h").write_text(task)
        built = Path(folder, "kernel.so")
        includes = "-I", folder, "-isystem", jax.ffi.include_dir()
        compile_with(*_instructions(), *includes, str(KERNEL / "handler.cc"), "-o", str(built))
        return built.replace(cache_folder() / f"{key}-{_checksum(built)}.so")


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _cached(key: str) -> Path | None:
    """Loading a damaged library could kill the process, so its name holds its checksum."""
    for path in sorted(cache_folder().glob(f"{key}-*.so")):
        with contextlib.suppress(FileNotFoundError):  # another process found it damaged
            if path.name == f"{key}-{_checksum(path)}.so":
                return path
            path.unlink()
    return None


@functools.cache
def load(machine: str, task: str) -> str:
    """Registers the kernel for one machine and task with XLA, and returns its name there."""
    source = _fingerprint(tuple(compiler())) + machine + task
    key = hashlib.sha256(source.encode()).hexdigest()[:32]
    try:
        library = ctypes.CDLL(str(_cached(key) or _build(machine, task, key)))
    except OSError as error:
        raise BuildError(f"its cache cannot be used ({error})") from error
    library.limit_threads(ctypes.c_int64(thread_limit()))
    # If XLA refused a handler before its backend had started, the whole backend would fail.
    jax.devices("cpu")
    try:
        jax.ffi.register_ffi_target(f"jaxsp_{key}", jax.ffi.pycapsule(library.sweep), "cpu")
    except jax.errors.JaxRuntimeError as error:
        raise BuildError(f"XLA refused it ({error})") from error
    return f"jaxsp_{key}"
