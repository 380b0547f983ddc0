"""The commands for whole tables."""

from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsp
from jaxsp._io.atomic import check_outputs
from jaxsp.cli import table_options
from jaxsp.cli.consolidation import Consolidation
from jaxsp.cli.files import Reader, Writer
from jaxsp.cli.flags import as_options, each_both_sides, input_files, output_files, with_flags
from jaxsp.cli.table_options import Every, File, On, Quiet
from jaxsp.linking.options import DedupeOptions, LinkOptions


def _read(paths: list[Path], options: dict[str, Any], reader: Reader) -> list[Any]:
    """Each file's header is found by the columns that the options name."""
    needed = [*options["on"], *(options["block"] or ()), *(options["block_any"] or ())]
    needed += [names for rule in options["same_if"] or () for names in rule]
    needed.append(options["id"] or ("", ""))
    return [
        reader.read(path, [names[side] for names in needed if names[side]])
        for side, path in enumerate(paths)
    ]


@with_flags(LinkOptions)
def link(
    reader: Reader,
    writer: Writer,
    left: Annotated[Path, typer.Argument(metavar="LEFT", help="The rows to find matches for.")],
    right: Annotated[Path, typer.Argument(metavar="RIGHT", help="The rows to look among.")],
    on: On,
    every: Every = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Join the rows of two tables that name the same thing."""
    flags["top"] = table_options.most_matches(flags["top"], every)
    check_outputs([writer.output, *output_files(flags)], [left, right, *input_files(flags)])
    options = as_options(flags, reader)
    options.update(on=each_both_sides(on), verbose=not quiet)
    left_table, right_table = _read([left, right], options, reader)
    writer.write(jaxsp.link(left_table, right_table, **options))


@with_flags(DedupeOptions)
def dedupe(
    reader: Reader,
    writer: Writer,
    consolidation: Consolidation,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="The rows to group.")],
    on: On,
    pairs: Annotated[File, typer.Option(help="A file to write the scored pairs to.")] = None,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Give the rows that name the same thing the same cluster id."""
    if flags["explain"] and pairs is None:
        raise ValueError("--explain adds columns to the scored pairs, so give --pairs FILE too.")
    check_outputs(
        [writer.output, *output_files(flags), pairs, consolidation.records],
        [table, *input_files(flags)],
    )
    options = as_options(flags, reader)
    options.update(on=each_both_sides(on), verbose=not quiet)
    (rows,) = _read([table], options, reader)
    consolidation.check(rows.columns)
    found = jaxsp.dedupe(rows, return_pairs=pairs is not None, **options)
    if pairs is not None:
        found, scored = found
        writer.write(scored, pairs)
    consolidation.write(found, writer, options["missing"], options["id"] and options["id"][0])
    writer.write(found)
