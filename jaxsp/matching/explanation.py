"""The best alignment of a pair, in words."""

import dataclasses
import functools
import unicodedata
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from jaxsp.lattice.alignment import Alignment
from jaxsp.lattice.paths import viterbi
from jaxsp.models.base import Model
from jaxsp.text.buckets import SIZES
from jaxsp.text.encoding import Text, encode
from jaxsp.text.symbols import Symbols


class Step(NamedTuple):
    """An edit, with the text that it takes from each string. Equal text is a "copy"."""

    edit: str
    left: str
    right: str

    def cells(self) -> tuple[str, str, str]:
        """Its left text, its mark and its right text, printable and of one width."""
        left, right = _printable(self.left), _printable(self.right)
        width = max(_width(left), _width(right))
        mark = "|" if self.edit == "copy" else "-" if not right else "+" if not left else "~"
        return (
            left + "·" * (width - _width(left)),
            mark * width,
            right + "·" * (width - _width(right)),
        )


@dataclasses.dataclass(frozen=True)
class Explanation:
    """Why a pair might match.

    Attributes:
        left, right: The strings as compared, after normalising.
        probability: The match probability, which sums over all alignments.
        steps: The best alignment on the match side. Joined, its texts give ``left`` and ``right``.
            A token is followed by a space.
    """

    left: str
    right: str
    probability: float
    steps: tuple[Step, ...]

    def __str__(self) -> str:
        lines = ["".join(row) for row in zip(*(step.cells() for step in self.steps), strict=True)]
        return "\n".join([f"match probability {self.probability:.3f}", *lines])


def _printable(text: str) -> str:
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return "◌" + shown if shown and not _width(shown) else shown


def _width(text: str) -> int:
    spacing = [c for c in text if unicodedata.category(c) not in ("Mn", "Me")]
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


@functools.partial(jax.jit, static_argnums=0)
def _best(model: Model, params: PyTree, x: Text, y: Text) -> Alignment:
    return viterbi(model.match_lattice(params, x, y))


def best_steps(
    model: Model, params: PyTree, left: Symbols, right: Symbols, exchanged: bool = False
) -> tuple[Step, ...]:
    """The steps from left to right. If ``exchanged``, the model sees right as x and left as y."""
    x, y = (right, left) if exchanged else (left, right)
    stacks = [encode([s], int(SIZES[np.searchsorted(SIZES, len(s))])) for s in (x, y)]
    encoded = jax.tree.map(lambda array: array[0], stacks)
    names, steps = model.edit_names(exchanged), []
    for edit, x_part, y_part in _best(model, params, *encoded).script():
        texts = (y[y_part], x[x_part]) if exchanged else (x[x_part], y[y_part])
        steps.append(Step("copy" if texts[0] == texts[1] else names[edit], *map(_spelt, texts)))
    return tuple(steps)


def _spelt(symbols: Symbols) -> str:
    return symbols if isinstance(symbols, str) else "".join(token + " " for token in symbols)
