"""The folder in the user's cache that keeps compiled kernels, for the CPU and the GPU alike."""

import contextlib
import functools
import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs

from jaxsp.csrc.build import KERNEL, BuildError, sources

Headers = tuple[tuple[str, str], ...]  # each generated header's name and text
Opened = TypeVar("Opened")


def cache_folder() -> Path:
    return platformdirs.user_cache_path("jaxsp") / "kernels"


@functools.cache
def _texts(folder: Path) -> list[str]:
    return [path.read_text() for path in sources(folder)]


def key_of(folder: Path, *settings: object) -> str:
    """Stands for a folder's sources, the kernel's headers that they share, and the settings."""
    everything = repr((_texts(folder), _texts(KERNEL), settings))
    return hashlib.sha256(everything.encode()).hexdigest()[:32]


def opened(
    key: str, suffix: str, make: Callable[[Path], None], open_file: Callable[[Path], Opened]
) -> Opened:
    """Opens a key's file. If there is none, `make` first writes it, in an empty folder."""
    try:
        return open_file(_found(key, suffix) or _made(key, suffix, make))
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
    # Processes that start together each build their own copy, and the rename is atomic.
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        built = Path(folder, f"kernel{suffix}")
        make(built)
        return built.replace(cache_folder() / _name(key, built))
