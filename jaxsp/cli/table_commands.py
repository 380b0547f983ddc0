"""The commands for whole tables."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import jaxsp
from jaxsp._io.atomic import check_outputs
from jaxsp.cli import table_options as options
from jaxsp.cli.files import read_table, write_table
from jaxsp.cli.options import Encoding, Exact, Output, Separator
from jaxsp.cli.table_options import File, read_pairs, read_truth


def _read(
    paths: list[Path], columns: dict[str, Any], encoding: str, separator: str | None
) -> list[Any]:
    needed = [*columns["on"], *columns["block"], *columns["block_any"], columns["id"] or ("", "")]
    return [
        read_table(path, [names[side] for names in needed if names[side]], encoding, separator)
        for side, path in enumerate(paths)
    ]


def link(
    left: Annotated[Path, typer.Argument(metavar="LEFT", help="The rows to find matches for.")],
    right: Annotated[Path, typer.Argument(metavar="RIGHT", help="The rows to look among.")],
    on: options.On,
    output: Output = None,
    id_column: options.Id = None,
    labels: options.Labels = None,
    model: options.Saved = None,
    save_model: options.SaveModel = None,
    kind: options.Kind = None,
    missing: options.Missing = None,
    swappable: options.Swappable = None,
    must_agree: options.MustAgree = None,
    compare: options.Compare = None,
    block: options.Block = None,
    block_any: options.BlockAny = None,
    neighbours: options.Neighbours = None,
    candidates: Annotated[
        File, typer.Option(help="Rows of left_id,right_id to score, instead of searching.")
    ] = None,
    top: options.Top = 1,
    every: options.Every = False,
    threshold: options.LinkThreshold = None,
    one_to_one: Annotated[bool, typer.Option("--one-to-one", help="Use no row twice.")] = False,
    how: Annotated[
        Literal["inner", "left", "outer"],
        typer.Option(help="left keeps unlinked left rows, and outer keeps those of both tables."),
    ] = "inner",
    explain: options.Explain = False,
    truth: options.Truth = None,
    complete_truth: options.CompleteTruth = False,
    report: options.Report = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    exact: Exact = False,
    quiet: options.Quiet = False,
) -> None:
    """Join the rows of two tables that name the same thing."""
    most = options.most_matches(top, every)
    columns = options.named_columns(on, id_column, block, block_any)
    check_outputs([output, report, save_model], [left, right, labels, truth, candidates, model])
    left_table, right_table = _read([left, right], columns, encoding, separator)
    links = jaxsp.link(
        left_table,
        right_table,
        **columns,
        **options.knowledge(kind, missing, swappable, must_agree, compare),
        labels=read_pairs(labels, encoding),
        model=model,
        neighbours=neighbours,
        candidates=read_pairs(candidates, encoding),
        top=most,
        threshold=threshold,
        one_to_one=one_to_one,
        how=how,
        explain=explain,
        truth=read_truth(truth, encoding),
        complete_truth=complete_truth,
        report=report,
        save_model=save_model,
        verbose=not quiet,
    )
    write_table(output, links, exact)


def dedupe(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="The rows to group.")],
    on: options.On,
    output: Output = None,
    id_column: options.Id = None,
    labels: options.Labels = None,
    model: options.Saved = None,
    save_model: options.SaveModel = None,
    kind: options.Kind = None,
    missing: options.Missing = None,
    swappable: options.Swappable = None,
    must_agree: options.MustAgree = None,
    compare: options.Compare = None,
    block: options.Block = None,
    block_any: options.BlockAny = None,
    neighbours: options.Neighbours = None,
    threshold: options.ClusterThreshold = 0.5,
    pairs: Annotated[File, typer.Option(help="A file to write the scored pairs to.")] = None,
    explain: options.Explain = False,
    records: options.RecordsFile = None,
    keep: options.Keep = "commonest",
    truth: options.Truth = None,
    complete_truth: options.CompleteTruth = False,
    report: options.Report = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    exact: Exact = False,
    quiet: options.Quiet = False,
) -> None:
    """Give the rows that name the same thing the same cluster id."""
    if explain and pairs is None:
        raise ValueError("--explain adds columns to the scored pairs, so give --pairs FILE too.")
    columns = options.named_columns(on, id_column, block, block_any)
    check_outputs([output, report, save_model, pairs, records], [table, labels, truth, model])
    found = jaxsp.dedupe(
        _read([table], columns, encoding, separator)[0],
        **columns,
        **options.knowledge(kind, missing, swappable, must_agree, compare),
        labels=read_pairs(labels, encoding),
        model=model,
        neighbours=neighbours,
        threshold=threshold,
        return_pairs=pairs is not None,
        explain=explain,
        truth=read_truth(truth, encoding),
        complete_truth=complete_truth,
        report=report,
        save_model=save_model,
        verbose=not quiet,
    )
    if pairs is not None:
        found, scored = found
        write_table(pairs, scored, exact)
    if records is not None:
        write_table(records, jaxsp.consolidate(found, keep), exact)
    write_table(output, found, exact)
