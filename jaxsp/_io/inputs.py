"""Users' pairs, labels and weights, checked and put in one form."""

import collections
import contextlib
import functools
import itertools
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxsp.text.symbols import Symbols, normalize_all

MAX_LENGTH = 5000
_SINGLE_PRECISION = ("float32", "float", "float[pyarrow]")  # pandas' and Arrow's names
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

    def normalize(self, texts: Collection[Any]) -> list[Any]:
        if not self.tokens:
            return normalize_all(texts, self.lowercase)
        return [
            tuple(normalize_all(text.split() if isinstance(text, str) else text, self.lowercase))
            for text in texts
        ]

    def text_of(self, value: Any) -> Symbols | None:
        if not (self.tokens and isinstance(value, list | tuple | np.ndarray)):
            return as_text(value)
        tokens: Any = tuple(map(as_text, value))
        return None if None in tokens else tokens


class Pairs(NamedTuple):
    """Normalised strings, and pairs of their ids. String 0 is empty: a missing value."""

    strings: list[Symbols]
    ids: Int[np.ndarray, "pairs 2"]

    @property
    def present(self) -> np.ndarray:
        return (self.ids[:, 0] > 0) & (self.ids[:, 1] > 0)


def require_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, numbers.Integral) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, but is {value!r}.")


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
    """Lists, arrays and data frames as an object array that keeps each cell's type."""
    if isinstance(table, Mapping | Set):
        raise ValueError(f"Give a list, an array or a data frame, not a {type(table).__name__}.")
    if hasattr(table, "columns") and hasattr(table, "__array__"):
        # Convert each column alone. Converted together, integers next to floats would be rounded.
        by_position = hasattr(table, "iloc")
        names = getattr(table, "column_names", table.columns)
        columns = [table.iloc[:, k] if by_position else table[name] for k, name in enumerate(names)]
        return np.stack([string_cells(column) for column in columns], axis=1)
    return np.asarray(_as_list(table), dtype=object)


def _as_list(column: Any) -> Any:
    if hasattr(column, "to_pylist") or hasattr(column, "to_list"):
        cells = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
        cell_type = str(column.dtype if hasattr(column, "dtype") else getattr(column, "type", ""))
        if cell_type.lower() not in _SINGLE_PRECISION:
            return cells
        # Convert through text, or the float32 19.99 would become 19.989999771118164.
        return [float(str(np.float32(c))) if isinstance(c, float) else c for c in cells]
    return list(column) if hasattr(column, "__next__") else column


def string_cells(column: Any) -> np.ndarray:
    """One column as an object array, whose cells may be lists of tokens."""
    if isinstance(column, str | bytes | Mapping | Set) or hasattr(column, "columns"):
        raise ValueError(f"Give a list or a column of strings, not a {type(column).__name__}.")
    return np.fromiter(_as_list(column), object)


def _numbered(texts: Iterable[Any], count: int) -> tuple[list[Any], Int[np.ndarray, " texts"]]:
    """The distinct texts in order of appearance, starting with "", and each text's index."""
    id_of = collections.defaultdict(itertools.count(1).__next__, {"": 0})
    ids = np.fromiter(map(id_of.__getitem__, texts), np.int32, count)
    return list(id_of), ids


def _read_texts(
    values: Callable[[], Iterable[Any]], shape: tuple[int, ...], reading: Reading, ordered: bool
) -> tuple[list[Symbols], np.ndarray]:
    """``values()`` iterates over the cells, row by row."""

    def refuse(faulty: np.ndarray, problem: Callable[[int], str]) -> None:
        """``faulty`` marks distinct texts. The message is about the first cell that has one."""
        if faulty.any():
            index = int(np.argmax(faulty[ids]))
            raise RowError(int(np.unravel_index(index, shape)[0]), problem(index))

    def not_text(index: int) -> str:
        found = type(list(values())[index]).__name__
        hint = " For lists of tokens, set tokens=True." if found in ("list", "tuple") else ""
        return f"expected text or a number, but found {found}.{hint}"

    def too_long(index: int) -> str:
        tokens, characters = lengths[ids[index]], len(texts[ids[index]])
        size = f"{tokens:,} tokens" if reading.tokens else f"{characters:,} characters"
        return f"a string has {size}, and the limit is {reading.limit:,}."

    texts: list[Any] = [None]
    with contextlib.suppress(TypeError):  # an unhashable cell takes the slower path below
        texts, ids = _numbered(values(), math.prod(shape))
    if set(map(type, texts)) != {str}:
        texts, ids = _numbered(map(reading.text_of, values()), math.prod(shape))
        refuse(np.array([text is None for text in texts]), not_text)
    strings = reading.normalize(texts)
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    if lengths.max() > reading.limit:
        # Folding case can lengthen a string, so refuse only one that was too long before it.
        refuse(np.minimum(lengths, list(map(len, texts))) > reading.limit, too_long)
    if ordered:
        normal, strings = strings, sorted(sorted(set(strings)), key=len)
        rank = dict(zip(strings, itertools.count()))
        renumbered = np.fromiter(map(rank.__getitem__, normal), np.int32, len(normal))
    else:
        renumbered = np.arange(len(strings), dtype=np.int32) * (lengths > 0)
    return strings, renumbered.take(ids).reshape(shape)


def read_strings(cells: np.ndarray, reading: Reading) -> tuple[list[Symbols], np.ndarray]:
    """Some cells' distinct normalised strings, by length and then text, and each cell's id."""
    return _read_texts(cells.ravel().tolist, cells.shape, reading, ordered=True)


def read_columns(reading: Reading, **columns: np.ndarray) -> tuple[Any, ...]:
    """`read_strings` for columns of any lengths: the shared strings, then each one's ids."""
    starts = np.cumsum([0, *map(len, columns.values())])
    try:
        strings, ids = read_strings(np.concatenate(list(columns.values())), reading)
    except RowError as error:
        k = int(np.searchsorted(starts, error.row, side="right")) - 1
        row, name = error.row - int(starts[k]), list(columns)[k]
        raise RowError(row, f"in {name}, {error.problem}") from None
    return strings, *np.split(ids, starts[1:-1])


def _is_list_of_pairs(pairs: Any) -> bool:
    plain = type(pairs) is list and set(map(type, pairs)) <= {tuple, list}
    return plain and set(map(len, pairs)) == {2}


def pair_cells(pairs: Any) -> np.ndarray:
    if _is_list_of_pairs(pairs):  # avoids NumPy's slow search for the shape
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


def read_pairs(pairs: Any, reading: Reading, ordered: bool = True) -> Pairs:
    """If ``ordered``, sorts the strings as `read_strings` does. Scoring does not need that."""
    if _is_list_of_pairs(pairs):
        values = functools.partial(itertools.chain.from_iterable, pairs)
        return Pairs(*_read_texts(values, (len(pairs), 2), reading, ordered))
    cells = pair_cells(pairs)
    return Pairs(*_read_texts(cells.ravel().tolist, cells.shape, reading, ordered))


def read_labels(labels: Any, count: int) -> tuple[Int[np.ndarray, " pairs"], np.ndarray]:
    """The labels as 0 and 1, and the two classes: as the user spelt them, if always alike."""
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
