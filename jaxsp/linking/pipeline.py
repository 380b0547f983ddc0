"""From tables to a model and scored candidates: the stages that every caller runs in turn."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxsp._io.archive import Path
from jaxsp._io.inputs import require_count
from jaxsp._runtime.progress import progress
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.knowledge import Knowledge
from jaxsp.linking.columns.names import Columns, Table
from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.values import read_values
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel, counted_model
from jaxsp.linking.model.prior import Weights, read_prior
from jaxsp.linking.pairs import Pairs, distinct_pairs
from jaxsp.linking.search.candidates import (
    InvertedIndex,
    default_neighbours,
    find_candidates,
    invert,
)
from jaxsp.linking.tables.labels import Labels
from jaxsp.linking.training import fitting


class Settings(NamedTuple):
    """As for `jaxsp.link`. A ``model`` is frozen. Without one, training starts from ``prior``."""

    columns: Columns
    knowledge: Knowledge
    neighbours: int | None
    model: Path | LinkModel | None
    prior: Path
    verbose: bool


class Prepared(NamedTuple):
    """Records, and a model. With ``rounds`` from a prior, its head is yet to be estimated."""

    records: Records
    formats: list[ColumnFormat]
    model: LinkModel
    labels: Labels
    rounds: list[Weights]


def check_search(columns: Columns, neighbours: int | None, given_candidates: bool) -> None:
    if given_candidates and (columns.block or columns.block_any or neighbours is not None):
        raise ValueError("Given candidates, there is no search for block or neighbours to shape.")
    if neighbours is not None:
        require_count("neighbours", neighbours)


def prepare(
    tables: Sequence[Table], one_table: bool, labels: Labels, settings: Settings
) -> Prepared:
    """With ``one_table``, the tables are taken end to end. Otherwise they are left and right."""
    names, given = settings.columns.compared_names, settings.model
    if given is None or isinstance(given, LinkModel):
        saved, start = given, settings.prior
    else:
        saved, start = saving.load_model(given, names, one_table), given
    saved = saved and saved.knowing(settings.knowledge)
    with progress(settings.verbose, "Reading columns", None):
        known = [column.format for column in saved.columns] if saved else []
        values, formats = read_values(tables, settings.columns, known, settings.knowledge)
        sizes = [len(table.frame) for table in tables]
        records = Records.of(values, [sum(sizes)] if one_table else sizes, labels.rows)
        if saved:
            return Prepared(records, formats, saved, labels, [])
        return with_new_model(records, formats, labels, settings._replace(prior=start))


def with_new_model(
    records: Records, formats: list[ColumnFormat], labels: Labels, settings: Settings
) -> Prepared:
    crf, rounds = read_prior(settings.prior)
    model = counted_model(
        records, settings.columns.compared_names, formats, crf, settings.knowledge
    )
    return Prepared(records, formats, model, labels, rounds)


def search(records: Records, settings: Settings, index: InvertedIndex | None = None) -> Pairs:
    neighbours = settings.neighbours or default_neighbours(len(records.of_row[0]))
    index = index or invert(records, settings.verbose)
    return find_candidates(records, index, neighbours, settings.verbose)


def train(prepared: Prepared, pairs: Pairs, settings: Settings) -> tuple[LinkModel, Comparisons]:
    model, comparisons = prepared.model, Comparisons(prepared.model, prepared.records)
    if not prepared.rounds:
        return model, comparisons
    with progress(settings.verbose, "Training", None) as advance:
        model = fitting.estimate(model, prepared.rounds, comparisons, pairs)
        if settings.model is not None:
            return model, comparisons
        return fitting.learn_from_labels(model, comparisons, pairs, prepared.labels, advance)


def score(
    prepared: Prepared, pairs: Pairs, settings: Settings, threshold: float, of_rows: bool = False
) -> Scored:
    """Trains first, unless the model is frozen. ``of_rows`` says that the pairs are not records."""
    given = None
    if of_rows:
        rows = distinct_pairs(pairs)[0]
        pairs, places = distinct_pairs(prepared.records.pairs_of(rows))
        given = rows, places
    model, comparisons = train(prepared, pairs, settings)
    with progress(settings.verbose, "Scoring", len(pairs)) as advance:
        scores = comparisons.scores(model, pairs, advance)
    log_odds = model.log_odds(pairs, scores)
    return Scored(model, comparisons, pairs, scores, log_odds, prepared.labels, given)
