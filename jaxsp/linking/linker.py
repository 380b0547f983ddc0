"""A link model that is fitted once, and then indexes tables."""

from typing import Any, Self, Unpack

import numpy as np

from jaxsp._io.archive import Path
from jaxsp._io.atomic import check_outputs
from jaxsp._runtime.progress import progress
from jaxsp.linking import pipeline
from jaxsp.linking.columns.names import ColumnNames
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.decide.links import checked_threshold
from jaxsp.linking.index import cells, postings, stored_labels
from jaxsp.linking.index.contents import Contents, IndexSettings
from jaxsp.linking.index.database import Database
from jaxsp.linking.index.index import Index
from jaxsp.linking.index.new_rows import NewRows, by_source, new_rows
from jaxsp.linking.index.page import write_page
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.options import IndexerOptions, IndexOptions, with_options
from jaxsp.linking.review.summary import inferred_figures, print_figures
from jaxsp.linking.search.candidates import invert
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.contradictions import require_consistent
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import ids_without_a_table, read_id_labels


class Linker:
    """Learns how to compare rows, and builds an `Index` that compares them that way.

    With ``model``, a file from `save` or from ``save_model``, it needs no fitting. Wherever it
    takes one table, it also takes several as a dictionary from each source's name to its table.

    >>> linker = Linker("name").fit(rows := [{"name": "Acme Tools Ltd"}, {"name": "Zed Bakery"}])
    >>> index = linker.index(rows)
    >>> added = index.add([{"name": "ACME TOOLS LTD"}, {"name": "Orbit Labs"}])
    >>> [(row["id"], row["cluster_id"], row["status"]) for row in added]
    [(2, 0, 'joined'), (3, 2, 'began')]
    >>> [match["name"] for match in index.search({"name": "zed bakry"})]
    ['Zed Bakery']
    """

    @with_options
    def __init__(self, on: Any, **options: Unpack[IndexerOptions]) -> None:
        """``on`` is as for `link`."""
        # The model is kept apart from the settings, since fitting replaces it.
        self._settings, self._model = Settings.of(on, {**options, "model": None}), None
        if (path := options["model"]) is not None:
            saved = saving.load_model(path, self._settings.columns.compared_names)
            if saved is None:
                raise ValueError(f"{path} holds a matcher. Give it as the prior, and then fit.")
            self._model = saved.knowing(self._settings.knowledge)

    def fit(self, left: Any, right: Any = None, *, labels: Any = None) -> Self:
        """Trains to find the duplicates in one table; given two, to find left rows among the right.

        ``labels`` are as for `link`. Without any, it adapts to the tables by itself.
        """
        settings = self._settings
        if right is None:
            prepared = self._prepare(self._rows_of(by_source(left)[0]), labels, None)
        else:
            frames = Frame.of(left, "The left table"), Frame.of(right, "The right table")
            tables, ids = pipeline.read_tables(frames, settings)
            known = read_id_labels(labels, "labels", ids)
            # one_per is about clusters, so it holds only once a table is indexed.
            settings = settings._replace(columns=settings.columns._replace(one_per=None))
            prepared = pipeline.prepare(tables, False, known, settings)
        pairs = pipeline.search(prepared, settings)
        self._model = pipeline.train(prepared, pairs, settings).model
        return self

    @with_options
    def index(self, table: Any, **options: Unpack[IndexOptions]) -> Index:
        """Encodes and clusters a table. The index keeps the labels, which train nothing here."""
        return self._build(table, options, self._fitted_model())

    @with_options
    def fit_index(self, table: Any, **options: Unpack[IndexOptions]) -> Index:
        """`fit` and then `index` on one table, reading and searching it only once."""
        return self._build(table, options, None)

    def save(self, path: Path) -> None:
        """Writes the model, atomically, for ``model=`` here, in `link` or on Spark."""
        saving.save_model(path, self._fitted_model())

    def _fitted_model(self) -> LinkModel:
        if self._model is None:
            raise ValueError("This linker has no model yet. Call fit, or give it a saved model.")
        return self._model

    def _id_columns(self, frames: dict[Any, Frame]) -> ColumnNames | None:
        """None if rows are to be numbered."""
        names = self._settings.id_names
        if names[1] is None:
            return ("id", "id") if any(frame.has("id") for frame in frames.values()) else None
        return None if names[1] == "" else names

    def _rows_of(self, frames: dict[Any, Frame]) -> dict[Any, NewRows]:
        firsts = np.cumsum([0, *map(len, frames.values())]).tolist()
        return {
            source: new_rows(frame, self._id_columns(frames), source, first)
            for (source, frame), first in zip(frames.items(), firsts, strict=False)
        }

    def _prepare(
        self, rows: dict[Any, NewRows], labels: Any, model: LinkModel | None
    ) -> pipeline.Prepared:
        columns, with_sources = self._settings.columns, None not in rows
        # One source may lack a column. If all do, its name is mistyped.
        tables = [
            columns.under_either_name(new.frame, 1, with_sources, source)
            for source, new in rows.items()
        ]
        for k, names in enumerate(columns.all):
            if all(table.names[k] is None for table in tables):
                tables[0].frame.require(names[1])
        keys = [key for new in rows.values() for key in new.keys]
        ids = ids_without_a_table(keys, "the tables" if with_sources else "the table", with_sources)
        known = read_id_labels(labels, "labels", [ids])
        prepared = pipeline.prepare(tables, True, known, self._settings, model)
        require_consistent(known, keys, prepared.records.sources[prepared.records.of_row[0]])
        return prepared

    def _build(self, table: Any, options: IndexOptions, model: LinkModel | None) -> Index:
        settings, threshold = self._settings, checked_threshold(1, options["threshold"])
        check_outputs([options["report"]], [])
        frames, table_kind = by_source(table)
        rows, database = self._rows_of(frames), Database()
        prepared = self._prepare(rows, options["labels"], model and model.for_one_table())
        records = prepared.records
        inverted = invert(records, settings.verbose, may_grow=True)
        pairs = pipeline.search(prepared, settings, inverted)
        with progress(settings.verbose, "Storing terms", None), database.writing():
            postings.store_all(database, inverted)
        del inverted  # each stage frees its memory before the next
        scored = pipeline.train_and_score(prepared, pairs, settings)
        clusters, means = cluster_rows(scored, threshold, settings.verbose)
        if settings.verbose:
            print_figures(inferred_figures(scored))
        self._model = model or scored.model
        model = pipeline.given_model(model, records, settings) if model else scored.model
        shown = None if options["report"] is None else scored
        del scored, pairs

        saved = IndexSettings(
            settings.columns,
            prepared.formats,
            self._id_columns(frames),
            None not in rows,
            settings.options["neighbours"],
            threshold,
            table_kind,
        )
        with progress(settings.verbose, "Storing rows", None), database.writing():
            contents = Contents.create(database, saved, model)
            contents.store_records(records.part(slice(None)).to_json(), records.keys)
            _store_rows(contents, list(rows.values()), records.of_row[0], clusters)
            stored_labels.store(database, prepared.labels)
            if shown and options["report"] is not None:
                write_page(contents, options["report"], np.arange(len(clusters)), shown, means)
        return Index(contents)


def _store_rows(
    contents: Contents, tables: list[NewRows], records: np.ndarray, clusters: np.ndarray
) -> None:
    database, start = contents.database, 0
    for table in tables:
        part = slice(start, start + len(table.keys))
        rows = contents.store_rows(table.keys, records[part], clusters[part])
        cells.write(database, cells.conformed(database, rows, table.cells))
        start = part.stop
    database["next cluster"] = int(clusters.max(initial=-1)) + 1
