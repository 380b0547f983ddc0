"""A fitted model, as a function from pairs of strings to log-odds."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int, PyTree

from jaxsp.matching.batches import Batches, PairFunction
from jaxsp.matching.progress import Advance
from jaxsp.models.base import Model
from jaxsp.text.symbols import Symbols
from jaxsp.text.words import Rarity

# Finite, because scikit-learn's metrics refuse infinities. Its probability is exactly zero.
MISSING_LOG_ODDS = -1e6

LogOdds = Callable[[Int[np.ndarray, "pairs 2"]], Float[np.ndarray, " pairs"]]


def oriented(ids: Int[np.ndarray, "pairs 2"], symmetric: bool) -> Int[np.ndarray, "pairs 2"]:
    """Ids run from short strings to long ones, so this puts the shorter first."""
    return np.stack([np.minimum(*ids.T), np.maximum(*ids.T)], axis=1) if symmetric else ids


# JAX finds compiled code by a function's identity, so equal models must get the same function.
@functools.lru_cache(maxsize=32)
def _similarity(model: Model, viterbi: bool) -> PairFunction:
    return functools.partial(model.similarity, viterbi=viterbi)


@dataclasses.dataclass(frozen=True)
class Scorer:
    model: Model
    params: PyTree
    rarity: Rarity | None
    viterbi: bool
    symmetric: bool
    calibration: tuple[float, float] = (1.0, 0.0)

    def over(self, strings: Sequence[Symbols], advance: Advance = lambda done: None) -> LogOdds:
        """Encodes the strings once, for any number of calls with pairs of their ids."""
        pool, function = (
            self.model.pool(strings, self.rarity),
            _similarity(self.model, self.viterbi),
        )

        def log_odds(ids: np.ndarray) -> np.ndarray:
            present, result = (ids[:, 0] > 0) & (ids[:, 1] > 0), np.full(len(ids), MISSING_LOG_ODDS)
            advance(len(ids) - np.count_nonzero(present))
            batches = Batches(
                pool, oriented(ids[present], self.symmetric), False, self.model.cell_cost
            )
            slope, intercept = self.calibration
            result[present] = slope * batches.map(function, self.params, advance) + intercept
            return result

        return log_odds
