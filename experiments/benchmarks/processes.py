"""Runs Python in a process of its own, with the caches that it is given."""

import os
import subprocess
import sys
import time
from pathlib import Path


def in_a_process(*arguments: object, **environment: str) -> str:
    """What ``python -m`` prints with these arguments."""
    # On a GPU, JAX would otherwise reserve most of the memory in every process.
    variables = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | environment
    # A child's peak memory counts from its parent's, so a shell stands between them.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def seconds(arguments: list, cache: Path) -> float:
    """For the whole process. Its caches are empty if nothing has used that folder yet."""
    caches = {"XDG_CACHE_HOME": str(cache), "JAX_COMPILATION_CACHE_DIR": str(cache / "xla")}
    start = time.perf_counter()
    in_a_process(*arguments, **caches)
    return time.perf_counter() - start
