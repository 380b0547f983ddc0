"""Linking two tables, and finding the duplicates in one."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from jaxsp._io.archive import Path
from jaxsp._io.atomic import check_outputs
from jaxsp.linking import pipeline
from jaxsp.linking.columns.knowledge import Knowledge
from jaxsp.linking.columns.names import Columns, column_names
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide import links as deciding
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.decide.reasons import reasons_among
from jaxsp.linking.model import saving
from jaxsp.linking.pairs import unordered
from jaxsp.linking.review.evaluation import Evaluation, evaluate_clusters, evaluate_links
from jaxsp.linking.review.outcome import Clustered, Linked, Outcome
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import Ids, read_id_labels, read_id_pairs, read_ids
from jaxsp.linking.tables.truth import read_truth


def link(
    left: Any,
    right: Any,
    on: Any,
    *,
    id: Any = None,
    labels: Any = None,
    model: Path | None = None,
    prior: Path = "pretrained",
    kinds: Any = None,
    missing: Any = None,
    swappable: Any = None,
    must_agree: Any = None,
    compare: Any = None,
    block: Any = None,
    block_any: Any = None,
    neighbours: int | None = None,
    candidates: Any = None,
    top: int | None = 1,
    threshold: float | None = None,
    one_to_one: bool = False,
    how: Literal["inner", "left", "outer"] = "inner",
    explain: bool = False,
    truth: Any = None,
    complete_truth: bool = False,
    report: Path | None = None,
    save_model: Path | None = None,
    verbose: bool = False,
) -> Any:
    """Joins each left row to the right rows that name the same thing.

    Args:
        left, right: Two tables of one kind: pandas, Polars, Arrow, DuckDB or lists of dictionaries.
        on: The columns to compare: a name, or a list of names and (left name, right name) pairs.
            In a pair, a list of names, or "first+last", stands for those columns joined.
        id: The column of ids, or a pair of names. By default "id" if there is one, which may be a
            pandas index. Otherwise, or given "", rows are numbered from zero.
        labels: A table or rows of left_id, right_id and label, to train on. With no label, they
            are matches. They overrule the model. Without any, it adapts to the tables by itself.
        model: A file from ``save_model``, or a saved `Matcher`, to use with no training.
            Labels then only overrule it.
        prior: The saved `Matcher` whose weights training starts from.
        kinds: For some columns, a kind in place of the guess: "text", "name", "number", "date",
            "code", "phone", "email" or "coordinates".
        missing: Further values that mean missing: a list, or a list for each of some columns.
        swappable: Pairs of columns whose values may be in each other's place.
        must_agree: Columns that must not conflict where both rows have a value.
        compare: For some columns, a function from two lists of values to a similarity for each
            pair. Its weight is learned.
        block: Columns, named as in ``on``, on which candidates must agree.
        block_any: Columns on at least one of which they must agree.
        neighbours: The candidates for each left row: by default 20, or 10 past 20,000 rows.
        candidates: A table or rows of left_id and right_id, to score instead of searching.
        top: The most links for a left row, or None for no limit. Labelled matches are all kept.
        threshold: The least probability of a link: by default 0.5, but 0 if ``top`` is above 1.
        one_to_one: Whether to use each row at most once, for the most expected matches.
        how: "left" keeps the left rows that have no link, and "outer" the right ones too.
        explain: Whether to add ``log_odds``, and columns ``from_...`` that add up to it.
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
    if frames[0].kind != frames[1].kind:
        raise TypeError(f"Give tables of one kind, not {frames[0].kind} and {frames[1].kind}.")
    threshold = deciding.checked_threshold(top, threshold, how)
    if one_to_one and top != 1:
        raise ValueError("One-to-one links allow one link for each row, so top must be 1.")
    check_outputs([report, save_model], [model, prior])
    columns = Columns.of(on, block, block_any)
    pipeline.check_search(columns, neighbours, candidates is not None)
    tables = [columns.in_table(frame, side) for side, frame in enumerate(frames)]
    ids = list(map(read_ids, frames, column_names([id])[0]))
    known, answers = read_id_labels(labels, "labels", ids), read_truth(truth, complete_truth, ids)
    if one_to_one:
        deciding.require_one_to_one(known, ids)
    given = None if candidates is None else read_id_pairs(candidates, "candidates", ids)

    knowledge = Knowledge.of(columns, kinds, missing, swappable, must_agree, compare)
    settings = pipeline.Settings(columns, knowledge, neighbours, model, prior, verbose)
    prepared = pipeline.prepare(tables, False, known, settings)
    pairs = pipeline.search(prepared.records, settings) if given is None else given
    scored = pipeline.score(prepared, pairs, settings, threshold, of_rows=given is not None)
    links = deciding.decide(scored, threshold, top, one_to_one)

    lone = [np.setdiff1d(np.arange(len(f)), links.pairs[:, k]) for k, f in enumerate(frames)]
    if save_model is not None:
        saving.save_model(save_model, scored.model)
    if report is not None or verbose:
        figures = {"links": f"{len(links.pairs):,}"} | {
            f"unlinked {side} rows": f"{len(rows):,} of {len(frame):,}"
            for side, frame, rows in zip(("left", "right"), frames, lone, strict=True)
        }
        evaluation = evaluate_links(scored, answers, links.pairs)
        outcome = Linked(threshold, top, one_to_one, links.pairs)
        _summarise(scored, ids, settings, figures, evaluation, outcome, report)
    kept = lone[0][: 0 if how == "inner" else None], lone[1][: None if how == "outer" else 0]
    return _joined(ids, _output_rows(links.pairs, *kept), _measures(scored, links, explain))


