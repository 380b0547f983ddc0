"""Compiles sweep.cu with NVIDIA's run-time compiler, which needs neither a toolkit nor a GPU."""

import contextlib
import ctypes
from pathlib import Path
from typing import Any, NamedTuple

from jaxsp.csrc import cache
from jaxsp.csrc.build import CPU_SOURCES, CUDA_SOURCES, BuildError, Headers, first_error, sources

# -ftz flushes subnormal numbers to zero, as XLA does on a CPU. -v reports registers and spills.
OPTIONS = ("-std=c++17", "-default-device", "-ftz=true", "--ptxas-options=-v")


class Compiled(NamedTuple):
    binary: bytes
    log: str


def _nvrtc() -> tuple[Any, tuple[int, int]]:
    """Its bindings, and its version."""
    try:
        from cuda.bindings import nvrtc
        from cuda.pathfinder import load_nvidia_dynamic_lib

        _, major, minor = nvrtc.nvrtcVersion()  # the first call loads the library
    except (ImportError, RuntimeError) as error:
        raise BuildError("NVRTC is missing; install jaxsp with its `cuda` extra") from error
    # The wheel of NVRTC 13.0, which PyTorch pins, cannot find its library of built-ins.
    library = Path(load_nvidia_dynamic_lib("nvrtc").abs_path)
    with contextlib.suppress(OSError):
        ctypes.CDLL(str(library.with_name(f"libnvrtc-builtins.so.{major}.{minor}")))
    return nvrtc, (major, minor)


def compile_sweep(headers: Headers, architecture: str) -> Compiled:
    nvrtc, _ = _nvrtc()
    texts = {path.name: path.read_text() for path in sources(CUDA_SOURCES) + sources(CPU_SOURCES)}
    source = texts.pop("sweep.cu").encode()
    texts.update(headers)
    names, bodies = [name.encode() for name in texts], [text.encode() for text in texts.values()]
    options = [option.encode() for option in (f"-arch={architecture}", *OPTIONS)]
    _, program = nvrtc.nvrtcCreateProgram(source, b"sweep.cu", len(names), bodies, names)

    def fetch(size_of: Any, copy_into: Any) -> bytes:
        buffer = bytearray(size_of(program)[1])
        copy_into(program, buffer)
        return bytes(buffer)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        text = log.decode(errors="replace").rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise BuildError(f"NVRTC failed ({first_error(text) or status.name})")
        return Compiled(fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), text)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def cached_binary(headers: Headers, architecture: str) -> tuple[str, bytes]:
    """Its key in the cache, and the binary."""
    settings = headers, architecture, OPTIONS, _nvrtc()[1]

    def make(path: Path) -> None:
        path.write_bytes(compile_sweep(headers, architecture).binary)

    return cache.cached(CUDA_SOURCES / "sweep.cu", settings, ".cubin", make, Path.read_bytes)
