"""Finds the labels of one table that cannot all hold, and names them."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Int

from jaxsp.linking.pairs import groups_of, places_among, unordered
from jaxsp.linking.tables.labels import Labels, shown_id

_MOST_NAMED = 12


def require_consistent(
    labels: Labels,
    ids: Sequence[object],
    sources: Int[np.ndarray, " rows"],
    new: Bool[np.ndarray, " labels"] | None = None,
) -> None:
    """Refuses a chain of matches between two rows that a non-match or ``one_per`` keeps apart.

    Given the ``new`` labels, it ignores what the others contradicted already.
    """
    matches = labels.labels == 1
    new = np.ones(len(matches), bool) if new is None else new
    now, before = (groups_of(labels.rows[kept], len(ids)) for kept in (matches, matches & ~new))

    a, b = labels.rows.T
    broken = ~matches & (now[a] == now[b]) & (new | (before[a] != before[b]))
    if broken.any():
        place = int(broken.argmax())
        chain, apart = _chain(labels, ids, a[place], b[place]), _named(labels, ids, place)
        raise ValueError(
            f"These labels contradict each other: {chain}, but {apart}. Withdraw one of them."
        )

    sourced = np.flatnonzero(sources)
    rows = sourced[np.lexsort((before[sourced], sources[sourced], now[sourced]))]
    a, b = rows[:-1], rows[1:]
    broken = (now[a] == now[b]) & (sources[a] == sources[b]) & (before[a] != before[b])
    if broken.any():
        place = int(broken.argmax())
        raise ValueError(
            f"These labels join two rows that one_per keeps apart: "
            f"{_chain(labels, ids, a[place], b[place])}."
        )


def _named(labels: Labels, ids: Sequence[object], place: int) -> str:
    one, other = (shown_id(str(ids[row])) for row in labels.rows[place].tolist())
    decision = labels.decision_names[place]
    text = f"{one} {'=' if labels.labels[place] else '≠'} {other}"
    return f"{text} (decision {decision!r})" if decision else text


def _chain(labels: Labels, ids: Sequence[object], start: int, end: int) -> str:
    """The fewest matches that lead from one row to another."""
    matches = np.flatnonzero(labels.labels == 1)
    edges = np.ones(len(matches), bool), labels.rows[matches].T
    graph = scipy.sparse.coo_array(edges, shape=(len(ids), len(ids)))
    following = scipy.sparse.csgraph.breadth_first_order(graph, end, directed=False)[1]
    path = [start]
    while path[-1] != end:
        path.append(following[path[-1]])
    steps = unordered(np.array(list(itertools.pairwise(path))))
    places = matches[places_among(steps, labels.rows[matches])]
    named = ", ".join(_named(labels, ids, place) for place in places[:_MOST_NAMED].tolist())
    return named + (f" and {len(places) - _MOST_NAMED:,} more" if places[_MOST_NAMED:].size else "")
