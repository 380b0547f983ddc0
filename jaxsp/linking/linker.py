"""A link model that is fitted once, and then indexes tables."""

from typing import Any, Self

import numpy as np

from jaxsp._io.archive import Path
from jaxsp._runtime.progress import progress
from jaxsp.linking import pipeline
from jaxsp.linking.columns.knowledge import Knowledge
from jaxsp.linking.columns.names import Columns, column_names
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.decide.links import checked_threshold
from jaxsp.linking.index import postings
from jaxsp.linking.index.contents import Contents, IndexSettings, contents_of
from jaxsp.linking.index.database import Database
from jaxsp.linking.index.index import Index
from jaxsp.linking.index.new_rows import NewRows, by_source, new_rows
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.search.candidates import invert
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import Labels, ids_without_a_table, read_id_labels, read_ids


class Linker:
    """Learns how to compare rows, and builds an `Index` that compares them that way.

    The arguments are those of `link`. With ``model``, a file from `save` or from ``save_model``,
    it needs no fitting. Wherever it takes one table, it also takes several as a dictionary from
    each source's name to its table.

    >>> linker = Linker("name").fit(rows := [{"name": "Acme Tools Ltd"}, {"name": "Zed Bakery"}])
    >>> index = linker.index(rows)
    >>> index.add([{"name": "ACME TOOLS LIMITED"}, {"name": "Orbit Labs"}])
    [{'id': 2, 'cluster_id': 0}, {'id': 3, 'cluster_id': 2}]
    >>> [match["name"] for match in index.search({"name": "zed bakry"})]
    ['Zed Bakery']
    """

    def __init__(
        self,
        on: Any,
        *,
        id: Any = None,
        kinds: Any = None,
        missing: Any = None,
        swappable: Any = None,
        must_agree: Any = None,
        compare: Any = None,
        block: Any = None,
        block_any: Any = None,
        neighbours: int | None = None,
        model: Path | None = None,
        prior: Path = "pretrained",
        verbose: bool = False,
    ) -> None:
        columns = Columns.of(on, block, block_any)
        pipeline.check_search(columns, neighbours, given_candidates=False)
        knowledge = Knowledge.of(columns, kinds, missing, swappable, must_agree, compare)
        self._settings = pipeline.Settings(columns, knowledge, neighbours, None, prior, verbose)
        self._id_names, self._model = column_names([id])[0], None
        if model is not None:
            self._model = saving.load_model(model, columns.compared_names)
            if self._model is None:
                raise ValueError(f"{model} holds a matcher. Give it as the prior, and then fit.")
            self._model = self._model.knowing(knowledge)

    def fit(self, left: Any, right: Any = None, *, labels: Any = None) -> Self:
        """Trains to find the duplicates in one table; given two, to find left rows among the right.

        ``labels`` are as for `link`. Without any, it adapts to the tables by itself.
        """
        settings = self._settings
        if right is None:
            prepared = self._prepare(self._rows_of(by_source(left)[0]), labels, settings)
        else:
            frames = Frame.of(left, "The left table"), Frame.of(right, "The right table")
            tables = [settings.columns.in_table(frame, side) for side, frame in enumerate(frames)]
            known = read_id_labels(labels, "labels", list(map(read_ids, frames, self._id_names)))
            prepared = pipeline.prepare(tables, False, known, settings)
        pairs = pipeline.search(prepared.records, settings)
        self._model = pipeline.train(prepared, pairs, settings)[0]
        return self

    def index(self, table: Any, *, labels: Any = None, threshold: float = 0.5) -> Index:
        """Encodes and clusters a table. The index keeps the ``labels``, which overrule the model.

        Two groups of rows merge only if the mean probability between them reaches ``threshold``.
        """
        return self._build(table, labels, threshold, self._fitted_model())

    def fit_index(self, table: Any, *, labels: Any = None, threshold: float = 0.5) -> Index:
        """`fit` and then `index` on one table, reading and searching it only once."""
        return self._build(table, labels, threshold, None)

    def save(self, path: Path) -> None:
        """Writes the model, atomically, for ``model=`` here, in `link` or on Spark."""
        saving.save_model(path, self._fitted_model())

    def _fitted_model(self) -> LinkModel:
        if self._model is None:
            raise ValueError("This linker has no model yet. Call fit, or give it a saved model.")
        return self._model

    def _own_ids(self, frames: dict[Any, Frame]) -> tuple[Any, Any] | None:
        """None if rows are to be numbered."""
        if self._id_names[1] is None:
            return ("id", "id") if any(frame.has("id") for frame in frames.values()) else None
        return None if self._id_names[1] == "" else self._id_names

    def _rows_of(self, frames: dict[Any, Frame]) -> dict[Any, NewRows]:
        firsts = np.cumsum([0, *map(len, frames.values())]).tolist()
        return {
            source: new_rows(frame, self._own_ids(frames), source, first)
            for (source, frame), first in zip(frames.items(), firsts, strict=False)
        }

    def _prepare(
        self, rows: dict[Any, NewRows], labels: Any, settings: pipeline.Settings
    ) -> pipeline.Prepared:
        columns, with_sources = settings.columns, None not in rows
        # One source may lack a column. If all do, its name is mistyped.
        tables = [columns.under_either_name(own.frame, 1, with_sources) for own in rows.values()]
        for k, names in enumerate(columns.all):
            if all(table.names[k] is None for table in tables):
                tables[0].frame.require(names[1])
        keys = [key for own in rows.values() for key in own.keys]
        ids = ids_without_a_table(keys, "the tables" if with_sources else "the table", with_sources)
        return pipeline.prepare(tables, True, read_id_labels(labels, "labels", [ids]), settings)

    def _build(self, table: Any, labels: Any, threshold: float, model: LinkModel | None) -> Index:
        threshold, (frames, kind) = checked_threshold(1, threshold), by_source(table)
        settings = self._settings._replace(model=model and model.for_one_table())
        rows, database = self._rows_of(frames), Database()
        prepared = self._prepare(rows, labels, settings)
        records, inverted = prepared.records, invert(prepared.records, settings.verbose, True)
        pairs = pipeline.search(records, settings, inverted)
        with progress(settings.verbose, "Storing terms", None), database.writing():
            postings.store_all(database, inverted)
        del inverted
        scored = pipeline.score(prepared, pairs, settings, threshold)
        clusters = cluster_rows(scored, threshold, settings.verbose)[0]
        self._model = model = model or scored.model
        del scored, pairs

        about = prepared.formats, self._own_ids(frames), None not in rows, settings.neighbours
        saved = IndexSettings(settings.columns, *about, threshold, kind)
        with progress(settings.verbose, "Storing rows", None), database.writing():
            contents = Contents.create(database, saved, model)
            contents.store_records(contents_of(records.part(slice(None))))
            _store_rows(contents, list(rows.values()), records.of_row[0], clusters, prepared.labels)
        return Index(contents)


def _store_rows(
    contents: Contents,
    tables: list[NewRows],
    records: np.ndarray,
    clusters: np.ndarray,
    labels: Labels,
) -> None:
    cuts = np.cumsum([len(table.keys) for table in tables])[:-1]
    for table, *own in zip(tables, np.split(records, cuts), np.split(clusters, cuts), strict=True):
        contents.store_rows(table.keys, table.cells, *own)
    contents.database["next cluster"] = int(clusters.max(initial=-1)) + 1
    decided = np.column_stack([labels.rows, labels.labels]).tolist()
    contents.database.execute_many("INSERT INTO labels VALUES (?, ?, ?)", decided)
