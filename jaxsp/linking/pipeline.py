"""From tables to a model and scored candidates: the stages that every caller runs in turn."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxsp._runtime.progress import progress
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.names import Table
from jaxsp.linking.columns.reading import read_values
from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.compare.scored import Scored, score
from jaxsp.linking.decide.links import Links, are_given
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel, counted_model
from jaxsp.linking.model.prior import Weights, read_prior, width_of
from jaxsp.linking.pairs import NO_PAIRS, Pairs, distinct_pairs
from jaxsp.linking.search.candidates import (
    InvertedIndex,
    find_candidates,
    invert,
    neighbours_of,
    warn_of_unblocked,
)
from jaxsp.linking.search.long_values import worth_aligning
from jaxsp.linking.search.same_keys import pairs_with_one_key, with_rules
from jaxsp.linking.search.widening import CROWDED, WIDENING, sought_threshold
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import Ids, Labels, read_ids
from jaxsp.linking.training import fitting, spelling
from jaxsp.linking.training.starting_spellings import (
    calibrated,
    sought_scripts,
    with_starting_spellings,
)
from jaxsp.models.spelling.evidence import NO_SPELLINGS, Spellings
from jaxsp.models.spelling.saving import pretrained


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


class Trained(NamedTuple):
    """A model, its comparisons, and the candidates for it."""

    model: LinkModel
    comparisons: Comparisons
    pairs: Pairs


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
        records = (
            Records.of(values, [sum(sizes)])
            if one_table
            else Records.of(values, sizes, labels.rows)
        )
        return with_model(records, formats, labels, settings, model)


def given_model(model: LinkModel, records: Records, settings: Settings) -> LinkModel:
    """A trained model, set to respell queries into these records' scripts unless that is off."""
    for k, spellings in enumerate(model.spellings):
        if spellings.tables:
            searching = dataclasses.replace(spellings, sought=sought_scripts(records, k))
            is_off = settings.options["spelling"] == "off"
            model = model.with_column(k, spellings=NO_SPELLINGS if is_off else searching)
    return model


def with_model(
    records: Records,
    formats: list[ColumnFormat],
    labels: Labels,
    settings: Settings,
    model: LinkModel | None,
) -> Prepared:
    """Without a link model, it starts one from a matcher: the ``model`` option, or the prior."""
    records = with_rules(records, settings.columns.rule_names, settings.columns.same_if_limit)
    if model is not None:
        return Prepared(records, formats, given_model(model, records, settings), labels, [])
    crf, rounds = read_prior(settings.options["model"] or settings.options["prior"])
    names = settings.columns.compared_names
    model = counted_model(records, names, formats, crf, settings.knowledge)
    if (choice := settings.options["spelling"]) != "off":
        tables = {} if choice == "learned" else pretrained().spellings.tables
        model = with_starting_spellings(model, records, tables)
    return Prepared(records, formats, model, labels, rounds[width_of(len(names))])


def search(prepared: Prepared, settings: Settings, index: InvertedIndex | None = None) -> Pairs:
    records, spellings = prepared.records, prepared.model.spellings
    blocked = records.blocks.max(axis=1) > 0
    warn_of_unblocked(sum(int(np.sum(~blocked[rows])) for rows in records.of_row))
    index = index or invert(records, settings.verbose)
    neighbours = settings.neighbours(len(records.of_row[0]))
    pairs = find_candidates(records, index, spellings, neighbours, settings.verbose)
    return worth_aligning(records, pairs, keep_all=settings.options["neighbours"] is not None)


def _with_spellings_learned(
    trained: Trained, prepared: Prepared, settings: Settings, given: bool
) -> Trained:
    """If it learns any, it searches again with them, unless the candidates were ``given``."""
    records, neighbours = prepared.records, settings.neighbours(len(prepared.records.of_row[0]))
    index = functools.cache(lambda: invert(records, False))  # most tables never need it

    def search_for(queries: np.ndarray, spellings: Sequence[Spellings]) -> Pairs:
        return (
            NO_PAIRS if given else neighbours_of(queries, records, index(), spellings, neighbours)
        )

    with progress(settings.verbose, "Learning spellings", None):
        model = spelling.learn(*trained, prepared.labels, search_for)
    if model is trained.model:
        return trained
    pairs = trained.pairs
    if not given:
        pairs = find_candidates(records, index(), model.spellings, neighbours, settings.verbose)
    learned = _estimated(model, prepared, pairs, settings)
    # A table within a script only adds evidence, so fewer links mean that it has upset the head.
    if spelling.is_within_scripts(model) and _linked(learned) < _linked(trained):
        return trained
    return learned


