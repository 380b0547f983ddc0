"""Prints a result's figures, and writes its review page."""

import sys
import warnings
from collections.abc import Sequence

from jaxsp.linking.columns.conventions import described
from jaxsp.linking.columns.names import ColumnNames
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.options import FilePath
from jaxsp.linking.review.evaluation import evaluate
from jaxsp.linking.review.outcome import Outcome
from jaxsp.linking.review.spellings import spelling_figures
from jaxsp.linking.tables.labels import Ids
from jaxsp.linking.tables.truth import Truth


def summarise(
    scored: Scored,
    outcome: Outcome,
    ids: Sequence[Ids],
    truth: Truth | None,
    on: Sequence[ColumnNames],
    verbose: bool,
    report: FilePath | None,
) -> None:
    if report is None and not verbose:
        return
    compared = ", ".join(f"{c.name} ({described(c.format)})" for c in scored.model.columns)
    figures = {"compared": compared} | inferred_figures(scored)
    figures |= outcome.figures(scored) | evaluate(scored, truth, outcome).figures
    if report is not None:
        from jaxsp.linking.review.report import write_report

        try:
            write_report(report, scored, ids, on, outcome, truth, figures)
        except OSError as error:  # the result matters more
            warnings.warn(f"The report was not written: {error}", stacklevel=4)
    if verbose:
        print_figures(figures)


def inferred_figures(scored: Scored) -> dict[str, str]:
    """What the model takes to be true of the tables."""
    swaps = "; ".join(f"{one} and {other}" for one, other in scored.model.swapped_names)
    found = {"may be swapped": swaps} if swaps else {}
    if scored.records.rules.names:
        found["pairs by same_if"] = f"{scored.by_rule.sum():,}"
    return found | spelling_figures(scored)


def print_figures(figures: dict[str, str]) -> None:
    for name, value in figures.items():
        print(f"{name:<21}{value}", file=sys.stderr)
