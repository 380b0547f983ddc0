"""The known answers that a result is measured against."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import Ids, Labels, as_frame, read_id_labels, rows_of

CLUSTER_COLUMNS = ("cluster", "cluster_id")


class Truth(NamedTuple):
    """
    Attributes:
        labels: Known pairs. In one table, a chain of matches makes a cluster.
        complete: Whether every pair that it does not give as a match is a non-match.
        listed: The rows that a table of clusters names; None if the truth is pairs.
    """

    labels: Labels
    complete: bool = False
    listed: Int[np.ndarray, " listed"] | None = None


def read_truth(truth: Any, complete: bool, ids: Sequence[Ids]) -> Truth | None:
    if truth is None:
        if complete:
            raise ValueError("The truth is said to be complete, but no truth is given.")
        return None
    frame = as_frame(truth, "truth")
    column = next(filter(frame.has, CLUSTER_COLUMNS), None)
    if column is None or frame.has("left_id"):
        return Truth(read_id_labels(frame, "truth", ids), complete)
    if len(ids) > 1:
        raise ValueError(
            f"{frame.name} holds clusters, which are the truth of one table. For links, give "
            "left_id and right_id."
        )
    return _read_clusters(frame, column, complete, ids[0])


def _read_clusters(frame: Frame, column: str, complete: bool, ids: Ids) -> Truth:
    rows, names = rows_of(frame, "id", ids), [name.strip() for name in frame.texts(column)]
    cluster_of: dict[int, str] = {}
    first_row: dict[str, int] = {}
    for place, (row, name) in enumerate(zip(rows.tolist(), names, strict=True)):
        if not name:
            raise ValueError(
                f"{frame.where(place)}: the cluster is blank. A row with no duplicate needs a "
                "cluster too."
            )
        if cluster_of.setdefault(row, name) != name:
            raise ValueError(f"{frame.where(place)}: an earlier row gives this id another cluster.")
        first_row.setdefault(name, row)
    pairs = [(first_row[name], row) for row, name in cluster_of.items() if first_row[name] != row]
    matches = np.sort(np.array(pairs, np.int32).reshape(-1, 2), axis=1)
    labels = Labels(matches, np.ones(len(matches), np.int32), only_matches=True)
    return Truth(labels, complete or len(cluster_of) == len(ids.texts), np.unique(rows))
