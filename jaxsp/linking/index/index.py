"""A clustered table that can be searched, changed and saved."""

from collections.abc import Sequence
from typing import Any, Self, Unpack

import numpy as np
import pyarrow as pa
from scipy.special import expit

from jaxsp._io import archive
from jaxsp._io.inputs import string_cells
from jaxsp.linking.columns.knowledge import Knowledge
from jaxsp.linking.columns.values import Values, read_values
from jaxsp.linking.decide.links import checked_threshold
from jaxsp.linking.decide.reasons import reasons_among
from jaxsp.linking.decide.stable_ids import NO_CLUSTER, Change
from jaxsp.linking.index import cells
from jaxsp.linking.index.contents import Contents, Numbers
from jaxsp.linking.index.database import AMONG, Database, as_list
from jaxsp.linking.index.lookup import look_up
from jaxsp.linking.index.new_rows import NewRows, key_prefix, new_rows
from jaxsp.linking.index.reclustering import neighbourhood, recluster, refit
from jaxsp.linking.model import saving
from jaxsp.linking.options import LinkerOptions, TrainingOptions, defaults, with_options
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.search.candidates import warn_of_unblocked
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables import labels as labelling
from jaxsp.linking.tables.arrow import (
    TABLE_KINDS,
    from_arrow,
    table_of,
)
from jaxsp.linking.tables.cells import cell_text
from jaxsp.linking.tables.frames import Frame


