"""Options that the commands for tables share, and the files that they name."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from jaxsp.cli.files import read_table

File = Path | None
On = Annotated[
    list[str],
    typer.Option(
        metavar="COLUMN",
        help="A column to compare, or LEFT:RIGHT. Give it for each. A+B joins two.",
    ),
]
Id = Annotated[
    str | None,
    typer.Option(
        "--id",
        metavar="COLUMN",
        help="The column of ids, or LEFT:RIGHT.",
        show_default="id, or else row numbers from 0",
    ),
]
Labels = Annotated[
    File, typer.Option(help="Rows of left_id,right_id,label to train on. With no label: matches.")
]
Saved = Annotated[File, typer.Option("--model", help="A saved model, to use with no training.")]
SaveModel = Annotated[File, typer.Option(help="The file to save the model in.")]
Block = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A column that must agree exactly.")
]
Neighbours = Annotated[
    int | None,
    typer.Option(help="Candidates for each row.", show_default="20, or 10 past 20,000 rows"),
]
Truth = Annotated[
    File,
    typer.Option(help="A file like --labels, only to measure on. For dedupe, also id,cluster."),
]
CompleteTruth = Annotated[
    bool, typer.Option("--complete-truth", help="--truth has every match, so any other is wrong.")
]
Report = Annotated[File, typer.Option(help="An HTML page to write, for review and labelling.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress and no summary.")]
Kind = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=KIND",
        help="In place of the guess: text, name, number, date, code, phone, email or coordinates.",
    ),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="A value that means missing, in any compared column."),
]
Swappable = Annotated[
    list[str] | None,
    typer.Option(metavar="A:B", help="Two columns whose values may be in each other's place."),
]
MustAgree = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A column that must not conflict where both rows have it."),
]
Compare = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=MODULE:FUNCTION",
        help="Your own function from two lists of values to a similarity for each pair.",
    ),
]
BlockAny = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Give it for several columns, of which one must agree."),
]
Top = Annotated[int, typer.Option(help="The most matches for a row.")]
Every = Annotated[bool, typer.Option("--all", help="Every match above the threshold.")]
LinkThreshold = Annotated[
    float | None,
    typer.Option(help="The least probability of a match.", show_default="0.5, or 0 with --top"),
]
ClusterThreshold = Annotated[
    float, typer.Option(help="The least mean probability at which two groups merge.")
]
Explain = Annotated[
    bool, typer.Option("--explain", help="Add what each column and the rivals add to the log-odds.")
]
RecordsFile = Annotated[
    File, typer.Option("--records", help="A file to write one record for each cluster to.")
]
Keep = Annotated[
    Literal["commonest", "longest"], typer.Option(help="The value of each column for --records.")
]


def both_sides(text: str) -> tuple[str, str]:
    """A colon in a name is written with a backslash before it."""
    names = [part.replace("\0", ":") for part in text.replace("\\:", "\0").split(":")]
    if len(names) > 2:
        raise ValueError(f"Expected COLUMN or LEFT:RIGHT, not {text!r}. In a name, write : as \\:.")
    return names[0], names[-1]


def named_columns(
    on: list[str], id_column: str | None, block: list[str] | None, block_any: list[str] | None
) -> dict[str, Any]:
    """As arguments of `jaxsp.link`."""
    lists = {"on": on, "block": block or [], "block_any": block_any or []}
    named = {option: list(map(both_sides, names)) for option, names in lists.items()}
    return {**named, "id": id_column and both_sides(id_column)}


def _by_column(given: list[str] | None, form: str) -> dict[str, str]:
    for text in given or []:
        if "=" not in text:
            raise ValueError(f"Expected {form}, not {text!r}.")
    return dict(text.rsplit("=", 1) for text in given or [])


def comparisons(compare: list[str] | None) -> dict[str, Any]:
    found = {}
    for column, name in _by_column(compare, "--compare COLUMN=MODULE:FUNCTION").items():
        try:
            found[column] = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise ValueError(
                f"Cannot import {name}: {error}. Install it, or put its folder on PYTHONPATH."
            ) from error
        if not callable(found[column]):
            raise ValueError(f"{name} is not a function.")
    return found


def knowledge(
    kind: list[str] | None,
    missing: list[str] | None,
    swappable: list[str] | None,
    must_agree: list[str] | None,
    compare: list[str] | None,
) -> dict[str, Any]:
    """As arguments of `jaxsp.link`."""
    return {
        "kinds": _by_column(kind, "--kind COLUMN=KIND"),
        "missing": missing,
        "swappable": list(map(both_sides, swappable or [])),
        "must_agree": must_agree,
        "compare": comparisons(compare),
    }


def most_matches(top: int, every: bool) -> int | None:
    if every and top != 1:
        raise ValueError("Give --all or --top, but not both.")
    return None if every else top


def read_any(
    path: Path,
    headers: Sequence[Sequence[str]],
    encoding: str,
    separator: str | None,
    advice: str = "",
) -> Any:
    """A table that has the columns of one of these headers, by which its own is found."""
    from jaxsp.linking.tables.headers import MissingColumn

    errors = []
    for columns in headers:
        try:
            return read_table(path, columns, encoding, separator)
        except MissingColumn as error:
            errors.append(error)
    raise ValueError(f"{errors[0]} {advice}")


def read_pairs(path: File, encoding: str) -> Any:
    from jaxsp.linking.tables.labels import PAIR_COLUMNS

    return path and read_table(path, PAIR_COLUMNS, encoding)


def read_truth(path: File, encoding: str) -> Any:
    from jaxsp.linking.tables.labels import PAIR_COLUMNS
    from jaxsp.linking.tables.truth import CLUSTER_COLUMNS

    headers = [PAIR_COLUMNS, *(("id", name) for name in CLUSTER_COLUMNS)]
    advice = "A truth has left_id and right_id, or id and cluster."
    return path and read_any(path, headers, encoding, None, advice)
