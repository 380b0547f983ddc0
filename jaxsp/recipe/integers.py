"""Solves an integer program exactly, with a solver whose tolerances are absolute."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

# HiGHS stops within 1e-6 of the best gain, so at this size it tells float32's gains apart.
LARGEST_GAIN = 2.0**20
# It drops tiny entries of a row and refuses huge ones, so each row's largest is brought near this.
LARGEST_ENTRY = 2.0**10
# A row is met if it is out by under this share of its terms, as a sum in float64 may be.
ROUNDING = 1e-14

Vector = Float[np.ndarray, " n"]
Box = tuple[Vector, Vector]  # each variable's least and greatest value


def best_integers(
    gains: Vector, matrix: np.ndarray, lower: np.ndarray, upper: np.ndarray, largest: int
) -> Vector:
    """The y from 0 to ``largest`` with the highest ``gains @ y``, where the rows are in bounds."""
    (least_rows, most_rows), gains = _range_of(matrix), gains.astype(float)
    sides = _range_of(upper)[1], -_range_of(lower)[0]
    limits = np.concatenate([np.broadcast_to(side, len(matrix)) for side in sides])
    rows, usable = np.vstack([least_rows, -most_rows]), np.ones(len(gains), bool)
    while True:
        box = np.zeros(len(gains)), usable * float(largest)
        best = _best_in(box, gains * usable, rows, limits)
        # A huge penalty, such as a mask, hides small gains. Without it they can be scaled up.
        possible = gains + largest * gains.clip(0).sum() >= gains @ best - np.abs(gains) @ best
        sizes = np.abs(gains) * usable
        if sizes.max(where=possible, initial=0) >= sizes.max(initial=0) / 1000:
            break
        usable &= possible
    if best.max(initial=0) > np.iinfo(np.int32).max:
        raise ValueError(f"The integer program's solution, with {best.max():.0f}, exceeds int32.")
    return best


def _range_of(given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest numbers that may have been meant. Whole ones count as exact."""
    values = given.astype(float)
    if not jnp.issubdtype(given.dtype, jnp.floating):
        return values, values
    rounding = np.where(values == np.round(values), 0, np.abs(values)) * float(
        jnp.finfo(given.dtype).eps
    )
    return values - rounding, values + rounding


def _power_of_two_near(sizes: np.ndarray) -> np.ndarray:
    """Dividing by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(sizes)[1])


def _best_in(whole: Box, gains: Vector, rows: np.ndarray, limits: np.ndarray) -> Vector:
    """The best integers in a box with ``rows @ y <= limits``."""
    from scipy.optimize import milp

    gains = gains * max(LARGEST_GAIN / _power_of_two_near(np.abs(gains).max(initial=0)), 1)
    scales = _power_of_two_near(np.abs(rows).max(axis=1, initial=0)) / LARGEST_ENTRY
    scaled, exact = (rows / scales[:, None], -np.inf, limits / scales), {"mip_rel_gap": 0}
    best, boxes = None, [whole]
    while boxes:
        box = boxes.pop()
        found = milp(-gains, integrality=1, bounds=box, constraints=scaled, options=exact)
        if found.status not in (0, 2):  # solved, or infeasible
            raise ValueError(f"The integer program has no solution: {found.message}")
        if not found.success or (best is not None and -found.fun <= gains @ best):
            continue
        y = np.round(found.x)
        broken = rows @ y - ROUNDING * (np.abs(rows) @ y) > limits
        if broken.any():
            boxes += _boxes_that_mend(box, y, rows[np.argmax(broken)])
        elif best is None or gains @ y > gains @ best:
            best = y
    if best is None:
        raise ValueError("The integer program has no solution: no integers meet its constraints.")
    return best


def _boxes_that_mend(box: Box, y: np.ndarray, row: np.ndarray) -> list[Box]:
    """The solver lets ``row @ y`` be a little too high. These parts of the box can lower it.

    In each, one variable is the first to move from y in the direction that lowers the row.
    """
    (least, most), parts = map(np.copy, box), []
    for variable in np.flatnonzero(row):
        part = least.copy(), most.copy()
        if row[variable] > 0:
            part[1][variable], least[variable] = y[variable] - 1, y[variable]
        else:
            part[0][variable], most[variable] = y[variable] + 1, y[variable]
        if part[0][variable] <= part[1][variable]:
            parts.append(part)
    return parts
