"""Recognises a row that was taken out of its cluster, in labels that name no decision."""

import numpy as np
from jaxtyping import Bool, Int

from jaxsp.linking.tables.labels import Labels

LEAST_OTHERS = 3  # fewer non-matches of one row are likelier to be answers about pairs


def _non_matches(labels: Labels, chosen: np.ndarray | bool = True) -> Int[np.ndarray, "labels 2"]:
    """For each row of each label, how many of the chosen plain non-matches it has."""
    counted = (labels.labels == 0) & (labels.decision_names == "") & chosen
    counts = np.bincount(labels.rows[counted].ravel(), minlength=labels.rows.max(initial=0) + 1)
    return counts[labels.rows] * counted[:, None]


def may_be_take_outs(labels: Labels) -> Bool[np.ndarray, " labels"]:
    return np.asarray((_non_matches(labels) >= LEAST_OTHERS).any(axis=1))


def are_take_outs(
    labels: Labels, clusters: Int[np.ndarray, " rows"]
) -> Bool[np.ndarray, " labels"]:
    """Those that keep one row apart from every other row of its cluster."""
    one, other = clusters[labels.rows.T]
    others = np.maximum(np.bincount(clusters)[one] - 1, LEAST_OTHERS)
    return np.asarray((_non_matches(labels, one == other) >= others[:, None]).any(axis=1))
