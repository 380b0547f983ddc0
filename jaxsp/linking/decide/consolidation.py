"""One record for each cluster."""

from typing import Any, Literal

import numpy as np

from jaxsp._io.inputs import string_cells
from jaxsp.linking.decide.output import ADDED_COLUMNS
from jaxsp.linking.tables.cells import shown_text
from jaxsp.linking.tables.frames import Frame
from jaxsp.text.symbols import normalize_all

RULES = ("commonest", "longest")


def _numbered(texts: list[str]) -> np.ndarray:
    """As they first appear."""
    number_of: dict[str, int] = {}
    return np.array([number_of.setdefault(text, len(number_of)) for text in texts], np.int64)


def _chosen_rows(column: Any, cluster: np.ndarray, rule: str) -> np.ndarray:
    texts = normalize_all(map(shown_text, string_cells(column).tolist()))
    lengths = np.array(list(map(len, texts)), int)
    values = cluster << 32 | _numbered(texts)
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    votes = counts[places] * (lengths > 0)
    first, second = (votes, lengths) if rule == "commonest" else (lengths, votes)
    order = np.lexsort((-second, -first, cluster))
    return order[np.unique(cluster[order], return_index=True)[1]]


def consolidate(clusters: Any, rule: Literal["commonest", "longest"] = "commonest") -> Any:
    """One record for each cluster, from a table of `dedupe` or of `Index.clusters`.

    Each column takes the cluster's commonest value, or its longest. The other rule breaks a tie,
    and then the earlier row wins. Letter case and spacing are ignored, and missing values lose.
    Ids are not values, so ``id`` and ``source`` are those of the cluster's first row.

    >>> rows = [{"cluster_id": 0, "name": name} for name in ("Acme", "Acme Tools", "ACME")]
    >>> consolidate(rows), consolidate(rows, "longest")[0]["name"]
    ([{'cluster_id': 0, 'cluster_size': 3, 'name': 'Acme'}], 'Acme Tools')
    """
    if rule not in RULES:
        raise ValueError(f"rule must be one of {RULES}, but is {rule!r}.")
    frame = Frame.of(clusters, "The table of clusters")
    cluster = _numbered(frame.texts("cluster_id"))
    _, first, sizes = np.unique(cluster, return_index=True, return_counts=True)
    names = ["cluster_id", "cluster_size"]
    columns = [frame.gather(frame.column(frame.position("cluster_id")), first)]
    columns.append(frame.gather(sizes, np.arange(len(sizes))))
    for k, name in enumerate(frame.columns):
        if name not in ADDED_COLUMNS:
            is_id = str(name).casefold() in ("id", "source")
            rows = first if is_id else _chosen_rows(frame.column(k), cluster, rule)
            names.append(name)
            columns.append(frame.gather(frame.column(k), rows))
    return frame.assemble(names, columns)
