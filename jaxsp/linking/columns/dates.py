"""Dates, brought from their many spellings to one."""

import contextlib
import datetime
import functools
import math
import re
from collections.abc import Sequence

import dateutil.parser
import numpy as np
from jaxtyping import Int

LAST_YEAR = 2039  # that two digits can stand for, where no other date shows the century
DAY_NUMBER = re.compile(r"[1-7]\d{4}(\.\d+)?", re.A)  # a spreadsheet's, from 1927 on
_DAY_ZERO = datetime.datetime(1899, 12, 30)

_DAY_AND_MONTH = re.compile(r"(?<![\d./:-])([0-3]?\d)[./-](\d\d?)[./-](?:\d\d){1,2}(?!\d)", re.A)
# dateutil would also take 123456 and 1.2.3 for dates, and is slow to refuse other text.
_SIGN_OF_A_DATE = re.compile(
    r"\d[./-]\d\d?[./-]\d\d|\d{4}[./-]\d\d?[./-]\d|^(19|20)\d{6}\b|^(19|20)\d{6}t"
    r"|(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
    re.A,
)
_TIME = re.compile(r"\d:\d|\dT\d|\d ?[AP]\.?M")
_LONGEST = 60  # characters
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ t]\d\d:|$)", re.A)
_COMMA_AFTER_A_DAY = re.compile(r"(?<![\d:])(\d\d?),")  # dateutil takes it for a decimal mark
_EAST_ASIAN = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[./-](\d\d?)[./-](\d\d?)|(\d\d)(\d\d))", re.A)
_YEAR_LAST = re.compile(r"(\d\d?)[./-](\d\d?)[./-](\d{4})", re.A)
_WITH_SPACES = re.compile(r"^(\d\d?) (\d\d?) ((?:19|20)\d\d)$", re.A)
# These cannot be year first, since no month is 19 or 20.
_COMPACT_YEAR_LAST = re.compile(r"^([0-3]\d)([0-3]\d)((?:19|20)\d\d)$", re.A)
_STANDARD = re.compile(r"(\d{4})-(\d\d)-(\d\d)", re.A)
_FILLERS = ("0001-01-01", "1899-12-30", "1900-01-01", "9999-12-31")
_HALF_TRUSTED = 10  # with this many four-digit years, their middle counts as much as LAST_YEAR
_AHEAD = 10  # years past the latest date
# dateutil fills in what is not written. A date is whole if it is the same after both of these.
_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 8)


@functools.cache
def _parser(last_year: int) -> dateutil.parser.parser:
    class FixedCentury(dateutil.parser.parserinfo):
        """dateutil's default moves with today's date, which would change a model's results."""

        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return year if century_specified or year > 99 else last_year - (last_year - year) % 100

    return dateutil.parser.parser(FixedCentury())


def _moment(text: str, day_first: bool, last_year: int) -> datetime.datetime | None:
    """As it is written, whatever its time zone."""
    if DAY_NUMBER.fullmatch(text):
        return _DAY_ZERO + datetime.timedelta(seconds=round(86_400 * float(text)))
    if _ISO.match(text):
        with contextlib.suppress(ValueError):  # far faster than dateutil
            return datetime.datetime.fromisoformat(text.upper()).replace(tzinfo=None)
    text = _WITH_SPACES.sub(r"\1/\2/\3", _EAST_ASIAN.sub(r"\1-\2-\3", text))
    if len(text) > _LONGEST or not _SIGN_OF_A_DATE.search(text):
        return None
    day_first = day_first and bool(_DAY_AND_MONTH.search(text))
    text = _COMMA_AFTER_A_DAY.sub(r"\1, ", text).upper()  # zones are known only in capitals
    parse = functools.partial(_parser(last_year).parse, text, dayfirst=day_first, ignoretz=True)
    try:
        one, other = (parse(default=default) for default in _DEFAULTS)
    except (ValueError, ArithmeticError):
        return None
    is_serial = one.time() != datetime.time() and not _TIME.search(text)  # as in 20240108-0012
    return one if one == other and not is_serial else None


