"""Respellings of queries, so that a search finds values that share few letters with them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxsp.linking.columns.column import Column
from jaxsp.linking.columns.values import Values
from jaxsp.models.spelling.evidence import Spellings
from jaxsp.models.spelling.respelling import respellings
from jaxsp.models.spelling.table import EditTable
from jaxsp.models.spelling.words import words_of

DRAWS = 32  # for each query and table. Twice as many took twice as long, and found 0.5% more
# A respelt query's terms are guesses, so it needs more neighbours: with one word, two, and more.
_WIDTHS = 10, 4, 2

Widths = Int[np.ndarray, " queries"]
Places = Int[np.ndarray, " rows"]


class Respelt(NamedTuple):
    """``DRAWS`` strings for each of these rows in turn."""

    rows: Int[np.ndarray, " rows"]
    strings: list[str]


def _tables_and_rows(
    spellings: Spellings, column: Column, places: Places
) -> Iterator[tuple[list[EditTable], Int[np.ndarray, " rows"]]]:
    """For each script, any tables from it to a sought script, and the rows that are in it."""
    if not spellings.sought:
        return
    scripts, script_of = column.scripts
    for k, source in enumerate(scripts):
        if tables := [table for to in spellings.sought for table in spellings.between(source, to)]:
            yield tables, np.flatnonzero((script_of[places] == k) & (places > 0))


def respellings_of(spellings: Spellings, column: Column, places: Places) -> Iterator[Respelt]:
    """Of the column's values at these places."""
    for tables, rows in _tables_and_rows(spellings, column, places):
        words = [words_of(column.strings[place]) for place in places[rows].tolist()]
        rows, words = rows[list(map(bool, words))], list(filter(None, words))
        if words:
            yield from (Respelt(rows, respellings(table, words, DRAWS)) for table in tables)


def widths_of(values: Values, spellings: Sequence[Spellings]) -> Widths:
    """For each query, how many times the usual number of neighbours it gets: 1 unless respelt."""
    if values.alternatives:
        (variants, owners), widths = values.variants(), np.ones(len(values.places), int)
        np.maximum.at(widths, owners, widths_of(variants, spellings))
        return widths
    respelt = np.zeros(len(values.places), bool)
    for of_column in zip(spellings, values.columns, values.places.T, strict=False):
        for _, rows in _tables_and_rows(*of_column):
            respelt[rows] = True
    if not respelt.any():
        return np.ones(len(respelt), int)
    by_column = zip(values.columns, values.places.T, strict=True)
    words = sum(np.diff(column.pool.arrays["first_runs"])[at] - 1 for column, at in by_column)
    return np.where(respelt, np.take(_WIDTHS, words - 1, mode="clip"), 1)
