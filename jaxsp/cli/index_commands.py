"""The commands for a saved index."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsp
from jaxsp._io.atomic import check_outputs
from jaxsp.cli.files import Reader, Writer
from jaxsp.cli.flags import Flags, as_options, each_both_sides, input_files, with_flags
from jaxsp.cli.table_options import Every, File, Keep, On, Quiet, RecordsFile, most_matches
from jaxsp.linking.options import (
    DedupeOptions,
    LinkerOptions,
    LinkOptions,
    TrainingOptions,
    declared,
)

IndexFile = Annotated[Path, typer.Argument(metavar="INDEX", help="A file from `jaxsp index`.")]
Source = Annotated[str | None, typer.Option(help="The rows' source, if the index has sources.")]
Changes = Annotated[File, typer.Option(help="A file to write the merges and splits to.")]


def _read(path: Path, on: list[tuple[Any, Any]], reader: Reader) -> Any:
    """The table may use either name of a column, and lack some."""
    left, right = ([str(name) for name in side] for side in zip(*on, strict=True))
    return reader.read(path, right, left, *([name] for name in right + left))


def _open(path: Path, flags: Flags) -> "jaxsp.Index":
    return jaxsp.Index.load(path, kind="arrow", compare=as_options(flags, Reader())["compare"])


@with_flags(DedupeOptions, *declared(LinkerOptions), "labels", "threshold", "save_model")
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
    check_outputs([output, save_model], [*tables, *input_files(flags)])
    columns, options = each_both_sides(on), as_options(flags, reader)
    labels, threshold = options.pop("labels"), options.pop("threshold")
    linker = jaxsp.Linker(columns, verbose=not quiet, **options)
    read = [_read(path, columns, reader) for path in tables]
    given = dict(zip(sources, read, strict=True)) if source or len(read) > 1 else read[0]
    build = linker.fit_index if options["model"] is None else linker.index
    built = build(given, labels=labels, threshold=threshold)
    built.save(output)
    if save_model is not None:
        linker.save(save_model)
    if not quiet:
        print(f"{len(built):,} rows are in {output}.", file=sys.stderr)


@with_flags(LinkOptions, "top", "threshold", "explain", "compare")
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
    with _open(path, flags) as opened:
        if queries is None:
            asked = pa.Table.from_pylist([dict(part.split("=", 1) for part in where or [])])
        else:
            asked = _read(queries, opened.on, reader)
        top = most_matches(flags["top"], every)
        found = opened.search(asked, top, threshold=flags["threshold"], explain=flags["explain"])
    writer.write(found)


@contextlib.contextmanager
def _changing(path: Path, changes: File, quiet: bool, flags: Flags) -> Iterator["jaxsp.Index"]:
    """Opens an index. After the block, saves it and reports its merges and splits."""
    with _open(path, flags) as opened:
        since = opened.revision
        yield opened
        found = opened.changes(since)
        opened.save(path)
    if changes is not None:
        Writer(changes, exact=True).write(found)
    if not quiet:
        merges = found["change"].to_pylist().count("merge")
        splits = len(found) - merges
        print(f"Saved {path}. Merges: {merges:,}. Splits: {splits:,}.", file=sys.stderr)


@with_flags(LinkOptions, "compare")
def add(
    reader: Reader,
    writer: Writer,
    path: IndexFile,
    table: Annotated[File, typer.Argument(metavar="[TABLE]", help="The rows to add.")] = None,
    source: Source = None,
    update: Annotated[
        bool, typer.Option("--update", help="Replace the rows that have these ids.")
    ] = False,
    labels: Annotated[File, typer.Option(help="Rows of left_id,right_id,label to keep.")] = None,
    changes: Changes = None,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Add rows or labels to an index, and write the rows' cluster ids."""
    if table is None and labels is None:
        raise ValueError("Give a table of rows to add, or --labels.")
    check_outputs([writer.output, changes], [path, table, labels])
    added = None
    with _changing(path, changes, quiet, flags) as opened:
        if table is not None:
            change = opened.update if update else opened.add
            added = change(_read(table, opened.on, reader), source=source)
        if labels is not None:
            opened.label(reader.read_pairs(labels))
            added = added and opened.clusters(added["id"], source=source).select(added.column_names)
    if added is not None:
        writer.write(added)


@with_flags(LinkOptions, "compare")
def remove(
    path: IndexFile,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The rows to erase.")],
    source: Source = None,
    changes: Changes = None,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Erase rows from an index."""
    check_outputs([changes], [path])
    with _changing(path, changes, quiet, flags) as opened:
        opened.remove(ids, source=source)


@with_flags(LinkOptions, *declared(TrainingOptions), "compare")
def refit(path: IndexFile, changes: Changes = None, quiet: Quiet = False, **flags: Any) -> None:
    """Train an index's model again on its rows and labels, keeping its cluster ids."""
    check_outputs([changes], [path, *input_files(flags)])
    training = {name: value for name, value in flags.items() if name != "compare"}
    with _changing(path, changes, quiet, flags) as opened:
        opened.refit(verbose=not quiet, **as_options(training, Reader()))


@with_flags(LinkOptions, "compare")
def clusters(
    writer: Writer,
    path: IndexFile,
    records: RecordsFile = None,
    keep: Keep = "commonest",
    **flags: Any,
) -> None:
    """Write an index's rows with their cluster ids."""
    check_outputs([writer.output, records], [path])
    with _open(path, flags) as opened:
        found = opened.clusters()
    if records is not None:
        writer.write(jaxsp.consolidate(found, keep), records)
    writer.write(found)
