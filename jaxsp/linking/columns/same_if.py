"""The rules of ``same_if``. Rows that agree on all of a rule's columns have the same key."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxsp.linking.columns import missing
from jaxsp.linking.columns.column import Column, hashed_with
from jaxsp.linking.columns.names import MOST_RULES
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.ragged import Ragged
from jaxsp.linking.tables.headers import listed

_FILLERS = re.compile(
    r"""[0x]*|(.)\1{4,}  # one character, repeated
    |0?12345(6(7(8(90?)?)?)?)?|9876543210?
    |18991230|19000101|19700101|99991231|00010101  # what systems store for no date
    """,
    re.VERBOSE,
)
_EXCUSES = (
    *("pending", "applied for", "on file", "exempt", "refused", "declined", "withheld"),
    *("redacted", "not given", "not stated", "not required", "dummy"),
)
_HAVE_DIGITS = ("code", "number", "date", "phone", "coordinates")
_NO_ADDRESS = re.compile(r"(no|no[-_.]?(e?mail|reply)|none|n\.?a|null|unknown|test|x+)@.*")


class Rules(NamedTuple):
    """The rules' names, and the keys that too many records have for them to count."""

    names: Sequence[str] = ()
    overshared: Int[np.ndarray, " keys"] = np.zeros(0, np.int64)

    def fired(self, keys: Ragged, pairs: Pairs) -> Bool[np.ndarray, "pairs rules"]:
        found = np.zeros((len(pairs), len(self.names)), bool)
        if self.names:
            pair, left, right = keys.take(pairs[:, 0]).crossed(keys.take(pairs[:, 1]))
            fires = (left == right) & ~np.isin(left, self.overshared)
            found[pair[fires], left[fires] % MOST_RULES] = True
        return found


NO_RULES = Rules()


def is_filler(text: str) -> bool:
    """Whether a value looks as if it was typed only to fill a field.

    >>> list(map(is_filler, ["999-99-9999", "1900-01-01", "none@example.org", "078-05-1120", "m"]))
    [True, True, True, False, False]
    """
    return bool(_FILLERS.fullmatch(re.sub(r"[\W_]", "", text)) or _NO_ADDRESS.fullmatch(text))


def without_placeholders(column: Column, values: Ragged, name: str, fillers: bool) -> Ragged:
    """Markers such as "unknown" are placeholders. So, with ``fillers``, are words among numbers."""
    markers = [*missing.ALWAYS, *missing.IF_REPEATED, *_EXCUSES]
    format = missing.with_markers(column.format, markers)
    are_placeholders = missing.are_missing(column.strings, format)
    if fillers:
        are_placeholders |= np.fromiter(map(is_filler, column.strings), bool)
        if column.kind in _HAVE_DIGITS:
            are_placeholders |= [not any(map(str.isdigit, text)) for text in column.strings]
    unusable = are_placeholders[values.items]
    if unusable.any():
        found = listed(column.strings[at] for at in np.unique(values.items[unusable]))
        message = f"In column {name!r}, these look like placeholders, and join no rows: {found}."
        warnings.warn(message, stacklevel=2)
    return Ragged.of(values.owners, values.items * ~unusable, len(values))


def keys_of(rules: Sequence[Sequence[tuple[Column, Ragged]]], rows: int) -> Ragged:
    """A row has a key for each way to choose one of its values in each of a rule's columns."""
    if not rules:
        return Ragged.empty(rows)
    owners, items = [], []
    for number, columns in enumerate(rules):
        keys = Ragged.of_each(np.ones(rows, np.int64))
        for column, values in columns:
            row, hashes, ids = keys.crossed(values)
            keys = Ragged.of(row, hashed_with(hashes, column, ids), rows)
        owners.append(keys.owners)
        items.append(keys.items - keys.items % MOST_RULES + number)
    return Ragged.of(np.concatenate(owners), np.concatenate(items), rows)


def warn_of_overshared(rules: Rules, limit: int) -> None:
    numbers, counts = np.unique(rules.overshared % MOST_RULES, return_counts=True)
    for number, count in zip(numbers.tolist(), counts.tolist(), strict=True):
        warnings.warn(
            f"{count:,} values of {rules.names[number]!r} are each in more than {limit:,} "
            "different rows, so they count as placeholders, and join no rows. If they are real, "
            "raise same_if_limit.",
            stacklevel=2,
        )
