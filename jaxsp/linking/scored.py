"""From tables to a model and scored candidates: the part that linking and deduplication share."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxsp.archive import Path
from jaxsp.linking import fitting, saving
from jaxsp.linking.candidates import default_neighbours, find_candidates
from jaxsp.linking.comparisons import Comparisons
from jaxsp.linking.frames import Frame
from jaxsp.linking.labels import Ids, Labels, read_id_labels, read_id_pairs, read_ids
from jaxsp.linking.model import LinkModel, starting_model
from jaxsp.linking.records import (
    ColumnNames,
    Pairs,
    Records,
    column_names,
    distinct_pairs,
    read_records,
)
from jaxsp.linking.truth import Truth, read_truth
from jaxsp.matching.inputs import require_count
from jaxsp.matching.progress import progress
from jaxsp.word_weights import saved_weights


class Request(NamedTuple):
    """Arguments of `jaxsp.link`, as they were given."""

    on: Any
    id: Any
    block: Any
    neighbours: int | None
    candidates: Any
    labels: Any
    truth: Any
    complete_truth: bool
    model: Path | None
    prior: Path
    threshold: float
    verbose: bool


@dataclasses.dataclass(frozen=True)
class Scored:
    """Distinct pairs of records, with their scores before and after rivals are heard."""

    ids: list[Ids]
    on: list[ColumnNames]
    records: Records
    model: LinkModel
    comparisons: Comparisons
    labels: Labels
    truth: Truth | None
    pairs: Pairs
    scores: Float[np.ndarray, " pairs"]
    log_odds: Float[np.ndarray, " pairs"]
    given: tuple[Pairs, Int[np.ndarray, " given"]] | None  # pairs of rows, and their places


def _with_copies(records: Records, pairs: Pairs) -> Pairs:
    """A record that stands for several rows is its own candidate."""
    copied = np.flatnonzero((np.bincount(records.of_row[0]) > 1) & (records.blocks > 0))
    return np.concatenate([pairs, np.stack([copied, copied], axis=1, dtype=np.int32)])


def compared_columns(
    on: Any, block: Any, neighbours: int | None, candidates: Any
) -> tuple[list[ColumnNames], list[ColumnNames]]:
    """Checks the arguments that shape the search, and names the columns in each table."""
    on, block = column_names(on), column_names(block)
    if not on:
        raise ValueError("Name at least one column to compare.")
    if candidates is not None and (block or neighbours is not None):
        raise ValueError("Given candidates, there is no search for block or neighbours to shape.")
    if neighbours is not None:
        require_count("neighbours", neighbours)
    return on, block


def _checked_names(
    frames: Sequence[Frame], request: Request
) -> tuple[list[ColumnNames], list[ColumnNames], ColumnNames]:
    on, block = compared_columns(request.on, request.block, request.neighbours, request.candidates)
    if request.labels is not None and request.model is not None:
        raise ValueError("Give labels to train a model, or a model that is trained, but not both.")
    for names in on + block:
        if len(frames) == 1 and names[0] != names[1]:
            raise ValueError(f"In one table, name one column, not {names[0]!r} and {names[1]!r}.")
        for frame, name in zip(frames, names, strict=False):
            frame.position(name)
    return on, block, column_names([request.id])[0]


def score_tables(frames: Sequence[Frame], request: Request) -> Scored:
    on, block, id_names = _checked_names(frames, request)
    ids = [read_ids(frame, name) for frame, name in zip(frames, id_names, strict=False)]
    labels = read_id_labels(request.labels, "labels", ids)
    truth = read_truth(request.truth, request.complete_truth, ids)
    rows = (
        None if request.candidates is None else read_id_pairs(request.candidates, "candidates", ids)
    )
    names = [str(left).strip() for left, _ in on]
    saved = (
        None if request.model is None else saving.load_model(request.model, len(frames) == 1, names)
    )
    crf = {} if saved else saved_weights(request.model or request.prior)

    with progress(request.verbose, "Reading columns", None):
        kinds = [column.kind for column in saved.columns] if saved else [None] * len(on)
        records = read_records(frames, on, block, kinds, labels.rows)
        model = saved or starting_model(records, names, crf)
        comparisons = Comparisons(model, records)
    given = None
    if rows is None:
        neighbours = request.neighbours or default_neighbours(len(frames[0]))
        pairs = find_candidates(records, neighbours, request.verbose)
        pairs = _with_copies(records, pairs) if records.one_table else pairs
    else:
        rows = distinct_pairs(rows)[0]
        pairs, places = distinct_pairs(records.pairs_of(rows))
        given = rows, places
    if request.model is None:
        with progress(request.verbose, "Training", None) as advance:
            model, comparisons = fitting.fit(model, comparisons, pairs, labels, advance)
    with progress(request.verbose, "Scoring", len(pairs)) as advance:
        scores = comparisons.scores(model, pairs, request.threshold, advance)
    log_odds = model.log_odds(pairs, scores)
    return Scored(
        ids, on, records, model, comparisons, labels, truth, pairs, scores, log_odds, given
    )
