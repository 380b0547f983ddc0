"""What the user says about the compared columns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from jaxsp.linking.columns.conventions import stated_format
from jaxsp.linking.columns.kinds import ColumnFormat, Kind
from jaxsp.linking.columns.names import ColumnNames, Columns
from jaxsp.linking.options import ColumnOptions
from jaxsp.linking.tables.cells import cell_text
from jaxsp.linking.tables.headers import listed, positions_of

Comparison = Callable[[list[str], list[str]], Any]  # a number for each pair of values


class Knowledge(NamedTuple):
    """As for `jaxsp.link`, with each column as its place in `Columns.all`."""

    kinds: Mapping[int, Kind] = {}
    missing: Mapping[int, Sequence[str]] = {}
    swappable: Sequence[tuple[int, int]] = ()
    must_agree: Sequence[int] = ()
    compare: Mapping[int, Comparison] = {}
    may_swap: bool = True
    separators: Mapping[int, str] = {}
    conventions: Mapping[int, str] = {}

    @classmethod
    def of(cls, columns: Columns, options: ColumnOptions) -> "Knowledge":
        compared, described = dict(enumerate(columns.on)), columns.described

        def place(name: Any, option: str, among: dict[int, ColumnNames] = compared) -> int:
            for side in zip(*among.values(), strict=True):
                if found := positions_of(name, side):
                    return list(among)[found[0]]
            known = listed(columns.compared_names)
            raise ValueError(f"{option} names {name!r}, but the compared columns are {known}.")

        def by_place(option: str, among: dict[int, ColumnNames]) -> dict[int, Any]:
            if not isinstance(given := options.get(option), Mapping | None):
                raise TypeError(f"{option} must be a dictionary, with columns as its keys.")
            return {place(name, option, among): value for name, value in (given or {}).items()}

        def swappable(names: Any) -> Any:
            return tuple(sorted(place(name, "swappable") for name in _as_list(names)))

        if isinstance(missing := options.get("missing"), Mapping):
            markers = by_place("missing", described)
        else:
            markers = dict.fromkeys(described, missing)
        may_swap = _as_list(options.get("swappable")) != ["off"]
        pairs = _as_list(options.get("swappable")) if may_swap else []
        pairs = [pairs] if pairs and isinstance(pairs[0], str) else pairs
        found = cls(
            by_place("kinds", described),
            {k: [str(cell_text(v)) for v in _as_list(values)] for k, values in markers.items()},
            list(map(swappable, pairs)),
            [place(name, "must_agree") for name in _as_list(options.get("must_agree"))],
            by_place("compare", compared),
            may_swap,
            by_place("alternatives", described),
            by_place("conventions", described),
        )
        found._check()
        return found

    def _check(self) -> None:
        for kind in self.kinds.values():
            if kind not in get_args(Kind):
                raise ValueError(f"A kind is one of {listed(get_args(Kind))}, not {kind!r}.")
        for k, text in self.conventions.items():
            stated_format(text, ColumnFormat(self.kinds[k]) if k in self.kinds else None)
        if any(len(pair) != 2 or pair[0] == pair[1] for pair in self.swappable):
            raise ValueError("swappable takes pairs of two different columns, or 'off'.")
        if not all(map(callable, self.compare.values())):
            raise TypeError("compare takes, for a column, a function of two lists of its values.")
        if not all(isinstance(text, str) and text for text in self.separators.values()):
            raise ValueError(
                "alternatives takes, for a column, the text between them, such as ';'."
            )


NO_KNOWLEDGE = Knowledge()


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple | set) else [given]
