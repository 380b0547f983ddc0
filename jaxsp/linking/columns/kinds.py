"""The kinds of column: how each is read, and how one is guessed."""

import cmath
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from jaxsp.linking.columns import dates, identifiers, numbers
from jaxsp.linking.columns.amounts import with_standard_amounts

Kind = Literal["text", "name", "number", "date", "code", "phone", "email", "coordinates"]
# How to read 01/02/2020 and 1,234. None, where nothing shows which, reads them as in the US.
Convention = Literal["day first", "month first", "decimal comma", "decimal point"] | None

WORDS: tuple[Kind, ...] = ("text", "name")  # in which a small difference is no conflict
MEASURED: tuple[Kind, ...] = ("number", "date", "coordinates")  # whose values have sizes
SAMPLE = 2000  # of a column's distinct values, from which its format is judged
_SHARE = 0.8  # of values that must be of a kind for the column to be
_RESPELT: dict[Kind, Callable[[str], str]] = {
    "name": identifiers.read_name,
    "code": identifiers.read_code,
    "phone": identifiers.read_phone,
    "email": identifiers.read_email,
}


class ColumnFormat(NamedTuple):
    """
    Attributes:
        legacy: Whether it is read as before format 4: amounts keep their units, an impossible
            date is plain text, and initials are no search terms.
        rank: Its place in the order that records are sorted and searched by, which does not depend
            on the order that the columns were named in.
        separator: What stands between the alternatives in a cell of text, if anything does.
    """

    kind: Kind
    conventions: tuple[Convention, Convention] = (None, None)  # of the left table and the right
    missing: tuple[str, ...] = ()  # values that mean missing, in their standard spelling
    legacy: bool = False
    rank: int = 0
    separator: str = ""


def standard(text: str, kind: Kind, convention: Convention = None) -> tuple[str, complex]:
    """A normalised value's standard spelling and size. Unreadable text stays, with size NaN.

    >>> standard("€1.200,50", "number", "decimal comma"), standard("02134", "number")
    (('1200.5', 1200.5), ('02134', nan))
    """
    match kind:
        case "date":
            return dates.read_date(text, convention == "day first") or (text, math.nan)
        case "number":
            return numbers.read_number(text, convention == "decimal comma") or (text, math.nan)
        case "coordinates":
            return numbers.read_coordinates(text) or (text, math.nan)
    return _RESPELT.get(kind, str)(text), math.nan


def in_format(
    text: str, format: ColumnFormat, convention: Convention = None
) -> tuple[str, complex]:
    """`standard`, by a column's own rules."""
    if not format.legacy and format.kind == "text":
        return with_standard_amounts(text), math.nan
    is_date, day_first = format.kind == "date", convention == "day first"
    if not format.legacy and is_date and (found := dates.read_by_parts(text, day_first)):
        return found
    return standard(text, format.kind, convention)


def guess_kind(samples: Sequence[Sequence[str]]) -> Kind:
    """From the normalised, distinct values of the column in each table."""
    filled = [sample for sample in samples if sample]
    every = [text for sample in filled for text in sample]

    def mostly(holds: Callable[[str], Any]) -> bool:
        return all(sum(map(bool, map(holds, sample))) >= _SHARE * len(sample) for sample in filled)

    def some(pattern: str) -> bool:
        return any(map(re.compile(pattern).match, every))

    def is_a(kind: Kind) -> Callable[[str], bool]:
        return lambda text: not cmath.isnan(standard(text, kind)[1])

    if not filled:
        return "text"
    if mostly(is_a("date")):
        written = sum(not dates.DAY_NUMBER.fullmatch(text) for text in every if is_a("date")(text))
        if written >= (1 - _SHARE) * min(map(len, filled)):
            return "date"
    if mostly(lambda text: text.count(".") == 2 and numbers.read_coordinates(text)):
        return "coordinates"
    if mostly(identifiers.PHONE.fullmatch) and some(r"\+\d{1,3}[ (-]|\+\d{10}|\(\d+\)"):
        return "phone"
    # Quantities have no leading zeros or hyphens, and seldom all have the same many digits.
    widths = {len(text) if text.isdigit() else 0 for text in every}
    all_alike = len(widths) == 1 and min(widths) > 4 and len(every) > 20
    like_codes = all_alike or (some(r"0\d+$|\d+(-\d+)+$") and not some(r".*[.,]"))
    if mostly(is_a("number")) and not like_codes:
        return "number"
    if mostly(identifiers.CODE.fullmatch):
        return "code"
    return "email" if mostly(identifiers.EMAIL.fullmatch) else "text"


def _convention(votes: int, kind: Kind) -> Convention:
    if kind not in ("date", "number") or not votes:
        return None
    if kind == "date":
        return "day first" if votes > 0 else "month first"
    return "decimal comma" if votes > 0 else "decimal point"


def column_format(
    samples: Sequence[Sequence[str]], sides: Sequence[int], known: ColumnFormat | None = None
) -> tuple[ColumnFormat, list[Convention]]:
    """A column's format, and the convention to read each of these tables by.

    A table follows its unambiguous values; failing those, the known format; failing that, the
    other tables. ``sides`` says whether each is a left table (0) or a right one.
    """
    kind = known.kind if known else guess_kind(samples)
    count = dates.votes_for_day_first if kind == "date" else numbers.votes_for_decimal_comma
    votes = list(map(count, samples))

    def of_side(side: int) -> Convention:
        on_side = sum(vote for vote, at in zip(votes, sides, strict=True) if at == side)
        return (known and known.conventions[side]) or _convention(on_side or sum(votes), kind)

    found = (known or ColumnFormat(kind))._replace(conventions=(of_side(0), of_side(1)))
    by_table = zip(votes, sides, strict=True)
    return found, [_convention(vote, kind) or found.conventions[side] for vote, side in by_table]