class Index:
    """A table, encoded once, searchable and clustered. `Linker.index` builds one.

    Rows and queries are a pandas, Polars or Arrow table, or a list of dictionaries. A result is of
    the kind that was given, or else of the kind that the index was built from. A change that fails
    or is interrupted leaves the index as it was. Calls from several threads take turns.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents, self._database = contents, contents.database
        self._settings = contents.settings

    @classmethod
    def load(cls, path: archive.Path, *, kind: str | None = None, compare: Any = None) -> Self:
        """Opens a saved index, and reads from its file only what each call needs.

        The file changes only at `save`. From the first change until then, other writers get
        ``BlockingIOError``, while other readers go on. ``kind`` replaces the kind of table that it
        was built from: "pandas", "polars", "arrow", or "rows" for dictionaries. A file holds no
        code, so ``compare`` gives again any comparisons that its `Linker` had.
        """
        if kind not in (None, *TABLE_KINDS):
            raise ValueError(f"kind must be one of {TABLE_KINDS}, but is {kind!r}.")
        database = Database(path)
        with database.reading():
            contents = Contents.open(database)
        knowledge = Knowledge.of(contents.settings.columns, {"compare": compare})
        contents.model = contents.model.knowing(knowledge)
        contents.settings = contents.settings._replace(
            table_kind=kind or contents.settings.table_kind
        )
        return cls(contents)

    @property
    def on(self) -> list[tuple[Any, Any]]:
        """The compared columns, each by its name in queries and in the indexed table."""
        return list(self._settings.columns.on)

    def save(self, path: archive.Path) -> None:
        """Writes one file, atomically. The file that it was loaded from takes only the changes."""
        self._database.save(path)

    def close(self) -> None:
        """Frees its file, and discards any change that was not saved."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        with self._database.reading():
            return self._database.one("SELECT count(*) FROM rows")

    def search(
        self,
        queries: Any,
        top: int | None = 1,
        *,
        threshold: float | None = None,
        explain: bool = False,
    ) -> Any:
        """Each query's likeliest rows. ``top``, ``threshold`` and ``explain`` are as for `link`.

        The result has ``query``, which is its id or else its position, ``probability``,
        ``cluster_id``, and the row's columns. A dictionary may leave columns out.
        """
        frame = Frame.of(queries, "The table of queries")
        threshold, kind = checked_threshold(top, threshold), frame.kind
        values = self._values(frame, side=0, warn=kind != "rows")
        with self._database.reading():
            found = look_up(self._contents, values, top, threshold, explain)
            table = cells.read(self._database, found.rows)
        id_name = next(filter(frame.has, [*(self._settings.id_names or ()), "id"]), None)
        asked = found.queries
        if id_name is not None:
            asked = frame.to_arrow()[frame.position(id_name)].take(asked)
        measures = {"probability": expit(found.log_odds.astype(float)), **found.reasons}
        result = self._with_columns(table, {"cluster_id": found.clusters, **measures})
        return from_arrow(table_of(["query", *result.column_names], [asked, *result.columns]), kind)

    def add(self, rows: Any, *, source: str | None = None) -> Any:
        """Adds rows with new ids, and gives each one's ``id`` and ``cluster_id``.

        ``source`` names their table, in an index that was built from named tables.
        """
        frame = Frame.of(rows, "The table of new rows")
        values = self._values(frame, side=1)
        with self._database.writing():
            new = self._new_rows(frame, self._settings.id_names, source)
            if taken := self._contents.rows_named(new.keys):
                row = next(k for k, key in enumerate(new.keys) if key in taken)
                raise ValueError(
                    f"{frame.where(row)}: the id {labelling.shown_id(new.keys[row])} is already "
                    "in the index. To change a row, update it."
                )
            records, unset = self._contents.records_for(values), np.full(len(frame), NO_CLUSTER)
            added = self._contents.store_rows(new.keys, new.cells, records, unset)
            recluster(self._contents, added)
            return self._cluster_ids(added, frame.kind)

    def update(self, rows: Any, *, source: str | None = None) -> Any:
        """Replaces whole rows, by their ids, and gives what `add` does. Their labels stay."""
        frame = Frame.of(rows, "The table of changed rows")
        values = self._values(frame, side=1)
        with self._database.writing():
            new = self._new_rows(frame, self._settings.id_names or ("id", "id"), source)
            changed = self._rows_named(new.keys)
            before, after = self._contents.about(changed)[0], self._contents.records_for(values)
            moves = zip(after.tolist(), changed.tolist(), strict=True)
            self._database.execute_many("UPDATE rows SET record = ? WHERE row = ?", moves)
            self._contents.drop_unused(before)
            cells.write(self._database, changed, new.cells)
            recluster(self._contents, changed)
            return self._cluster_ids(changed, frame.kind)

    def remove(self, ids: Any, *, source: str | None = None) -> None:
        """Erases the rows with this id or these ids, and their labels."""
        with self._database.writing():
            rows = self._rows_named(self._keys(ids, source))
            records, clusters = self._contents.about(rows)
            for place in ("rows WHERE row", "labels WHERE first", "labels WHERE second"):
                self._database.execute(f"DELETE FROM {place} {AMONG}", [as_list(rows)])
            self._contents.drop_unused(records)
            cells.write(self._database, rows, None)
            recluster(self._contents, self._contents.rows_where("cluster", clusters)[0])

    def label(self, labels: Any) -> None:
        """Keeps decisions on pairs, which overrule the model and any earlier label of that pair.

        They are as for `link`. With sources, they also have ``left_source`` and ``right_source``.
        """
        frame = labelling.as_frame(labels, "labels")
        with self._database.writing():
            ids, rows = self._ids_in(frame)
            pairs, answers, _ = labelling.read_id_labels(frame, "labels", [ids])
            decided = np.column_stack([rows[pairs], answers]).tolist()
            self._database.execute_many("INSERT OR REPLACE INTO labels VALUES (?, ?, ?)", decided)
            recluster(self._contents, np.unique(rows[pairs]))

    @with_options
    def refit(self, **options: Unpack[TrainingOptions]) -> None:
        """Trains a new model on its rows and labels, or takes a saved one, and clusters every row.

        Labels and cluster ids are kept. Do this when it has grown far past the rows that its model
        was fitted on, since the model knows only from those which values are rare.
        """
        columns, old, model = self._settings.columns, self._contents.model, None
        if (path := options["model"]) is not None:
            model = saving.load_model(path, columns.compared_names)
            if model is None or model.kinds != old.kinds:
                raise ValueError(
                    f"{path} is not a model of columns of the index's kinds: {old.kinds}."
                )
            model = model.knowing(old.knowledge)
        others = defaults(LinkerOptions) | {"neighbours": self._settings.neighbours}
        settings = Settings(columns, old.knowledge, others | options)
        with self._database.writing():
            self._contents.model = refit(self._contents, settings, model)

    def labels(self) -> Any:
        """The labels that it keeps, in the form that `label` and `Linker.fit` take."""
        with self._database.reading():
            found = self._database.integers("SELECT * FROM labels ORDER BY first, second")
            return self._pairs(found[:2].T, {"label": found[2]})

    def explain(self, pairs: Any) -> Any:
        """For any pairs of ids, the model's probability and log-odds, and the parts of those."""
        frame = labelling.as_frame(pairs, "pairs")
        with self._database.reading():
            ids, rows = self._ids_in(frame)
            places = np.stack([labelling.rows_of(frame, c, ids) for c in labelling.PAIR_COLUMNS], 1)
            scored = neighbourhood(self._contents, rows).scored
            reasons = reasons_among(scored, scored.records.pairs_of(places))
            return self._pairs(rows[places], {"probability": expit(reasons["log_odds"]), **reasons})

    def clusters(self, ids: Any = None, *, source: str | None = None) -> Any:
        """Rows with their ``id``, ``cluster_id``, ``cluster_size`` and other columns.

        They are those with these ids, or else all of them in the order that they were added.
        """
        with self._database.reading():
            if ids is None:
                rows, clusters = self._database.integers(
                    "SELECT row, cluster FROM rows ORDER BY row"
                )
                members = clusters
            else:
                rows = self._rows_named(self._keys(ids, source))
                clusters = self._contents.about(rows)[1]
                members = self._contents.rows_where("cluster", clusters)[2]
            table = cells.read(self._database, rows)
        added = {"cluster_id": clusters, "cluster_size": np.bincount(members)[clusters]}
        return from_arrow(self._with_columns(table, added), self._settings.table_kind)

    @property
    def revision(self) -> int:
        """How many times it has been changed since it was built."""
        with self._database.reading():
            return self._database["revision"] or 0

    def changes(self, since: int = 0) -> Any:
        """The merges and splits after that `revision`.

        Each has its ``revision``, an ``old_id``, the ``new_id`` that some of its ``rows`` took, and
        the ``change``: "merge" if the old id is gone, and "split" if it lives on.
        """
        with self._database.reading():
            query = "SELECT * FROM changes WHERE revision > ? ORDER BY rowid"
            found = self._database.execute(query, [int(since)]).fetchall()
        columns = {
            name: pa.array(
                [row[k] for row in found], pa.string() if name == "change" else pa.int64()
            )
            for k, name in enumerate(("revision", *Change._fields))
        }
        return from_arrow(pa.table(columns), self._settings.table_kind)

    def _values(self, frame: Frame, side: int, warn: bool = True) -> Values:
        columns = self._settings.columns
        table = columns.under_either_name(frame, side, warn)
        values = read_values([table], columns, self._settings.formats)[0]
        warn_of_unblocked(int(np.sum(~values.blocks.any(axis=1))))
        return values

    def _prefix(self, source: str | None) -> str:
        if self._settings.with_sources and source is None:
            raise ValueError("This index holds several tables, so name the rows' source.")
        if source is not None and not self._settings.with_sources:
            raise ValueError("This index has no sources. Build it from named tables to have them.")
        return key_prefix(source)

    def _keys(self, ids: Any, source: str | None) -> list[str]:
        given = [ids] if cell_text(ids) is not None else string_cells(ids).tolist()
        return [self._prefix(source) + str(cell_text(one)).strip() for one in given]

    def _new_rows(self, frame: Frame, id_names: Any, source: str | None) -> NewRows:
        self._prefix(source)
        return new_rows(frame, id_names, source, self._database["next row"])

    def _rows_named(self, keys: Sequence[str]) -> Numbers:
        row_of = self._contents.rows_named(keys)
        if unknown := [key for key in keys if key not in row_of]:
            raise ValueError(f"The id {labelling.shown_id(unknown[0])} is not in the index.")
        return np.array([row_of[key] for key in keys], np.int64)

    def _ids_in(self, pairs: Frame) -> tuple[labelling.Ids, Numbers]:
        """Those of the index's ids that the pairs name, and their rows, in order."""
        sourced = self._settings.with_sources
        keys = []
        for column in labelling.PAIR_COLUMNS:
            for spellings in labelling.id_texts(pairs, column, sourced):
                keys += spellings.to_pylist()
        row_of = self._contents.rows_named(keys)
        ids = labelling.ids_without_a_table(list(row_of), "the index", sourced)
        return ids, np.array(list(row_of.values()), np.int64)

    @property
    def _id_columns(self) -> int:
        return 1 + self._settings.with_sources

    def _with_columns(self, table: pa.Table, added: dict[str, Any]) -> pa.Table:
        """Inserts columns after the source and the id."""
        names, columns, at = table.column_names, table.columns, self._id_columns
        return table_of(
            [*names[:at], *added, *names[at:]], [*columns[:at], *added.values(), *columns[at:]]
        )

    def _ids_of(self, rows: Numbers) -> pa.Table:
        return cells.read(self._database, rows).select(range(self._id_columns))

    def _cluster_ids(self, rows: Numbers, kind: str) -> Any:
        clusters = {"cluster_id": self._contents.about(rows)[1]}
        return from_arrow(self._with_columns(self._ids_of(rows), clusters), kind)

    def _pairs(self, rows: Pairs, added: dict[str, Any]) -> Any:
        left, right = map(self._ids_of, rows.T)
        names = [f"{side}_{name}" for side in ("left", "right") for name in left.column_names]
        table = table_of([*names, *added], [*left.columns, *right.columns, *added.values()])
        return from_arrow(table, self._settings.table_kind)
