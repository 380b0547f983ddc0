"""Compiles the kernel into the user's cache, and loads it."""

import ctypes
import functools
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path

import jax
import jaxlib
import platformdirs

SOURCES = Path(__file__).parent
_TUNING = "-march=native" if platform.machine().lower() in ("x86_64", "amd64") else "-mcpu=native"
_FLAGS = (
    *("-std=c++17", "-O2", _TUNING, "-shared", "-fPIC", "-pthread", "-fvisibility=hidden"),
    *("-ffp-contract=fast", "-fno-signed-zeros", "-fno-math-errno"),
)


class BuildError(Exception):
    """Why there is no kernel."""


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or ["c++"]


def cache_folder() -> Path:
    return platformdirs.user_cache_path("jaxsp") / "kernels"


def _compile(*arguments: str) -> str:
    command = [*compiler(), *_FLAGS, *arguments]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise BuildError(f"the C++ compiler {command[0]!r} cannot be run") from error
    if done.returncode:
        lines = done.stderr.splitlines()
        cause = next((line for line in lines if "error" in line), f"status {done.returncode}")
        raise BuildError(f"{command[0]} failed ({cause.strip()})")
    return done.stdout


@functools.cache
def _fingerprint(command: tuple[str, ...]) -> str:
    """The compiler's predefined macros name its version and every feature of this CPU."""
    macros = sorted(_compile("-x", "c++", "-dM", "-E", "-").splitlines())
    sources = [
        path.read_text() for path in sorted(SOURCES.iterdir()) if path.suffix in (".h", ".cc")
    ]
    return repr((command, _FLAGS, jaxlib.__version__, macros, sources))


def _build(machine: str, library: Path) -> None:
    library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Processes that start together each build their own copy, and the rename is atomic.
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        Path(folder, "machine.h").write_text(machine)
        built = Path(folder, library.name)
        includes = "-I", folder, "-isystem", jax.ffi.include_dir()
        _compile(*includes, str(SOURCES / "handler.cc"), "-o", str(built))
        with built.open("rb") as file:
            os.fsync(file.fileno())
        built.replace(library)


@functools.cache
def load(machine: str) -> str:
    """Registers the kernel for one machine with XLA and returns its name there."""
    key = hashlib.sha256((_fingerprint(tuple(compiler())) + machine).encode()).hexdigest()[:32]
    path = cache_folder() / f"{key}.so"
    try:
        try:
            library = ctypes.CDLL(str(path))
        except OSError:
            _build(machine, path)
            library = ctypes.CDLL(str(path))
    except OSError as error:
        raise BuildError(f"its cache cannot be used ({error})") from error
    # If XLA refused a handler before its backend had started, the whole backend would fail.
    jax.devices("cpu")
    try:
        jax.ffi.register_ffi_target(f"jaxsp_{key}", jax.ffi.pycapsule(library.sweep), "cpu")
    except jax.errors.JaxRuntimeError as error:
        raise BuildError(f"XLA refused it ({error})") from error
    return f"jaxsp_{key}"
