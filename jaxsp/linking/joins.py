"""Linking two tables, and finding the duplicates in one."""

import functools
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from jaxsp.archive import Path
from jaxsp.atomic import check_outputs
from jaxsp.linking import saving
from jaxsp.linking.clusters import cluster_rows
from jaxsp.linking.decisions import checked_threshold, decide
from jaxsp.linking.evaluation import Evaluation, evaluate_clusters, evaluate_links
from jaxsp.linking.frames import Frame
from jaxsp.linking.scored import Request, Scored, score_tables


def link(
    left: Any,
    right: Any,
    on: Any,
    *,
    id: Any = None,
    labels: Any = None,
    model: Path | None = None,
    prior: Path = "pretrained",
    block: Any = None,
    neighbours: int | None = None,
    candidates: Any = None,
    top: int | None = 1,
    threshold: float | None = None,
    one_to_one: bool = False,
    how: Literal["inner", "left", "outer"] = "inner",
    truth: Any = None,
    complete_truth: bool = False,
    report: Path | None = None,
    save_model: Path | None = None,
    verbose: bool = False,
) -> Any:
    """Joins each left row to the right rows that name the same thing.

    Args:
        left, right: pandas, Polars or Arrow tables, both of one kind.
        on: The columns to compare: a name, or a list of names and (left name, right name) pairs.
        id: The column of ids, or a pair of names. By default "id" if there is one. Otherwise, or
            given "", rows are numbered from zero.
        labels: A table or rows of left_id, right_id and label, to train on. With no label, they
            are matches. They overrule the model. Without any, it adapts to the tables by itself.
        model: A file from ``save_model``, or a saved `Matcher`, to use with no training.
        prior: The saved `Matcher` whose weights training starts from.
        block: Columns, named as in ``on``, on which candidates must agree.
        neighbours: The candidates for each left row: by default 20, or 10 past 20,000 rows.
        candidates: A table or rows of left_id and right_id, to score instead of searching.
        top: The most links for a left row, or None for no limit.
        threshold: The least probability of a link: by default 0.5, but 0 if ``top`` is above 1.
        one_to_one: Whether to use each row at most once, for the most expected matches.
        how: "left" keeps the left rows that have no link, and "outer" the right ones too.
        truth: Like ``labels``, but only to measure on, for ``verbose`` and ``report``.
        complete_truth: Whether ``truth`` has every match, so that any other link is wrong.
        report: An HTML file to write, for reviewing the result and labelling pairs.
        save_model: A file to write the model to.
        verbose: Whether to show progress and a summary on standard error.

    Returns:
        A table of the same kind, with ``left_id``, ``right_id``, ``probability``, and both rows'
        other columns with ``left_`` and ``right_`` before their names.

    >>> import pyarrow as pa
    >>> left = pa.table({"name": ["Acme Tools Ltd", "Zed Bakery"]})
    >>> right = pa.table({"name": ["Orbit Labs", "ACME TOOLS LIMITED"]})
    >>> link(left, right, "name").select(["left_id", "right_id"]).to_pylist()
    [{'left_id': 0, 'right_id': 1}]
    """
    frames = Frame.of(left, "The left table"), Frame.of(right, "The right table")
    if frames[0].library != frames[1].library:
        raise TypeError(
            f"Give tables of one kind, not {frames[0].library} and {frames[1].library}."
        )
    threshold = checked_threshold(top, threshold, how)
    if one_to_one and top != 1:
        raise ValueError("One-to-one links allow one link for each row, so top must be 1.")
    check_outputs([report, save_model], [model, prior])
    request = Request(
        on,
        id,
        block,
        neighbours,
        candidates,
        labels,
        truth,
        complete_truth,
        model,
        prior,
        threshold,
        verbose,
    )
    scored = score_tables(frames, request)
    pairs, log_odds = decide(scored, threshold, top, one_to_one)

    lone = [
        np.setdiff1d(np.arange(len(frame)), side)
        for frame, side in zip(frames, pairs.T, strict=True)
    ]
    figures = {"links": f"{len(pairs):,}"} | {
        f"unlinked {side} rows": f"{len(rows):,} of {len(frame):,}"
        for side, frame, rows in zip(("left", "right"), frames, lone, strict=True)
    }
    evaluate = functools.partial(evaluate_links, scored, pairs)
    _tell(scored, figures, evaluate, threshold, report, save_model, verbose)
    lefts, rights = (
        lone[0][: None if how != "inner" else 0],
        lone[1][: None if how == "outer" else 0],
    )
    rows = np.concatenate(
        [
            np.stack([*pairs.T, np.arange(len(pairs))], axis=1),
            np.stack(np.broadcast_arrays(lefts, -1, -1), axis=1),
            np.stack(np.broadcast_arrays(-1, rights, -1), axis=1),
        ]
    )
    rows = rows[np.argsort(np.where(rows[:, 0] < 0, len(frames[0]), rows[:, 0]), kind="stable")]
    return _joined(scored, rows, expit(log_odds.astype(float)))