def dedupe(
    table: Any,
    on: Any,
    *,
    id: Any = None,
    labels: Any = None,
    model: Path | None = None,
    prior: Path = "pretrained",
    kinds: Any = None,
    missing: Any = None,
    swappable: Any = None,
    must_agree: Any = None,
    compare: Any = None,
    block: Any = None,
    block_any: Any = None,
    neighbours: int | None = None,
    threshold: float = 0.5,
    return_pairs: bool = False,
    explain: bool = False,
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
        which is the row's mean with the rest of its cluster. With ``return_pairs``, also the
        candidate pairs whose probability reaches 0.05, as `link` gives them, with ``same_cluster``.

    >>> import pyarrow as pa
    >>> table = pa.table({"name": ["Acme Tools Ltd", "Zed Bakery", "ACME TOOLS LIMITED"]})
    >>> dedupe(table, "name")["cluster_id"].to_pylist()
    [0, 1, 0]
    """
    frame, threshold = Frame.of(table, "The table"), deciding.checked_threshold(1, threshold)
    if explain and not return_pairs:
        raise ValueError("Reasons belong to pairs, so ask for the pairs as well.")
    check_outputs([report, save_model], [model, prior])
    columns = Columns.of(on, block, block_any)
    columns.require_one_table()
    pipeline.check_search(columns, neighbours, given_candidates=False)
    tables, ids = [columns.in_table(frame, 0)], [read_ids(frame, column_names([id])[0][0])]
    known, answers = read_id_labels(labels, "labels", ids), read_truth(truth, complete_truth, ids)

    knowledge = Knowledge.of(columns, kinds, missing, swappable, must_agree, compare)
    settings = pipeline.Settings(columns, knowledge, neighbours, model, prior, verbose)
    prepared = pipeline.prepare(tables, True, known, settings)
    scored = pipeline.score(
        prepared, pipeline.search(prepared.records, settings), settings, threshold
    )
    cluster, probability = cluster_rows(scored, threshold, verbose)

    sizes, rows = np.bincount(cluster), np.arange(len(frame))
    if save_model is not None:
        saving.save_model(save_model, scored.model)
    if report is not None or verbose:
        figures = {"rows": f"{len(frame):,}", "clusters": f"{len(sizes):,}"}
        figures |= {"largest cluster": f"{sizes.max(initial=0):,}"}
        evaluation = evaluate_clusters(scored, answers, cluster)
        outcome = Clustered(threshold, cluster, probability)
        _summarise(scored, ids, settings, figures, evaluation, outcome, report)
    added = [frame.gather(column, rows) for column in (cluster, sizes[cluster])]
    added.append(frame.gather(probability, np.where(np.isnan(probability), -1, rows)))
    names = ["cluster_id", "cluster_size", "probability", *frame.own_columns]
    result = frame.assemble(names, added + frame.take(rows))
    result = result.set_axis(frame.table.index) if frame.kind == "pandas" else result
    if not return_pairs:
        return result
    return result, _scored_pairs(scored, ids[0], cluster, min(threshold, 0.05), explain)


def _scored_pairs(
    scored: Scored, ids: Ids, cluster: np.ndarray, least: float, explain: bool
) -> Any:
    links = deciding.Links(scored.pairs, scored.log_odds)
    links = deciding.as_rows(scored.records, links.take(deciding.reaches(links.log_odds, least)))
    # A record that is paired with itself gives each pair of its rows twice.
    record = scored.records.of_row[0][links.pairs]
    links = links.take((record[:, 0] != record[:, 1]) | (links.pairs[:, 0] < links.pairs[:, 1]))
    links = deciding.best_links(links._replace(pairs=unordered(links.pairs)), None)
    measures = _measures(scored, links, explain)
    measures["same_cluster"] = cluster[links.pairs[:, 0]] == cluster[links.pairs[:, 1]]
    return _joined([ids, ids], np.column_stack([links.pairs, range(len(links.pairs))]), measures)


def _measures(scored: Scored, links: deciding.Links, explain: bool) -> dict[str, np.ndarray]:
    reasons = reasons_among(scored, scored.records.pairs_of(links.pairs)) if explain else {}
    return {"probability": expit(links.log_odds.astype(float)), **reasons}


def _output_rows(pairs: np.ndarray, lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
    """A left row, a right row and a place among the links; -1 for none. Lone right rows go last."""
    linked = np.stack([*pairs.T, np.arange(len(pairs))], axis=1)
    rows = np.concatenate([linked, np.stack(np.broadcast_arrays(lefts, -1, -1), axis=1)])
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    return np.concatenate([rows, np.stack(np.broadcast_arrays(-1, rights, -1), axis=1)])


def _joined(ids: Sequence[Ids], rows: np.ndarray, measures: dict[str, np.ndarray]) -> Any:
    rows, first = rows.astype(int), ids[0].frame
    sides = list(zip(("left", "right"), ids, rows.T, strict=False))
    names = ["left_id", "right_id", *measures]
    columns = [own.frame.gather(own.column(), at) for _, own, at in sides]
    columns += [first.gather(values, rows[:, 2]) for values in measures.values()]
    for side, own, at in sides:
        for k, (name, column) in enumerate(
            zip(own.frame.own_columns, own.frame.take(at), strict=True)
        ):
            if k != own.position:
                names.append(f"{side}_{name}")
                columns.append(column)
    return first.assemble(names, columns)


def _summarise(
    scored: Scored,
    ids: Sequence[Ids],
    settings: pipeline.Settings,
    figures: dict[str, str],
    evaluation: Evaluation,
    outcome: Outcome,
    report: Path | None,
) -> None:
    compared = ", ".join(f"{own.name} ({own.format.kind})" for own in scored.model.columns)
    figures = {"compared": compared} | figures | evaluation.figures
    if report is not None:
        from jaxsp.linking.review.report import write_report

        evaluation = evaluation._replace(figures=figures)
        try:
            write_report(report, scored, ids, settings.columns.on, evaluation, outcome)
        except OSError as error:  # the result matters more
            warnings.warn(f"The report was not written: {error}", stacklevel=3)
    if settings.verbose:
        print(*(f"{name:<21}{value}" for name, value in figures.items()), sep="\n", file=sys.stderr)
