"""From tables to a model and scored candidates: the stages that every caller runs in turn."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from jaxsp._runtime.progress import progress
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.names import Table
from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.values import read_values
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.compare.scored import Scored, score
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel, counted_model
from jaxsp.linking.model.prior import Weights, read_prior
from jaxsp.linking.pairs import Pairs, distinct_pairs
from jaxsp.linking.search.candidates import InvertedIndex, find_candidates, invert
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import Ids, Labels, read_ids
from jaxsp.linking.training import fitting


class Prepared(NamedTuple):
    """Records, and a model.

    For a new model, ``rounds`` has the pretrained weights that estimate its head, the parameters
    that combine its columns. A model that is already trained has none.
    """

    records: Records
    formats: list[ColumnFormat]
    model: LinkModel
    labels: Labels
    rounds: list[Weights]


def read_tables(frames: Sequence[Frame], settings: Settings) -> tuple[list[Table], list[Ids]]:
    """Finds the named columns and the ids in one table, or in a left and a right one."""
    tables = [settings.columns.in_table(frame, side) for side, frame in enumerate(frames)]
    return tables, list(map(read_ids, frames, settings.id_names))


def prepare(
    tables: Sequence[Table],
    one_table: bool,
    labels: Labels,
    settings: Settings,
    model: LinkModel | None = None,
) -> Prepared:
    """Reads rows as records, for the given model, the saved one in the options, or a new one.

    With ``one_table``, the tables are taken end to end. Otherwise they are left and right.
    """
    if (path := settings.options["model"]) is not None:
        model = saving.load_model(path, settings.columns.compared_names, one_table)
    model = model and model.knowing(settings.knowledge)
    with progress(settings.verbose, "Reading columns", None):
        saved_formats = [column.format for column in model.columns] if model else []
        values, formats = read_values(tables, settings.columns, saved_formats, settings.knowledge)
        sizes = [len(table.frame) for table in tables]
        records = Records.of(values, [sum(sizes)] if one_table else sizes, labels.rows)
        return with_model(records, formats, labels, settings, model)


def with_model(
    records: Records,
    formats: list[ColumnFormat],
    labels: Labels,
    settings: Settings,
    model: LinkModel | None,
) -> Prepared:
    """Without a link model, it starts one from a matcher: the ``model`` option, or the prior."""
    if model is not None:
        return Prepared(records, formats, model, labels, [])
    crf, rounds = read_prior(settings.options["model"] or settings.options["prior"])
    names = settings.columns.compared_names
    model = counted_model(records, names, formats, crf, settings.knowledge)
    return Prepared(records, formats, model, labels, rounds)


def search(records: Records, settings: Settings, index: InvertedIndex | None = None) -> Pairs:
    index = index or invert(records, settings.verbose)
    neighbours = settings.neighbours(len(records.of_row[0]))
    return find_candidates(records, index, neighbours, settings.verbose)


def train(prepared: Prepared, pairs: Pairs, settings: Settings) -> tuple[LinkModel, Comparisons]:
    """Leaves a saved link model as it is. Given a saved matcher, it only estimates the head."""
    model, comparisons = prepared.model, Comparisons(prepared.model, prepared.records)
    if not prepared.rounds:
        return model, comparisons
    with progress(settings.verbose, "Training", None) as advance:
        model = fitting.estimate(model, prepared.rounds, comparisons, pairs)
        if settings.options["model"] is not None:
            return model, comparisons
        return fitting.learn_from_labels(model, comparisons, pairs, prepared.labels, advance)


def train_and_score(prepared: Prepared, pairs: Pairs, settings: Settings) -> Scored:
    model, comparisons = train(prepared, pairs, settings)
    with progress(settings.verbose, "Scoring", len(pairs)) as advance:
        return score(model, comparisons, pairs, prepared.labels, advance)


def run(prepared: Prepared, settings: Settings, candidates: Pairs | None = None) -> Scored:
    """Searches, trains and scores. Given ``candidates``, pairs of rows, it does not search."""
    if candidates is None:
        return train_and_score(prepared, search(prepared.records, settings), settings)
    rows = distinct_pairs(candidates)[0]
    pairs, places = distinct_pairs(prepared.records.pairs_of(rows))
    return dataclasses.replace(train_and_score(prepared, pairs, settings), given=(rows, places))
