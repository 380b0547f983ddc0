"""How closely training is held to pretrained weights."""

import numpy as np


def prior_width(labels: np.ndarray, weights: np.ndarray) -> float:
    """How much to widen a pretrained prior. Validation favours a wide one for large data sets."""
    rarer = np.bincount(labels, weights, 2).min()
    return float(np.clip((rarer / 100) ** 0.35, 0.8, 2))
