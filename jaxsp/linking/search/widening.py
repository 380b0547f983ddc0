"""When every match is wanted, a query whose candidates mostly match is given more."""

import warnings

WIDENING = 4  # times as many neighbours in each further round
CROWDED = 0.5  # the share of a query's neighbours that match, from which more are fetched
# Far below this probability most rows match, and a search for them all would score every pair.
LEAST_SOUGHT = 0.05


def sought_threshold(threshold: float, neighbours: int) -> float:
    """The probability from which every match is sought."""
    if threshold < LEAST_SOUGHT:
        warnings.warn(
            f"Matches below a probability of {LEAST_SOUGHT} are given only among each row's "
            f"nearest {neighbours} or so. Give the number of neighbours to choose how many.",
            stacklevel=2,
        )
    return max(threshold, LEAST_SOUGHT)
