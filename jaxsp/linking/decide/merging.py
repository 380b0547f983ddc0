"""Agglomerative clustering of many groups of one size, side by side."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, logit

from jaxsp.linking.model.formulas import Head, merge_log_odds

_CONFIRMED, _MOST = 1e4, 1e3  # log-odds, so that labelled matches merge before all others


class Groups(NamedTuple):
    members: Int[np.ndarray, "groups size"]
    probabilities: Float[np.ndarray, "groups size size"]
    confirmed: Bool[np.ndarray, "groups size size"]
    refused: Bool[np.ndarray, "groups size size"]  # by a label or a rule


class Merged(NamedTuple):
    clusters: Int[np.ndarray, "groups size"]  # the place of one member of each member's cluster
    totals: Float[np.ndarray, "groups size"]  # its probabilities with its cluster's other rows


def _priorities(log_odds: np.ndarray, confirmed: np.ndarray, refused: np.ndarray) -> np.ndarray:
    found = np.where(confirmed, _CONFIRMED, np.clip(log_odds, -_MOST, _MOST))
    return np.where(refused, -np.inf, found).astype(np.float32)


def merge(
    head: Head, groups: Groups, rows: Int[np.ndarray, "groups size"], threshold: float
) -> Merged:
    """Merges each group's likeliest two clusters, while that is as likely as the threshold.

    ``rows`` counts the rows that each member stands for.
    """
    count, size = groups.members.shape
    sums, confirmed = groups.probabilities.copy(), groups.confirmed.copy()
    refused = groups.refused | np.eye(size, dtype=bool)
    with_cluster = sums * rows[:, None, :]  # of each member, over each cluster's rows
    rows = rows.copy()
    sizes, totals = np.ones((count, size)), np.zeros((count, size))
    clusters = np.tile(np.arange(size), (count, 1))
    priorities = _priorities(merge_log_odds(head, sums, 1, 1), confirmed, refused)
    for _ in range(size - 1):
        a, b = np.divmod(priorities.reshape(count, -1).argmax(axis=1), size)
        best = priorities[np.arange(count), a, b]
        g = np.flatnonzero(best >= np.clip(logit(threshold), -_MOST, _CONFIRMED))
        if not len(g):
            break
        a, b = a[g], b[g]
        mean, likely = sums[g, a, b] / (sizes[g, a] * sizes[g, b]), expit(best[g])
        # The size bonus moves the mean probability towards 1 or 0. Each pair's reported
        # probability moves by the same share of its distance from that end.
        up = np.maximum(likely - mean, 0) / np.maximum(1 - mean, 1e-12)
        down = np.maximum(mean - likely, 0) / np.maximum(mean, 1e-12)
        for cluster, other in ((a, b), (b, a)):
            moved = (1 - up - down)[:, None] * with_cluster[g, :, other]
            totals[g] += (clusters[g] == cluster[:, None]) * (
                moved + (up * rows[g, other])[:, None]
            )

        clusters[g] = np.where(clusters[g] == b[:, None], a[:, None], clusters[g])
        with_cluster[g, :, a] += with_cluster[g, :, b]
        for counts in (sizes, rows):
            counts[g, a] += counts[g, b]
        for matrix in (sums, confirmed, refused):  # a sum of booleans is their "or"
            matrix[g, a] = matrix[g, :, a] = matrix[g, a] + matrix[g, b]
        refused[g, b] = refused[g, :, b] = True
        merged_size = sizes[g, a, None]
        log_odds = merge_log_odds(
            head, sums[g, a] / (merged_size * sizes[g]), merged_size, sizes[g]
        )
        priorities[g, a] = priorities[g, :, a] = _priorities(
            log_odds, confirmed[g, a], refused[g, a]
        )
        priorities[g, b] = priorities[g, :, b] = -np.inf
    return Merged(clusters, totals)
