"""The flags that ask for one record for each cluster."""

import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsp
from jaxsp.cli.files import Writer


def _rule(text: str) -> Any:
    name, _, argument = text.partition(":")
    if not argument:
        return name
    return name, argument.split(",") if name == "source" else argument


@dataclasses.dataclass
class Consolidation:
    records: Annotated[
        Path | None, typer.Option(help="A file to write one record for each cluster to.")
    ] = None
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[COLUMN=]RULE",
            help="The value that --records takes, in one column or in all others: commonest, "
            "longest, latest:COLUMN, or source:FIRST,SECOND. Repeatable.",
            show_default="commonest",
        ),
    ] = None
    provenance: Annotated[
        bool, typer.Option("--provenance", help="In --records, name the row of each value.")
    ] = False

    def _rules(self) -> tuple[Any, dict[str, Any]]:
        parts = (text.rpartition("=") for text in self.keep or ())
        by_column = {column: _rule(rule) for column, _, rule in parts}
        return by_column.pop("", "commonest"), by_column

    def check(self, columns: Sequence[str]) -> None:
        """Refuses a mistaken rule before the work is done."""
        from jaxsp.linking.decide.consolidation import checked_rules

        checked_rules(*self._rules(), columns)

    def write(self, clusters: Any, writer: Writer, missing: Any, id_name: Any = None) -> None:
        if self.records is not None:
            rule, rules = self._rules()
            found = jaxsp.consolidate(
                clusters, rule, rules=rules, missing=missing, provenance=self.provenance, id=id_name
            )
            writer.write(found, self.records)
        elif self.keep or self.provenance:
            warnings.warn("--keep and --provenance do nothing without --records.", stacklevel=2)
