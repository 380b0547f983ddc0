"""What is seen of pairs of values, apart from the CRFs."""

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from jaxsp.linking.columns.column import Column
from jaxsp.linking.columns.knowledge import Comparison
from jaxsp.linking.model.formulas import BANDS, EQUAL, ONE_EDIT
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.ragged import ragged_entries

# The distances at which nearness has fallen to 1/e: a share of a number, years, and kilometres.
_SCALES = {"number": (0.02, 0.25), "date": (0.02, 0.25), "coordinates": (0.1, 2.0)}
_KILOMETRES_IN_A_DEGREE = 111.2
# The edges between bands: of a CRF's log-odds, and of distance as a multiple of the fine scale.
_LOG_ODDS_EDGES = (-5, -3, -1, 1, 3)
_DISTANCE_EDGES = (25, 10, 4, 1.5, 0.5)


def distances(column: Column, ids: Pairs) -> Float[np.ndarray, " pairs"]:
    """Infinite where a value has no size."""
    a, b = column.sizes[ids.T]
    distance = abs(a - b)
    if column.kind == "number":
        distance /= np.maximum(abs(a), abs(b)) + 1e-300
    if column.kind == "coordinates":
        east = ((a.imag - b.imag + 180) % 360 - 180) * np.cos(np.radians(a.real + b.real) / 2)
        distance = _KILOMETRES_IN_A_DEGREE * np.hypot(a.real - b.real, east)
    return np.where(np.isnan(distance), np.inf, distance)


def nearness(column: Column, ids: Pairs) -> Float[np.ndarray, "pairs 2"]:
    if column.kind not in _SCALES:
        return np.zeros((len(ids), 2), np.float32)
    return np.exp(-distances(column, ids)[:, None] / _SCALES[column.kind]).astype(np.float32)


def _are_one_edit_apart(column: Column, ids: Pairs) -> Bool[np.ndarray, " pairs"]:
    """For values that differ in at most two neighbouring characters. A swap is one edit."""
    lengths, arrays = column.pool.lengths[ids], column.pool.arrays
    starts = arrays["starts"][ids] + 1
    places, pair = ragged_entries(starts[:, 0], lengths.min(axis=1))
    gaps = arrays["code"][places] - arrays["code"][places + (starts[:, 1] - starts[:, 0])[pair]]
    changed, net = (np.bincount(pair, each, len(ids)) for each in (gaps != 0, gaps))
    longer_by = abs(lengths[:, 0] - lengths[:, 1])
    return np.where(longer_by == 0, (changed == 1) | ((changed == 2) & (net == 0)), longer_by == 1)


def _bands_of_dates(column: Column, ids: Pairs) -> Int[np.ndarray, " pairs"]:
    """How many parts agree; above those a few days apart, a day, and day and month exchanged."""
    one, other = column.date_parts[ids.T]
    days = 365 * distances(column, ids)
    exchanged = (one == other[:, [0, 2, 1]]).all(axis=1) & (one[:, 1] != one[:, 2])
    parts = np.sum((one == other) & (one >= 0), axis=1)
    return np.select([exchanged, days < 1.5, days < 7.5], [5, 4, 3], parts)


def levels(
    column: Column, ids: Pairs, log_odds: Float[np.ndarray, " pairs"], slips: np.ndarray
) -> UInt8[np.ndarray, " pairs"]:
    """How close two values are. ``slips`` marks those that differ in two neighbours at most."""
    if column.kind == "date":
        found = _bands_of_dates(column, ids)
    elif column.kind in _SCALES:
        found = np.digitize(distances(column, ids) / _SCALES[column.kind][0], _DISTANCE_EDGES)
    else:
        found = np.digitize(log_odds, _LOG_ODDS_EDGES)
    # Near sizes say more than a slip does.
    tried = np.flatnonzero(slips & ((found < BANDS - 2) | (column.kind not in _SCALES)))
    found[tried[_are_one_edit_apart(column, ids[tried])]] = ONE_EDIT
    return np.where(ids[:, 0] == ids[:, 1], EQUAL, found).astype(np.uint8)


def custom_comparison(
    function: Comparison, name: str, column: Column, ids: Int[np.ndarray, "pairs 2"]
) -> Float[np.ndarray, " pairs"]:
    """NaN where a value is missing. The function sees no such pair."""
    found, present = np.full(len(ids), np.nan, np.float32), np.flatnonzero(ids.min(axis=1) > 0)
    if len(present):
        left, right = ([column.strings[k] for k in side] for side in ids[present].T.tolist())
        given = np.asarray(function(left, right), np.float32)
        if given.shape != present.shape or np.isinf(given).any():
            raise ValueError(
                f"The comparison of column {name!r} must give a finite number, or NaN, for each "
                f"of {len(present):,} pairs. It gave shape {given.shape}."
            )
        found[present] = given
    return found
