"""What is seen of pairs of values, apart from the CRFs."""

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxsp.linking.columns.knowledge import Comparison
from jaxsp.linking.columns.values import Column
from jaxsp.linking.model.link_model import ColumnModel
from jaxsp.linking.pairs import Pairs

# The distances at which nearness has fallen to 1/e: a share of a number, years, and kilometres.
_SCALES = {"number": (0.02, 0.25), "date": (0.02, 0.25), "coordinates": (0.1, 2.0)}
_KILOMETRES_IN_A_DEGREE = 111.2


def nearness(column: Column, ids: Pairs) -> Float[np.ndarray, "pairs 2"]:
    if column.kind not in _SCALES:
        return np.zeros((len(ids), 2), np.float32)
    a, b = column.sizes[ids.T]
    distance = abs(a - b)
    if column.kind == "number":
        distance /= np.maximum(abs(a), abs(b)) + 1e-300
    if column.kind == "coordinates":
        east = ((a.imag - b.imag + 180) % 360 - 180) * np.cos(np.radians(a.real + b.real) / 2)
        distance = _KILOMETRES_IN_A_DEGREE * np.hypot(a.real - b.real, east)
    return np.nan_to_num(np.exp(-distance[:, None] / _SCALES[column.kind])).astype(np.float32)


def is_informative(column: Column, model: ColumnModel) -> Bool[np.ndarray, " strings"]:
    found = ~np.isin(column.hashes, model.placeholders)
    found[0] = False
    return found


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
