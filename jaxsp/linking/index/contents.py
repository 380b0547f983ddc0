"""An index's settings, rows and records in its database."""

import contextlib
import dataclasses
import json
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsp._io.archive import ModelFileError
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.knowledge import Knowledge
from jaxsp.linking.columns.names import Columns
from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.same_if import Rules
from jaxsp.linking.columns.values import Values
from jaxsp.linking.index import postings, rule_keys
from jaxsp.linking.index.database import AMONG, Database, as_list
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs, distinct_pairs
from jaxsp.linking.ragged import Numbers, Ragged
from jaxsp.linking.search.candidates import default_neighbours
from jaxsp.linking.tables.arrow import TABLE_KINDS


class IndexSettings(NamedTuple):
    """
    Attributes:
        id_names: The column of ids in a left table and in a right one; None if rows are numbered.
        with_sources: Whether a row is known by its source as well as its id.
        table_kind: What it was built from.
    """

    columns: Columns
    formats: list[ColumnFormat]
    id_names: tuple[str, str] | None
    with_sources: bool
    neighbours: int | None
    threshold: float
    table_kind: str


class Contents:
    """Call its methods within `reading` or `writing`."""

    settings: IndexSettings
    model: LinkModel

    def __init__(self, database: Database, compare: Any = None) -> None:
        self.database, self._compare = database, compare
        self._openings, self._checksum = 0, -1

    @classmethod
    def create(cls, database: Database, settings: IndexSettings, model: LinkModel) -> "Contents":
        """In a database that is in memory, and so never opened again."""
        database["settings"] = json.dumps(settings._asdict(), default=str)
        database["model"], database["records"] = saving.model_bytes(model), 0
        contents = cls(database)
        contents.settings, contents.model, contents._openings = settings, model, database.openings
        return contents

    @classmethod
    def open(cls, database: Database, compare: Any) -> "Contents":
        with cls(database, compare).reading() as contents:
            return contents

    @contextlib.contextmanager
    def reading(self) -> Iterator["Contents"]:
        with self.database.reading():
            yield self._current()

    @contextlib.contextmanager
    def writing(self) -> Iterator["Contents"]:
        with self.database.writing():
            yield self._current()

    def _current(self) -> "Contents":
        """Loads the settings and the model, if the file has others than before."""
        if self._openings != self.database.openings:
            settings, model = self.database["settings"], self.database["model"] or b""
            if (checksum := zlib.crc32(model, _hash(str(settings)))) != self._checksum:
                self._load(settings, model)
            self._openings, self._checksum = self.database.openings, checksum
        return self

    def replace_model(self, model: LinkModel) -> None:
        self.database["model"] = saving.model_bytes(model)
        self.model, self._checksum = model, -1

    def _load(self, saved_settings: str, saved_model: bytes) -> None:
        try:
            saved = IndexSettings(**json.loads(saved_settings))
            formats = [saving.read_format(*fields) for fields in saved.formats]
            settings = saved._replace(columns=Columns.of(*saved.columns), formats=formats)
            if settings.table_kind not in TABLE_KINDS:
                raise ValueError("its kind of table is not known")
        except (TypeError, ValueError) as error:
            raise ModelFileError(f"{self.database.path} is damaged ({error}).") from error
        model = saving.model_from_bytes(saved_model, str(self.database.path))
        knowledge = Knowledge.of(settings.columns, {"compare": self._compare})
        self.settings, self.model = settings, model.knowing(knowledge)

    @property
    def neighbours(self) -> int:
        return self.settings.neighbours or default_neighbours(self.database["records"])

    def rules(self, among: Numbers) -> Rules:
        """Knowing which of these keys are placeholders."""
        names, limit = self.settings.columns.rule_names, self.settings.columns.same_if_limit
        if not (names and limit):
            return Rules(names)
        return Rules(names, rule_keys.overshared(self.database, among, limit))

    def with_rules(self, records: Records) -> Records:
        return dataclasses.replace(records, rules=self.rules(records.keys.items))

    def candidates(self, queries: Values, neighbours: int) -> Pairs:
        """Pairs of a query and a record that resembles it, or that a rule joins to it."""
        near = postings.nearest(self.database, queries, self.model.spellings, neighbours)
        if not len(queries.keys.items):
            return near
        ruled = rule_keys.holders(
            self.database, queries.keys, self.rules(queries.keys.items).overshared
        )
        return distinct_pairs(np.vstack([near, ruled]))[0]

    def values(self, records: Numbers, after: Values | None = None) -> Values:
        """The records' values, in that order, after any others."""
        query = f"SELECT record, content FROM records WHERE record {AMONG}"
        found = dict(self.database.execute(query, [as_list(np.unique(records))]))
        contents = [] if after is None else after.to_json()
        contents += [found[record] for record in records.tolist()]
        return Values.from_json(contents, self.settings.formats[: len(self.model.columns)])

    def store_records(self, contents: Sequence[str], their_keys: Ragged) -> Numbers:
        first = self.database.count_on("next record", len(contents))
        self.database.count_on("records", len(contents))
        numbers = range(first, first + len(contents))
        rows = zip(numbers, map(_hash, contents), contents, strict=True)
        self.database.execute_many("INSERT INTO records VALUES (?, ?, ?)", rows)
        rule_keys.add(self.database, records := np.array(numbers, np.int64), their_keys)
        return records

    def records_for(self, values: Values) -> Numbers:
        """Each row's record. Those that are new are stored and indexed."""
        contents = values.to_json()
        query = f"SELECT content, record FROM records WHERE hash {AMONG}"
        record_of = dict(self.database.execute(query, [as_list(map(_hash, contents))]))
        new = {content: row for row, content in enumerate(contents) if content not in record_of}
        if new:
            added = values.take(list(new.values()))
            records = self.store_records(list(new), added.keys)
            postings.add(self.database, records, added)
            record_of.update(zip(new, records.tolist(), strict=True))
        return np.array([record_of[content] for content in contents], np.int64)

    def drop_unused(self, records: Numbers) -> None:
        (used,) = self.database.integers(
            f"SELECT DISTINCT record FROM rows WHERE record {AMONG}", as_list(records)
        )
        if len(unused := np.setdiff1d(records, used)):
            postings.remove(self.database, unused, values := self.values(unused))
            rule_keys.remove(self.database, unused, values.keys)
            self.database.execute(f"DELETE FROM records WHERE record {AMONG}", [as_list(unused)])
            self.database.count_on("records", -len(unused))

    def store_rows(self, keys: Sequence[str], records: Numbers, clusters: Numbers) -> Numbers:
        rows = self.database.count_on("next row", len(keys)) + np.arange(len(keys))
        found = zip(rows.tolist(), keys, records.tolist(), clusters.tolist(), strict=True)
        self.database.execute_many("INSERT INTO rows VALUES (?, ?, ?, ?)", found)
        return rows

    def rows_where(self, column: str, among: Any) -> tuple[Numbers, Numbers, Numbers]:
        """Rows in order, with their records and their clusters."""
        query = f"SELECT row, record, cluster FROM rows WHERE {column} {AMONG} ORDER BY row"
        rows, records, clusters = self.database.integers(query, as_list(among))
        return rows, records, clusters

    def about(self, rows: Numbers) -> tuple[Numbers, Numbers]:
        """The record and the cluster of each of these rows."""
        found, records, clusters = self.rows_where("row", np.unique(rows))
        places = np.searchsorted(found, rows)
        return records[places], clusters[places]

    def keys_of(self, rows: Numbers) -> list[str]:
        query = f"SELECT row, key FROM rows WHERE row {AMONG}"
        key_of = dict(self.database.execute(query, [as_list(rows)]))
        return [key_of[row] for row in rows.tolist()]

    def rows_named(self, keys: Sequence[str]) -> dict[str, int]:
        query = f"SELECT key, row FROM rows WHERE key {AMONG} ORDER BY row"
        return dict(self.database.execute(query, [as_list(keys)]))


def _hash(content: str) -> int:
    return zlib.crc32(content.encode())
