"""The type that a stored column takes when new cells come."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxsp.linking.tables.arrow import is_list

_TEXT = pa.large_string()


def family(dtype: pa.DataType) -> str:
    """Arrow casts numbers to dates, and the reverse, but that changes what a value means."""
    if pa.types.is_string(dtype) or pa.types.is_large_string(dtype):
        return "text"
    if pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype):
        return "number"
    if pa.types.is_date(dtype) or pa.types.is_timestamp(dtype):
        return "instant" if getattr(dtype, "tz", None) else "date"
    # Without its width, unit or items, as in "time64[us]" and "large_list<item: string>".
    return re.split(r"[\d\[<]", str(dtype).removeprefix("large_"))[0]


def as_type(column: pa.ChunkedArray, dtype: pa.DataType) -> pa.ChunkedArray:
    """In a column of lists, a lone value becomes a list of one."""
    if not is_list(dtype) or is_list(column.type) or pa.types.is_null(column.type):
        return column.cast(dtype)
    items = column.combine_chunks()
    starts = np.append(0, np.cumsum(items.is_valid().to_numpy(zero_copy_only=False)))
    lists = pa.LargeListArray.from_arrays(starts, items.drop_null(), mask=items.is_null())
    return pa.chunked_array([lists.cast(dtype)])


def holds(dtype: pa.DataType, column: pa.ChunkedArray) -> bool:
    try:
        return bool(column.cast(dtype).cast(column.type).equals(column))
    except pa.ArrowException:
        return False


def _common(
    stored: pa.DataType, column: pa.ChunkedArray, holds_stored: Callable[[pa.DataType], bool]
) -> pa.DataType | None:
    if pa.types.is_null(stored):
        return column.type
    if column.null_count == len(column) or stored == column.type:
        return stored
    if is_list(stored) or is_list(column.type):
        items = pc.list_flatten(column) if is_list(column.type) else column
        found = _common(stored.value_type if is_list(stored) else stored, items, lambda _: False)
        if found is None or not (is_list(stored) or family(found) == "text"):
            return None
        return pa.large_list(found)
    families = {family(stored), family(column.type)}
    if len(families - {"text"}) > 1:
        return None
    if holds(stored, column):
        return stored
    if len(families) == 1 and holds_stored(column.type):
        return column.type
    return _TEXT if all(holds(_TEXT, pa.nulls(0, t)) for t in (stored, column.type)) else None


def common_type(
    name: str,
    stored: pa.DataType,
    column: pa.ChunkedArray,
    holds_stored: Callable[[pa.DataType], bool],
) -> pa.DataType:
    """One that holds both without loss. As a last resort that is text, with a warning.

    ``holds_stored`` says whether a type holds all the stored cells.
    """
    if (found := _common(stored, column, holds_stored)) is None:
        raise ValueError(
            f"Column {name!r} holds {column.type}, but the index has {stored} there. Convert it, "
            "or give it another name."
        )
    is_plain = column.null_count == len(column) or is_list(stored)  # a lone value is one item
    filled = [stored] if is_plain else [stored, column.type]
    before = {family(dtype) for dtype in filled} - {"null"}
    if family(found) in ("text", "list") and before - {family(found)}:
        kept = "text" if family(found) == "text" else "lists"
        message = f"Column {name!r} now has cells of several types, so all are kept as {kept}."
        warnings.warn(message, stacklevel=2)
    return found
