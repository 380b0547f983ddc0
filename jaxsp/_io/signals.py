"""What happens when the process is told to stop in the middle of writing."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")  # Windows has no SIGHUP
STOPS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


@contextlib.contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Only the main thread can handle signals."""
    with contextlib.ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                restoring.callback(signal.signal, number, signal.signal(number, handler))
        yield


def before_dying(clean_up: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Within the block, a signal that would end the process at once calls this first."""

    def handler(number: int, _: Any) -> None:
        clean_up()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    return _handling([n for n in STOPS if signal.getsignal(n) == signal.SIG_DFL], handler)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal to stop takes effect when the block has ended."""
    received: list[int] = []
    with _handling(STOPS, lambda number, _: received.append(number)):
        yield
    if received:
        signal.raise_signal(received[0])
