"""The commands that build and read a saved index."""

import contextlib
import sys
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsp
from jaxsp._io.atomic import check_outputs
from jaxsp.cli.consolidation import Consolidation
from jaxsp.cli.files import Reader, Writer
from jaxsp.cli.flags import Flags, as_options, each_both_sides, input_files, with_flags
from jaxsp.cli.table_options import Every, File, On, Quiet, most_matches
from jaxsp.linking.options import (
    DedupeOptions,
    IndexerOptions,
    IndexOptions,
    LinkOptions,
    declared,
)

IndexFile = Annotated[Path, typer.Argument(metavar="INDEX", help="A file from `jaxsp index`.")]


def read_rows(path: Path, on: list[tuple[Any, Any]], reader: Reader) -> Any:
    """The table may use either name of a column, and lack some."""
    left, right = ([str(name) for name in side] for side in zip(*on, strict=True))
    return reader.read(path, right, left, *([name] for name in right + left))


def columns_of(opened: "jaxsp.Index") -> list[tuple[Any, Any]]:
    return [*opened.on, *(names for rule in opened.same_if for names in rule)]


def open_index(path: Path, flags: Flags) -> "jaxsp.Index":
    return jaxsp.Index.load(path, kind="arrow", compare=as_options(flags, Reader())["compare"])


def _warn_of_replacing(path: Path) -> None:
    with contextlib.suppress(OSError, ValueError), jaxsp.Index.load(path) as old:
        if old.revision:
            warnings.warn(
                f"This replaces {path}, an index at revision {old.revision}, with its labels, its "
                "cluster ids and its feed. To keep those, use `jaxsp add` and `jaxsp refit`.",
                stacklevel=2,
            )


@with_flags(DedupeOptions, *declared(IndexerOptions), *declared(IndexOptions), "save_model")
def index(
    reader: Reader,
    tables: Annotated[list[Path], typer.Argument(metavar="TABLE...", help="The rows to index.")],
    on: On,
    output: Annotated[Path, typer.Option("--output", "-o", help="The index file to write.")],
    source: Annotated[
        list[str] | None,
        typer.Option(help="A name for each table.", show_default="of several, the files' names"),
    ] = None,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Cluster one or more tables into a file that can be searched and added to."""
    sources = source or [path.stem for path in tables]
    if len(set(sources)) != len(sources) or len(sources) != len(tables):
        raise ValueError("Each table needs a different name. Give --source once for each.")
    save_model = flags.pop("save_model")
    check_outputs([output, save_model, flags["report"]], [*tables, *input_files(flags)])
    _warn_of_replacing(output)
    columns, options = each_both_sides(on), as_options(flags, reader)
    of_index = {name: options.pop(name) for name in declared(IndexOptions)}
    linker = jaxsp.Linker(columns, verbose=not quiet, **options)
    ruled = [names for rule in options["same_if"] or () for names in rule]
    read = [read_rows(path, [*columns, *ruled], reader) for path in tables]
    given = dict(zip(sources, read, strict=True)) if source or len(read) > 1 else read[0]
    build = linker.fit_index if options["model"] is None else linker.index
    built = build(given, **of_index)
    built.save(output)
    if save_model is not None:
        linker.save(save_model)
    if not quiet:
        print(f"{len(built):,} rows are in {output}.", file=sys.stderr)


def _one_query(where: list[str]) -> dict[str, Any]:
    """A column that comes again has alternatives."""
    values = defaultdict(list)
    for column, value in (part.split("=", 1) for part in where):
        values[column].append(value)
    return {column: found if found[1:] else found[0] for column, found in values.items()}


@with_flags(LinkOptions, "top", "threshold", "explain", "screening", "compare")
def search(
    reader: Reader,
    writer: Writer,
    path: IndexFile,
    queries: Annotated[File, typer.Argument(metavar="[QUERIES]", help="Rows to look up.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="One query's value. Give it for each column."),
    ] = None,
    every: Every = False,
    **flags: Any,
) -> None:
    """Find the indexed rows that match a table of queries, or one query."""
    import pyarrow as pa

    if (queries is None) == (where is None) or not all("=" in part for part in where or []):
        raise ValueError("Give either a table of queries, or --where COLUMN=VALUE.")
    check_outputs([writer.output], [path, queries])
    with open_index(path, flags) as opened:
        if queries is None:
            asked = pa.Table.from_pylist([_one_query(where or [])])
        else:
            asked = read_rows(queries, columns_of(opened), reader)
        top = most_matches(flags["top"], every)
        wanted = {name: flags[name] for name in ("threshold", "explain", "screening")}
        found = opened.search(asked, top, **wanted)
    writer.write(found)


@with_flags(LinkOptions, "compare")
def clusters(
    writer: Writer,
    consolidation: Consolidation,
    path: IndexFile,
    missing: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="A further value that --records passes over."),
    ] = None,
    **flags: Any,
) -> None:
    """Write an index's rows with their cluster ids."""
    check_outputs([writer.output, consolidation.records], [path])
    with open_index(path, flags) as opened:
        found = opened.clusters()
    consolidation.write(found, writer, missing)
    writer.write(found)


@with_flags(LinkOptions, "compare")
def labels(writer: Writer, path: IndexFile, **flags: Any) -> None:
    """Write an index's labels, with the names of its decisions."""
    check_outputs([writer.output], [path])
    with open_index(path, flags) as opened:
        found = opened.labels()
    writer.write(found)


@with_flags(LinkOptions, "compare")
def changes(
    writer: Writer,
    path: IndexFile,
    since: Annotated[
        int | None, typer.Option(help="The last revision that you have.", show_default="none")
    ] = None,
    by_row: Annotated[
        bool,
        typer.Option("--by-row", help="Every change to a row or a cluster, to keep a copy by."),
    ] = False,
    **flags: Any,
) -> None:
    """Write an index's merges and splits, or its whole feed of changes."""
    check_outputs([writer.output], [path])
    with open_index(path, flags) as opened:
        found = opened.changes(since, by_row=by_row)
    writer.write(found)


@with_flags(LinkOptions, "compare")
def backup(
    path: IndexFile,
    copy: Annotated[Path, typer.Argument(metavar="COPY", help="The file to write.")],
    **flags: Any,
) -> None:
    """Copy an index safely, even while it is being changed."""
    check_outputs([copy], [path])
    with open_index(path, flags) as opened:
        opened.backup(copy)
