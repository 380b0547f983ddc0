"""Compiles kernels on first use, for the CPU and the GPU, and keeps them in the user's cache."""

import contextlib
import functools
import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs

from jaxsp.csrc.build import CPU_SOURCES, BuildError, sources

Opened = TypeVar("Opened")


def cache_folder() -> Path:
    return platformdirs.user_cache_path("jaxsp") / "kernels"


@functools.cache
def _texts(folder: Path) -> list[str]:
    return [path.read_text() for path in sources(folder)]


def cached(
    source: Path,
    settings: object,
    suffix: str,
    make: Callable[[Path], None],
    open_file: Callable[[Path], Opened],
) -> tuple[str, Opened]:
    """Opens the file that is compiled from a source, and returns its key in the cache with it.

    Args:
        source: The key covers every source in its folder, and the shared headers.
        settings: All else that the file depends on.
        suffix: The file's suffix.
        make: Writes the file at a path in an empty folder, if the cache lacks it.
        open_file: Loads the file.
    """
    everything = repr((source.name, _texts(source.parent), _texts(CPU_SOURCES), settings))
    key = hashlib.sha256(everything.encode()).hexdigest()[:32]
    try:
        return key, open_file(_found(key, suffix) or _made(key, suffix, make))
    except OSError as error:
        raise BuildError(f"its cache cannot be used ({error})") from error


def _name(key: str, path: Path) -> str:
    """Loading a damaged file could kill the process, so its name holds its checksum."""
    return f"{key}-{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}{path.suffix}"


def _found(key: str, suffix: str) -> Path | None:
    for path in sorted(cache_folder().glob(f"{key}-*{suffix}")):
        with contextlib.suppress(FileNotFoundError):  # another process found it damaged
            if path.name == _name(key, path):
                return path
            path.unlink()
    return None


def _made(key: str, suffix: str, make: Callable[[Path], None]) -> Path:
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    # Processes that start together each build a copy, and the rename is atomic.
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        built = Path(folder, f"kernel{suffix}")
        make(built)
        return built.replace(cache_folder() / _name(key, built))
