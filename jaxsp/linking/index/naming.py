"""Between the ids that users give and an index's row numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from jaxsp._io.inputs import string_cells
from jaxsp.linking.index import cells
from jaxsp.linking.index.contents import Contents
from jaxsp.linking.index.new_rows import key_prefix
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.ragged import Numbers
from jaxsp.linking.tables import labels as labelling
from jaxsp.linking.tables.arrow import table_of
from jaxsp.linking.tables.cells import cell_text
from jaxsp.linking.tables.frames import Frame


def checked_prefix(contents: Contents, source: Any) -> str:
    if contents.settings.with_sources and source is None:
        raise ValueError(
            "This index holds several tables, so name the rows' source, by --source or source=."
        )
    if source is not None and not contents.settings.with_sources:
        raise ValueError("This index has no sources. Build it from named tables to have them.")
    return key_prefix(source)


def rows_with_keys(contents: Contents, keys: Sequence[str]) -> Numbers:
    row_of = contents.rows_named(keys)
    if unknown := [key for key in keys if key not in row_of]:
        raise ValueError(f"The id {labelling.shown_id(unknown[0])} is not in the index.")
    return np.array([row_of[key] for key in keys], np.int64)


def rows_with_ids(contents: Contents, ids: Any, source: Any) -> Numbers:
    """For one id or several, and one source or one for each id."""
    given = [ids] if cell_text(ids) is not None else string_cells(ids).tolist()
    is_one = source is None or cell_text(source) is not None
    sources = [source] * len(given) if is_one else string_cells(source).tolist()
    if len(sources) != len(given):
        raise ValueError(f"Give one source, or one for each of the {len(given):,} ids.")
    named = zip(sources, given, strict=True)
    keys = [checked_prefix(contents, name) + str(cell_text(one)).strip() for name, one in named]
    return rows_with_keys(contents, keys)


def ids_in(contents: Contents, pairs: Frame) -> tuple[labelling.Ids, Numbers]:
    """Those of the index's ids that the pairs name, and their rows, in order."""
    sourced, keys = contents.settings.with_sources, []
    for column in labelling.PAIR_COLUMNS:
        for spellings in labelling.id_texts(pairs, column, sourced):
            keys += spellings.to_pylist()
    row_of = contents.rows_named(keys)
    ids = labelling.ids_without_a_table(list(row_of), "the index", sourced)
    return ids, np.array(list(row_of.values()), np.int64)


def table_of_rows(contents: Contents, rows: Numbers, added: dict[str, Any]) -> pa.Table:
    """The rows' sources and ids, the added columns, and then the rows' other cells."""
    table, at = cells.read(contents.database, rows), 1 + contents.settings.with_sources
    names, columns = table.column_names, table.columns
    return table_of(
        [*names[:at], *added, *names[at:]], [*columns[:at], *added.values(), *columns[at:]]
    )


def table_of_ids(contents: Contents, rows: Numbers, added: dict[str, Any]) -> pa.Table:
    width = 1 + contents.settings.with_sources + len(added)
    return table_of_rows(contents, rows, added).select(range(width))


def table_of_pairs(contents: Contents, rows: Pairs, added: dict[str, Any]) -> pa.Table:
    left, right = (table_of_ids(contents, side, {}) for side in rows.T)
    names = [f"{side}_{name}" for side in ("left", "right") for name in left.column_names]
    return table_of([*names, *added], [*left.columns, *right.columns, *added.values()])
