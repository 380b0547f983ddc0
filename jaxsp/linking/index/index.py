"""A clustered table that can be searched, changed and saved."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any, Literal, Self, Unpack

import numpy as np
import pyarrow as pa
from scipy.special import expit

from jaxsp._io import archive
from jaxsp._io.atomic import check_outputs
from jaxsp.linking.columns.reading import read_values
from jaxsp.linking.columns.values import Values
from jaxsp.linking.decide.links import checked_threshold, is_lenient, top_for_screening
from jaxsp.linking.decide.reasons import reasons_among
from jaxsp.linking.index import cells, feed, label_changes, naming, row_changes, stored_labels
from jaxsp.linking.index.contents import Contents
from jaxsp.linking.index.database import Database
from jaxsp.linking.index.lookup import Wanted, look_up
from jaxsp.linking.index.neighbourhood import neighbourhood
from jaxsp.linking.index.new_rows import new_rows
from jaxsp.linking.index.page import write_page_of_changes
from jaxsp.linking.index.reclustering import refit
from jaxsp.linking.model import saving
from jaxsp.linking.options import LinkerOptions, TrainingOptions, defaults, with_options
from jaxsp.linking.search.candidates import warn_of_unblocked
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables import labels as labelling
from jaxsp.linking.tables.arrow import TABLE_KINDS, from_arrow, table_of
from jaxsp.linking.tables.frames import Frame


class Index:
    """A table, encoded once, searchable and clustered. `Linker.index` builds one.

    Rows and queries are a pandas, Polars or Arrow table, or a list of dictionaries. A result is of
    the kind that was given, or else of the kind that the index was built from. A change that fails
    or is interrupted leaves the index as it was. Calls from several threads take turns.

    In an index that was built from named tables, ``source`` names the rows' table. Beside a list
    of ids, it may be a list too.
    """

    def __init__(self, contents: Contents, kind: str | None = None) -> None:
        self._contents, self._database, self._kind = contents, contents.database, kind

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
        return cls(Contents.open(Database(path), compare), kind)

    @property
    def on(self) -> list[tuple[Any, Any]]:
        """The compared columns, each by its name in queries and in the indexed table."""
        return list(self._contents.settings.columns.on)

    @property
    def same_if(self) -> list[list[tuple[Any, Any]]]:
        """Its rules, each as a list of columns in the form of `on`."""
        return [list(rule) for rule in self._contents.settings.columns.same_if]

    def save(self, path: archive.Path) -> None:
        """Writes one file, atomically. The file that it was loaded from takes only the changes.

        It refuses a file that someone else has changed since this index read or wrote it.
        """
        self._database.save(path)

    def backup(self, path: archive.Path) -> None:
        """Writes a copy of the index as it stands, atomically. Its own file is not touched."""
        self._database.backup(path)

    def close(self) -> None:
        """Frees its file, and discards any change that was not saved."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        is_lost = error is None and self._database.has_changes
        self.close()
        if is_lost:
            message = f"The changes to {self._database.path} were discarded. To keep them, save."
            warnings.warn(message, stacklevel=2)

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
        screening: bool = False,
    ) -> Any:
        """Each query's likeliest rows. The other arguments are as for `link`.

        The result has ``query``, which is its id or else its position, ``probability``,
        ``cluster_id``, and the row's columns. A dictionary may leave columns out. In screening an
        entity is a cluster, which is given once, by its best row.
        """
        frame, top = Frame.of(queries, "The table of queries"), top_for_screening(top, screening)
        lenient = is_lenient(threshold, screening)
        wanted = Wanted(top, checked_threshold(top, threshold), explain, screening, lenient)
        with self._contents.reading() as contents:
            frame = self._with_header(frame)
            found = look_up(contents, self._values(frame, 0, frame.kind != "rows"), wanted)
            measures = {"probability": expit(found.log_odds.astype(float)), **found.reasons}
            added = {"cluster_id": found.clusters, **measures}
            table = naming.table_of_rows(contents, found.rows, added)
        id_name = next(filter(frame.has, [*(contents.settings.id_names or ()), "id"]), None)
        asked = found.queries
        if id_name is not None:
            asked = frame.to_arrow()[frame.position(id_name)].take(asked)
        names = ["query", *table.column_names]
        return from_arrow(table_of(names, [asked, *table.columns]), frame.kind)

    def add(self, rows: Any, *, source: str | None = None) -> Any:
        """Adds rows with new ids, and gives each one's id, cluster id, probability and status.

        The probability is the row's mean with the rest of its cluster or, if it is alone, that of
        its best candidate. The status is "joined" or "began" a cluster, or "review" if that was in
        doubt or moved other rows. A replaced row may also have "stayed", or be "unchanged".
        """
        return self._store(Frame.of(rows, "The table of new rows"), source, "add")

    def update(self, rows: Any, *, source: str | None = None) -> Any:
        """Replaces whole rows, by their ids, and gives what `add` does. Their labels stay."""
        return self._store(Frame.of(rows, "The table of changed rows"), source, "update")

    def upsert(self, rows: Any, *, source: str | None = None) -> Any:
        """`update` for the rows whose ids it has, and `add` for the rest."""
        return self._store(Frame.of(rows, "The table of rows"), source, "upsert")

    def remove(self, ids: Any, *, source: Any = None) -> None:
        """Erases the rows with this id or these ids, and their labels. `changes` keeps the ids."""
        with self._changing() as contents:
            row_changes.erase(contents, np.unique(naming.rows_with_ids(contents, ids, source)))

    def label(self, labels: Any) -> None:
        """Keeps labels on pairs, which overrule the model and any earlier label of that pair.

        They are as for `dedupe`. With sources, they also have ``left_source`` and ``right_source``.
        """
        frame = labelling.as_frame(labels, "labels")
        with self._changing() as contents:
            ids, rows = naming.ids_in(contents, frame)
            found = labelling.read_labels_and_withdrawals(frame, "labels", [ids])
            label_changes.label(contents, found._replace(rows=rows[found.rows]))

    def decide(self, decision: labelling.Decision, ids: Any, *, source: Any = None) -> str:
        """Keeps a decision about these rows' clusters, which changes no other. Gives its name.

        "take out" puts each row on its own, and "split" puts the rows together, apart from the rest
        of their cluster. "join" makes one cluster of theirs, and "confirm" keeps each whole.
        """
        with self._changing() as contents:
            rows = naming.rows_with_ids(contents, ids, source)
            return label_changes.decide(contents, decision, rows)

    def withdraw(self, labels: Any) -> None:
        """Forgets the decision with this name, or the labels on these pairs of ids."""
        with self._changing() as contents:
            if isinstance(labels, str):
                return label_changes.withdraw_decision(contents, labels)
            frame = labelling.as_frame(labels, "labels")
            ids, rows = naming.ids_in(contents, frame)
            pairs = labelling.read_id_pairs(frame, "labels", [ids])
            label_changes.withdraw_pairs(contents, rows[pairs])

    @with_options
    def refit(self, **options: Unpack[TrainingOptions]) -> None:
        """Trains a new model on its rows and labels, or takes a saved one, and clusters every row.

        Labels and cluster ids are kept. Do this when it has grown far past the rows that its model
        was fitted on, since the model knows only from those which values are rare.
        """
        with self._changing() as contents:
            saved, old, model = contents.settings, contents.model, None
            if (path := options["model"]) is not None:
                model = saving.load_model(path, saved.columns.compared_names)
                if model is None or model.kinds != old.kinds:
                    raise ValueError(
                        f"{path} is not a model of columns of the index's kinds: {old.kinds}."
                    )
                model = model.knowing(old.knowledge)
            every = defaults(LinkerOptions) | {"neighbours": saved.neighbours} | options
            refit(contents, Settings(saved.columns, old.knowledge, every), model)

    def labels(self) -> Any:
        """The labels that it keeps, in the form that `label` and `Linker.fit` take.

        If some are part of a decision, a column ``decision`` has its name.
        """
        with self._contents.reading() as contents:
            found = stored_labels.every(self._database)
            added = {"label": found.labels}
            if any(found.decision_names):
                added["decision"] = found.decision_names
            return self._result(naming.table_of_pairs(contents, found.rows, added))

    def explain(self, pairs: Any) -> Any:
        """For any pairs of ids, the model's probability and log-odds, and the parts of those."""
        frame = labelling.as_frame(pairs, "pairs")
        with self._contents.reading() as contents:
            ids, rows = naming.ids_in(contents, frame)
            places = np.stack([labelling.rows_of(frame, c, ids) for c in labelling.PAIR_COLUMNS], 1)
            scored = neighbourhood(contents, rows).scored
            reasons = reasons_among(scored, scored.records.pairs_of(places))
            added = {"probability": expit(reasons["log_odds"]), **reasons}
            return self._result(naming.table_of_pairs(contents, rows[places], added))

    def clusters(self, ids: Any = None, *, source: Any = None) -> Any:
        """Rows with their ``id``, ``cluster_id``, ``cluster_size`` and other columns.

        They are those with these ids, or else all of them in the order that they were added.
        """
        with self._contents.reading() as contents:
            if ids is None:
                query = "SELECT row, cluster FROM rows ORDER BY row"
                rows, clusters = self._database.integers(query)
                members = clusters
            else:
                rows = naming.rows_with_ids(contents, ids, source)
                clusters = contents.about(rows)[1]
                members = contents.rows_where("cluster", clusters)[2]
            added = {"cluster_id": clusters, "cluster_size": np.bincount(members)[clusters]}
            return self._result(naming.table_of_rows(contents, rows, added))

    @property
    def revision(self) -> int:
        """How many times it has been changed since it was built."""
        with self._database.reading():
            return self._database["revision"] or 0

    def changes(self, since: int | None = None, *, by_row: bool = False) -> Any:
        """The changes after that `revision`, or else from the start. Each has its ``revision``.

        By default they are merges and splits: an ``old_id``, the ``new_id`` that some of its
        ``rows`` took, and the ``change``, which is "merge" if the old id is gone and else "split".

        ``by_row`` gives the whole feed, from which a copy of `clusters` can be kept. A ``change``
        is "new cluster", "added", "updated", "moved", "removed" or "deleted cluster". It has the
        row's ``id``, its ``cluster_id`` and ``old_cluster_id``, and its cells as they are now.
        """
        since = None if since is None else int(since)
        with self._contents.reading() as contents:
            if not by_row:
                return self._result(feed.merges_and_splits(self._database, since or 0))
            lines = feed.lines_since(self._database, since)
            return self._result(feed.table_of_lines(contents, lines))

    def report(self, path: archive.Path, since: int | None = None) -> None:
        """Writes the review page for the rows that changed after that `revision`, or for all."""
        check_outputs([path], [self._database.path])
        with self._contents.reading() as contents:
            write_page_of_changes(contents, path, feed.changed_rows(contents, since))

    def _result(self, table: Any) -> Any:
        return from_arrow(table, self._kind or self._contents.settings.table_kind)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Contents]:
        with self._contents.writing() as contents:
            feed.begin_revision(self._database)
            yield contents

    def _with_header(self, frame: Frame) -> Frame:
        """An empty list has no columns of its own."""
        if frame.kind != "rows" or len(frame):
            return frame
        settings = self._contents.settings
        table = cells.read(self._database, feed.NO_ROWS)
        table = table.select(range(1 + settings.with_sources, table.num_columns))
        id_name = (settings.id_names or ("id", "id"))[1]
        return Frame(table.append_column(id_name, pa.nulls(0)), frame.name, from_rows=True)

    def _values(self, frame: Frame, side: int, warn: bool, source: str | None = None) -> Values:
        """A query may match a row of any source."""
        settings = self._contents.settings
        columns = settings.columns if side else settings.columns._replace(one_per=None)
        table = columns.under_either_name(frame, side, warn, source)
        values = read_values([table], columns, settings.formats)[0]
        warn_of_unblocked(int(np.sum(~values.blocks.any(axis=1))))
        return values

    def _store(
        self, frame: Frame, source: str | None, mode: Literal["add", "update", "upsert"]
    ) -> Any:
        with self._changing() as contents:
            naming.checked_prefix(contents, source)
            frame = self._with_header(frame)
            values, id_names = self._values(frame, 1, True, source), contents.settings.id_names
            given_ids = id_names or (None if mode == "add" else ("id", "id"))
            new = new_rows(frame, given_ids, source, self._database["next row"])
            # An index that numbers its rows takes no new id from the user.
            if mode == "update" or (mode == "upsert" and not id_names):
                naming.rows_with_keys(contents, new.keys)
            if mode == "add" and (taken := contents.rows_named(new.keys)):
                row = next(k for k, key in enumerate(new.keys) if key in taken)
                raise ValueError(
                    f"{frame.where(row)}: the id {labelling.shown_id(new.keys[row])} is already "
                    "in the index. To change a row, update or upsert it."
                )
            rows, fates = row_changes.store(contents, new, values)
            return from_arrow(naming.table_of_ids(contents, rows, fates), frame.kind)
