"""The commands for a saved index."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsp
from jaxsp._io.atomic import check_outputs
from jaxsp.cli.files import read_any, read_pairs, write_table
from jaxsp.cli.flags import as_options, each_both_sides, input_files, with_flags
from jaxsp.cli.options import Encoding, Exact, Output, Separator
from jaxsp.cli.table_options import Every, File, Keep, On, Quiet, RecordsFile, most_matches
from jaxsp.linking.options import ColumnOptions, DedupeOptions, LinkOptions, declared

IndexFile = Annotated[Path, typer.Argument(metavar="INDEX", help="A file from `jaxsp index`.")]
Source = Annotated[str | None, typer.Option(help="The rows' source, if the index has sources.")]
Changes = Annotated[File, typer.Option(help="A file to write the merges and splits to.")]


def _read(path: Path, on: list[tuple[Any, Any]], encoding: str, separator: str | None) -> Any:
    """The table may use either name of a column, and lack some."""
    left, right = ([str(name) for name in side] for side in zip(*on, strict=True))
    return read_any(path, [right, left, *([name] for name in right + left)], encoding, separator)


def _open(path: Path, flags: dict[str, Any]) -> "jaxsp.Index":
    return jaxsp.Index.load(path, kind="arrow", compare=as_options(flags)["compare"])


@with_flags(DedupeOptions, *declared(ColumnOptions), "labels", "threshold", "save_model")
def index(
    tables: Annotated[list[Path], typer.Argument(metavar="TABLE...", help="The rows to index.")],
    on: On,
    output: Annotated[Path, typer.Option("--output", "-o", help="The index file to write.")],
    source: Annotated[
        list[str] | None,
        typer.Option(help="A name for each table.", show_default="of several, the files' names"),
    ] = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Cluster one or more tables into a file that can be searched and added to."""
    sources = source or [path.stem for path in tables]
    if len(set(sources)) != len(sources) or len(sources) != len(tables):
        raise ValueError("Each table needs a different name. Give --source once for each.")
    save_model = flags.pop("save_model")
    check_outputs([output, save_model], [*tables, *input_files(flags)])
    columns, options = each_both_sides(on), as_options(flags, encoding)
    labels, threshold = options.pop("labels"), options.pop("threshold")
    linker = jaxsp.Linker(columns, verbose=not quiet, **options)
    read = [_read(path, columns, encoding, separator) for path in tables]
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
    path: IndexFile,
    queries: Annotated[File, typer.Argument(metavar="[QUERIES]", help="Rows to look up.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="One query's value. Give it for each column."),
    ] = None,
    output: Output = None,
    every: Every = False,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    exact: Exact = False,
    **flags: Any,
) -> None:
    """Find the indexed rows that match a table of queries, or one query."""
    import pyarrow as pa

    if (queries is None) == (where is None) or not all("=" in part for part in where or []):
        raise ValueError("Give either a table of queries, or --where COLUMN=VALUE.")
    check_outputs([output], [path, queries])
    with _open(path, flags) as opened:
        if queries is None:
            asked = pa.Table.from_pylist([dict(part.split("=", 1) for part in where or [])])
        else:
            asked = _read(queries, opened.on, encoding, separator)
        top = most_matches(flags["top"], every)
        found = opened.search(asked, top, threshold=flags["threshold"], explain=flags["explain"])
    write_table(output, found, exact)


def _save(opened: Any, path: Path, since: int, changes: File, quiet: bool) -> None:
    found = opened.changes(since)
    opened.save(path)
    if changes is not None:
        write_table(changes, found, exact=True)
    if not quiet:
        merges = found["change"].to_pylist().count("merge")
        print(
            f"Saved {path}. Merges: {merges:,}. Splits: {len(found) - merges:,}.", file=sys.stderr
        )


@with_flags(LinkOptions, "compare")
def add(
    path: IndexFile,
    table: Annotated[File, typer.Argument(metavar="[TABLE]", help="The rows to add.")] = None,
    output: Output = None,
    source: Source = None,
    update: Annotated[
        bool, typer.Option("--update", help="Replace the rows that have these ids.")
    ] = False,
    labels: Annotated[File, typer.Option(help="Rows of left_id,right_id,label to keep.")] = None,
    changes: Changes = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    exact: Exact = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Add rows or labels to an index, and write the rows' cluster ids."""
    if table is None and labels is None:
        raise ValueError("Give a table of rows to add, or --labels.")
    check_outputs([output, changes], [path, table, labels])
    with _open(path, flags) as opened:
        since, added = opened.revision, None
        if table is not None:
            change = opened.update if update else opened.add
            added = change(_read(table, opened.on, encoding, separator), source=source)
        if labels is not None:
            opened.label(read_pairs(labels, encoding))
            added = added and opened.clusters(added["id"], source=source).select(added.column_names)
        _save(opened, path, since, changes, quiet)
    if added is not None:
        write_table(output, added, exact)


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
    with _open(path, flags) as opened:
        since = opened.revision
        opened.remove(ids, source=source)
        _save(opened, path, since, changes, quiet)


@with_flags(LinkOptions, "model", "compare")
def refit(
    path: IndexFile,
    changes: Changes = None,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Train an index's model again on its rows and labels, keeping its cluster ids."""
    check_outputs([changes], [path, flags["model"]])
    with _open(path, flags) as opened:
        since = opened.revision
        opened.refit(model=flags["model"], verbose=not quiet)
        _save(opened, path, since, changes, quiet)


@with_flags(LinkOptions, "compare")
def clusters(
    path: IndexFile,
    output: Output = None,
    records: RecordsFile = None,
    keep: Keep = "commonest",
    exact: Exact = False,
    **flags: Any,
) -> None:
    """Write an index's rows with their cluster ids."""
    check_outputs([output, records], [path])
    with _open(path, flags) as opened:
        found = opened.clusters()
    if records is not None:
        write_table(records, jaxsp.consolidate(found, keep), exact)
    write_table(output, found, exact)
