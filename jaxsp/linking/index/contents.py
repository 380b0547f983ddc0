"""An index's settings, rows and records in its database."""

import json
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from jaxsp._io.archive import ModelFileError
from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.names import Columns
from jaxsp.linking.columns.values import Values
from jaxsp.linking.index import cells, postings
from jaxsp.linking.index.database import AMONG, Database, as_list
from jaxsp.linking.model import saving
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.search.candidates import default_neighbours
from jaxsp.linking.tables.arrow import TABLE_KINDS

Numbers = Int[np.ndarray, " items"]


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
    """Call its methods within the database's `reading` or `writing`."""

    def __init__(self, database: Database, settings: IndexSettings, model: LinkModel) -> None:
        self.database, self.settings, self.model = database, settings, model

    @classmethod
    def create(cls, database: Database, settings: IndexSettings, model: LinkModel) -> "Contents":
        database["settings"] = json.dumps(settings._asdict(), default=str)
        database["model"], database["records"] = saving.model_bytes(model), 0
        return cls(database, settings, model)

    @classmethod
    def open(cls, database: Database) -> "Contents":
        try:
            saved = IndexSettings(**json.loads(database["settings"]))
            formats = [saving.read_format(*fields) for fields in saved.formats]
            settings = saved._replace(columns=Columns.of(*saved.columns), formats=formats)
            if settings.table_kind not in TABLE_KINDS:
                raise ValueError("its kind of table is not known")
        except (TypeError, ValueError) as error:
            raise ModelFileError(f"{database.path} is damaged ({error}).") from error
        model = saving.model_from_bytes(database["model"] or b"", str(database.path))
        return cls(database, settings, model)

    @property
    def neighbours(self) -> int:
        return self.settings.neighbours or default_neighbours(self.database["records"])

    def values(self, records: Numbers, after: Values | None = None) -> Values:
        """The records' values, in that order, after any others."""
        query = f"SELECT record, content FROM records WHERE record {AMONG}"
        found = dict(self.database.execute(query, [as_list(np.unique(records))]))
        contents = [] if after is None else after.to_json()
        contents += [found[record] for record in records.tolist()]
        return Values.from_json(contents, self.settings.formats[: len(self.model.columns)])

    def store_records(self, contents: Sequence[str]) -> Numbers:
        first = self.database.count_on("next record", len(contents))
        self.database.count_on("records", len(contents))
        numbers = range(first, first + len(contents))
        rows = zip(numbers, map(_hash, contents), contents, strict=True)
        self.database.execute_many("INSERT INTO records VALUES (?, ?, ?)", rows)
        return np.array(numbers, np.int64)

    def records_for(self, values: Values) -> Numbers:
        """Each row's record. Those that are new are stored and indexed."""
        contents = values.to_json()
        query = f"SELECT content, record FROM records WHERE hash {AMONG}"
        record_of = dict(self.database.execute(query, [as_list(map(_hash, contents))]))
        new = {content: row for row, content in enumerate(contents) if content not in record_of}
        if new:
            records, rows = self.store_records(list(new)), list(new.values())
            postings.add(self.database, records, values.take(rows))
            record_of.update(zip(new, records.tolist(), strict=True))
        return np.array([record_of[content] for content in contents], np.int64)

    def drop_unused(self, records: Numbers) -> None:
        (used,) = self.database.integers(
            f"SELECT DISTINCT record FROM rows WHERE record {AMONG}", as_list(records)
        )
        if len(unused := np.setdiff1d(records, used)):
            postings.remove(self.database, unused, self.values(unused))
            self.database.execute(f"DELETE FROM records WHERE record {AMONG}", [as_list(unused)])
            self.database.count_on("records", -len(unused))

    def store_rows(
        self, keys: Sequence[str], table: pa.Table, records: Numbers, clusters: Numbers
    ) -> Numbers:
        rows = self.database.count_on("next row", len(keys)) + np.arange(len(keys))
        found = zip(rows.tolist(), keys, records.tolist(), clusters.tolist(), strict=True)
        self.database.execute_many("INSERT INTO rows VALUES (?, ?, ?, ?)", found)
        cells.write(self.database, rows, table)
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

    def rows_named(self, keys: Sequence[str]) -> dict[str, int]:
        query = f"SELECT key, row FROM rows WHERE key {AMONG} ORDER BY row"
        return dict(self.database.execute(query, [as_list(keys)]))


def _hash(content: str) -> int:
    return zlib.crc32(content.encode())
