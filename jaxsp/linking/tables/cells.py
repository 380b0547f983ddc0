"""A table's cells as text."""

import datetime
import decimal
import uuid
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxsp._io.inputs import as_text

LISTS = (list, tuple, set, frozenset, np.ndarray)  # the types of a cell that has alternatives
MOST_ALTERNATIVES = 500  # in one cell. Comparing two cells compares every pair of theirs
_PANDAS_SCALARS = ("Interval", "Period")


class Cells(NamedTuple):
    """A column's texts, and the row of each. A row may have any number of them."""

    texts: list[str]
    owners: Int[np.ndarray, " texts"]
    rows: int

    @classmethod
    def one_each(cls, texts: list[str]) -> "Cells":
        return cls(texts, np.arange(len(texts)), len(texts))


def cell_text(value: Any) -> str | None:
    """Like `as_text`, and for the other types that a table's column can have."""
    match value:
        case decimal.Decimal():
            return "" if value.is_nan() else format(value, "f")
        case bytes():
            return value.decode("utf-8", "backslashreplace")
        case uuid.UUID() | datetime.timedelta():
            return str(value)
    text = as_text(value)
    if text is None and isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00").replace("T", " ")
    if text is None and type(value).__name__ in _PANDAS_SCALARS:
        return str(value)
    return text


def shown_text(value: Any) -> str:
    """For any cell, even a list."""
    if isinstance(value, LISTS):
        return "; ".join(map(shown_text, value))
    text = cell_text(value)
    return str(value) if text is None else text


def alternatives_in(cell: Any, separator: str) -> list[Any]:
    """The texts of a cell that may be a list. None stands for an item that cannot be text.

    >>> alternatives_in("Acme; ACME Ltd", ";"), alternatives_in([415, None], "")
    (['Acme', 'ACME Ltd'], ['415'])
    """
    texts = list(map(cell_text, cell if isinstance(cell, LISTS) else [cell]))
    if separator and None not in texts:
        texts = [part.strip() for text in texts for part in str(text).split(separator)]
    return [text for text in texts if text != ""]
