"""What sends work to JAX that compiled C++ would otherwise do. Asking imports no JAX."""

import contextvars
import os
from typing import Any

SWITCH = "JAXSP_SWEEP"

# The mesh of the innermost `jaxsp.sharded` block, or None.
active_mesh: contextvars.ContextVar[Any] = contextvars.ContextVar("mesh", default=None)


def scan_is_forced() -> bool:
    choice = os.environ.get(SWITCH, "").strip().lower() or "auto"
    if choice not in ("auto", "scan"):
        raise ValueError(f"{SWITCH} must be 'auto' or 'scan', but is {choice!r}.")
    return choice == "scan"
