"""Every query against every choice, a block at a time so that memory stays bounded."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from jaxsp.matching.scoring import LogOdds

BLOCK_PAIRS = 2**19
MAX_MATRIX_CELLS = 2**28

Ids = Int[np.ndarray, " strings"]


class Choice(NamedTuple):
    """A choice as it was given, its match probability, and its position among the choices."""

    choice: object
    probability: float
    position: int


def _blocks(
    log_odds: LogOdds, queries: Ids, choices: Ids
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    width = min(max(len(choices), 1), BLOCK_PAIRS)
    height = BLOCK_PAIRS // width
    for top in range(0, len(queries), height):
        for left in range(0, len(choices), width):
            rows, columns = slice(top, top + height), slice(left, left + width)
            ids = np.stack(np.meshgrid(queries[rows], choices[columns], indexing="ij"), axis=2)
            yield rows, columns, log_odds(ids.reshape(-1, 2)).reshape(ids.shape[:2])


def probability_matrix(log_odds: LogOdds, queries: Ids, choices: Ids) -> Float[np.ndarray, "q c"]:
    if len(queries) * len(choices) > MAX_MATRIX_CELLS:
        raise ValueError(
            f"A matrix of {len(queries):,} x {len(choices):,} is past the limit of "
            f"{MAX_MATRIX_CELLS:,} cells. Use extract, or pass fewer queries at a time."
        )
    matrix = np.empty((len(queries), len(choices)), np.float32)
    for rows, columns, block in _blocks(log_odds, queries, choices):
        matrix[rows, columns] = expit(block)
    return matrix


def best_choices(
    log_odds: LogOdds, queries: Ids, choices: Ids, limit: int
) -> tuple[Int[np.ndarray, "q k"], Float[np.ndarray, "q k"]]:
    """Each query's best positions and their log-odds. Ties go to the earlier choice."""
    shape = len(queries), min(limit, len(choices))
    positions, scores = np.zeros(shape, np.int64), np.full(shape, -np.inf)
    for rows, columns, block in _blocks(log_odds, queries, choices):
        new = np.broadcast_to(columns.start + np.arange(block.shape[1]), block.shape)
        pooled, places = np.hstack([scores[rows], block]), np.hstack([positions[rows], new])
        best = np.argsort(-pooled, axis=1, kind="stable")[:, : shape[1]]
        scores[rows] = np.take_along_axis(pooled, best, axis=1)
        positions[rows] = np.take_along_axis(places, best, axis=1)
    return positions, scores
