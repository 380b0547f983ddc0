"""Splits the pretraining tasks into folds, so that held-out weights have not seen test strings."""

import itertools
from collections.abc import Iterable, Mapping

from scipy.cluster.hierarchy import DisjointSet

FOLDS = 3
# Two tasks are related if they share this much of the smaller one's strings. Unrelated tasks share
# only a place name or two.
RELATED = 0.01


def folds_of(strings: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """Tasks that share strings, directly or through another task, go in the same fold."""
    distinct = {name: set(map(str.casefold, texts)) for name, texts in strings.items()}
    groups = DisjointSet(distinct)
    for (one, ones), (other, others) in itertools.combinations(distinct.items(), 2):
        if len(ones & others) >= RELATED * min(len(ones), len(others)):
            groups.merge(one, other)
    folds: list[list[str]] = [[] for _ in range(FOLDS)]
    alphabetical = sorted(map(sorted, groups.subsets()))
    for group in sorted(alphabetical, key=len, reverse=True):
        min(folds, key=len).extend(group)
    return folds
