"""Phone numbers, read by the phonenumbers package. Few tables need it, so it loads late."""

import re
from collections.abc import Sequence
from typing import Any

# A CSV file for spreadsheets has a ' before "+1-415-555-0117".
PHONE = re.compile(r"(?=(?:\D*\d){7})'?(\+?[\d ()./-]{7,24})(?: ?(?:x|ext\.?) ?\d+)?")
# As in "0113 496 0123 (home)", or the end of a number that was once a float.
_REMARK = re.compile(r"(?<=\d) ?\([^\W\d]+\)$|(?<=\d{7})\.0$")
_INTERNATIONAL = re.compile(r"\W*(\+|00)")
# Tried even if no number has their country code. They read a leading 1, 011, 0011 or 8 differently.
_LIKELY_REGIONS = ("US", "GB", "AU", "CN", "RU")
# With the country code. So 0113 496 0123 is not taken for a call from the US to +34 960123.
_FEWEST_DIGITS = 10
_SAMPLE = 100


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _parsed(text: str, region: str) -> Any:
    """None unless it names its country, or is a possible number when dialled in the region."""
    import phonenumbers

    for written in dict.fromkeys([text, re.sub("^00", "+", text)]):
        try:
            number = phonenumbers.parse(written, region or "US")
        except phonenumbers.NumberParseException:
            continue
        is_long = len(f"{number.country_code}{number.national_number}") >= _FEWEST_DIGITS
        if "+" in written or (is_long and phonenumbers.is_possible_number(number)):
            return number
    return None


def read_phone(text: str, region: str = "") -> str:
    """The national number, with no country code, trunk prefix or extension.

    >>> [read_phone(text) for text in ("1-415-555-0117", "0044 113 496 0123", "0113 496 0123")]
    ['4155550117', '1134960123', '1134960123']
    """
    text = _REMARK.sub("", text)
    if number := _parsed(text, region):
        return str(number.national_number)
    found = PHONE.fullmatch(text)
    return (_digits(found[1]).lstrip("0") or "0") if found else text


def whole_phone(text: str, region: str) -> str:
    """With the country and the extension, which a comparison leaves out.

    >>> whole_phone("020 7946 0958 ext. 12", "GB")
    '44 2079460958 x12'
    """
    text = _REMARK.sub("", text)
    number = _parsed(text, region)
    if number is None:
        return text
    return f"{number.country_code} {number.national_number} x{number.extension or ''}"


def is_region(code: str) -> bool:
    import phonenumbers

    return code in phonenumbers.SUPPORTED_REGIONS


def find_region(sample: Sequence[str]) -> str:
    """Where most of the national numbers are valid as written, or else ""."""
    import phonenumbers

    def spread(texts: list[str]) -> list[str]:
        return texts[:: len(texts) // _SAMPLE + 1]

    def is_written_in(region: str, text: str) -> bool:
        number = _parsed(text, region)
        if not (number and phonenumbers.is_valid_number(number)):
            return False
        usual = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
        return _digits(text).endswith(_digits(usual))

    written = list(filter(PHONE.fullmatch, sample))
    abroad = spread([text for text in written if _INTERNATIONAL.match(text)])
    national = spread([text for text in written if not _INTERNATIONAL.match(text)])
    codes = [number.country_code for text in abroad if (number := _parsed(text, ""))]
    commonest = sorted(set(codes), key=lambda code: (-codes.count(code), code))
    named = filter(is_region, map(phonenumbers.region_code_for_country_code, commonest))
    regions = list(dict.fromkeys([*named, *_LIKELY_REGIONS]))
    if not national:
        return regions[0] if codes else ""
    valid = {region: sum(is_written_in(region, text) for text in national) for region in regions}
    best = max(regions, key=valid.__getitem__)
    return best if 2 * valid[best] > len(national) else ""
