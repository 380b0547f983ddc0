"""Codes, e-mail addresses and people's names, each in one spelling."""

import re

# It has a digit, and no word long enough to be language.
CODE = re.compile(r"(?=.*\d)(?!.*[^\W\d]{4})[\w ./#-]{1,24}")
EMAIL = re.compile(r"(?:.*<|mailto:)?([^\s@<+]+)(?:\+[^\s@]*)?(@[^\s@>]+)>?")
_DECIMAL = re.compile(r"[^.]*\d\.\d[^.]*")
_TITLES = re.compile(r"^((mr|mrs|ms|miss|mx|dr|prof|rev|sir|dame)\.? )+")
_GENERATIONS = {"jr", "sr", "junior", "senior", "ii", "iii", "iv"}


def read_code(text: str) -> str:
    """Without separators or leading zeros. A lone point between digits is no separator.

    >>> [read_code(text) for text in ("07-1145-30", "tq13 8df", "2.5 kg", "000")]
    ['7114530', 'tq138df', '2.5kg', '0']
    """
    joined = re.sub(r"[^\w.]|_" if _DECIMAL.fullmatch(text) else r"[\W_]", "", text)
    return re.sub(r"^0+(?=\d)", "", joined) or text


def read_email(text: str) -> str:
    """
    >>> read_email("ann lee <ann+shop@example.org>")
    'ann@example.org'
    """
    found = EMAIL.fullmatch(text)
    return found[1] + found[2] if found else text


def read_name(text: str) -> str:
    """The given names first, with no title and no full stops.

    >>> read_name("mercer, dr. hugh a., jr.")
    'hugh a mercer jr'
    """
    parts = [part.strip() for part in " ".join(text.replace(".", " ").split()).split(",")]
    if len(parts) > 1 and parts[1] not in _GENERATIONS:
        parts[:2] = parts[1], parts[0]
    return _TITLES.sub("", " ".join(filter(None, parts))) or text
