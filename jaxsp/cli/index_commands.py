"""The commands for a saved index."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsp
from jaxsp._io.atomic import check_outputs
from jaxsp.cli import table_options as options
from jaxsp.cli.files import write_table
from jaxsp.cli.options import Encoding, Exact, Output, Separator
from jaxsp.cli.table_options import File, read_pairs

IndexFile = Annotated[Path, typer.Argument(metavar="INDEX", help="A file from `jaxsp index`.")]
Source = Annotated[str | None, typer.Option(help="The rows' source, if the index has sources.")]
Changes = Annotated[File, typer.Option(help="A file to write the merges and splits to.")]


def _read(path: Path, on: list[tuple[Any, Any]], encoding: str, separator: str | None) -> Any:
    """The table may use either name of a column, and lack some."""
    left, right = ([str(name) for name in side] for side in zip(*on, strict=True))
    return options.read_any(
        path, [right, left, *([name] for name in right + left)], encoding, separator
    )


def index(
    tables: Annotated[list[Path], typer.Argument(metavar="TABLE...", help="The rows to index.")],
    on: options.On,
    output: Annotated[Path, typer.Option("--output", "-o", help="The index file to write.")],
    id_column: options.Id = None,
    source: Annotated[
        list[str] | None,
        typer.Option(help="A name for each table.", show_default="of several, the files' names"),
    ] = None,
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
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    quiet: options.Quiet = False,
) -> None:
    """Cluster one or more tables into a file that can be searched and added to."""
    sources = source or [path.stem for path in tables]
    if len(set(sources)) != len(sources) or len(sources) != len(tables):
        raise ValueError("Each table needs a name of its own. Give --source once for each.")
    check_outputs([output, save_model], [*tables, labels, model])
    columns = options.named_columns(on, id_column, block, block_any)
    known = options.knowledge(kind, missing, swappable, must_agree, compare)
    linker = jaxsp.Linker(**columns, **known, neighbours=neighbours, model=model, verbose=not quiet)
    read = [_read(path, columns["on"], encoding, separator) for path in tables]
    given = dict(zip(sources, read, strict=True)) if source or len(read) > 1 else read[0]
    build = linker.fit_index if model is None else linker.index
    built = build(given, labels=read_pairs(labels, encoding), threshold=threshold)
    built.save(output)
    if save_model is not None:
        linker.save(save_model)
    if not quiet:
        print(f"{len(built):,} rows are in {output}.", file=sys.stderr)


def search(
    path: IndexFile,
    queries: Annotated[File, typer.Argument(metavar="[QUERIES]", help="Rows to look up.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="One query's value. Give it for each column."),
    ] = None,
    output: Output = None,
    top: options.Top = 1,
    every: options.Every = False,
    threshold: options.LinkThreshold = None,
    explain: options.Explain = False,
    compare: options.Compare = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    exact: Exact = False,
) -> None:
    """Find the indexed rows that match a table of queries, or one query."""
    import pyarrow as pa

    if (queries is None) == (where is None) or not all("=" in part for part in where or []):
        raise ValueError("Give either a table of queries, or --where COLUMN=VALUE.")
    check_outputs([output], [path, queries])
    with jaxsp.Index.load(path, compare=options.comparisons(compare)) as opened:
        if queries is None:
            asked = pa.Table.from_pylist([dict(part.split("=", 1) for part in where or [])])
        else:
            asked = _read(queries, opened.on, encoding, separator)
        most = options.most_matches(top, every)
        write_table(output, opened.search(asked, most, threshold=threshold, explain=explain), exact)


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
    compare: options.Compare = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    exact: Exact = False,
    quiet: options.Quiet = False,
) -> None:
    """Add rows or labels to an index, and write the rows' cluster ids."""
    if table is None and labels is None:
        raise ValueError("Give a table of rows to add, or --labels.")
    check_outputs([output, changes], [path, table, labels])
    with jaxsp.Index.load(path, kind="arrow", compare=options.comparisons(compare)) as opened:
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


def remove(
    path: IndexFile,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The rows to erase.")],
    source: Source = None,
    changes: Changes = None,
    compare: options.Compare = None,
    quiet: options.Quiet = False,
) -> None:
    """Erase rows from an index."""
    check_outputs([changes], [path])
    with jaxsp.Index.load(path, kind="arrow", compare=options.comparisons(compare)) as opened:
        since = opened.revision
        opened.remove(ids, source=source)
        _save(opened, path, since, changes, quiet)


def refit(
    path: IndexFile,
    model: options.Saved = None,
    changes: Changes = None,
    compare: options.Compare = None,
    quiet: options.Quiet = False,
) -> None:
    """Train an index's model anew on its rows and labels. Cluster ids last."""
    check_outputs([changes], [path, model])
    with jaxsp.Index.load(path, kind="arrow", compare=options.comparisons(compare)) as opened:
        since = opened.revision
        opened.refit(model=model, verbose=not quiet)
        _save(opened, path, since, changes, quiet)


def clusters(
    path: IndexFile,
    output: Output = None,
    records: options.RecordsFile = None,
    keep: options.Keep = "commonest",
    compare: options.Compare = None,
    exact: Exact = False,
) -> None:
    """Write an index's rows with their cluster ids."""
    check_outputs([output, records], [path])
    with jaxsp.Index.load(path, kind="arrow", compare=options.comparisons(compare)) as opened:
        found = opened.clusters()
    if records is not None:
        write_table(records, jaxsp.consolidate(found, keep), exact)
    write_table(output, found, exact)
