"""Settings for the whole process, made through the environment so that nothing is imported."""

import os
import re
from pathlib import Path

import platformdirs

_CACHE = "JAX_COMPILATION_CACHE_DIR"
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([^'/]+)'")


def _default_cache() -> Path:
    return platformdirs.user_cache_path("jaxsp") / "xla"


def keep_compiled_programs() -> None:
    os.environ.setdefault(_CACHE, str(_default_cache()))
    # By default JAX keeps only programs that took over a second to compile.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def repair_compiled_programs(warning: str) -> bool:
    """Whether this is JAX's warning of a damaged entry in jaxsp's cache, which it removes.

    JAX goes on to compile the program, but saves it only if no entry is there. The warning names
    the program and not the entry, so those for its other shapes go too.
    """
    found = _UNREADABLE.match(warning)
    if not found or os.environ.get(_CACHE) != str(_default_cache()):
        return False
    for entry in _default_cache().iterdir():
        if entry.name.startswith(found[1]):
            entry.unlink(missing_ok=True)
    return True


def limit_threads() -> None:
    """XLA and Arrow would take every core that they can see, whatever a container's quota."""
    # Nothing here multiplies large matrices, and BLAS's idle threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from jaxsp._runtime.cpus import XLA_LIMIT, thread_limit

    for name in (XLA_LIMIT, "OMP_NUM_THREADS"):
        os.environ.setdefault(name, str(thread_limit()))
