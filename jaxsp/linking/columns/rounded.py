"""Long codes that a spreadsheet took for numbers, and rounded, as in 5.01235E+12."""

import re
import warnings
from collections.abc import Sequence

from jaxsp.linking.tables.headers import listed

# Spreadsheets write six digits of a number that has twelve or more.
_ROUNDED = re.compile(r"\s*[1-9]([.,]\d{1,5})?[eE]\+(1[1-9]|2\d)\s*")


def is_rounded(text: str) -> bool:
    return "+" in text and bool(_ROUNDED.fullmatch(text))


def warn_of_rounded(name: str, texts: Sequence[str]) -> None:
    if found := sorted(set(filter(is_rounded, texts))):
        warnings.warn(
            f"In column {name!r}, these look like codes that a spreadsheet has rounded, and count "
            f"as missing: {listed(found)}. Export the column as text or, if it holds quantities, "
            "give it the kind number.",
            stacklevel=2,
        )
