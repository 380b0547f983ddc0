"""Edit distances with fixed costs."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from jaxsp.lattice import Compare, Edit
from jaxsp.lattice.structure import Lattice
from jaxsp.models.base import Distance
from jaxsp.text.encoding import Text


@dataclasses.dataclass(frozen=True)
class AffineGap(Distance):
    """The cheapest alignment, where a gap of k characters costs ``open + (k - 1) * extend``.

    Its `distance` is that cost per character of the longer string.
    """

    substitute: float = 1.0
    open: float = 1.0
    extend: float = 0.25

    def init(self) -> PyTree:
        return {}

    def match_lattice(self, params: PyTree, x: Text, y: Text) -> Lattice:
        substitute = Edit(1, 1, (Compare(x.code, y.code, 0.0, -self.substitute),))
        costs = [
            [0, self.open, self.open],
            [0, self.extend, self.open],
            [0, self.open, self.extend],
        ]
        return Lattice(
            (substitute, Edit(1, 0, target=1), Edit(0, 1, target=2)),
            (len(x.code) - 1, len(y.code) - 1),
            -jnp.array(costs),
            lengths=(x.length, y.length),
        )

    def distance(
        self, params: PyTree, pair: tuple[Text, Text], viterbi: bool = True
    ) -> Float[Array, ""]:
        return super().distance(params, pair, viterbi=True)

    def scale(self, params: PyTree, pair: tuple[Text, Text]) -> Float[Array, ""]:
        return 1 / jnp.maximum(jnp.maximum(pair[0].length, pair[1].length), 1)


@dataclasses.dataclass(frozen=True)
class Levenshtein(AffineGap):
    """Every edit costs one.

    >>> from jaxsp.models import encode
    >>> print(f"{Levenshtein().distance({}, (encode('kitten'), encode('sitting'))):.3f}")  # 3 / 7
    0.429
    """

    extend: float = 1.0
