"""From the cells of tables to `Values`."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Int

from jaxsp._io.inputs import RowError
from jaxsp.linking.columns import dates, kinds, missing, phones, rounded, same_if
from jaxsp.linking.columns.column import Column, column_of, hashed_with, read_column, sample_of
from jaxsp.linking.columns.conventions import (
    column_format,
    needs_sample,
    stated_format,
    warn_of_doubtful_dates,
)
from jaxsp.linking.columns.kinds import ColumnFormat, Convention
from jaxsp.linking.columns.knowledge import NO_KNOWLEDGE, Knowledge
from jaxsp.linking.columns.names import Columns, Table
from jaxsp.linking.columns.numbers import with_plain_digits
from jaxsp.linking.columns.values import Blocks, Values, typical
from jaxsp.linking.ragged import Ragged
from jaxsp.linking.tables.cells import Cells
from jaxsp.text.words import checksums

Read = tuple[Column, Ragged]  # a column, and each row's values in it


def known_format(
    k: int, saved: Sequence[ColumnFormat], knowledge: Knowledge
) -> tuple[ColumnFormat | None, str]:
    """A column's format, unless it must be guessed, and the separator of its alternatives."""
    said = ColumnFormat(knowledge.kinds[k]) if k in knowledge.kinds else None
    known = saved[k] if k < len(saved) else said
    if k in knowledge.conventions:
        known = stated_format(knowledge.conventions[k], known)
    return known, knowledge.separators.get(k, known.separator if known else "")


def _owners(tables: Sequence[Cells]) -> Int[np.ndarray, " texts"]:
    firsts = np.cumsum([0, *(cells.rows for cells in tables)])
    return np.concatenate([c.owners + first for c, first in zip(tables, firsts, strict=False)])


def loses_rounded_codes(format: ColumnFormat) -> bool:
    return not format.legacy and format.kind not in kinds.MEASURED


def _as_meant(cells: Cells, format: ColumnFormat, convention: Convention) -> Cells:
    """An ambiguous date may become two alternatives, and a rounded code a blank."""
    if convention == "either order":
        readings = [dates.in_both_orders(with_plain_digits(text).strip()) for text in cells.texts]
        owners = np.repeat(cells.owners, list(map(len, readings)))
        return Cells([text for texts in readings for text in texts], owners, cells.rows)
    if loses_rounded_codes(format):
        return cells._replace(texts=["" if rounded.is_rounded(t) else t for t in cells.texts])
    return cells


def read_cells(
    tables: Sequence[Cells], format: ColumnFormat, conventions: Sequence[Convention]
) -> Read:
    """One column of each table, end to end. A `RowError` counts rows in the same way."""
    tables = [_as_meant(cells, format, way) for cells, way in zip(tables, conventions, strict=True)]
    owners, rows = _owners(tables), sum(cells.rows for cells in tables)
    try:
        column, ids = read_column([cells.texts for cells in tables], format, conventions)
    except RowError as error:
        raise RowError(int(owners[error.row]), error.problem) from None
    if np.array_equal(owners, np.arange(rows)):
        return column, Ragged.of_each(ids)
    return column, Ragged.of(owners, ids, rows)


def without_missing(read: Read, format: ColumnFormat) -> Read:
    column, values = read
    absent = missing.are_missing(column.strings, format)[values.items]
    if absent.any():
        values = Ragged.of(values.owners, values.items * ~absent, len(values))
    return dataclasses.replace(column, format=format), values


def sources_of(texts: list[str]) -> Int[np.ndarray, " rows"]:
    """A hash of each value of ``one_per``, or zero where it is missing."""
    format = missing.with_markers(ColumnFormat("text"), missing.ALWAYS)
    column, ids = column_of(texts, format)
    ids = ids * ~missing.are_missing(column.strings, format)[ids]
    return hashed_with(np.ones(len(ids), np.int64), column, ids)


def _for_rules(read: Read, tables: Sequence[Cells], name: str, fillers: bool) -> Read:
    column, values = read
    if column.kind != "phone":
        return column, same_if.without_placeholders(column, values, name, fillers)
    texts, format = [text for cells in tables for text in cells.texts], column.format
    each = without_missing(read_cells([Cells.one_each(texts)], format, [None]), format)
    usable = same_if.without_placeholders(*each, name, fillers).owners
    whole = [phones.whole_phone(texts[place], format.region or "") for place in usable.tolist()]
    cells = Cells(whole, _owners(tables)[usable], len(values))
    return read_cells([cells], ColumnFormat("code"), [None])


