"""Progress bars on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator

Advance = Callable[..., None]


def no_progress(steps: int, note: str = "") -> None:
    pass


@contextlib.contextmanager
def progress(show: bool, what: str, total: int | None) -> Iterator[Advance]:
    """Gives ``advance(steps, note="")``. The bar is erased when the work ends."""
    if not (show and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield no_progress
        return
    from rich import console
    from rich import progress as bars

    columns = (
        bars.TextColumn(what),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}"),
    )
    with bars.Progress(*columns, console=console.Console(stderr=True), transient=True) as display:
        task = display.add_task("", total=total)
        yield lambda steps, note="": display.update(task, advance=steps, description=note)
