"""The features that a CRF can use. A feature yields a score, never a feature vector."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax.numpy as jnp
from jaxtyping import Array

from jaxsp.lattice import Compare, OnX, OnY, Table
from jaxsp.lattice.terms import Term
from jaxsp.models.edits import CHARACTER_EDITS
from jaxsp.models.side import Side


@dataclasses.dataclass(frozen=True)
class Feature:
    """A named part of an edit's score, with a weight for each edit and label.

    Attributes:
        name: How the parameters and the model file refer to it.
        score: ``score(weight, x, y)`` gives a term, or a tuple of them, linear in the weight.
        edits: The names of the edits that it applies to; None for all.
        start: Its weight on the match side before training.
        shape: The shape of its weight. "symbols" and "words" stand for the number of values of
            ``Side.symbol`` and of ``Side.lexicon_index``.
    """

    name: str
    score: Callable[[Array, Side, Side], Term | tuple[Term, ...]]
    edits: tuple[str, ...] | None = None
    start: float = 0.0
    shape: tuple[int | Literal["symbols", "words"], ...] = ()


def _when(condition: Array, weight: Array) -> Array:
    return jnp.where(condition, weight, 0)


def _by_class(name: str, has: Callable[[Side], Array]) -> list[Feature]:
    def same(w: Array, x: Side, y: Side) -> Term:
        return Compare(x.code, y.code, _when(has(x), w), 0.0)

    def different(w: Array, x: Side, y: Side) -> tuple[Term, ...]:
        return Compare(x.kind, y.kind, _when(has(x), w), 0.0), same(-w, x, y)

    def mismatch(w: Array, x: Side, y: Side) -> tuple[Term, ...]:
        """Just one of the two characters is of this class."""
        here = _when(has(x), w)
        return Compare(x.kind, y.kind, -here, here), OnY(_when(has(y), w))

    return [
        Feature(f"same {name}", same, ("substitute",)),
        Feature(f"different {name}", different, ("substitute",)),
        Feature(f"{name} mismatch", mismatch, ("substitute",)),
    ]


def _on_each_side(
    template: str, has: Callable[[Side], Any], x_edits: tuple[str, ...], y_edits: tuple[str, ...]
) -> list[Feature]:
    return [
        Feature(template.format("x"), lambda w, x, y: OnX(_when(has(x), w)), x_edits),
        Feature(template.format("y"), lambda w, x, y: OnY(_when(has(y), w)), y_edits),
    ]


_SUBSTITUTE = ("substitute",)
_TAKE_X, _TAKE_Y = ("substitute", "delete"), ("substitute", "insert")
_GAP_X, _GAP_Y = ("delete", "delete word"), ("insert", "insert word")

_PAPER = [
    Feature("same", lambda w, x, y: Compare(x.code, y.code, w, 0.0), _SUBSTITUTE, start=2.0),
    Feature("different", lambda w, x, y: Compare(x.code, y.code, 0.0, w), _SUBSTITUTE, start=-2.0),
    *_by_class("letter", lambda side: side.is_letter),
    *_by_class("digit", lambda side: side.is_digit),
    *_on_each_side("punctuation in {}", lambda side: side.is_punctuation, _TAKE_X, _TAKE_Y),
    *_on_each_side("end of {}", lambda side: side.at_end, CHARACTER_EDITS, CHARACTER_EDITS),
    Feature(
        "next same", lambda w, x, y: Compare(x.next_code, y.next_code, w, 0.0), CHARACTER_EDITS
    ),
    Feature(
        "next different", lambda w, x, y: Compare(x.next_code, y.next_code, 0.0, w), CHARACTER_EDITS
    ),
]
_CONTEXT = [
    *_on_each_side("space in {}", lambda side: side.is_space, _TAKE_X, _TAKE_Y),
    *_on_each_side("digit in {}", lambda side: side.is_digit, ("delete",), ("insert",)),
    *_on_each_side(
        "shared word in {}",
        lambda s: s.word_in_other,
        (*_SUBSTITUTE, *_GAP_X),
        (*_SUBSTITUTE, *_GAP_Y),
    ),
    *_on_each_side(
        "lexicon word in {}",
        lambda side: side.word_in_lexicon,
        (*_SUBSTITUTE, *_GAP_X),
        (*_SUBSTITUTE, *_GAP_Y),
    ),
]
_TABLES = [
    Feature(
        "character pair",
        lambda w, x, y: Table(x.symbol, y.symbol, w),
        _SUBSTITUTE,
        shape=("symbols", "symbols"),
    ),
    Feature(
        "word pair",
        lambda w, x, y: Table(x.lexicon_index, y.lexicon_index, w),
        ("substitute word",),
        shape=("words", "words"),
    ),
]
BUILT_IN_FEATURES = {feature.name: feature for feature in (*_PAPER, *_CONTEXT, *_TABLES)}
PAPER_FEATURES = tuple(feature.name for feature in _PAPER)
DEFAULT_FEATURES = (*PAPER_FEATURES, *(feature.name for feature in _CONTEXT), "word pair")