def values_of(
    read: Sequence[Read], ruled: Mapping[int, list[Cells]], columns: Columns, sources: np.ndarray
) -> Values:
    """From each of ``columns.all``. ``ruled`` has the cells of the columns of ``same_if``."""
    usable = {}
    for k in sorted({k for rule in columns.rules for k in rule}):
        usable[k] = _for_rules(read[k], ruled[k], str(columns.all[k][0]), columns.same_if_limit > 0)
    keys = same_if.keys_of([[usable[k] for k in rule] for rule in columns.rules], len(sources))
    return Values.of(read[: len(columns.on)], _blocks(read, columns), keys, sources)


def _as_a_block(column: Column, values: Ragged) -> Read:
    """A row is in one block, so the two readings of an ambiguous date must share it."""
    if "either order" not in column.format.conventions:
        return column, values
    strings = list(map(dates.in_either_order, column.strings))
    return dataclasses.replace(column, strings=strings, hashes=checksums(strings)), values


def _blocks(read: Sequence[Read], columns: Columns) -> Blocks:
    blocking = [_as_a_block(*read[k]) for k in columns.blocking]
    required, alternatives = blocking[: len(columns.block)], blocking[len(columns.block) :]
    found = []
    for seed, choice in enumerate([[*required, one] for one in alternatives] or [required]):
        hashes = np.full(len(read[0][1]), 1 + seed, np.int64)
        for column, values in choice:
            hashes = hashed_with(hashes, column, typical(values))
        found.append(hashes)
    return np.stack(found, axis=1)


def _read(
    tables: Sequence[Table],
    k: int,
    cells: Sequence[Cells],
    known: ColumnFormat | None,
    may_mix: bool,
) -> Read:
    samples = [sample_of(part.texts) if needs_sample(known) else [] for part in cells]
    found, conventions = column_format(samples, [table.side for table in tables], known, may_mix)
    name = str(tables[0].names[k])
    warn_of_doubtful_dates(name, samples, found, conventions)
    if loses_rounded_codes(found):
        rounded.warn_of_rounded(name, [text for part in cells for text in part.texts])
    try:
        return read_cells(cells, found, conventions)
    except RowError as error:
        starts = np.cumsum([0, *(part.rows for part in cells)])
        at = int(np.searchsorted(starts, error.row, "right")) - 1
        where = tables[at].frame.where(error.row - int(starts[at]))
        raise ValueError(f"{where}: in column {tables[at].names[k]!r}, {error.problem}") from None


def _with_common_markers(read: Read, format: ColumnFormat, name: str) -> ColumnFormat:
    """Also warns of the values that only these markers make missing."""
    column, ids = read[0], read[1].items
    found = missing.with_markers(format, missing.common_markers(column.strings, ids))
    unasked = missing.are_missing(column.strings, found)
    unasked &= ~missing.are_missing(column.strings, format)
    values = [column.strings[at] for at in np.unique(ids[unasked[ids]])]
    missing.report_missing(name, values, int(unasked[ids].sum()))
    return found


def read_values(
    tables: Sequence[Table],
    columns: Columns,
    saved: Sequence[ColumnFormat] = (),
    knowledge: Knowledge = NO_KNOWLEDGE,
) -> tuple[Values, list[ColumnFormat]]:
    """The tables end to end, and each column's format. ``saved`` has those of the first columns."""
    read, formats, ruled = [], [], {}
    for k in range(len(columns.all)):
        known, separator = known_format(k, saved, knowledge)
        cells = [table.cells(k, separator, lists=k not in columns.blocking) for table in tables]
        # Reading both orders changes a date's block, and an index has stored its rows' blocks.
        has_saved_blocks = k < len(saved) and k in columns.blocking
        read.append(_read(tables, k, cells, known, may_mix=not has_saved_blocks))
        if any(k in rule for rule in columns.rules):
            ruled[k] = cells
        found = read[k][0].format._replace(separator=separator)
        found = missing.with_markers(found, knowledge.missing.get(k, ()))
        if len(saved) <= k < len(columns.on):
            found = _with_common_markers(read[k], found, columns.compared_names[k])
        formats.append(found)
    if not saved:
        for rank, k in enumerate(_most_distinct_first(read, columns.compared_names)):
            formats[k] = formats[k]._replace(rank=rank)
    sources = np.zeros(len(read[0][1]), np.int64)
    if columns.one_per is not None:
        sources = sources_of([text for table in tables for text in table.sources(columns.one_per)])
    return values_of(list(map(without_missing, read, formats)), ruled, columns, sources), formats


def _most_distinct_first(read: Sequence[Read], names: list[str]) -> list[int]:
    return sorted(range(len(names)), key=lambda k: (-len(read[k][0].strings), names[k]))
