"""The kinds of column: how each is read, and how one is guessed."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from jaxsp.linking.columns import dates, identifiers, legacy, numbers, phones
from jaxsp.linking.columns.amounts import with_standard_amounts
from jaxsp.linking.columns.rounded import is_rounded

Kind = Literal["text", "name", "number", "date", "code", "phone", "email", "coordinates"]
# How to read 01/02/2020 and 1,234. None, where nothing shows which, reads them as in the US.
Convention = (
    Literal["day first", "month first", "either order", "decimal comma", "decimal point"] | None
)

WORDS: tuple[Kind, ...] = ("text", "name")  # in which a small difference is no conflict
MEASURED: tuple[Kind, ...] = ("number", "date", "coordinates")  # whose values have sizes
SAMPLE = 2000  # of a column's distinct values, from which its format is judged
_SHARE = 0.8  # of values that must be of a kind for the column to be
_BARCODE = re.compile(r"\d{8,}")
# Digits grouped as in 415-555-0117 or 07700 900123, but not as in 1 234 567 or 2019-283711.
_IN_GROUPS = re.compile(r"\d\D+\d+\D+\d{4}|^0\d+ \d")
_RESPELT: dict[Kind, Callable[[str], str]] = {
    "name": identifiers.read_name,
    "code": identifiers.read_code,
    "email": identifiers.read_email,
}


class ColumnFormat(NamedTuple):
    """
    Attributes:
        legacy: Whether it is read as before format 4: amounts keep their units, fewer
            dates and numbers are read (`legacy.py`), and initials are no search terms.
        rank: Its place in the order that records are sorted and searched by, which does not depend
            on the order that the columns were named in.
        separator: What stands between the alternatives in a cell of text, if anything does.
        stated: Whether the user gave the conventions, so that no table's values overrule them.
        last_year: The latest that a year of two digits stands for; None until it is found.
        region: Where national phone numbers are dialled; "" if unknown, and None until sought.
    """

    kind: Kind
    conventions: tuple[Convention, Convention] = (None, None)  # of the left table and the right
    missing: tuple[str, ...] = ()  # values that mean missing, in their standard spelling
    legacy: bool = False
    rank: int = 0
    separator: str = ""
    stated: bool = False
    last_year: int | None = None
    region: str | None = None


def in_format(
    text: str, format: ColumnFormat, convention: Convention = None
) -> tuple[str, complex]:
    """A normalised value's standard spelling and size. Unreadable text stays, with size NaN.

    >>> number = ColumnFormat("number")
    >>> in_format("€1.200,50", number, "decimal comma"), in_format("02134", number)
    (('1200.5', 1200.5), ('02134', nan))
    """
    day_first, decimal_comma = convention == "day first", convention == "decimal comma"
    if not format.legacy and format.kind not in WORDS:
        text = numbers.with_plain_digits(text)
    found: tuple[str, complex] | None
    match format.kind, format.legacy:
        case "date", True:
            found = legacy.read_date(text, day_first)
        case "date", False:
            found = dates.read_by_parts(text, day_first)
            found = found or dates.read_date(text, day_first, format.last_year or dates.LAST_YEAR)
        case "number", True:
            found = legacy.read_number(text, decimal_comma)
        case "number", False:
            found = numbers.read_number(text, decimal_comma)
        case "coordinates", _:
            found = numbers.read_coordinates(text)
        case "phone", True:
            found = legacy.read_phone(text), math.nan
        case "phone", False:
            found = phones.read_phone(text, format.region or ""), math.nan
        case "text", False:
            found = with_standard_amounts(text), math.nan
        case _:
            found = _RESPELT.get(format.kind, str)(text), math.nan
    return found or (text, math.nan)


def guess_kind(samples: Sequence[Sequence[str]]) -> Kind:
    """From the normalised, distinct values of the column in each table."""
    filled = [sample for sample in samples if sample]
    every = [text for sample in filled for text in sample]

    def mostly(holds: Callable[[str], Any]) -> bool:
        return all(sum(map(bool, map(holds, sample))) >= _SHARE * len(sample) for sample in filled)

    def some(pattern: str) -> bool:
        return any(map(re.compile(pattern).match, every))

    def is_a_date(text: str) -> bool:
        return dates.read_date(text, False) is not None

    if not filled:
        return "text"
    if mostly(is_a_date):
        written = sum(not dates.DAY_NUMBER.fullmatch(text) for text in every if is_a_date(text))
        if written >= (1 - _SHARE) * min(map(len, filled)):
            return "date"
    if mostly(lambda text: text.count(".") == 2 and numbers.read_coordinates(text)):
        return "coordinates"
    if any(map(is_rounded, every)) and mostly(
        lambda text: is_rounded(text) or _BARCODE.fullmatch(text)
    ):
        return "code"
    if mostly(phones.PHONE.fullmatch):
        if some(r"'?\+\d{1,3}[ (-]|\+\d{10}|\(\d+\) ?\d"):
            return "phone"
        if mostly(_IN_GROUPS.search) and phones.find_region(every):
            return "phone"
    # Quantities have no leading zeros or hyphens, and seldom all have the same many digits.
    widths = {len(text) if text.isdigit() else 0 for text in every}
    all_alike = len(widths) == 1 and min(widths) > 4 and len(every) > 20
    like_codes = all_alike or (some(r"0\d+$|\d+(-\d+)+$") and not some(r".*[.,]"))
    if mostly(lambda text: numbers.read_number(text, False)) and not like_codes:
        return "number"
    if mostly(identifiers.CODE.fullmatch):
        return "code"
    return "email" if mostly(identifiers.EMAIL.fullmatch) else "text"
