"""Which scored pairs become links."""

import numbers
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float
from scipy.special import expit, logit

from jaxsp.linking.records import Pairs, is_among
from jaxsp.linking.scored import Scored
from jaxsp.matching.comparers import MISSING_LOG_ODDS
from jaxsp.matching.inputs import require_count

MAX_LINKS = 10**8


class Links(NamedTuple):
    pairs: Pairs
    log_odds: Float[np.ndarray, " pairs"]

    def take(self, places: np.ndarray) -> "Links":
        return Links(self.pairs[places], self.log_odds[places])


def checked_threshold(top: int | None, threshold: float | None, how: str = "inner") -> float:
    """Checks the arguments that shape the result, and fills in the threshold's default."""
    if top is not None:
        require_count("top", top)
    if how not in ("inner", "left", "outer"):
        raise ValueError(f"how must be 'inner', 'left' or 'outer', but is {how!r}.")
    if threshold is None:
        return 0.5 if top in (None, 1) else 0.0
    if not (isinstance(threshold, numbers.Real) and 0 <= threshold <= 1):
        raise ValueError(f"threshold must be a probability from 0 to 1, but is {threshold!r}.")
    return threshold


def reaches(log_odds: np.ndarray, threshold: float) -> np.ndarray:
    """A pair with nothing to compare reaches no threshold, not even zero."""
    return (log_odds >= logit(threshold)) & (log_odds > MISSING_LOG_ODDS / 2)


def _best(links: Links, top: int | None) -> Links:
    """In order of the left side, and the likeliest first."""
    links = links.take(np.lexsort((links.pairs[:, 1], -links.log_odds, links.pairs[:, 0])))
    left = links.pairs[:, 0]
    return (
        links
        if top is None
        else links.take(np.arange(len(left)) - np.searchsorted(left, left) < top)
    )


def _as_rows(scored: Scored, links: Links, top: int | None) -> Links:
    """Each pair of records as the pairs of rows that it stands for."""
    for side, of_row in enumerate(scored.records.of_row):
        order, counts = np.argsort(of_row, kind="stable"), np.bincount(of_row)
        record = links.pairs[:, side]
        copies = np.minimum(counts[record], top) if top and side else counts[record]
        if copies.sum() > MAX_LINKS:
            raise ValueError(
                f"Rows that are alike make more than {MAX_LINKS:,} links. Compare more columns, "
                "or ask for the best links of each row."
            )
        start = (np.cumsum(counts) - counts)[record] - (np.cumsum(copies) - copies)
        links = links.take(np.repeat(np.arange(len(copies)), copies))
        links.pairs[:, side] = order[np.repeat(start, copies) + np.arange(copies.sum())]
    return links


def _one_to_one(links: Links) -> Links:
    """The assignment with the most expected matches. A labelled match comes before all others."""
    (_, left), (_, right) = (np.unique(side, return_inverse=True) for side in links.pairs.T)
    rows, columns = left.max() + 1, right.max() + 1
    # The solver needs every row matched, so each has a spare column. Whole numbers keep it exact.
    gains = np.round(1e6 * np.where(links.log_odds == np.inf, 3, expit(links.log_odds))) + 2
    spare = np.arange(rows)
    cells = np.append(left, spare), np.append(right, columns + spare)
    matrix = scipy.sparse.csr_array((np.append(gains, np.ones(rows)), cells))
    chosen = scipy.sparse.csgraph.min_weight_full_bipartite_matching(matrix, maximize=True)[1]
    return links.take(chosen[left] == right)


def decide(scored: Scored, threshold: float, top: int | None, one_to_one: bool) -> Links:
    """Pairs of rows. The user's labels overrule the model."""
    known = scored.records.pairs_of(scored.labels.rows)
    open_ = reaches(scored.log_odds, threshold)
    open_[open_] = ~is_among(scored.pairs[open_], known)
    matches = scored.labels.rows[scored.labels.labels == 1]
    if scored.given is None:
        kept = None if one_to_one else top
        links = _as_rows(
            scored, _best(Links(scored.pairs, scored.log_odds).take(open_), kept), kept
        )
    else:
        rows, places = scored.given
        links = Links(rows, scored.log_odds[places]).take(open_[places])
        matches = matches[is_among(matches, rows)]
    certain = Links(matches, np.full(len(matches), np.inf))
    links = Links(*map(np.concatenate, zip(links, certain, strict=True)))
    return _best(_one_to_one(links) if one_to_one and len(links.pairs) else links, top)
