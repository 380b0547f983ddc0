"""The baseline for whole tables: TF-IDF on each row's text, at the threshold that suits it best."""

import numpy as np
from anyascii import anyascii
from sklearn.feature_extraction.text import TfidfVectorizer

from experiments.data.table_suite import Job, pairs_within
from jaxsp.linking.pairs import groups_of

THRESHOLDS = np.arange(0.1, 1, 0.01)


def best_tfidf_f1(job: Job) -> float:
    """In one table it scores both the pairs and their connected groups, and takes the better."""
    texts = [[anyascii(" ".join(row)).lower() for row in table.to_numpy()] for table in job.tables]
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    vectors.fit([text for side in texts for text in side])
    cosines = (vectors.transform(texts[0]) @ vectors.transform(texts[-1]).T).toarray()
    if job.one_table:
        pairs = np.argwhere(np.triu(cosines, 1) >= THRESHOLDS[0])
    else:
        pairs = np.stack([np.arange(len(cosines)), cosines.argmax(axis=1)], axis=1)
    scores, best = cosines[tuple(pairs.T)], 0.0
    for threshold in THRESHOLDS[::-1]:
        kept = pairs[scores >= threshold]
        best = max(best, job.f1(kept))
        groups = groups_of(kept, len(cosines)) if job.one_table else None
        # A group with a third of the rows gives a low F1, and is slow to score.
        if groups is not None and np.bincount(groups).max() < len(groups) / 3:
            best = max(best, job.f1(pairs_within(groups)))
    return best
