"""Users' pairs, labels and weights, checked and put in one form."""

import itertools
import math
import numbers
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxsp.text.symbols import Symbols, normalize

MAX_LENGTH = 5000
_LABELS = {"1": 1, "0": 0, "1.0": 1, "0.0": 0, "true": 1, "false": 0, "yes": 1, "no": 0}


class RowError(ValueError):
    """A fault in one row of the input, counted from zero."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"Row {self.row} (counting from 0): {self.problem}"


class Reading(NamedTuple):
    """How cells become strings of symbols."""

    lowercase: bool = True
    tokens: bool = False
    limit: int = MAX_LENGTH

    def normalize(self, text: Symbols) -> Symbols:
        if isinstance(text, tuple):
            return tuple(normalize(token, self.lowercase) for token in text)
        normal = normalize(text, self.lowercase)
        return tuple(normal.split()) if self.tokens else normal

    def text_of(self, value: Any) -> Symbols | None:
        if not (self.tokens and isinstance(value, list | tuple | np.ndarray)):
            return as_text(value)
        tokens: Any = tuple(map(as_text, value))
        return None if None in tokens else tokens


class Pairs(NamedTuple):
    """Distinct normalised strings, by length and then text. String 0 is empty: a missing value."""

    strings: list[Symbols]
    ids: Int[np.ndarray, "pairs 2"]

    @property
    def present(self) -> np.ndarray:
        return (self.ids[:, 0] > 0) & (self.ids[:, 1] > 0)


def as_text(value: Any) -> str | None:
    """A cell's text; "" if it is missing, and None if it cannot be text."""
    if isinstance(value, str):
        return value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float | np.floating):
        # A column of whole numbers turns into floats as soon as one is missing.
        whole = value.is_integer() and abs(float(value)) < 2**53
        return "" if math.isnan(value) else str(int(value) if whole else value)
    return str(value) if isinstance(value, numbers.Number | np.bool_) else None


def as_cells(table: Any) -> np.ndarray:
    """Lists, arrays and data frames as an object array that keeps each cell's own type."""
    if isinstance(table, Mapping | Set):
        raise ValueError(f"Give a list, an array or a data frame, not a {type(table).__name__}.")
    if hasattr(table, "columns") and hasattr(table, "__array__"):
        # Column by column, or a column of integers next to floats would be rounded.
        by_position = hasattr(table, "iloc")
        names = getattr(table, "column_names", table.columns)
        columns = [table.iloc[:, k] if by_position else table[name] for k, name in enumerate(names)]
        return np.stack([string_cells(column) for column in columns], axis=1)
    return np.asarray(_as_list(table), dtype=object)


def _as_list(column: Any) -> Any:
    if hasattr(column, "to_pylist") or hasattr(column, "to_list"):
        return column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    return list(column) if hasattr(column, "__next__") else column


def string_cells(column: Any) -> np.ndarray:
    """One column as an object array, whose cells may be lists of tokens."""
    if isinstance(column, str | bytes | Mapping | Set) or hasattr(column, "columns"):
        raise ValueError(f"Give a list or a column of strings, not a {type(column).__name__}.")
    return np.fromiter(_as_list(column), object)


def read_strings(cells: np.ndarray, reading: Reading) -> tuple[list[Symbols], np.ndarray]:
    """The distinct normalised strings of some cells, and each cell's index among them."""
    values = cells.ravel().tolist()

    def row_of(index: int) -> int:
        return int(np.unravel_index(index, cells.shape)[0])

    texts: list[Any] = (
        values if set(map(type, values)) <= {str} else list(map(reading.text_of, values))
    )
    distinct = dict.fromkeys(texts)
    if None in distinct:
        index = texts.index(None)
        found = type(values[index]).__name__
        hint = " For lists of tokens, set tokens=True." if found in ("list", "tuple") else ""
        raise RowError(row_of(index), f"expected text or a number, but found {found}.{hint}")
    normal = list(map(reading.normalize, distinct))
    for text, result in zip(distinct, normal, strict=True):
        # Folding case can lengthen a string, which is not the user's doing.
        if len(result) > reading.limit and len(text) > reading.limit:
            size = f"{len(result):,} tokens" if reading.tokens else f"{len(text):,} characters"
            problem = f"a string has {size}, and the limit is {reading.limit:,}."
            raise RowError(row_of(texts.index(text)), problem)
    strings = sorted(sorted({reading.normalize(""), *normal}), key=len)
    rank = {text: index for index, text in enumerate(strings)}
    index_of = dict(zip(distinct, map(rank.__getitem__, normal), strict=True))
    ids = np.fromiter(map(index_of.__getitem__, texts), np.int32, len(texts))
    return strings, ids.reshape(cells.shape)


