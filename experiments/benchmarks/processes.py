"""Runs Python modules in new processes, and measures their time and memory."""

import os
import subprocess
import sys
import time
from pathlib import Path

from experiments.support.timing import PEAK_MEMORY_UNIT

# A child's peak memory starts at its parent's, so a small process starts each measured one.
_SHELL = ["sh", "-c", '"$@"; exit', "sh"]
_PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _run(command: list, **options: object) -> tuple[subprocess.CompletedProcess, float]:
    """The finished process, and its seconds."""
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done, time.perf_counter() - start


def _run_module(arguments: list, environment: dict) -> tuple[subprocess.CompletedProcess, float]:
    # On a GPU, JAX would otherwise reserve most of the memory in every process.
    variables = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | environment
    return _run([*_SHELL, sys.executable, "-m", *arguments], env=variables)


def in_a_process(*arguments: object, **environment: str) -> str:
    """The last line that ``python -m`` prints with these arguments."""
    done, _ = _run_module(list(arguments), environment)
    return done.stdout.splitlines()[-1]


def seconds(arguments: list, cache: Path) -> float:
    """The time of a whole process, which keeps its kernels and compiled programs in ``cache``."""
    caches = {"XDG_CACHE_HOME": str(cache), "JAX_COMPILATION_CACHE_DIR": str(cache / "xla")}
    _, elapsed = _run_module(arguments, caches)
    return elapsed


def run_jaxsp(arguments: list[str], folder: str) -> tuple[float, float, str]:
    """Runs a jaxsp command in a folder. Returns its seconds, peak gigabytes and standard error."""
    command = [sys.executable, "-c", _PRINT_PEAK, sys.executable, "-m", "jaxsp", *arguments]
    done, elapsed = _run(command, cwd=folder)
    return elapsed, int(done.stdout.split()[-1]) * PEAK_MEMORY_UNIT / 1e9, done.stderr
