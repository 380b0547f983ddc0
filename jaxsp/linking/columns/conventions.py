"""How a column writes its dates, numbers or phones: found from its values, or stated."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

from jaxsp.linking.columns import dates, numbers, phones
from jaxsp.linking.columns.kinds import ColumnFormat, Convention, Kind, guess_kind

Samples = Sequence[Sequence[str]]  # for each table, from `sample_of`

_KIND_OF: dict[Any, Kind] = {
    "day first": "date",
    "month first": "date",
    "either order": "date",
    "decimal comma": "number",
    "decimal point": "number",
}
_WAYS: dict[Convention, str] = {
    "either order": "counts as either",
    "day first": "is read day first",
    "month first": "is read month first",
    None: "is read month first",
}
_LAST_YEAR = re.compile(r"(?:two-digit )?years to ([1-9]\d{3})")


def stated_format(text: Any, known: ColumnFormat | None) -> ColumnFormat:
    """The known format, with what the user says in the form of `described`.

    >>> described(stated_format("Day first:month first, years to 2010", None))
    'date: day first:month first, two-digit years to 2010'
    """
    for part in " ".join(str(text).lower().split()).split(","):
        sides: list[Any] = [side.strip() for side in part.split(":")]
        changes: dict[str, Any]
        if found := _LAST_YEAR.fullmatch(part.strip()):
            changes = {"kind": "date", "last_year": int(found[1])}
        elif len(sides) <= 2 and _KIND_OF.get(sides[0]) == _KIND_OF.get(sides[-1], ""):
            conventions = sides[0], sides[-1]
            changes = {"kind": _KIND_OF[sides[0]], "conventions": conventions, "stated": True}
        elif phones.is_region(part.strip().upper()):
            changes = {"kind": "phone", "region": part.strip().upper()}
        else:
            raise ValueError(
                f"A convention is {', '.join(_KIND_OF)}, 'years to 2010', or a region of phones, "
                f"such as GB. This is {text!r}."
            )
        known = known or ColumnFormat(changes["kind"])
        if known.kind != changes["kind"]:
            raise ValueError(f"The convention {text!r} does not suit the kind {known.kind}.")
        known = known._replace(**changes)
    assert known is not None
    return known


def described(format: ColumnFormat) -> str:
    parts = [":".join(dict.fromkeys(filter(None, format.conventions))), format.region]
    if format.kind == "date" and format.last_year != dates.LAST_YEAR:
        parts.append(f"two-digit years to {format.last_year}")
    details = ", ".join(filter(None, parts))
    return f"{format.kind}: {details}" if details else format.kind


def needs_sample(known: ColumnFormat | None) -> bool:
    """Whether anything about a column must be found from its values."""
    if known is None or known.kind in ("date", "number"):
        return True
    return known.kind == "phone" and known.region is None


def _voted(samples: Samples, format: ColumnFormat, may_mix: bool) -> Convention:
    """By the unambiguous values."""
    texts = [text for sample in samples for text in sample]
    if format.kind == "number" and (votes := numbers.votes_for_decimal_comma(texts)):
        return "decimal comma" if votes > 0 else "decimal point"
    if format.kind != "date":
        return None
    day, month = dates.votes_for_each_order(texts)
    if day and month and may_mix and not format.legacy:
        return "either order"
    if day == month:
        return None
    return "day first" if day > month else "month first"


def column_format(
    samples: Samples, sides: Sequence[int], known: ColumnFormat | None = None, may_mix: bool = True
) -> tuple[ColumnFormat, list[Convention]]:
    """A column's format, and the convention to read each of these tables by.

    A table follows its unambiguous values; failing those, the known format; failing that, the
    other tables. ``sides`` says whether each is a left table (0) or a right one. Unless it
    ``may_mix``, a table with both orders of day and month follows the commoner.
    """
    format = known or ColumnFormat(guess_kind(samples))
    every = [text for sample in samples for text in sample]
    if format.kind == "date" and format.last_year is None:
        format = format._replace(last_year=dates.find_last_year(every))
    if format.kind == "phone" and format.region is None:
        format = format._replace(region=phones.find_region(every))
    if format.stated:
        return format, [format.conventions[side] for side in sides]

    # Tables that each keep to an order of their own are not mixed.
    is_mixed = any(_voted([sample], format, may_mix) == "either order" for sample in samples)

    def of_side(side: int) -> Convention:
        if format.conventions[side]:
            return format.conventions[side]
        on_side = [sample for sample, at in zip(samples, sides, strict=True) if at == side]
        return _voted(on_side, format, is_mixed) or _voted(samples, format, is_mixed)

    def of_table(sample: Sequence[str], side: int) -> Convention:
        if known and known.conventions[side] == "either order":  # a few rows may show only one
            return "either order"
        return _voted([sample], format, may_mix) or format.conventions[side]

    format = format._replace(conventions=(of_side(0), of_side(1)))
    return format, list(map(of_table, samples, sides))


def warn_of_doubtful_dates(
    name: str, samples: Samples, format: ColumnFormat, conventions: Sequence[Convention]
) -> None:
    if format.kind != "date" or format.stated or format.legacy:
        return
    advice = f"To choose when linking, give its convention, as in '{name}=day first'."
    for sample, convention in zip(samples, conventions, strict=True):
        ambiguous = next((text for text in sample if dates.in_both_orders(text)[1:]), None)
        if convention == "either order" or all(dates.votes_for_each_order(sample)):
            problem = "has both day-first and month-first dates"
        elif convention is None:
            problem = "does not show its order of day and month"
        else:
            continue
        if ambiguous:
            result = f"{ambiguous!r} {_WAYS[convention]}"
            warnings.warn(f"Column {name!r} {problem}, so {result}. {advice}", stacklevel=2)
