"""Values that mean missing."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Int

from jaxsp.linking.columns.kinds import ColumnFormat, in_format
from jaxsp.linking.tables.headers import listed
from jaxsp.text.symbols import normalize_all

ALWAYS = (
    *("n/a", "n.a.", "n.a", "#n/a", "\\n", "<na>", "(blank)", "(null)"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
    *("-", "--", "---", "?", "??"),
    *("not available", "not applicable", "not known", "not provided", "not specified", "no data"),
)
# Each of these may be a name or a title. Then it is seldom in more than one row of each table.
IF_REPEATED = ("unknown", "none", "null", "nil", "nan", "na", "missing", "tbd", "tbc", "undefined")
_REPEATED = 3  # rows


def with_markers(format: ColumnFormat, markers: Iterable[str]) -> ColumnFormat:
    spelt = (in_format(text, format)[0] for text in normalize_all(markers))
    return format._replace(missing=tuple(dict.fromkeys([*format.missing, *filter(None, spelt)])))


def common_markers(strings: Sequence[str], ids: Int[np.ndarray, " rows"]) -> list[str]:
    """The markers that count as missing by default in a column with these values."""
    repeated = {strings[k] for k in np.flatnonzero(np.bincount(ids) >= _REPEATED).tolist()}
    return [*ALWAYS, *(marker for marker in IF_REPEATED if marker in repeated)]


def are_missing(strings: Sequence[str], format: ColumnFormat) -> np.ndarray:
    return np.fromiter(map(set(format.missing).__contains__, strings), bool, len(strings))


def report_missing(name: str, values: Sequence[str], rows: int) -> None:
    if rows:
        message = f"In column {name!r}, {rows:,} rows count as missing: they hold {listed(values)}."
        warnings.warn(message, stacklevel=2)
