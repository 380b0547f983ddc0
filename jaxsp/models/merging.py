"""Adds up the terms of an edit's features, so that a sweep reads a few arrays and not dozens."""

from collections.abc import Iterable
from typing import Any

from jaxsp.lattice import Compare, OnX, OnY, Table
from jaxsp.lattice.terms import Term


def merge_terms(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Terms of one kind merge if their code arrays are the same objects."""
    merged: dict[Any, Any] = {}
    for term in terms:
        if not isinstance(term, Term):
            raise TypeError(
                f"A feature must give OnX, OnY, Compare or Table terms, not {type(term).__name__}."
            )
        codes = (id(term.x_code), id(term.y_code)) if isinstance(term, Compare | Table) else ()
        key = (type(term), *codes)
        merged[key] = _add(merged[key], term) if key in merged else term
    comparison = next((key for key in merged if key[0] is Compare), None)
    if comparison and (OnX,) in merged:
        score = merged.pop((OnX,)).score
        merged[comparison] = _add(merged[comparison], Compare(0, 0, score, score))
    return tuple(merged.values())


def _add(a: Any, b: Any) -> Term:
    if isinstance(a, OnX | OnY):
        return type(a)(a.score + b.score)
    if isinstance(a, Compare):
        return Compare(a.x_code, a.y_code, a.equal + b.equal, a.unequal + b.unequal)
    return Table(a.x_code, a.y_code, a.table + b.table)
