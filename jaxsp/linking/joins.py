"""Linking two tables, and finding the duplicates in one."""

import dataclasses
from typing import Any, Unpack

import numpy as np

from jaxsp._io.atomic import check_outputs
from jaxsp.linking import pipeline
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide import output
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.decide.links import (
    checked_threshold,
    decide_by_id,
    is_lenient,
    require_one_to_one,
    top_for_screening,
)
from jaxsp.linking.decide.take_outs import are_take_outs, may_be_take_outs
from jaxsp.linking.model.saving import save_model
from jaxsp.linking.options import DedupeOptions, LinkOptions, ReviewOptions, with_options
from jaxsp.linking.review.outcome import Clustered, Linked
from jaxsp.linking.review.summary import summarise
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.contradictions import require_consistent
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import read_id_labels, read_id_pairs
from jaxsp.linking.tables.truth import read_truth


@with_options
def link(left: Any, right: Any, on: Any, **options: Unpack[LinkOptions]) -> Any:
    """Joins each left row to the right rows that name the same thing.

    Without labels, it adapts to the tables by itself. A labelled match is always kept.

    Args:
        left, right: Two tables of one kind: pandas, Polars, Arrow, DuckDB or lists of dictionaries.
        on: The columns to compare: a name, or a list of names and (left name, right name) pairs.
            In a pair, a list of names, or "first+last", stands for those columns joined. ``block``
            and ``block_any`` name columns in the same way.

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
    top, one_to_one = top_for_screening(options["top"], options["screening"]), options["one_to_one"]
    threshold = checked_threshold(top, options["threshold"], options["how"])
    if one_to_one and top != 1:
        raise ValueError(
            "One-to-one links allow one link for each row, so top must be 1, with no screening."
        )
    settings = _checked_settings(on, options)

    tables, ids = pipeline.read_tables(frames, settings)
    labels = read_id_labels(options["labels"], "labels", ids)
    truth = read_truth(options["truth"], options["complete_truth"], ids)
    if one_to_one:
        require_one_to_one(labels, ids)
    if (candidates := options["candidates"]) is not None:
        candidates = read_id_pairs(candidates, "candidates", ids)

    scored = pipeline.run(pipeline.prepare(tables, False, labels, settings), settings, candidates)
    if options["save_model"] is not None:
        save_model(options["save_model"], scored.model)
    if options["screening"]:
        scored = pipeline.without_rivals(scored)
    lenient = is_lenient(options["threshold"], options["screening"])
    if top is None and candidates is None:
        scored = pipeline.with_every_match(scored, threshold, lenient, settings)
    links = decide_by_id(scored, ids, threshold, top, one_to_one, lenient)
    outcome = Linked(threshold, top, one_to_one, lenient, links)
    summarise(scored, outcome, ids, truth, settings.columns.on, settings.verbose, options["report"])
    return output.table_of_links(scored, links, ids, options["how"], options["explain"])


@with_options
def dedupe(table: Any, on: Any, **options: Unpack[DedupeOptions]) -> Any:
    """Gives the rows that name the same thing the same cluster id. ``on`` is as for `link`.

    Returns:
        The table, after three new columns: ``cluster_id``, ``cluster_size``, and ``probability``,
        which is the row's mean with the rest of its cluster. With ``return_pairs``, also the
        candidate pairs whose probability reaches 0.05, as `link` gives them, with ``same_cluster``.

    >>> import pyarrow as pa
    >>> table = pa.table({"name": ["Acme Tools Ltd", "Zed Bakery", "ACME TOOLS LIMITED"]})
    >>> dedupe(table, "name")["cluster_id"].to_pylist()
    [0, 1, 0]
    """
    frame, threshold = Frame.of(table, "The table"), checked_threshold(1, options["threshold"])
    if options["explain"] and not options["return_pairs"]:
        raise ValueError("Reasons belong to pairs, so ask for the pairs as well.")
    settings = _checked_settings(on, options)
    settings.columns.require_one_table()

    tables, ids = pipeline.read_tables([frame], settings)
    labels = read_id_labels(options["labels"], "labels", ids)
    truth = read_truth(options["truth"], options["complete_truth"], ids)

    prepared = pipeline.prepare(tables, True, labels, settings)
    records = prepared.records
    require_consistent(labels, ids[0].texts, records.sources[records.of_row[0]])
    scored = _without_training_on_decisions(prepared, settings, threshold)
    cluster, probability = cluster_rows(scored, threshold, settings.verbose)
    if options["save_model"] is not None:
        save_model(options["save_model"], scored.model)
    outcome = Clustered(threshold, cluster, probability)
    summarise(scored, outcome, ids, truth, settings.columns.on, settings.verbose, options["report"])
    clusters = output.table_of_clusters(frame, cluster, probability)
    if not options["return_pairs"]:
        return clusters
    return clusters, output.table_of_pairs(scored, ids[0], cluster, threshold, options["explain"])


def _without_training_on_decisions(
    prepared: pipeline.Prepared, settings: Settings, threshold: float
) -> Scored:
    """A decision must change only its own clusters, and training on it would change others."""
    labels = prepared.labels

    def trained_on(chosen: np.ndarray) -> Scored:
        return pipeline.run(prepared._replace(labels=labels.take(chosen)), settings)

    plain, suspected = labels.decision_names == "", may_be_take_outs(labels)
    scored = trained_on(plain & ~suspected)
    if suspected.any() and prepared.rounds:
        taken_out = are_take_outs(labels, cluster_rows(scored, threshold)[0])
        if np.any(suspected & ~taken_out):
            scored = trained_on(plain & ~taken_out)
    return dataclasses.replace(scored, labels=labels)


def _checked_settings(on: Any, options: ReviewOptions) -> Settings:
    check_outputs([options["report"], options["save_model"]], [options["model"], options["prior"]])
    return Settings.of(on, options)
