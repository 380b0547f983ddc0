"""The baseline for pairs of strings: a random forest over fixed similarities.

As a script, it trains on a CSV file of left, right and label, to be timed against `jaxsp train`.
"""

import csv
import sys
from collections.abc import Sequence

import numpy as np
from anyascii import anyascii
from rapidfuzz import distance, fuzz, process
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer

Pairs = Sequence[tuple[str, str]]

_SCORERS = {
    "Levenshtein": distance.Levenshtein.normalized_similarity,
    "Jaro-Winkler": distance.JaroWinkler.normalized_similarity,
    "token set": fuzz.token_set_ratio,
    "token sort": fuzz.token_sort_ratio,
    "partial": fuzz.partial_ratio,
    "WRatio": fuzz.WRatio,
}
NAMES = (*_SCORERS, "trigram TF-IDF", "word TF-IDF")


class Similarities:
    """Eight similarities, then the shorter length and the difference in length."""

    def __init__(self, corpus: Sequence[str]) -> None:
        texts = sorted({_plain(text) for text in corpus})
        self.vectorizers = [
            TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit(texts),
            TfidfVectorizer(token_pattern=r"\w+").fit(texts),
        ]

    def __call__(self, pairs: Pairs) -> np.ndarray:
        left, right = ([_plain(pair[side]) for pair in pairs] for side in (0, 1))
        columns = [process.cpdist(left, right, scorer=s, workers=-1) for s in _SCORERS.values()]
        texts, index = np.unique(np.array([left, right], object), return_inverse=True)
        for vectorizer in self.vectorizers:
            vectors = vectorizer.transform(texts)
            columns.append(np.ravel(vectors[index[0]].multiply(vectors[index[1]]).sum(axis=1)))
        lengths = np.array(list(map(len, texts)))[index]
        return np.column_stack([*columns, lengths.min(axis=0), abs(lengths[0] - lengths[1])])


def _plain(text: str) -> str:
    return anyascii(text).lower()


def fit_forest(
    features: np.ndarray, labels: Sequence[int], seed: int = 0
) -> RandomForestClassifier:
    forest = RandomForestClassifier(200, min_samples_leaf=2, random_state=seed, n_jobs=-1)
    return forest.fit(features, labels)


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    pairs = [(left, right) for left, right, _ in rows]
    similarities = Similarities([text for pair in pairs for text in pair])
    fit_forest(similarities(pairs), [int(label) for *_, label in rows])
