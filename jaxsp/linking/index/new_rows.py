"""Rows on their way into an index: their ids, their sources and their cells."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jaxsp.linking.tables.arrow import table_of
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import SOURCE_MARK, read_ids


class NewRows(NamedTuple):
    """``keys`` are the ids as text, after any source. ``cells`` begins with source and id."""

    frame: Frame
    keys: list[str]
    cells: pa.Table


def by_source(tables: Any) -> tuple[dict[Any, Frame], str]:
    """The tables by their sources, or one under None, and the kind of the first."""
    if not isinstance(tables, Mapping):
        frame = Frame.of(tables, "The table")
        return {None: frame}, frame.kind
    if not tables:
        raise ValueError("Give at least one table.")
    frames = {source: Frame.of(t, f"The table {source!r}") for source, t in tables.items()}
    return frames, next(iter(frames.values())).kind


def key_prefix(source: Any) -> str:
    if source is None:
        return ""
    if not (isinstance(source, str) and source.strip() and {SOURCE_MARK, "\0"}.isdisjoint(source)):
        raise ValueError(f"A source must be a name, but this is {source!r}.")
    return source.strip() + SOURCE_MARK


def new_rows(frame: Frame, id_names: Sequence[Any] | None, source: Any, first: int) -> NewRows:
    """Without ``id_names``, the rows are numbered from ``first``."""
    table, prefix = frame.to_arrow(), key_prefix(source)
    if id_names is None:
        ids = pa.array(first + np.arange(len(frame)))
        keys = ids.cast(pa.string()).to_pylist()
    else:
        read = read_ids(frame, id_names[1] if frame.has(id_names[1]) else id_names[0])
        ids, keys = table[read.position], read.texts.to_pylist()
        table = table.remove_column(read.position)
        # SQLite's JSON, through which ids are looked up, ends a string at this character.
        if (row := next((k for k, key in enumerate(keys) if "\0" in key), None)) is not None:
            raise ValueError(f"{frame.where(row)}: an id cannot hold a NUL, as {keys[row]!r} does.")
    names, columns = ["id", *table.column_names], [ids, *table.columns]
    if source is not None:
        names, columns = ["source", *names], [pa.repeat(source.strip(), len(frame)), *columns]
    return NewRows(frame, [prefix + key for key in keys], table_of(names, columns))
