"""Every query against every choice, a block at a time so that memory stays bounded."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from jaxsp._runtime.progress import Advance
from jaxsp.matching.scoring import Scorer

BLOCK_PAIRS = 2**19
MAX_MATRIX_CELLS = 2**28

Ids = Int[np.ndarray, " strings"]


class Choice(NamedTuple):
    """A choice as it was given, its match probability, and its position among the choices."""

    choice: object
    probability: float
    position: int


def _blocks(
    queries: Ids, choices: Ids
) -> Iterator[tuple[slice, slice, Int[np.ndarray, "queries choices 2"]]]:
    width = min(max(len(choices), 1), BLOCK_PAIRS)
    height = BLOCK_PAIRS // width
    for top in range(0, len(queries), height):
        for left in range(0, len(choices), width):
            rows, columns = slice(top, top + height), slice(left, left + width)
            sides = np.meshgrid(queries[rows], choices[columns], indexing="ij")
            yield rows, columns, np.stack(sides, axis=2)


def probability_matrix(
    scorer: Scorer, queries: Ids, choices: Ids, advance: Advance
) -> Float[np.ndarray, "q c"]:
    if len(queries) * len(choices) > MAX_MATRIX_CELLS:
        raise ValueError(
            f"A matrix of {len(queries):,} x {len(choices):,} is past the limit of "
            f"{MAX_MATRIX_CELLS:,} cells. Use extract, or pass fewer queries at a time."
        )
    matrix = np.empty((len(queries), len(choices)), np.float32)
    for rows, columns, ids in _blocks(queries, choices):
        log_odds = scorer.log_odds(ids.reshape(-1, 2), advance)
        matrix[rows, columns] = expit(log_odds).reshape(ids.shape[:2])
    return matrix


def _contenders(
    scorer: Scorer, ids: np.ndarray, earlier: Float[np.ndarray, "q k"], least: float
) -> Float[np.ndarray, "q c"]:
    """Exact log-odds of the pairs that may be among a query's k best, and -inf for the others."""
    likely, slack = (part.reshape(ids.shape[:2]) for part in scorer.estimate(ids.reshape(-1, 2)))
    likely[ids.min(axis=2) == 0] = -np.inf  # a missing string matches nothing
    count = earlier.shape[1]

    def kth_best(scores: np.ndarray) -> np.ndarray:
        return np.partition(np.hstack([earlier, scores]), -count, axis=1)[:, -count, None]

    def sweep(chosen: np.ndarray) -> None:
        chosen &= (slack > 0) & (likely + slack >= least)
        likely[chosen], slack[chosen] = scorer.log_odds(ids[chosen]), 0

    # Sweep the k best estimates first, because their exact scores rule out the most other pairs.
    sweep(likely >= kth_best(likely))
    sweep(likely + slack >= kth_best(np.where(slack > 0, -np.inf, likely)))
    return np.where(slack > 0, -np.inf, likely)


def best_choices(
    scorer: Scorer, queries: Ids, choices: Ids, advance: Advance, limit: int, least: float
) -> tuple[Int[np.ndarray, "q k"], Float[np.ndarray, "q k"]]:
    """Each query's best positions and their log-odds. Ties go to the earlier choice.

    Choices whose log-odds are below ``least`` may be left out, with -inf in their place.
    """
    shape = len(queries), min(limit, len(choices))
    positions, scores = np.zeros(shape, np.int64), np.full(shape, -np.inf)
    for rows, columns, ids in _blocks(queries, choices):
        block = _contenders(scorer, ids, scores[rows], least)
        new = np.broadcast_to(columns.start + np.arange(block.shape[1]), block.shape)
        pooled, places = np.hstack([scores[rows], block]), np.hstack([positions[rows], new])
        best = np.argsort(-pooled, axis=1, kind="stable")[:, : shape[1]]
        scores[rows] = np.take_along_axis(pooled, best, axis=1)
        positions[rows] = np.take_along_axis(places, best, axis=1)
        advance(block.size)
    return positions, scores
