"""Dates, brought from their many spellings to one."""

import datetime
import math
import re
from collections.abc import Sequence

import dateutil.parser
import numpy as np
from jaxtyping import Int

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR, _GAP = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d\d){1,2}", r"[ ,./-]{1,2}"
_DAY_AND_MONTH = re.compile(rf"(\d\d?)[./-](\d\d?)[./-]{_YEAR}\b")
_DATE = re.compile(
    rf"(?:{_DAY_AND_MONTH.pattern}|\d{{4}}[./-]\d\d?[./-]\d\d?|(?:19|20)\d{{6}}"
    rf"|{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}|{_MONTH}{_GAP}{_DAY}{_GAP}{_YEAR})"
    r"(?:[ t]\d\d?:\d\d[\d:.+ apmz-]{0,20})?"
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[./-](\d\d?)[./-](\d\d?)|(\d\d)(\d\d))", re.A)
_YEAR_LAST = re.compile(r"(\d\d?)[./-](\d\d?)[./-](\d{4})", re.A)
# These cannot be year first, since no month is 19 or 20.
_COMPACT_YEAR_LAST = re.compile(r"([0-3]\d)([0-3]\d)((?:19|20)\d\d)", re.A)
_STANDARD = re.compile(r"(\d{4})-(\d\d)-(\d\d)", re.A)
DAY_NUMBER = re.compile(r"[1-7]\d{4}(\.\d+)?", re.A)  # a spreadsheet's, from 1927 on
_DAY_ZERO = datetime.datetime(1899, 12, 30)


class _FixedCentury(dateutil.parser.parserinfo):
    """dateutil's default moves with today's date, which would change a model's results."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year > 99 else year + (2000 if year < 40 else 1900)


_DATES = dateutil.parser.parser(_FixedCentury())


def _moment(text: str, day_first: bool) -> datetime.datetime | None:
    if DAY_NUMBER.fullmatch(text):
        return _DAY_ZERO + datetime.timedelta(seconds=round(86_400 * float(text)))
    if not _DATE.fullmatch(text):
        return None
    try:
        day_first = day_first and bool(_DAY_AND_MONTH.match(text))
        return _DATES.parse(text, dayfirst=day_first, ignoretz=True)
    except (ValueError, OverflowError):
        return None


def _spelling_and_years(moment: datetime.datetime) -> tuple[str, float]:
    years = (moment - datetime.datetime.min) / datetime.timedelta(days=365)
    return moment.isoformat(" ").removesuffix(" 00:00:00"), years


def read_date(text: str, day_first: bool) -> tuple[str, float] | None:
    """Its size is in years."""
    moment = _moment(text, day_first)
    return _spelling_and_years(moment) if moment else None


def read_by_parts(text: str, day_first: bool) -> tuple[str, float] | None:
    """Reads a date of three numbers. An impossible one has no size, but is spelt like the rest.

    So a slip in a digit is still one slip from the date that was meant.

    >>> read_by_parts("19840342", True), read_by_parts("42/3/1984", True)
    (('1984-03-42', nan), ('1984-03-42', nan))
    """
    if found := _COMPACT_YEAR_LAST.fullmatch(text):
        text = "/".join(found.groups())
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = map(int, filter(None, found.groups()))
    elif found := _YEAR_LAST.fullmatch(text):
        if readable := read_date(text, day_first):
            return readable
        first, second, year = map(int, found.groups())
        month, day = (second, first) if day_first else (first, second)
    else:
        return None
    try:
        return _spelling_and_years(datetime.datetime(year, month, day))
    except ValueError:
        return f"{year:04}-{month:02}-{day:02}", math.nan


def parts_of(dates: Sequence[str]) -> Int[np.ndarray, "dates 3"]:
    """The year, month and day of each standard spelling. Other text has -1."""
    found = map(_STANDARD.match, dates)
    return np.array([parts.groups() if parts else (-1,) * 3 for parts in found], np.int16)


def votes_for_day_first(sample: Sequence[str]) -> int:
    """Those of the unambiguous values, less their votes for the month."""
    matches = (_DAY_AND_MONTH.match(text) or _COMPACT_YEAR_LAST.fullmatch(text) for text in sample)
    found = filter(None, matches)
    return sum((int(parts[1]) > 12) - (int(parts[2]) > 12) for parts in found)
