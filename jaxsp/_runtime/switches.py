"""The settings that choose between JAX and compiled code. Reading them imports no JAX."""

import contextvars
import functools
import logging
import os
from typing import Any

SWITCH = "JAXSP_SWEEP"
SWEEPS = ("auto", "scan", "cuda", "emulated")

# The mesh of the innermost `jaxsp.sharded` block, or None.
active_mesh: contextvars.ContextVar[Any] = contextvars.ContextVar("mesh", default=None)


def chosen_sweep() -> str:
    choice = os.environ.get(SWITCH, "").strip().lower() or "auto"
    if choice not in SWEEPS:
        raise ValueError(f"{SWITCH} must be one of {', '.join(SWEEPS)}, but is {choice!r}.")
    return choice


@functools.cache
def warn_once(message: str) -> None:
    """Logs each distinct warning once in a process, such as a fall-back to a slower back end."""
    logging.getLogger("jaxsp").warning(message)
