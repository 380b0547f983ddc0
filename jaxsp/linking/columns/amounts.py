"""Amounts within text, each brought to one spelling: 1000 ml and 1 litre are both 1l."""

import decimal
import re

# For each measure, its units from the smallest up: the size, and the names, the usual one first.
_MEASURES = [
    {
        1: "mcg ug μg",
        10**3: "mg",
        10**6: "g gr gram grams grammes",
        10**9: "kg kgs kilo kilos kilogram kilograms",
    },
    {
        1: "ml mls millilitres milliliters",
        10: "cl",
        100: "dl",
        1000: "l ltr litre litres liter liters",
    },
    {1: "mm", 10: "cm", 1000: "m metre metres meter meters", 10**6: "km"},
    {1: "oz ounce ounces", 16: "lb lbs"},
    {1: "kb", 10**3: "mb", 10**6: "gb", 10**9: "tb"},
]
_UNITS = {
    name: (size, measure)
    for measure in _MEASURES
    for size, names in measure.items()
    for name in names.split()
}
# No amount is turned into these, so that 750 ml and "1200 M Street" keep their digits.
_NEVER_WRITTEN = ("cl", "dl", "cm", "km")
_SMALL = ("mcg", "mg", "g", "ml", "mm")  # too small for three decimals: "1.000 g" is 1 kg
# A number that is no part of a code, a fraction or a group of digits, such as "ab-12", "1/2" or
# "1 000", and then a unit. It may follow a count, as in "6x1000ml".
_NUMBER = r"\d(?:(?<![\w.,/-]\d)|(?<=\dx\d))(?<!0(?=\d))\d{0,8}(?:[.,]\d{1,6})?"
_AMOUNT = re.compile(rf"({_NUMBER})\s*({'|'.join(_UNITS)})(?![\w'’-])", re.I)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def _standard(found: re.Match[str]) -> str:
    number, unit = found[1], found[2].casefold()
    if unit not in _UNITS:  # a letter that matched only by Unicode's rules for case
        return found[0]
    size, measure = _UNITS[unit]
    if _THOUSANDS.fullmatch(number) and ("," in number or measure[size].split()[0] in _SMALL):
        number = number[:-4] + number[-3:]
    amount = size * decimal.Decimal(number.replace(",", "."))
    if not amount:
        return found[0]
    usual = [other for other, names in measure.items() if names not in _NEVER_WRITTEN]
    largest = max((other for other in usual if other <= amount), default=1)
    return f"{(amount / largest).normalize():f}{measure[largest].split()[0]}"


def with_standard_amounts(text: str) -> str:
    """Writes each amount in the largest unit that it fills.

    >>> with_standard_amounts("Cider 1,000 ML, oats 0,5 kg and figs 16 oz, at 12 Mill Lane")
    'Cider 1l, oats 500g and figs 1lb, at 12 Mill Lane'
    """
    return _AMOUNT.sub(_standard, text)
