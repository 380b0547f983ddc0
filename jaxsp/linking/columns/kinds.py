"""Numbers and dates, brought from their many spellings to one."""

import datetime
import decimal
import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import dateutil.parser

Kind = Literal["text", "number", "date"]
# How to read 01/02/2020 and 1,234. None, where nothing shows which, reads them as in the US.
Convention = Literal["day first", "month first", "decimal comma", "decimal point"] | None

SAMPLE = 2000  # of a column's distinct values, from which its format is judged
_SHARE = 0.8  # of values that must be numbers, or dates, for the column to be
_UNIT = r"(?:[$€£¥₹%]|usd|eur|gbp|chf|jpy|cad|aud|inr)?"
_NUMBER = re.compile(rf"([+-]?){_UNIT} ?([+-]?)(\d[\d.,' ]{{0,30}}?|\.\d{{1,30}}) ?{_UNIT}", re.A)
_GROUPED = re.compile(r"0|[1-9]\d*|[1-9]\d{0,2}([.,' ])(\d{2,3}\1)*\d{3}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR, _GAP = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d\d){1,2}", r"[ ,./-]{1,2}"
_DAY_AND_MONTH = re.compile(rf"(\d\d?)[./-](\d\d?)[./-]{_YEAR}\b")
_DATE = re.compile(
    rf"(?:{_DAY_AND_MONTH.pattern}|\d{{4}}[./-]\d\d?[./-]\d\d?|(?:19|20)\d{{6}}"
    rf"|{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}|{_MONTH}{_GAP}{_DAY}{_GAP}{_YEAR})"
    r"(?:[ t]\d\d?:\d\d[\d:.+ apmz-]{0,20})?"
)


class ColumnFormat(NamedTuple):
    kind: Kind
    conventions: tuple[Convention, Convention] = (None, None)  # of the left table and the right


class _FixedCentury(dateutil.parser.parserinfo):
    """dateutil's own choice moves with today's date, which would change a model's results."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year > 99 else year + (2000 if year < 40 else 1900)


_DATES = dateutil.parser.parser(_FixedCentury())


def _number(text: str, decimal_comma: bool) -> tuple[str, float] | None:
    if not (found := _NUMBER.fullmatch(text)):
        return None
    sign, digits = "-" * ("-" in found[1] + found[2]), found[3]
    cut = max(digits.rfind("."), digits.rfind(","))
    # "1,234" can be read both ways, and then the column's convention decides.
    could_group = _GROUPED.fullmatch(digits)
    is_decimal = cut >= 0 and digits.count(digits[cut]) == 1
    is_decimal = is_decimal and (not could_group or digits[cut] == ".,"[decimal_comma])
    whole, fraction = (digits[:cut] or "0", digits[cut + 1 :]) if is_decimal else (digits, "0")
    if not (_GROUPED.fullmatch(whole) and fraction.isdigit()):
        return None
    value = decimal.Decimal(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}")
    return f"{value:f}".rstrip("0").rstrip("."), float(value)


def _date(text: str, day_first: bool) -> tuple[str, float] | None:
    if not _DATE.fullmatch(text):
        return None
    try:
        day_first = day_first and bool(_DAY_AND_MONTH.match(text))
        moment = _DATES.parse(text, dayfirst=day_first, ignoretz=True)
    except (ValueError, OverflowError):
        return None
    years = (moment - datetime.datetime.min) / datetime.timedelta(days=365)
    return moment.isoformat(" ").removesuffix(" 00:00:00"), years


def standard(text: str, kind: Kind, convention: Convention = None) -> tuple[str, float]:
    """A normalised value's one spelling and its size. What cannot be read stays, with size NaN.

    >>> standard("€1.200,50", "number", "decimal comma"), standard("02134", "number")
    (('1200.5', 1200.5), ('02134', nan))
    """
    if kind == "date":
        return _date(text, convention == "day first") or (text, math.nan)
    return _number(text, convention == "decimal comma") or (text, math.nan)


def _kind_of_column(samples: Sequence[Sequence[str]]) -> Kind:
    """From the normalised, distinct values of the column in each table."""
    filled = [sample for sample in samples if sample]
    kinds: tuple[Kind, ...] = ("date", "number")
    for kind in kinds if filled else ():
        read = ([not math.isnan(standard(text, kind)[1]) for text in s] for s in filled)
        if all(sum(found) >= _SHARE * len(found) for found in read):
            return kind
    return "text"


def _votes(sample: Sequence[str], kind: Kind) -> int:
    """Positive if the unambiguous values have the day first, or a decimal comma."""
    if kind == "date":
        found = filter(None, map(_DAY_AND_MONTH.match, sample))
        return sum((int(parts[1]) > 12) - (int(parts[2]) > 12) for parts in found)
    marks = (re.search(r"([.,])(\d\d?|\d{4,})\D*$", text) for text in sample)
    return sum(1 if mark[1] == "," else -1 for mark in marks if mark)


def _convention(votes: int, kind: Kind) -> Convention:
    if kind == "text" or not votes:
        return None
    if kind == "date":
        return "day first" if votes > 0 else "month first"
    return "decimal comma" if votes > 0 else "decimal point"


def column_format(
    samples: Sequence[Sequence[str]], sides: Sequence[int], known: ColumnFormat | None = None
) -> tuple[ColumnFormat, list[Convention]]:
    """A column's format, and the convention to read each of these tables by.

    A table follows its own unambiguous values; failing those, the known format; failing that, the
    other tables. ``sides`` says whether each is a left table (0) or a right one.
    """
    kind = known.kind if known else _kind_of_column(samples)
    votes = [_votes(sample, kind) for sample in samples]

    def of_side(side: int) -> Convention:
        own = sum(vote for vote, its in zip(votes, sides, strict=True) if its == side)
        return (known and known.conventions[side]) or _convention(own or sum(votes), kind)

    found = ColumnFormat(kind, (of_side(0), of_side(1)))
    own = (_convention(vote, kind) for vote in votes)
    return found, [its or found.conventions[side] for its, side in zip(own, sides, strict=True)]
