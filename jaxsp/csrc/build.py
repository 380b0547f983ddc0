"""Runs the C++ compiler, and builds what jaxsp ships: the native library and the standard kernels.

It uses only the standard library, since the build hook runs it before any dependency is installed.
"""

import concurrent.futures
import ctypes
import functools
import importlib.util
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

FOLDER = Path(__file__).with_name("word_crf")  # the native library and its sources
KERNELS = Path(__file__).with_name("standard")  # the kernels that ship, and a list of their forms
CPU_SOURCES = Path(__file__).with_name("cpu")  # all three builds include headers from here
CUDA_SOURCES = Path(__file__).with_name("cuda")
# The sweep reads the processor's overflow flags, which rules out -ffast-math.
FLAGS = (
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden"),
    *("-ffp-contract=fast", "-fno-signed-zeros", "-fno-math-errno", "-ftrapping-math"),
)
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_AVX2 = ("-mavx2", "-mfma")
_AVX512 = (*_AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl")
# By the bytes in a vector. The narrowest build runs on any processor of its architecture.
INSTRUCTIONS = {16: (), 32: _AVX2, 64: _AVX512} if IS_X86 else {16: ()}
# Unlike other compilers, Zig builds for the host's processor unless told otherwise.
ZIG = [sys.executable, "-m", "ziglang", "c++", "-mcpu=baseline"]

Headers = tuple[tuple[str, str], ...]  # each generated header's name and text


class BuildError(Exception):
    """Why there is no compiled code."""


def split_command(line: str) -> list[str]:
    """Splits it into words by this system's rules."""
    if sys.platform != "win32":
        return shlex.split(line)
    # On Windows a backslash separates folders, and only double quotes group words.
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.quotes = '"'
    lexer.escape = lexer.commenters = ""
    return list(lexer)


def compiler() -> list[str]:
    if chosen := split_command(os.environ.get("CXX", "")):
        return chosen
    # The `cuda` extra brings Zig's clang, for a machine that has no compiler.
    if not shutil.which("c++") and importlib.util.find_spec("ziglang"):
        return ZIG
    return ["c++"]


def extra_flags() -> list[str]:
    """These follow all other flags, so they can lower the optimisation or add a sanitizer."""
    return split_command(os.environ.get("JAXSP_CXXFLAGS", ""))


def compile_with(source: Path, library: Path, *options: str) -> None:
    files = "-I", str(CPU_SOURCES), str(source), "-o", str(library)
    command = [*compiler(), *FLAGS, *options, *extra_flags(), *files]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        advice = "set CXX to one for C++17"
        raise BuildError(f"the C++ compiler {command[0]!r} cannot be run; {advice}") from error
    if done.returncode:
        cause = first_error(done.stderr) or f"status {done.returncode}"
        raise BuildError(f"{shlex.join(compiler())} failed ({cause})")


def compile_handler(source: Path, library: Path, headers: Headers, *options: str) -> None:
    """Compiles a handler for XLA. The headers are written beside the library."""
    jaxlib = importlib.util.find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        raise BuildError("jaxlib, which has XLA's header, is not installed")
    for name, text in headers:
        library.with_name(name).write_text(text)
    xla = Path(jaxlib.origin).with_name("include")
    compile_with(source, library, *options, "-I", str(library.parent), "-isystem", str(xla))


def first_error(log: str) -> str | None:
    return next((line.strip() for line in log.splitlines() if "error" in line), None)


def sources(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in (".h", ".cc", ".cuh", ".cu"))


@functools.cache
def _version(folder: Path) -> int:
    """Part of each library's name, so that an editable install never loads a stale one."""
    headers = sorted(CPU_SOURCES.glob("*.h"))
    text = b"".join(path.read_bytes() for path in sources(folder) + headers)
    return zlib.crc32(text + repr((FLAGS, INSTRUCTIONS, sys.platform)).encode())


def library_path(width: int, folder: Path = FOLDER) -> Path:
    return folder / f"word-crf-{_version(FOLDER):08x}-{width}.so"


def standard_forms() -> dict[str, Headers]:
    """The headers of each kernel that ships, by the name of a call that uses it."""
    forms = json.loads((KERNELS / "forms.json").read_text())
    return {
        call: tuple((name, "".join(lines)) for name, lines in headers.items())
        for call, headers in forms.items()
    }


def kernel_path(headers: Headers, width: int, folder: Path = KERNELS) -> Path:
    checksum = zlib.crc32(repr(headers).encode(), _version(CPU_SOURCES))
    return folder / f"kernel-{checksum:08x}-{width}.so"


def _build_missing(makers: Mapping[Path, Callable], folder: Path, kind: str) -> list[Path]:
    """Builds the libraries that the folder lacks, and deletes its stale ones of that kind."""

    def make(library: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            built = Path(scratch, library.name)
            makers[library](built)
            built.replace(library)

    with concurrent.futures.ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
        list(threads.map(make, [library for library in makers if not library.exists()]))
    for stale in set(folder.glob(f"{kind}-*.so")) - set(makers):
        stale.unlink()
    return list(makers)


def compile_library(width: int, path: Path) -> None:
    compile_with(FOLDER / "interface.cc", path, *INSTRUCTIONS[width], "-O3", f"-I{FOLDER}")


def build(folder: Path = FOLDER) -> list[Path]:
    """Builds the native library once for each width of vector."""
    makers = {
        library_path(width, folder): functools.partial(compile_library, width)
        for width in INSTRUCTIONS
    }
    return _build_missing(makers, folder, "word-crf")


def build_kernels(narrowest_library: Path, folder: Path = KERNELS) -> list[Path]:
    """Builds the standard kernels for this processor alone, since each takes seconds."""
    try:
        width = ctypes.CDLL(str(narrowest_library)).widest_vectors()
    except OSError:  # it was compiled for another machine
        width = min(INSTRUCTIONS)

    def make(headers: Headers, path: Path) -> None:
        compile_handler(CPU_SOURCES / "handler.cc", path, headers, *INSTRUCTIONS[width])

    forms = standard_forms().values()
    makers = {kernel_path(form, width, folder): functools.partial(make, form) for form in forms}
    return _build_missing(makers, folder, "kernel")


if __name__ == "__main__":
    try:
        libraries = build()
        print(*libraries, *build_kernels(libraries[0]), sep="\n")
    except BuildError as error:
        sys.exit(f"error: {error}.")
