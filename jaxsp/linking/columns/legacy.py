"""Reads values as the models from before format 4 do, since their indexes hold those spellings.

Only "Mar 25,1987" differs, to which they gave the year in which they ran.
"""

import re

from jaxsp.linking.columns import dates, numbers

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR, _GAP = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d\d){1,2}", r"[ ,./-]{1,2}"
_DATE = re.compile(
    rf"(?:\d\d?[./-]\d\d?[./-]{_YEAR}\b|\d{{4}}[./-]\d\d?[./-]\d\d?|(?:19|20)\d{{6}}"
    rf"|{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}|{_MONTH}{_GAP}{_DAY}{_GAP}{_YEAR})"
    r"(?:[ t]\d\d?:\d\d[\d:.+ apmz-]{0,20})?"
)
_UNIT = r"(?:[$€£¥₹%]|usd|eur|gbp|chf|jpy|cad|aud|inr)?"
_NUMBER = re.compile(rf"[+-]?{_UNIT} ?[+-]?[\d.][\d.,' ]{{0,40}}(e[+-]?\d+|{_UNIT})", re.A)


def read_date(text: str, day_first: bool) -> tuple[str, float] | None:
    is_read = _DATE.fullmatch(text) or dates.DAY_NUMBER.fullmatch(text)
    return dates.read_date(text, day_first) if is_read else None


def read_number(text: str, decimal_comma: bool) -> tuple[str, float] | None:
    is_read = _NUMBER.fullmatch(text)
    return numbers.read_number(text, decimal_comma) if is_read else None


def read_phone(text: str) -> str:
    import phonenumbers  # here, since few tables need it

    try:
        return str(phonenumbers.parse(re.sub("^00", "+", text), "US").national_number)
    except phonenumbers.NumberParseException:
        return text
