"""Agglomerative clustering of many groups of one size, side by side."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, logit

from jaxsp.linking.model.formulas import ENTRIES, Head

_MOST = 1e3  # log-odds, which stand for infinite ones
_SURE = 8.0  # log-odds are clipped to this before they are averaged or subtracted


class Groups(NamedTuple):
    members: Int[np.ndarray, "groups size"]
    probabilities: Float[np.ndarray, "groups size size"]
    refused: Bool[np.ndarray, "groups size size"]  # by must_agree or one_per


class Merged(NamedTuple):
    clusters: Int[np.ndarray, "groups size"]  # the place of one member of each member's cluster
    totals: Float[np.ndarray, "groups size"]  # its probabilities with its cluster's other rows


class _Merges(NamedTuple):
    """In each of some groups, cluster ``b`` joins cluster ``a``."""

    groups: Int[np.ndarray, " merges"]
    a: Int[np.ndarray, " merges"]
    b: Int[np.ndarray, " merges"]
    mean: Float[np.ndarray, " merges"]  # probability of the pairs between them
    log_odds: Float[np.ndarray, " merges"]


class _Clusters:
    """Sums over the pairs between each two clusters, and within each."""

    def __init__(self, groups: Groups) -> None:
        self.probabilities = groups.probabilities.copy()
        self.refused = groups.refused | np.eye(groups.members.shape[1], dtype=bool)
        self.between = np.clip(logit(self.probabilities), -_SURE, _SURE).astype(np.float32)
        self.best, self.apart = self.between.copy(), self.between == -_SURE
        self.sizes, self.within = np.ones(groups.members.shape), np.zeros(groups.members.shape)

    def join(self, g: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
        self.within[g, a] += self.within[g, b] + self.between[g, a, b]
        self.sizes[g, a] += self.sizes[g, b]
        for sums in (self.probabilities, self.between, self.refused, self.apart):
            sums[g, a] = sums[g, :, a] = sums[g, a] + sums[g, b]  # for booleans, their "or"
        self.best[g, a] = self.best[g, :, a] = np.maximum(self.best[g, a], self.best[g, b])
        self.refused[g, b] = self.refused[g, :, b] = True

    def mean(self, g: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.minimum(self.probabilities[g, a, b] / (self.sizes[g, a] * self.sizes[g, b]), 1)

    def tightness(self, g: np.ndarray, a: np.ndarray) -> np.ndarray:
        return self.within[g, a] / np.maximum(self.sizes[g, a] * (self.sizes[g, a] - 1) / 2, 1)

    def log_odds(self, head: Head, g: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of a merge. For two single records they are those of the pair."""
        of_mean, (one, other) = logit(self.mean(g, a, b)), (self.sizes[g, a], self.sizes[g, b])
        looser = np.minimum(self.tightness(g, a), self.tightness(g, b))
        gap = looser - self.between[g, a, b] / (one * other)
        # One link must not chain records that are surely apart, or that have nothing to compare.
        lead = (self.best[g, a, b] - np.clip(of_mean, -_SURE, _SURE)) * ~self.apart[g, a, b]
        weights = dict(zip(ENTRIES["merge"], head["merge"], strict=True))
        return (
            of_mean
            + weights["best link"] * lead
            + weights["ratio of sizes"] * abs(np.log(one / other))
            - weights["gap"] * gap * (1 - 1 / np.minimum(one, other))
        )


def _priorities(log_odds: np.ndarray, refused: np.ndarray) -> np.ndarray:
    return np.where(refused, -np.inf, np.clip(log_odds, -_MOST, _MOST)).astype(np.float32)


def _merges(head: Head, groups: Groups, threshold: float) -> Iterator[_Merges]:
    """Merges each group's likeliest two clusters, while that is as likely as the threshold."""
    (count, size), state = groups.members.shape, _Clusters(groups)
    priorities = _priorities(logit(state.probabilities), state.refused)
    for _ in range(size - 1):
        a, b = np.divmod(priorities.reshape(count, -1).argmax(axis=1), size)
        best = priorities[np.arange(count), a, b]
        g = np.flatnonzero(best >= np.clip(logit(threshold), -_MOST, 2 * _MOST))
        if not len(g):
            break
        a, b = a[g], b[g]
        yield _Merges(g, a, b, state.mean(g, a, b), best[g])
        state.join(g, a, b)
        log_odds = state.log_odds(head, g[:, None], a[:, None], np.arange(size))
        found = _priorities(log_odds, state.refused[g, a])
        priorities[g, a] = priorities[g, :, a] = found
        priorities[g, b] = priorities[g, :, b] = -np.inf


def merge(
    head: Head, groups: Groups, rows: Int[np.ndarray, "groups size"], threshold: float
) -> Merged:
    """``rows`` counts the rows that each member stands for."""
    count, size = groups.members.shape
    with_cluster = groups.probabilities * rows[:, None, :]  # of each member, over a cluster's rows
    rows, totals = rows.copy(), np.zeros((count, size))
    clusters = np.tile(np.arange(size), (count, 1))
    for g, a, b, mean, log_odds in _merges(head, groups, threshold):
        # The merge's probability is above or below the mean. Each pair's reported probability
        # moves towards 1 or 0 by the same share of its distance from that end.
        up = np.maximum(expit(log_odds) - mean, 0) / np.maximum(1 - mean, 1e-12)
        down = np.maximum(mean - expit(log_odds), 0) / np.maximum(mean, 1e-12)
        for cluster, other in ((a, b), (b, a)):
            moved = (1 - up - down)[:, None] * with_cluster[g, :, other]
            moved += (up * rows[g, other])[:, None]
            totals[g] += (clusters[g] == cluster[:, None]) * moved
        clusters[g] = np.where(clusters[g] == b[:, None], a[:, None], clusters[g])
        with_cluster[g, :, a] += with_cluster[g, :, b]
        rows[g, a] += rows[g, b]
    return Merged(clusters, totals)
