"""A call's options, checked, with the columns that they name."""

from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

from jaxsp._io.inputs import require_count
from jaxsp.linking.columns.knowledge import Knowledge
from jaxsp.linking.columns.names import ColumnNames, Columns, column_names
from jaxsp.linking.options import LinkerOptions, SpellingChoice, defaults
from jaxsp.linking.search.candidates import default_neighbours


class Settings(NamedTuple):
    """What every stage is given. ``options`` has a value for each of `LinkerOptions`."""

    columns: Columns
    knowledge: Knowledge
    options: LinkerOptions
    top: int | None = None  # how many matches of a row are wanted

    @classmethod
    def of(cls, on: Any, given: Mapping[str, Any]) -> "Settings":
        options = defaults(LinkerOptions) | dict(given)
        blocks = options["block"], options["block_any"]
        rules = options["same_if"], options["same_if_limit"], given.get("one_per")
        columns = Columns.of(on, *blocks, *rules)
        shapes_search = columns.block or columns.block_any or options["neighbours"] is not None
        if shapes_search and given.get("candidates") is not None:
            raise ValueError(
                "Given candidates, there is no search for block or neighbours to shape."
            )
        if options["neighbours"] is not None:
            require_count("neighbours", options["neighbours"])
        if options["spelling"] not in (choices := get_args(SpellingChoice)):
            raise ValueError(f"spelling must be one of {choices}, but is {options['spelling']!r}.")
        return cls(columns, Knowledge.of(columns, options), options, given.get("top"))

    @property
    def verbose(self) -> bool:
        return self.options["verbose"]

    @property
    def id_names(self) -> ColumnNames:
        """None in each place if no column of ids was named."""
        return column_names([self.options["id"]])[0]

    def neighbours(self, rows: int) -> int:
        """How many candidates each of that many left rows gets."""
        return self.options["neighbours"] or max(default_neighbours(rows), self.top or 0)
