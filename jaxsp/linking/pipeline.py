"""From tables to a model and scored candidates: the stages that every caller runs in turn."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxsp.archive import Path
from jaxsp.inputs import require_count
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.names import Columns, Table
from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.values import read_values
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel, starting_model
from jaxsp.linking.pairs import Pairs, distinct_pairs
from jaxsp.linking.search.candidates import (
    InvertedIndex,
    default_neighbours,
    find_candidates,
    invert,
)
from jaxsp.linking.tables.labels import Labels
from jaxsp.linking.training import fitting
from jaxsp.progress import progress
from jaxsp.word_weights import saved_weights


class Settings(NamedTuple):
    """As for `jaxsp.link`. A ``model`` is frozen. Without one, training starts from ``prior``."""

    columns: Columns
    neighbours: int | None
    model: Path | LinkModel | None
    prior: Path
    verbose: bool


class Prepared(NamedTuple):
    """Records, and a model that may be yet to train."""

    records: Records
    formats: list[ColumnFormat]
    model: LinkModel
    labels: Labels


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
    crf = {} if saved else saved_weights(start)
    with progress(settings.verbose, "Reading columns", None):
        known = [column.format for column in saved.columns] if saved else []
        values, formats = read_values(tables, settings.columns, known)
        sizes = [len(table.frame) for table in tables]
        records = Records.of(values, [sum(sizes)] if one_table else sizes, labels.rows)
        model = saved or starting_model(records, names, formats, crf)
    return Prepared(records, formats, model, labels)


def search(records: Records, settings: Settings, index: InvertedIndex | None = None) -> Pairs:
    neighbours = settings.neighbours or default_neighbours(len(records.of_row[0]))
    index = index or invert(records, settings.verbose)
    return find_candidates(records, index, neighbours, settings.verbose)


def train(prepared: Prepared, pairs: Pairs, settings: Settings) -> tuple[LinkModel, Comparisons]:
    comparisons = Comparisons(prepared.model, prepared.records)
    if settings.model is not None:
        return prepared.model, comparisons
    with progress(settings.verbose, "Training", None) as advance:
        return fitting.fit(prepared.model, comparisons, pairs, prepared.labels, advance)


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
        scores = comparisons.scores(model, pairs, threshold, advance)
    log_odds = model.log_odds(pairs, scores)
    return Scored(model, comparisons, pairs, scores, log_odds, prepared.labels, given)
