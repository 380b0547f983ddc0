"""Solves an integer program exactly, with a solver whose tolerances are absolute."""

import numpy as np
from jaxtyping import Float

# HiGHS stops within 1e-6 of the best gain, so at this size it tells float32's gains apart.
LARGEST_GAIN = 2.0**20
# A row is met if it is out by under this share of its terms, as sums of decimals are by rounding.
ROUNDING = 1e-14


def _power_of_two_near(sizes: np.ndarray) -> np.ndarray:
    """Dividing by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(sizes)[1])


def best_integers(
    gains: Float[np.ndarray, " n"],
    matrix: Float[np.ndarray, "rows n"],
    lower: Float[np.ndarray, "#rows"],
    upper: Float[np.ndarray, "#rows"],
    largest: int,
) -> Float[np.ndarray, " n"]:
    """The y from 0 to ``largest`` with the highest ``gains @ y``, where the rows are in bounds."""
    from scipy.optimize import milp

    gains = gains / _power_of_two_near(np.abs(gains).max(initial=0)) * LARGEST_GAIN
    # HiGHS drops tiny entries and refuses huge ones, so each row's largest is brought near 2 ** 10.
    scales = _power_of_two_near(np.abs(matrix).max(axis=1, initial=0)) / 2**10
    rows = matrix / scales[:, None], lower / scales, upper / scales

    best, boxes = None, [(np.zeros(len(gains)), np.full(len(gains), float(largest)))]
    while boxes:
        box = boxes.pop()
        found = milp(
            -gains, integrality=1, bounds=box, constraints=rows, options={"mip_rel_gap": 0}
        )
        if found.status not in (0, 2):  # solved, or infeasible
            raise ValueError(f"The integer program has no solution: {found.message}")
        if not found.success or (best is not None and -found.fun <= gains @ best):
            continue
        y = np.round(found.x)
        sums, spare = matrix @ y, ROUNDING * (np.abs(matrix) @ y)
        broken = (sums + spare < lower) | (sums - spare > upper)
        if broken.any():
            row = np.argmax(broken)
            too_high = sums[row] > np.broadcast_to(upper, sums.shape)[row]
            boxes += _boxes_that_mend(box, y, matrix[row] if too_high else -matrix[row])
        elif best is None or gains @ y > gains @ best:
            best = y
    if best is None:
        raise ValueError("The integer program has no solution: no integers meet its constraints.")
    if best.max(initial=0) > np.iinfo(np.int32).max:
        raise ValueError(f"The integer program's solution, with {best.max():.0f}, exceeds int32.")
    return best


def _boxes_that_mend(box: tuple, y: np.ndarray, row: np.ndarray) -> list[tuple]:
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
