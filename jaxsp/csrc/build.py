"""Runs the C++ compiler, and builds the native library once for each width of vector.

It uses only the standard library, since the build hook runs it before any dependency is installed.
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

FOLDER = Path(__file__).with_name("word_crf")  # the native library and its sources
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


def first_error(log: str) -> str | None:
    return next((line.strip() for line in log.splitlines() if "error" in line), None)


def sources(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in (".h", ".cc", ".cuh", ".cu"))


@functools.cache
def _version() -> str:
    """Part of each library's name, so that an editable install never loads a stale one."""
    headers = sorted(CPU_SOURCES.glob("*.h"))
    text = b"".join(path.read_bytes() for path in sources(FOLDER) + headers)
    return f"{zlib.crc32(text + repr((FLAGS, INSTRUCTIONS, sys.platform)).encode()):08x}"


def library_path(width: int, folder: Path = FOLDER) -> Path:
    return folder / f"word-crf-{_version()}-{width}.so"


def build_one(width: int, folder: Path) -> Path:
    library = library_path(width, folder)
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            built = Path(scratch, library.name)
            compile_with(FOLDER / "interface.cc", built, *INSTRUCTIONS[width], "-O3", f"-I{FOLDER}")
            built.replace(library)
    return library


def build(folder: Path = FOLDER) -> list[Path]:
    """Builds the libraries that the folder lacks, and deletes its stale ones."""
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
