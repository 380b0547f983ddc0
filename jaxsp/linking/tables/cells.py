"""A table's cells as text."""

import datetime
import decimal
import uuid
from typing import Any

from jaxsp._io.inputs import as_text


def cell_text(value: Any) -> str | None:
    """Like `as_text`, and for the other types that a table's column can have."""
    match value:
        case decimal.Decimal():
            return "" if value.is_nan() else format(value, "f")
        case bytes():
            return value.decode("utf-8", "backslashreplace")
        case uuid.UUID():
            return str(value)
    text = as_text(value)
    if text is None and isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00").replace("T", " ")
    return text


def shown_text(value: Any) -> str:
    """For any cell, even a list."""
    text = cell_text(value)
    return str(value) if text is None else text
