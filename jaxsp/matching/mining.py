"""Training pairs from matches or cluster ids alone, with near misses as the non-matches."""

import itertools
from typing import Any

import numpy as np
import scipy.sparse
from jaxtyping import Int
from sklearn.feature_extraction.text import TfidfVectorizer

from jaxsp._io.inputs import Reading, RowError, as_cells, as_text, pair_cells, read_strings

MAX_RECORDS = 100_000  # every record is compared with every other
MAX_MATCHES = 1_000_000
_BLOCK_CELLS = 2**23

LabelledPairs = tuple[list[tuple[str, str]], Int[np.ndarray, " pairs"]]


def pairs_from_clusters(
    strings: Any, clusters: Any, negatives_per_match: int = 10
) -> LabelledPairs:
    """Every pair within a cluster, then pairs across clusters, and their labels.

    For each match there are ``negatives_per_match`` near misses, by the cosine of character-trigram
    TF-IDF, and half as many pairs drawn at random with a fixed seed. Missing strings are left out.

    >>> pairs, labels = pairs_from_clusters(["acme", "acme ltd", "acne", "zed"], [7, 7, 8, 9], 1)
    >>> pairs, labels.tolist()
    ([('acme', 'acme ltd'), ('acme', 'acne')], [1, 0])
    """
    cells, cluster_cells = as_cells(strings), as_cells(clusters)
    if cells.ndim != 1 or cells.shape != cluster_cells.shape:
        raise ValueError(
            f"Expected a cluster id per string, not shapes {cells.shape} and {cluster_cells.shape}."
        )
    names = [as_text(cell) for cell in cluster_cells.tolist()]
    for row, name in enumerate(names):
        if not (name and name.strip()):
            raise RowError(row, "expected a cluster id. Give a record with no duplicate its own.")
    texts, ids = read_strings(cells, Reading())
    rows = np.flatnonzero(ids)
    _, group, sizes = np.unique(
        np.char.strip(np.array(names, str))[rows], return_inverse=True, return_counts=True
    )
    if (count := np.sum(sizes * (sizes - 1) // 2)) > MAX_MATCHES:
        raise ValueError(f"The clusters hold {count:,} pairs, and the limit is {MAX_MATCHES:,}.")
    members = np.split(rows[np.argsort(group, kind="stable")], np.cumsum(sizes))
    matches = [pair for cluster in members for pair in itertools.combinations(cluster, 2)]
    documents = [texts[k] for k in ids[rows]]
    misses = _non_matches(documents, group, None, len(matches), negatives_per_match)
    return _labelled(cells, matches, rows[misses].tolist())


def pairs_from_matches(matches: Any, negatives_per_match: int = 10) -> LabelledPairs:
    """The matches, then (left, right) pairs that no chain of matches joins, and their labels.

    Those are chosen as in `pairs_from_clusters`. It takes the list to be complete: a true match
    that is not in it may be mined as a non-match. Pairs with a missing side are left out.
    """
    cells = pair_cells(matches)
    texts, ids = read_strings(cells, Reading())
    present = np.flatnonzero(ids.min(axis=1, initial=len(texts)) > 0)
    cells, ids = cells[present], ids[present]
    links = scipy.sparse.coo_array((np.ones(len(ids)), ids.T), shape=(len(texts),) * 2)
    _, component = scipy.sparse.csgraph.connected_components(links, directed=False)
    left, right = (2 * np.unique(ids[:, side], return_index=True)[1] + side for side in (0, 1))
    records = np.concatenate([left, right])
    documents = [texts[k] for k in ids.ravel()[records]]
    groups = component[ids.ravel()[records]]
    misses = _non_matches(documents, groups, len(left), len(ids), negatives_per_match)
    given = [(2 * row, 2 * row + 1) for row in range(len(ids))]
    return _labelled(cells.ravel(), given, records[misses].tolist())


def _labelled(cells: np.ndarray, matches: list[Any], misses: list[Any]) -> LabelledPairs:
    pairs = [(as_text(cells[a]) or "", as_text(cells[b]) or "") for a, b in matches + misses]
    return pairs, np.repeat([1, 0], [len(matches), len(misses)])


def _non_matches(
    documents: list[Any], groups: np.ndarray, split: int | None, matches: int, per_match: int
) -> Int[np.ndarray, "pairs 2"]:
    """Pairs a < b of different groups, the most similar first; with a split, a < split <= b."""
    if per_match < 1:
        raise ValueError(f"negatives_per_match must be at least 1, but is {per_match}.")
    if not matches:
        raise ValueError("There are no matches to mine non-matches for.")
    if len(documents) > MAX_RECORDS:
        raise ValueError(
            f"Mining takes at most {MAX_RECORDS:,} strings, not {len(documents):,}. Use a sample."
        )
    vectors = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32
    ).fit_transform(documents)
    count, size = matches * per_match, len(documents)
    similarity, cells = np.empty(0, np.float32), np.empty(0, np.int64)
    for rows in np.array_split(np.arange(split or size), 1 + size * size // _BLOCK_CELLS):
        block = (vectors[rows] @ vectors.T).toarray()
        allowed = (groups[rows, None] != groups) & (np.arange(size) >= (split or rows[:, None] + 1))
        if len(cells) == count:
            allowed &= block > similarity[-1]
        a, b = np.nonzero(allowed)
        similarity, cells = np.append(similarity, block[a, b]), np.append(cells, rows[a] * size + b)
        best = np.argsort(-similarity, kind="stable")[:count]
        similarity, cells = similarity[best], cells[best]
    chosen = set(cells.tolist())
    # A model that has seen only near misses can mistake wholly unlike strings for a match.
    rng = np.random.default_rng(0)
    a, b = rng.integers(split or size, size=2 * count), rng.integers(split or 0, size, 2 * count)
    drawn = (np.minimum(a, b) * size + np.maximum(a, b))[groups[a] != groups[b]]
    fresh = [cell for cell in dict.fromkeys(drawn.tolist()) if cell not in chosen]
    return np.stack(np.divmod(np.array([*cells, *fresh[: count // 2]], np.int64), size), axis=1)
