"""What the commands for tables share, beyond the options of linking."""

from pathlib import Path
from typing import Annotated

import typer

File = Path | None
On = Annotated[
    list[str],
    typer.Option(
        metavar="COLUMN",
        help="A column to compare, or LEFT:RIGHT. Give it for each. A+B joins two.",
    ),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress and no summary.")]
Every = Annotated[bool, typer.Option("--all", help="Every match above the threshold.")]


def most_matches(top: int, every: bool) -> int | None:
    if every and top != 1:
        raise ValueError("Give --all or --top, but not both.")
    return None if every else top
