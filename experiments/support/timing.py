"""Times calls, and reads this process's peak memory."""

import math
import resource
import sys
import time
from collections.abc import Callable

PEAK_MEMORY_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes in one unit of ru_maxrss


def seconds_for(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def repeated_times(
    call: Callable[[], object], least_calls: int, least_seconds: float, most_calls: float = math.inf
) -> list[float]:
    """The seconds of each call. It repeats until both minimums are met, or the maximum is."""
    times: list[float] = []
    while len(times) < most_calls and (len(times) < least_calls or sum(times) < least_seconds):
        times.append(seconds_for(call))
    return times


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * PEAK_MEMORY_UNIT / 2**20