def _linked(trained: Trained) -> int:
    """How many left records have a likely partner."""
    scored = score(*trained)
    return len(np.unique(scored.pairs[scored.log_odds > 0, 0]))


def _estimated(model: LinkModel, prepared: Prepared, pairs: Pairs, settings: Settings) -> Trained:
    with progress(settings.verbose, "Training", None):
        model = calibrated(model, prepared.records, pairs)
        comparisons = Comparisons(model, prepared.records)
        model = fitting.estimate(model, prepared.rounds, comparisons, pairs)
    return Trained(model, comparisons, pairs)


def train(prepared: Prepared, pairs: Pairs, settings: Settings, given: bool = False) -> Trained:
    """Leaves a saved link model as it is. Given a saved matcher, it only estimates the head."""
    if not prepared.rounds:
        return Trained(prepared.model, Comparisons(prepared.model, prepared.records), pairs)
    trained = _estimated(prepared.model, prepared, pairs, settings)
    if settings.options["model"] is not None:
        return trained
    if settings.options["spelling"] in ("auto", "learned"):
        trained = _with_spellings_learned(trained, prepared, settings, given)
    with progress(settings.verbose, "Training", None) as advance:
        return Trained(
            *fitting.learn_from_labels(*trained, prepared.labels, advance), trained.pairs
        )


def train_and_score(
    prepared: Prepared, pairs: Pairs, settings: Settings, given: bool = False
) -> Scored:
    trained = train(prepared, pairs, settings, given)
    if prepared.records.rules.names and not given:
        ruled = pairs_with_one_key(prepared.records)
        trained = trained._replace(pairs=distinct_pairs(np.vstack([trained.pairs, ruled]))[0])
    with progress(settings.verbose, "Scoring", len(trained.pairs)) as advance:
        return score(*trained, prepared.labels, advance)


def run(prepared: Prepared, settings: Settings, candidates: Pairs | None = None) -> Scored:
    """Searches, trains and scores. Given ``candidates``, pairs of rows, it does not search."""
    if candidates is None:
        return train_and_score(prepared, search(prepared, settings), settings)
    rows = distinct_pairs(candidates)[0]
    pairs, places = distinct_pairs(prepared.records.pairs_of(rows))
    scored = train_and_score(prepared, pairs, settings, given=True)
    return dataclasses.replace(scored, given=(rows, places))


def without_rivals(scored: Scored) -> Scored:
    found = score(scored.model.without_rivals(), scored.comparisons, scored.pairs, scored.labels)
    return dataclasses.replace(found, given=scored.given)


def with_every_match(scored: Scored, threshold: float, lenient: bool, settings: Settings) -> Scored:
    """For two tables. Searches again for the left records whose candidates mostly match."""
    records, neighbours = scored.records, settings.neighbours(len(scored.records.of_row[0]))
    if len(records.right) <= neighbours or settings.options["neighbours"] is not None:
        return scored
    index = functools.cache(lambda: invert(records, False))
    threshold = sought_threshold(threshold, neighbours)
    while True:
        given = are_given(Links(scored.pairs, scored.log_odds), records, threshold, lenient)
        matches = np.bincount(scored.pairs[given, 0])
        if not len(crowded := np.flatnonzero(matches >= CROWDED * neighbours)):
            return scored
        neighbours *= WIDENING
        more = neighbours_of(crowded, records, index(), scored.model.spellings, neighbours)
        pairs = distinct_pairs(np.vstack([scored.pairs, more]))[0]
        scored = score(scored.model, scored.comparisons, pairs, scored.labels)
