"""The number of threads that the process may use, and a ``map`` that runs on them."""

import concurrent.futures
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

XLA_LIMIT = "PJRT_NPROC"

Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def _allowed() -> int:
    import joblib  # it reads the affinity mask and a container's quota

    return joblib.cpu_count()


def thread_limit() -> int:
    """The usable CPUs, capped by XLA's variable, so that one setting limits all jaxsp's threads."""
    setting = os.environ.get(XLA_LIMIT, "")
    return min(_allowed(), max(int(setting), 1)) if setting.isdecimal() else _allowed()


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """``map`` for a function that releases the GIL. An interrupt drops the items not yet begun."""
    if len(items) < 2 or thread_limit() == 1:
        yield from map(function, items)
        return
    # No thread outlives the call, so it is safe to fork afterwards.
    with concurrent.futures.ThreadPoolExecutor(thread_limit()) as threads:
        yield from threads.map(function, items)
