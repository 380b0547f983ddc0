"""Measures of accuracy that several experiments report."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz import distance, process
from sklearn.metrics import precision_recall_curve


def _f1_curve(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The F1 at each threshold, and the thresholds."""
    precision, recall, thresholds = precision_recall_curve(labels, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return f1[:-1], thresholds


def best_f1(labels: np.ndarray, scores: np.ndarray) -> float:
    f1, _ = _f1_curve(labels, scores)
    return float(f1.max())


def best_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    f1, thresholds = _f1_curve(labels, scores)
    return float(thresholds[f1.argmax()])


def error_rates(predicted: Sequence[str], targets: Sequence[str]) -> tuple[float, float]:
    """The character error rate, and the word error rate."""
    edits = process.cpdist(predicted, targets, scorer=distance.Levenshtein.distance)
    return edits.sum() / sum(map(len, targets)), np.mean(edits > 0)
