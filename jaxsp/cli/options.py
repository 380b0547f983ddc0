"""Options that commands of both kinds take."""

from pathlib import Path
from typing import Annotated

import typer

Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        help="The file to write: .csv, .tsv, .parquet, .jsonl or .xlsx.",
        show_default="print CSV",
    ),
]
Encoding = Annotated[str, typer.Option(help="The encoding of text files that are read.")]
Separator = Annotated[
    str | None,
    typer.Option(
        help="The separator in the tables that are read: one character, or tab.",
        show_default="the one under which the header names the columns",
    ),
]
Exact = Annotated[
    bool, typer.Option("--exact", help="Put no ' before CSV cells that a spreadsheet would run.")
]
