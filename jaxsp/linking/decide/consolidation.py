"""One record for each cluster."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from jaxsp._io.inputs import string_cells
from jaxsp.linking.columns import kinds, rounded
from jaxsp.linking.columns.column import read_column, sample_of
from jaxsp.linking.columns.conventions import column_format, warn_of_doubtful_dates
from jaxsp.linking.columns.missing import ALWAYS, IF_REPEATED
from jaxsp.linking.columns.same_if import is_filler
from jaxsp.linking.decide.output import ADDED_COLUMNS
from jaxsp.linking.tables.cells import shown_text
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.headers import listed, position_of, positions_of
from jaxsp.text.symbols import normalize_all

Rule = str | tuple[str, Any]

_TABLE = "The table of clusters"
_ZONE = re.compile(r":\d\d(?:\.\d+)? ?([+-])(\d\d):?(\d\d)?$")
_MINUTES_A_YEAR = 365 * 24 * 60
_LONG = 8  # characters, below which a value such as 0 or 11111 is seldom a filler


def checked_rules(rule: Any, rules: Any, columns: Sequence[Any]) -> list[Rule]:
    """A rule for each column."""
    if not isinstance(rules, Mapping | None):
        raise TypeError("rules must be a dictionary from column to rule.")
    given = {position_of(name, columns, _TABLE): one for name, one in (rules or {}).items()}
    for one in (rule, *given.values()):
        match one:
            case ("latest", column):
                position_of(column, columns, _TABLE)
            case ("source", _):
                position_of("source", columns, _TABLE)
            case "commonest" | "longest":
                pass
            case _:
                raise ValueError(
                    "A rule must be one of commonest, longest, latest with a column, or source "
                    f"with a list of sources, but this is {one!r}."
                )
    return [given.get(k, rule) for k in range(len(columns))]


def _numbered_as_they_appear(texts: list[str]) -> np.ndarray:
    number_of: dict[str, int] = {}
    return np.array([number_of.setdefault(text, len(number_of)) for text in texts], np.int64)


def _texts(frame: Frame, position: int) -> list[str]:
    return normalize_all(map(shown_text, string_cells(frame.column(position)).tolist()))


def _are_given(texts: list[str], missing: set[str]) -> Bool[np.ndarray, " rows"]:
    return np.array([text not in missing for text in texts], bool)


def _offset(text: str) -> float:
    """Of a time's zone, in years, as a date's size is."""
    if (found := _ZONE.search(text)) is None:
        return 0.0
    minutes = 60 * int(found[2]) + int(found[3] or 0)
    return (minutes if found[1] == "+" else -minutes) / _MINUTES_A_YEAR


def _recency(frame: Frame, name: Any, missing: set[str]) -> Float[np.ndarray, " rows"]:
    """Each row's date or number. A row with none is the oldest."""
    texts = _texts(frame, frame.position(name))
    texts = ["" if text in missing else text for text in texts]
    samples = [sample_of(texts)]
    format, conventions = column_format(samples, [0], may_mix=False)
    warn_of_doubtful_dates(str(name), samples, format, conventions)
    if format.kind != "date":
        format = kinds.ColumnFormat("number")
    column, ids = read_column([texts], format, conventions)
    sizes = column.sizes[ids].real
    if (unreadable := np.isnan(sizes) & (ids > 0)).any():
        row = int(unreadable.argmax())
        raise ValueError(
            f"{frame.where(row)}: the latest is sought by column {name!r}, but {texts[row]!r} is "
            "no date or number. Correct it, or name it as missing."
        )
    return np.nan_to_num(sizes - list(map(_offset, texts)), nan=-np.inf)


def _preference(frame: Frame, rule: Rule, missing: set[str]) -> np.ndarray:
    """Of each row, by a rule that looks at another column."""
    if isinstance(rule, str):
        return np.zeros(len(frame))
    if rule[0] == "latest":
        return _recency(frame, rule[1], missing)
    preferred = [rule[1]] if isinstance(rule[1], str) else list(rule[1])
    ranks = {name: k for k, name in enumerate(normalize_all(map(shown_text, preferred[::-1])), 1)}
    sources = _texts(frame, frame.position("source"))
    if sources and (unknown := ranks.keys() - sources):
        warnings.warn(f"No row has the preferred source {listed(sorted(unknown))}.", stacklevel=3)
    return np.array([ranks.get(source, 0) for source in sources])


