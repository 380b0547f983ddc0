"""A number as a spreadsheet's format shows it, but with no digit rounded away."""

import decimal
import re

# Quoted text, an escaped character, padding, a code in brackets, or any other character.
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|.', re.DOTALL)
_CURRENCY = re.compile(r"\[\$([^-\]]*).*")
_PLACES = ("0", "#", "?")


def _literal(token: str) -> str:
    if token[0] == '"':
        return token[1:-1]
    if token[0] == "\\":
        return token[1:]
    if currency := _CURRENCY.fullmatch(token):
        return currency[1]
    return "" if token[0] in "_*[" else token


def _section(number: float, form: str) -> tuple[list[str], str]:
    """The tokens of the part for numbers of this sign, and the sign if that part shows none."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(form):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append("0" if token == "General" else token)
    if number >= 0:
        return sections[0], ""
    # The part for negative numbers may be absent, or differ only in its colour.
    shown = ["".join(map(_literal, tokens)).strip() for tokens in sections[:2]]
    is_marked = shown[0] != shown[-1] and "0" in sections[1]
    return (sections[1], "") if is_marked else (sections[0], "-")


def _whole_part(tokens: list[str], digits: str, is_whole: bool) -> str:
    """Digits fill the places from the right, and the first place takes all that are left."""
    first, *others = [k for k, token in enumerate(tokens) if token in _PLACES]
    digits = digits.lstrip("0").zfill(tokens.count("0"))
    shown = ["" if token in (*_PLACES, ",") else _literal(token) for token in tokens]
    if "," not in tokens:
        for place in reversed(others):
            digits, shown[place] = digits[:-1], digits[-1:]
    elif len(digits) > 6 or not is_whole:  # the comma of 1,234 could be taken for a decimal mark
        digits = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", digits)
    shown[first] = digits
    return "".join(shown).lstrip()


def formatted(number: float, form: str) -> str | None:
    """None for General, and for formats that would hide digits or that depend on a condition.

    >>> formatted(0.155, "0%"), formatted(7, '"INV-"0000'), formatted(-1200.5, "#,##0;(#,##0)")
    ('15.5%', 'INV-0007', '(1,200.5)')
    """
    if form == "General":
        return None
    tokens, sign = _section(number, form)
    places = [k for k, token in enumerate(tokens) if token in _PLACES]
    is_scaled = bool(places) and "," in tokens[places[-1] :]
    if not places or is_scaled or {"E", "e", "/"} & {*tokens} or re.search(r"\[[<>=]", form):
        return None
    # A sheet shows at most 15 digits of a float.
    value = decimal.Decimal(number if isinstance(number, int) else f"{number:.15g}")
    whole, _, fraction = f"{abs(value) * 100 ** tokens.count('%'):f}".partition(".")
    end = places[-1] + 1
    if tokens[end : end + 1] == ["."]:
        end += 1
    point = tokens.index(".") if "." in tokens[:end] else end
    fraction = fraction.rstrip("0").ljust(tokens[point:end].count("0"), "0")
    before = tokens[:point] if places[0] < point else [*tokens[:point], "#"]
    after = "".join(map(_literal, tokens[end:]))
    shown = _whole_part(before, whole, not fraction) + ("." + fraction if fraction else "")
    return (sign + shown + after).strip() if any(map(str.isdigit, shown)) else None
