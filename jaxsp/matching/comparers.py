"""The interface through which a model is run, whether by the native library or by JAX."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from jaxsp._runtime.progress import Advance, no_progress
from jaxsp._runtime.switches import active_mesh, chosen_sweep
from jaxsp.csrc.library import library
from jaxsp.text.symbols import Symbols
from jaxsp.text.words import WordPool

# This gives a probability of exactly zero. scikit-learn's metrics refuse an infinity, and a far
# lower value would flatten the curve that its calibration fits.
MISSING_LOG_ODDS = -800.0
OVERLAPS = ("cosine", "containment", "words covered", "one slip")
CLASHES = ("numbers differ", "words replaced")

Ids = Int[np.ndarray, "pairs 2"]  # of strings in a pool
Scores = Float[np.ndarray, " pairs"]


class Aligned(NamedTuple):
    """A pair's best alignment, and what it adds to the similarity."""

    edits: Int[np.ndarray, " steps"]
    ends: Int[np.ndarray, "steps 2"]
    shares: Float[np.ndarray, " steps"]
    total: float  # of all alignments together

    @classmethod
    def of(
        cls,
        edits: Int[np.ndarray, " padded"],
        ends: Int[np.ndarray, "padded 2"],
        scores: Float[np.ndarray, " padded"],
        total: float,
        on_x: Float[np.ndarray, " n+1"],
        on_y: Float[np.ndarray, " m+1"],
        scale: float,
    ) -> "Aligned":
        """Adds each position's score to the step that takes it. An edit of -1 is padding."""
        taken = edits >= 0
        up_to_x, up_to_y = np.cumsum(on_x, dtype=float), np.cumsum(on_y, dtype=float)
        reached = up_to_x[ends[taken, 0]] + up_to_y[ends[taken, 1]]
        shares = scores[taken] + np.diff(reached, prepend=up_to_x[0] + up_to_y[0])
        everything = total + up_to_x[-1] + up_to_y[-1]
        return cls(edits[taken], ends[taken], scale * shares, float(scale * everything))


class Outline(NamedTuple):
    """What is known of some pairs before any sweep."""

    rest: Scores  # the similarity without the lattice's part
    predictors: Float[np.ndarray, "pairs predictors"]  # that part is nearly linear in these


class Differentiable(Protocol):
    """Some pairs, ready for the many passes of training."""

    def similarities(self, params: Any) -> Scores: ...

    def gradient(self, params: Any, slopes: Scores) -> Any:
        """The gradient of the sum of each pair's slope times its similarity."""


class Comparer(Protocol):
    """A model over strings that are encoded once, for any number of calls with their ids."""

    def similarities(self, params: Any, ids: Ids, advance: Advance = no_progress) -> Scores: ...

    def outline(self, params: Any, ids: Ids) -> Outline | None:
        """Outlines the pairs, or returns None if that would take nearly as long as the sweeps."""

    def overlaps(self, ids: Ids) -> Float[np.ndarray, "pairs 6"]:
        """`OVERLAPS` and then `CLASHES`. The strings must be encoded for the word CRF."""

    def similarities_and_overlaps(self, params: Any, ids: Ids) -> tuple[Scores, np.ndarray]:
        """Both at once, so that the native library observes each pair only once."""

    def align(self, params: Any, ids: Ids) -> list[Aligned]: ...

    def differentiable(self, ids: Ids) -> Differentiable: ...


def runs_natively() -> bool:
    """Whether the word CRF runs in the native library, under the current mesh and settings."""
    return active_mesh.get() is None and chosen_sweep() == "auto" and library() is not None


def word_comparer(pool: WordPool, viterbi: bool = False) -> Comparer:
    if runs_natively():
        from jaxsp.matching.native_comparer import NativeComparer

        return NativeComparer(pool, viterbi)
    from jaxsp.matching.traced_comparer import TracedComparer
    from jaxsp.models.word_crf.model import WordCRF

    return TracedComparer(WordCRF(), pool, viterbi)


class Orientation:
    """Puts the shorter string first for a symmetric model. Equal lengths go in sorted order."""

    def __init__(self, strings: Sequence[Symbols], symmetric: bool) -> None:
        self.strings, self.symmetric = np.fromiter(strings, object, len(strings)), symmetric
        self.lengths = np.fromiter(map(len, strings), np.int32, len(strings))

    def exchanged(self, ids: Ids) -> np.ndarray:
        if not self.symmetric:
            return np.zeros(len(ids), bool)
        left, right = ids.T
        longer_by = self.lengths[left] - self.lengths[right]
        found, tied = longer_by > 0, np.flatnonzero(longer_by == 0)
        found[tied] = self.strings[left[tied]] > self.strings[right[tied]]
        return found

    def __call__(self, ids: Ids) -> Ids:
        return np.where(self.exchanged(ids), ids.T[::-1], ids.T).T