def read_columns(reading: Reading, **columns: np.ndarray) -> tuple[Any, ...]:
    """`read_strings` for columns of any lengths: the shared strings, then each one's ids."""
    starts = np.cumsum([0, *map(len, columns.values())])
    try:
        strings, ids = read_strings(np.concatenate(list(columns.values())), reading)
    except RowError as error:
        k = int(np.searchsorted(starts, error.row, side="right")) - 1
        raise RowError(
            error.row - int(starts[k]), f"in {list(columns)[k]}, {error.problem}"
        ) from None
    return strings, *np.split(ids, starts[1:-1])


def pair_cells(pairs: Any) -> np.ndarray:
    rows_are_plain = type(pairs) is list and set(map(type, pairs)) <= {tuple, list}
    if rows_are_plain and set(map(len, pairs)) == {2}:  # spares NumPy's slow search for the shape
        flat = np.fromiter(itertools.chain.from_iterable(pairs), object, 2 * len(pairs))
        return flat.reshape(-1, 2)
    cells = as_cells(pairs)
    if cells.shape == (0,):
        return cells.reshape(0, 2)
    if cells.ndim == 2 and cells.shape[1] == 2:
        return cells
    if cells.ndim == 1 and isinstance(cells[0], list | tuple):
        row = next(k for k, p in enumerate(cells) if not isinstance(p, list | tuple) or len(p) != 2)
        raise RowError(row, "expected a pair of two strings.")
    raise ValueError(
        "Expected rows of two strings, such as [('ann', 'anne')] or a two-column data frame, "
        f"but got shape {cells.shape}."
    )


def read_pairs(pairs: Any, reading: Reading) -> Pairs:
    return Pairs(*read_strings(pair_cells(pairs), reading))


def read_labels(labels: Any, count: int) -> tuple[Int[np.ndarray, " pairs"], np.ndarray]:
    """The labels as 0 and 1, and the two classes in the user's spelling, if there is just one."""
    cells = as_cells(labels)
    cells = cells[:, 0] if cells.shape[1:] == (1,) else cells
    if cells.shape != (count,):
        raise ValueError(f"Expected one label for each of {count} pairs, not shape {cells.shape}.")
    parsed, spellings = np.empty(count, np.int32), ({}, {})  # type: ignore[var-annotated]
    for row, cell in enumerate(cells.tolist()):
        text = as_text(cell)
        if text is not None and not text.strip():
            raise RowError(row, "the label is blank. Use 1/0, true/false or yes/no.")
        if text is None or text.strip().lower() not in _LABELS:
            raise RowError(row, f"the label {cell!r} is not one of 1/0, true/false or yes/no.")
        parsed[row] = _LABELS[text.strip().lower()]
        spellings[parsed[row]][cell] = None
    classes = [cell for spelling in spellings for cell in spelling]
    uniform = list(map(len, spellings)) == [1, 1] and type(classes[0]) is type(classes[1])
    return parsed, np.array(classes if uniform else [0, 1])


def read_weights(weights: Any, count: int) -> Float[np.ndarray, " pairs"]:
    array = np.ones(count) if weights is None else np.asarray(weights, np.float64)
    if array.shape != (count,):
        raise ValueError(f"Expected one weight for each of {count} pairs, not shape {array.shape}.")
    if len(bad := np.flatnonzero(~(np.isfinite(array) & (array >= 0)))):
        raise RowError(int(bad[0]), f"the weight {array[bad[0]]} is negative or not finite.")
    return array