def dedupe(
    table: Any,
    on: Any,
    *,
    id: Any = None,
    labels: Any = None,
    model: Path | None = None,
    prior: Path = "pretrained",
    block: Any = None,
    neighbours: int | None = None,
    threshold: float = 0.5,
    truth: Any = None,
    complete_truth: bool = False,
    report: Path | None = None,
    save_model: Path | None = None,
    verbose: bool = False,
) -> Any:
    """Gives the rows that name the same thing the same cluster id. Arguments are as for `link`.

    Two groups of rows merge only if the mean probability between them reaches ``threshold``.
    ``truth`` may also be a table of ``id`` and ``cluster``.

    Returns:
        The table, after three new columns: ``cluster_id``, ``cluster_size``, and ``probability``,
        which is the row's mean with the rest of its cluster.

    >>> import pyarrow as pa
    >>> table = pa.table({"name": ["Acme Tools Ltd", "Zed Bakery", "ACME TOOLS LIMITED"]})
    >>> dedupe(table, "name")["cluster_id"].to_pylist()
    [0, 1, 0]
    """
    frame, threshold = Frame.of(table, "The table"), checked_threshold(1, threshold)
    check_outputs([report, save_model], [model, prior])
    request = Request(
        on,
        id,
        block,
        neighbours,
        None,
        labels,
        truth,
        complete_truth,
        model,
        prior,
        threshold,
        verbose,
    )
    scored = score_tables([frame], request)
    cluster, probability = cluster_rows(scored, threshold, verbose)
    sizes, rows = np.bincount(cluster), np.arange(len(frame))
    figures = {"rows": f"{len(frame):,}", "clusters": f"{len(sizes):,}"}
    figures |= {"largest cluster": f"{sizes.max(initial=0):,}"}
    evaluate = functools.partial(evaluate_clusters, scored, cluster)
    _tell(scored, figures, evaluate, threshold, report, save_model, verbose)
    added = [frame.gather(column, rows) for column in (cluster, sizes[cluster])]
    added.append(frame.gather(probability, np.where(np.isnan(probability), -1, rows)))
    names = ["cluster_id", "cluster_size", "probability", *frame.columns]
    result = frame.assemble(names, added + frame.take(rows))
    return result.set_axis(table.index) if frame.library == "pandas" else result


def _joined(scored: Scored, rows: np.ndarray, probabilities: np.ndarray) -> Any:
    """``rows`` holds a left row, a right row and a place among the probabilities; -1 for none."""
    first, sides = (
        scored.ids[0].frame,
        list(zip(("left", "right"), scored.ids, rows.T, strict=False)),
    )
    names = ["left_id", "right_id", "probability"]
    columns = [ids.frame.gather(ids.column(), at) for _, ids, at in sides]
    columns.append(first.gather(probabilities, rows[:, 2]))
    for side, ids, at in sides:
        for k, (name, column) in enumerate(zip(ids.frame.columns, ids.frame.take(at), strict=True)):
            if k != ids.position:
                names.append(f"{side}_{name}")
                columns.append(column)
    return first.assemble(names, columns)


def _tell(
    scored: Scored,
    figures: dict[str, str],
    evaluate: Callable[[], Evaluation],
    threshold: float,
    report: Path | None,
    save_model: Path | None,
    verbose: bool,
) -> None:
    if save_model is not None:
        saving.save_model(save_model, scored.model)
    if report is None and not verbose:
        return
    threshold = threshold or 0.5
    evaluation = evaluate()
    columns = ", ".join(f"{column.name} ({column.kind})" for column in scored.model.columns)
    figures = {"compared": columns} | figures | evaluation.figures
    if report is not None:
        from jaxsp.linking.report import write_report

        write_report(report, scored, evaluation._replace(figures=figures), threshold)
    if verbose:
        print(*(f"{name:<21}{value}" for name, value in figures.items()), sep="\n", file=sys.stderr)
