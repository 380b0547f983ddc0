"""The commands for whole tables."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import jaxsp
from jaxsp.atomic import check_outputs
from jaxsp.cli.files import read_table, write_table
from jaxsp.cli.options import Encoding, Exact, Output

File = Path | None
On = Annotated[
    list[str],
    typer.Option(metavar="COLUMN", help="A column to compare, or LEFT:RIGHT. Give it for each."),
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


def _both_sides(text: str) -> tuple[str, str]:
    """A colon in a name is written with a backslash before it."""
    names = [part.replace("\0", ":") for part in text.replace("\\:", "\0").split(":")]
    if len(names) > 2:
        raise ValueError(f"Expected COLUMN or LEFT:RIGHT, not {text!r}. In a name, write : as \\:.")
    return names[0], names[-1]


def _read_truth(path: Path, encoding: str) -> Any:
    """It holds pairs or clusters, and the header is found by its names."""
    from jaxsp.linking.frames import MissingColumn
    from jaxsp.linking.labels import PAIR_COLUMNS
    from jaxsp.linking.truth import CLUSTER_COLUMNS

    errors = []
    for columns in [PAIR_COLUMNS, *(("id", name) for name in CLUSTER_COLUMNS)]:
        try:
            return read_table(path, columns, encoding)
        except MissingColumn as error:
            errors.append(error)
    raise ValueError(f"{errors[0]} A truth has left_id and right_id, or id and cluster.")


def _read(
    paths: list[Path], encoding: str, output: File, **given: Any
) -> tuple[list[Any], dict[str, Any]]:
    """The tables, and the arguments that linking and deduplication share."""
    from jaxsp.linking.labels import PAIR_COLUMNS

    outputs = [output, given["report"], given["save_model"]]
    check_outputs(
        outputs, [*paths, *(given.get(k) for k in ("labels", "truth", "candidates", "model"))]
    )
    given |= {name: list(map(_both_sides, given[name] or [])) for name in ("on", "block")}
    given["id"] = given["id"] and _both_sides(given["id"])
    needed = [*given["on"], *given["block"], *([given["id"]] if given["id"] else [])]
    tables = [
        read_table(path, [names[side] for names in needed if names[side]], encoding)
        for side, path in enumerate(paths)
    ]
    for name in ("labels", "candidates"):
        if given.get(name):
            given[name] = read_table(given[name], PAIR_COLUMNS, encoding)
    if given["truth"]:
        given["truth"] = _read_truth(given["truth"], encoding)
    return tables, given


def link(
    left: Annotated[Path, typer.Argument(metavar="LEFT", help="The rows to find matches for.")],
    right: Annotated[Path, typer.Argument(metavar="RIGHT", help="The rows to look among.")],
    on: On,
    output: Output = None,
    id_column: Id = None,
    labels: Labels = None,
    model: Saved = None,
    save_model: SaveModel = None,
    block: Block = None,
    neighbours: Neighbours = None,
    candidates: Annotated[
        File, typer.Option(help="Rows of left_id,right_id to score, instead of searching.")
    ] = None,
    top: Annotated[int, typer.Option(help="The most links for a left row.")] = 1,
    every: Annotated[bool, typer.Option("--all", help="Every link above the threshold.")] = False,
    threshold: Annotated[
        float | None,
        typer.Option(help="The least probability of a link.", show_default="0.5, or 0 with --top"),
    ] = None,
    one_to_one: Annotated[bool, typer.Option("--one-to-one", help="Use no row twice.")] = False,
    how: Annotated[
        Literal["inner", "left", "outer"],
        typer.Option(help="left keeps unlinked left rows, and outer keeps those of both tables."),
    ] = "inner",
    truth: Truth = None,
    complete_truth: CompleteTruth = False,
    report: Report = None,
    encoding: Encoding = "utf-8",
    exact: Exact = False,
    quiet: Quiet = False,
) -> None:
    """Join the rows of two tables that name the same thing."""
    if every and top != 1:
        raise ValueError("Give --all or --top, but not both.")
    files = {
        "labels": labels,
        "truth": truth,
        "model": model,
        "report": report,
        "save_model": save_model,
    }
    columns = {"on": on, "id": id_column, "block": block}
    tables, shared = _read(
        [left, right], encoding, output, candidates=candidates, **files, **columns
    )
    links = jaxsp.link(
        *tables,
        **shared,
        neighbours=neighbours,
        top=None if every else top,
        threshold=threshold,
        one_to_one=one_to_one,
        how=how,
        complete_truth=complete_truth,
        verbose=not quiet,
    )
    write_table(output, links, exact)


def dedupe(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="The rows to group.")],
    on: On,
    output: Output = None,
    id_column: Id = None,
    labels: Labels = None,
    model: Saved = None,
    save_model: SaveModel = None,
    block: Block = None,
    neighbours: Neighbours = None,
    threshold: Annotated[
        float, typer.Option(help="The least mean probability at which two groups merge.")
    ] = 0.5,
    truth: Truth = None,
    complete_truth: CompleteTruth = False,
    report: Report = None,
    encoding: Encoding = "utf-8",
    exact: Exact = False,
    quiet: Quiet = False,
) -> None:
    """Give the rows that name the same thing the same cluster id."""
    files = {
        "labels": labels,
        "truth": truth,
        "model": model,
        "report": report,
        "save_model": save_model,
    }
    tables, shared = _read([table], encoding, output, on=on, id=id_column, block=block, **files)
    found = jaxsp.dedupe(
        *tables,
        **shared,
        neighbours=neighbours,
        threshold=threshold,
        complete_truth=complete_truth,
        verbose=not quiet,
    )
    write_table(output, found, exact)
