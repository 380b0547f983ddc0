"""The commands that change a saved index."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import jaxsp
from jaxsp._io.atomic import check_outputs
from jaxsp._io.signals import uninterrupted
from jaxsp.cli.files import Reader, Writer
from jaxsp.cli.flags import Flags, as_options, input_files, with_flags
from jaxsp.cli.index_commands import IndexFile, columns_of, open_index, read_rows
from jaxsp.cli.table_options import File, Quiet
from jaxsp.linking.options import LinkOptions, TrainingOptions, declared

Source = Annotated[str | None, typer.Option(help="The rows' source, if the index has sources.")]
Changes = Annotated[File, typer.Option(help="A file to write the merges and splits to.")]
Output = tuple[Writer, Any]  # a table, and what writes it


@contextlib.contextmanager
def _changing(
    path: Path, changes: File, quiet: bool, flags: Flags
) -> Iterator[tuple["jaxsp.Index", list[Output]]]:
    """Opens an index. After the block, saves it, and then writes the outputs that were listed."""
    with open_index(path, flags) as opened:
        since, saved, outputs = opened.revision, "", list[Output]()
        yield opened, outputs
        found, revision = opened.changes(since), opened.revision
        if changes is not None:
            outputs.append((Writer(changes, exact=True), found))
        try:
            with uninterrupted():
                opened.save(path)
                saved = f"Saved {path} as revision {revision}."
            for writer, table in outputs:
                writer.write(table)
        except BaseException:
            if saved:
                command = f"jaxsp changes {path} --since {since} --by-row"
                print(f"{saved} Its output may be missing: `{command}` has it.", file=sys.stderr)
            raise
    if not quiet:
        merges = found["change"].to_pylist().count("merge")
        print(f"{saved} Merges: {merges:,}. Splits: {len(found) - merges:,}.", file=sys.stderr)


def _after_labels(added: Any, now: Any) -> Any:
    """A row that the labels have moved no longer has its place by a probability."""
    import pyarrow.compute as pc

    moved = pc.not_equal(added["cluster_id"], now["cluster_id"])
    status = pc.if_else(pc.greater(now["cluster_size"], 1), "joined", "began")
    for name, cells in {
        "cluster_id": now["cluster_id"],
        "probability": None,
        "status": status,
    }.items():
        column = pc.if_else(moved, cells, added[name])
        added = added.set_column(added.column_names.index(name), name, column)
    return added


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
    upsert: Annotated[
        bool, typer.Option("--upsert", help="Replace the rows whose ids it has, and add the rest.")
    ] = False,
    labels: Annotated[File, typer.Option(help="Rows of left_id,right_id,label to keep.")] = None,
    changes: Changes = None,
    report: Annotated[File, typer.Option(help="A review page of the rows that changed.")] = None,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Add rows or labels to an index, and write what became of each row."""
    if table is None and labels is None:
        raise ValueError("Give a table of rows to add, or --labels.")
    if update and upsert:
        raise ValueError("Give --update or --upsert, but not both.")
    check_outputs([writer.output, changes, report], [path, table, labels])
    with _changing(path, changes, quiet, flags) as (opened, outputs):
        since, added = opened.revision, None
        if table is not None:
            change = opened.update if update else opened.upsert if upsert else opened.add
            added = change(read_rows(table, columns_of(opened), reader), source=source)
        if labels is not None:
            opened.label(reader.read_pairs(labels))
        if added and labels is not None:
            added = _after_labels(added, opened.clusters(added["id"], source=source))
        if added is not None:
            outputs.append((writer, added))
        if report is not None:
            opened.report(report, since)
    if added and not quiet:
        counts = Counter(added["status"].to_pylist()).most_common()
        print(" ".join(f"{name.title()}: {n:,}." for name, n in counts), file=sys.stderr)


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
    with _changing(path, changes, quiet, flags) as (opened, _):
        opened.remove(ids, source=source)


@with_flags(LinkOptions, "compare")
def decide(
    path: IndexFile,
    decision: Annotated[
        Literal["take-out", "split", "join", "confirm"],
        typer.Argument(
            help="take-out puts each row on its own. split puts them together, apart from the rest "
            "of their cluster. join makes one cluster of theirs. confirm keeps each whole."
        ),
    ],
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The rows.")],
    source: Annotated[
        list[str] | None, typer.Option(help="The rows' source, or one for each id.")
    ] = None,
    changes: Changes = None,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Keep a decision about clusters, and print its name."""
    check_outputs([changes], [path])
    kind: Any = decision.replace("-", " ")
    with _changing(path, changes, quiet, flags) as (opened, _):
        name = opened.decide(kind, ids, source=source[0] if source and not source[1:] else source)
    print(name)


@with_flags(LinkOptions, "compare")
def withdraw(
    path: IndexFile,
    decision: Annotated[
        str | None, typer.Argument(metavar="[DECISION]", help="The name of a decision.")
    ] = None,
    labels: Annotated[File, typer.Option(help="Rows of left_id,right_id to forget.")] = None,
    changes: Changes = None,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Forget a decision, or the labels on some pairs."""
    if (decision is None) == (labels is None):
        raise ValueError("Give either the name of a decision, or --labels.")
    check_outputs([changes], [path, labels])
    with _changing(path, changes, quiet, flags) as (opened, _):
        opened.withdraw(decision if labels is None else Reader().read_pairs(labels))


@with_flags(LinkOptions, *declared(TrainingOptions), "compare")
def refit(path: IndexFile, changes: Changes = None, quiet: Quiet = False, **flags: Any) -> None:
    """Train an index's model again on its rows and labels, keeping its cluster ids."""
    check_outputs([changes], [path, *input_files(flags)])
    training = {name: value for name, value in flags.items() if name != "compare"}
    with _changing(path, changes, quiet, flags) as (opened, _):
        opened.refit(verbose=not quiet, **as_options(training, Reader()))
