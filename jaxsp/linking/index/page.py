"""The review page of an index's rows."""

import numpy as np
import pyarrow as pa

from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.decide.output import LEAST_SHOWN
from jaxsp.linking.index import cells
from jaxsp.linking.index.contents import Contents
from jaxsp.linking.index.neighbourhood import widened
from jaxsp.linking.options import FilePath
from jaxsp.linking.ragged import Numbers
from jaxsp.linking.review.outcome import Clustered
from jaxsp.linking.review.summary import summarise
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import Ids


def write_page(
    contents: Contents,
    path: FilePath,
    rows: Numbers,
    scored: Scored,
    means: np.ndarray,
    changed: Numbers | None = None,
) -> None:
    """``scored`` is of these rows, and ``changed`` has places among them."""
    settings, frame = contents.settings, Frame(cells.read(contents.database, rows), "The index")
    texts = pa.array(contents.keys_of(rows), pa.large_string())
    ids = Ids(frame, int(settings.with_sources), texts, settings.with_sources, of_an_index=True)
    outcome = Clustered(settings.threshold, contents.about(rows)[1], means, changed)
    summarise(scored, outcome, [ids], None, settings.columns.on, False, path)


def write_page_of_changes(contents: Contents, path: FilePath, changed: Numbers) -> None:
    """With the changed rows come their clusters, and the clusters that they might belong to."""
    threshold = contents.settings.threshold
    near = widened(contents, changed, min(threshold, LEAST_SHOWN), closed=True)
    means = cluster_rows(near.scored, threshold)[1]
    write_page(contents, path, near.rows, near.scored, means, np.searchsorted(near.rows, changed))
