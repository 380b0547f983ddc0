"""Numbers and coordinates, brought from their many spellings to one."""

import decimal
import re
import unicodedata
from collections.abc import Sequence

_CURRENCIES = "usd|eur|gbp|chf|jpy|cad|aud|inr|cny|brl|mxn|nzd|sek|nok|dkk|pln|czk|zar|ils|kr|zł|kč"
_UNIT = rf"(?:[%¢-¥₠-₿元円]|(?:us|[acr])?\$|{_CURRENCIES})?"
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
# Arabic separators, and the invisible marks of direction that exports put around a value.
_PLAIN = _FULL_WIDTH | str.maketrans("٫٬", ".,", "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e")
_DASHES = str.maketrans("−–‒﹣－", "-----")
# Accountants put a negative amount in brackets, or its sign last. A unit may stay outside.
_IN_BRACKETS = re.compile(rf"({_UNIT}) ?\( ?([^()+-]+?) ?\) ?({_UNIT})")
_SIGN_LAST = re.compile(rf"([^()+-]+?) ?- ?({_UNIT})")
_NUMBER = re.compile(rf"([+-]?) ?{_UNIT} ?([+-]?)(\d[\d.,' ]{{0,30}}?|\.\d{{1,30}}) ?{_UNIT}", re.A)
_GROUPED = re.compile(r"0|[1-9]\d*|[1-9]\d{0,2}([.,' ])(\d{2,3}\1)*\d{3}")
# With neither a point nor a sign in its exponent, "1e5" is as likely a code.
_SCIENTIFIC = re.compile(r"[+-]?\d([.,]\d{1,30}e[+-]?|e[+-])\d\d?", re.A)
_LONGEST = 60  # characters
_DEGREES = r"([+-]?\d{1,3}(?:\.\d+)?)°?"
_COORDINATES = re.compile(rf"\(?{_DEGREES}(?: ?[,;] ?| ){_DEGREES}\)?", re.A)


def _plain(value: decimal.Decimal) -> tuple[str, float]:
    text = f"{value:f}" if value else "0"  # and never -0
    return text.rstrip("0").rstrip(".") if "." in text else text, float(value)


def with_plain_digits(text: str) -> str:
    """
    >>> with_plain_digits("１２００．５"), with_plain_digits("٢٠٢٤/٠٣/٢٥")
    ('1200.5', '2024/03/25')
    """
    if text.isascii():
        return text
    return "".join(str(unicodedata.decimal(sign, sign)) for sign in text.translate(_PLAIN))


def with_a_plain_sign(text: str) -> str:
    """
    >>> [with_a_plain_sign(text) for text in ("$(300.00)", "300.00-", "−300")]
    ['-$300.00', '-300.00', '-300']
    """
    text = text.translate(_DASHES)
    found = _IN_BRACKETS.fullmatch(text) or _SIGN_LAST.fullmatch(text)
    return "-" + "".join(found.groups()) if found else text


def read_number(text: str, decimal_comma: bool) -> tuple[str, float] | None:
    if len(text) > _LONGEST:
        return None
    text = with_a_plain_sign(text)
    if _SCIENTIFIC.fullmatch(text):
        return _plain(decimal.Decimal(text.replace(",", ".")))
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
    return _plain(decimal.Decimal(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}"))


def votes_for_decimal_comma(sample: Sequence[str]) -> int:
    """Those of the unambiguous values, less their votes for a point."""
    marks = (re.search(r"([.,])(\d\d?|\d{4,})\D*$", text) for text in sample)
    return sum(1 if mark[1] == "," else -1 for mark in marks if mark)


def read_coordinates(text: str) -> tuple[str, complex] | None:
    """Latitude and longitude in degrees, as the two parts of a complex number."""
    if not (found := _COORDINATES.fullmatch(text)):
        return None
    latitude, longitude = map(float, found.groups())
    if abs(latitude) > 90 or abs(longitude) > 180:
        return None
    return f"{latitude:.5f}, {longitude:.5f}", complex(latitude, longitude)