def _spelling_and_years(moment: datetime.datetime) -> tuple[str, float]:
    years = (moment - datetime.datetime.min) / datetime.timedelta(days=365)
    return moment.isoformat(" ").removesuffix(" 00:00:00"), years


def read_date(text: str, day_first: bool, last_year: int = LAST_YEAR) -> tuple[str, float] | None:
    """Its size is in years."""
    moment = _moment(text, day_first, last_year)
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
        readings = [(month, day)]
    elif found := _YEAR_LAST.fullmatch(text):
        first, second, year = map(int, found.groups())
        month, day = (second, first) if day_first else (first, second)
        readings = [(month, day), (day, month)]
    else:
        return None
    for reading in readings:
        with contextlib.suppress(ValueError):
            return _spelling_and_years(datetime.datetime(year, *reading))
    return f"{year:04}-{month:02}-{day:02}", math.nan


def parts_of(dates: Sequence[str]) -> Int[np.ndarray, "dates 3"]:
    """The year, month and day of each standard spelling. Other text has -1."""
    found = map(_STANDARD.match, dates)
    return np.array([parts.groups() if parts else (-1,) * 3 for parts in found], np.int16)


def _day_and_month(text: str) -> re.Match[str] | None:
    """In either order."""
    return _DAY_AND_MONTH.search(text) or _COMPACT_YEAR_LAST.match(text) or _WITH_SPACES.match(text)


def votes_for_each_order(sample: Sequence[str]) -> tuple[int, int]:
    """How many values can only be day first, and how many only month first."""
    numbers = [(int(found[1]), int(found[2])) for found in map(_day_and_month, sample) if found]
    day_first = sum(second <= 12 < first <= 31 for first, second in numbers)
    return day_first, sum(first <= 12 < second <= 31 for first, second in numbers)


def in_both_orders(text: str) -> list[str]:
    """The text and, if it is ambiguous, the same with its day and month exchanged.

    >>> in_both_orders("3/4/1987"), in_both_orders("25/4/1987")
    (['3/4/1987', '4/3/1987'], ['25/4/1987'])
    """
    found = _day_and_month(text)
    if not found or int(found[1]) == int(found[2]) or max(int(found[1]), int(found[2])) > 12:
        return [text]
    between = text[found.end(1) : found.start(2)]
    return [text, text[: found.start(1)] + found[2] + between + found[1] + text[found.end(2) :]]


def in_either_order(date: str) -> str:
    """One spelling for a standard date and for that with its day and month exchanged."""
    found = _STANDARD.match(date)
    return "-".join([found[1], *sorted(found.groups()[1:])]) + date[10:] if found else date


def find_last_year(sample: Sequence[str]) -> int:
    """The end of a hundred years that hold most of the dates whose centuries are written.

    >>> find_last_year(["1931-05-06", "2 jan 2005", "01/02/39"])
    2028
    """
    whole = (text for text in sample if re.search(r"\d{4}", text))
    read = filter(None, (read_by_parts(text, False) or read_date(text, False) for text in whole))
    years = np.sort([int(date[:4]) for date, size in read if size > 0 and date not in _FILLERS])
    if not len(years):
        return LAST_YEAR
    ends = np.arange(max(years[0], 100), min(years[-1] + 100, datetime.MAXYEAR) + 1)
    held = np.searchsorted(years, ends, "right") - np.searchsorted(years, ends - 100, "right")
    best = ends[held == held.max()]
    # Centre the hundred years on the written ones, as far as their number justifies. Never end
    # them far past both LAST_YEAR and the latest date.
    weight, usual = len(years) / (len(years) + _HALF_TRUSTED), np.clip(LAST_YEAR, *best[[0, -1]])
    wanted = min(weight * best.mean() + (1 - weight) * usual, max(LAST_YEAR, best[0] + _AHEAD))
    return int(best[abs(best - wanted).argmin()])
