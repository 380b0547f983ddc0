"""Compiles the library once for each width of vector. It needs only the standard library, since
the package's build hook runs it before any dependency is installed.
"""

import concurrent.futures
import functools
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

FOLDER = Path(__file__).with_name("word_crf")
KERNEL = Path(__file__).with_name("cpu")
# The sweep reads the processor's overflow flags, which rules out -ffast-math.
FLAGS = (
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden"),
    *("-ffp-contract=fast", "-fno-signed-zeros", "-fno-math-errno", "-ftrapping-math"),
)
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_AVX2 = ("-mavx2", "-mfma")
_AVX512 = (*_AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl")
# By the bytes in a vector. The narrowest runs on any processor, and says which others will.
INSTRUCTIONS = {16: (), 32: _AVX2, 64: _AVX512} if IS_X86 else {16: ()}


class BuildError(Exception):
    """Why there is no compiled code."""


def compiler() -> list[str]:
    if chosen := shlex.split(os.environ.get("CXX", "")):
        return chosen
    # The `cuda` extra brings Zig's clang, for a machine that has no compiler of its own.
    if not shutil.which("c++") and importlib.util.find_spec("ziglang"):
        # Unlike other compilers, Zig builds for this very processor unless told otherwise.
        return [sys.executable, "-m", "ziglang", "c++", "-mcpu=baseline"]
    return ["c++"]


def compile_with(*arguments: str) -> None:
    command = [*compiler(), *FLAGS, *arguments]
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


def first_error(log: str) -> str | None:
    return next((line.strip() for line in log.splitlines() if "error" in line), None)


def sources(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in (".h", ".cc", ".cuh", ".cu"))


@functools.cache
def _version() -> str:
    """In each library's name, so that an editable install never runs one that is out of date."""
    headers = sorted(KERNEL.glob("*.h"))
    text = b"".join(path.read_bytes() for path in sources(FOLDER) + headers)
    return f"{zlib.crc32(text + repr((FLAGS, INSTRUCTIONS, sys.platform)).encode()):08x}"


def library_path(width: int, folder: Path = FOLDER) -> Path:
    return folder / f"word-crf-{_version()}-{width}.so"


def build_one(width: int, folder: Path) -> Path:
    library = library_path(width, folder)
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            built = Path(scratch, library.name)
            includes = "-I", str(FOLDER), "-I", str(KERNEL)
            source = str(FOLDER / "interface.cc")
            compile_with(*INSTRUCTIONS[width], "-O3", *includes, source, "-o", str(built))
            built.replace(library)
    return library


def build(folder: Path = FOLDER) -> list[Path]:
    """Builds those that are missing, and removes those of other sources."""
    with concurrent.futures.ThreadPoolExecutor() as threads:
        libraries = list(threads.map(lambda width: build_one(width, folder), INSTRUCTIONS))
    for stale in set(folder.glob("word-crf-*.so")) - set(libraries):
        stale.unlink()
    return libraries


if __name__ == "__main__":
    try:
        print(*build(), sep="\n")
    except BuildError as error:
        sys.exit(f"error: {error}.")
