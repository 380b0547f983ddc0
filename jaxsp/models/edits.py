"""The edits that a CRF can use."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxsp._runtime.varying import varying_like
from jaxsp.lattice import Compare, Edit, OnX, OnY, Table
from jaxsp.lattice.terms import Term
from jaxsp.models.side import Side


@dataclasses.dataclass(frozen=True)
class EditRule:
    """A named edit.

    Attributes:
        name: How features, explanations and the model file refer to it.
        consumes: Which strings it takes characters from.
        build: Gives the edit's spans and conditions for a pair. The CRF adds states and weights.
        start: Its weight on the match side before training.
        mirror: Its name once the two strings are exchanged, if that differs.
    """

    name: str
    consumes: Literal["both", "x", "y"]
    build: Callable[[Side, Side], Edit]
    start: float = -2.0
    mirror: str | None = None


def only_where(allowed: Bool[Array, "..."]) -> Array:
    """The log-weight that forbids an edit wherever a condition fails."""
    return jnp.where(allowed, 0.0, -np.inf)


def _transposed(term: Term) -> Term:
    match term:
        case OnX(score):
            return OnY(score)
        case OnY(score):
            return OnX(score)
        case Table(x_code, y_code, table):
            return Table(y_code, x_code, jnp.transpose(table))
        case Compare(x_code, y_code, equal, unequal):  # built-in edits give it scalar weights
            return Compare(y_code, x_code, equal, unequal)


def _with_mirror(
    name: str,
    mirror: str,
    build: Callable[[Side, Side], Edit],
    start: float,
    consumes: Literal["both", "x"] = "x",
) -> list[EditRule]:
    def exchanged(x: Side, y: Side) -> Edit:
        edit = build(y, x)
        return Edit(edit.y_span, edit.x_span, tuple(map(_transposed, edit.weights)))

    return [
        EditRule(name, consumes, build, start, mirror),
        EditRule(mirror, "y" if consumes == "x" else "both", exchanged, start, name),
    ]


def _skips(what: str, allowed: Callable[[Side], Array], start: float) -> list[EditRule]:
    def delete(x: Side, y: Side) -> Edit:
        return Edit(x.word_starts, 0, (OnX(only_where(x.word_ends & allowed(x))),))

    return _with_mirror(f"delete {what}", f"insert {what}", delete, start)


def _swap(x: Side, y: Side) -> Edit:
    distinct = only_where(x.code != x.previous_code)
    crossed = (
        Compare(x.code, y.previous_code, distinct, -np.inf),
        Compare(x.previous_code, y.code, 0.0, -np.inf),
    )
    return Edit(2, 2, crossed)


def _delete_parenthesis(x: Side, y: Side) -> Edit:
    closing = x.code == ord(")")
    still_open = x.last(x.code == ord("(")) > x.last(x.previous_code == ord(")")) - 1
    return Edit(x.next_code == ord("("), 0, (OnX(only_where(closing & still_open)),))


def _substitute_word(x: Side, y: Side) -> Edit:
    conditions = (
        Compare(x.word, y.word, -np.inf, only_where(x.word_ends & x.word_in_lexicon)),
        OnY(only_where(y.word_ends & y.word_in_lexicon)),
    )
    return Edit(x.word_starts, y.word_starts, conditions)


def _expand_abbreviation(x: Side, y: Side) -> Edit:
    """x's word starts like y's, is shorter, and has only letters of y's, in their order."""
    x_first = x.position == x.word_first

    def read(found: Array, character: tuple[Array, Array]) -> tuple[Array, Array]:
        # found[i]: x's word as far as i abbreviates what has been read of y's word.
        code, y_first = character
        grown = found | (jnp.roll(found, 1) & ~x_first & (x.code == code))
        found = jnp.where(y_first, x_first & (x.code == code), grown) & x.is_letter
        return found, found

    nothing = varying_like(jnp.zeros(x.size + 1, bool), (x.code, y.code))
    _, found = jax.lax.scan(read, nothing, (y.code, y.position == y.word_first))
    conditions = (
        Table(x.word_last, y.word_last, only_where(found.T)),
        Compare(x.word, y.word, -np.inf, 0.0),
        OnX(only_where(x.word_ends)),
        OnY(only_where(y.word_ends)),
    )
    return Edit(x.word_starts, y.word_starts, conditions)


def _expand_initial(x: Side, y: Side) -> Edit:
    """One letter of x stands for a word of y. An acronym is a run of these."""
    conditions = (
        Compare(x.code, y.code[y.word_first], 0.0, -np.inf),
        OnX(only_where(x.is_letter)),
        OnY(only_where(y.word_ends & (y.word_last > y.word_first))),
    )
    return Edit(1, y.word_starts, conditions)


_RULES = [
    EditRule("substitute", "both", lambda x, y: Edit(1, 1), start=0.0),
    *_with_mirror("delete", "insert", lambda x, y: Edit(1, 0), -1.5),
    EditRule("swap", "both", _swap, start=0.0),
    *_skips("word", lambda x: x.word_ends, -3.0),
    *_skips("lexicon word", lambda x: x.word_in_lexicon, -2.0),
    *_skips("shared word", lambda x: x.word_in_other, -1.0),
    *_with_mirror("delete parenthesis", "insert parenthesis", _delete_parenthesis, -2.0),
    EditRule("substitute word", "both", _substitute_word),
    *_with_mirror("expand abbreviation", "abbreviate", _expand_abbreviation, 0.0, "both"),
    *_with_mirror("expand initial", "take initial", _expand_initial, -1.0, "both"),
]
BUILT_IN_EDITS = {rule.name: rule for rule in _RULES}
CHARACTER_EDITS = ("substitute", "delete", "insert")
DEFAULT_EDITS = (*CHARACTER_EDITS, "delete word", "insert word")
ALL_EDITS = tuple(BUILT_IN_EDITS)