def _chosen_rows(
    texts: list[str], given: np.ndarray, preference: np.ndarray, cluster: np.ndarray, rule: Rule
) -> np.ndarray:
    lengths = np.array(list(map(len, texts)), int)
    values = cluster << 32 | _numbered_as_they_appear(texts)
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    first, second = (lengths, counts[places]) if rule == "longest" else (counts[places], lengths)
    fillers = np.array([len(text) >= _LONG and is_filler(text) for text in texts], bool)
    fillers |= np.fromiter(map(rounded.is_rounded, texts), bool)
    order = np.lexsort((-second, -first, -preference, fillers, ~given, cluster))
    return order[np.unique(cluster[order], return_index=True)[1]]


def consolidate(
    clusters: Any,
    rule: Rule = "commonest",
    *,
    rules: Mapping[Any, Rule] | None = None,
    missing: Sequence[Any] | None = None,
    provenance: bool = False,
    id: Any = None,
) -> Any:
    """One record for each cluster, from a table of `dedupe` or of `Index.clusters`.

    Each column takes one row's value, by a rule: "commonest", "longest", ``("latest", column)`` by
    the dates or numbers in that column, or ``("source", ["crm", "shop"])`` for the preferred values
    of the column ``source``. Ties go to the commoner value, the longer, and then the earlier row.
    Letter case and spacing are ignored. Ids are not values, so ``id`` and ``source`` are those of
    the cluster's first row.

    Args:
        rule: For the columns that ``rules`` does not name.
        rules: A rule for each of some columns.
        missing: Values to pass over, besides blanks, markers such as "n/a", and long fillers
            such as 999-99-9999. One of them is taken only if the cluster has nothing else.
        provenance: After each column, say which row its value is from, as in ``name_from_id``.
        id: The column of ids, if that is not "id". With none, rows are numbered from zero.

    >>> rows = [{"cluster_id": 0, "name": name} for name in ("Acme", "Acme Tools", "ACME")]
    >>> consolidate(rows), consolidate(rows, "longest")[0]["name"]
    ([{'cluster_id': 0, 'cluster_size': 3, 'name': 'Acme'}], 'Acme Tools')
    """
    frame = Frame.of(clusters, _TABLE)
    of_columns, cluster = (
        checked_rules(rule, rules, frame.columns),
        _numbered_as_they_appear(frame.texts("cluster_id")),
    )
    further = map(shown_text, [missing] if isinstance(missing, str) else missing or ())
    markers = {"", *ALWAYS, *IF_REPEATED, *normalize_all(further)}
    named = {name: positions_of(name, frame.columns) for name in ("source", "id")}
    origins = {name: found[0] for name, found in named.items() if len(found) == 1}
    origins |= {"id": frame.position(id)} if id else {}
    cells: dict[str, Any] = {name: frame.column(k) for name, k in origins.items()}
    cells.setdefault("id", np.arange(len(frame)))

    _, first, sizes = np.unique(cluster, return_index=True, return_counts=True)
    names = ["cluster_id", "cluster_size"]
    columns = [frame.gather(frame.column(frame.position("cluster_id")), first)]
    columns.append(frame.gather(sizes, np.arange(len(sizes))))
    distinct = {str(one): one for one in of_columns}
    preferences = {name: _preference(frame, one, markers) for name, one in distinct.items()}
    for k, (name, one) in enumerate(zip(frame.columns, of_columns, strict=True)):
        if name in ADDED_COLUMNS:
            continue
        names.append(name)
        if k in origins.values():
            columns.append(frame.gather(frame.column(k), first))
            continue
        given = _are_given(texts := _texts(frame, k), markers)
        rows = _chosen_rows(texts, given, preferences[str(one)], cluster, one)
        columns.append(frame.gather(frame.column(k), rows))
        if not provenance:
            continue
        for origin, values in cells.items():
            names.append(f"{name}_from_{origin}")
            columns.append(frame.gather(values, np.where(given[rows], rows, -1)))
    return frame.assemble(names, columns)
