"""What was decided, and what other thresholds would give."""

import warnings
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.decide.links import decide
from jaxsp.linking.pairs import Pairs

# Each one is decided in full, so that its counts are the output's. A large table gets fewer.
THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
FEW_THRESHOLDS, LARGE = (0.3, 0.5, 0.7, 0.9), 50_000


class Linked(NamedTuple):
    threshold: float
    top: int | None
    one_to_one: bool
    links: Pairs  # of rows

    def figures(self, scored: Scored) -> dict[str, str]:
        found = {"links": f"{len(self.links):,}"}
        for k, side in enumerate(("left", "right")):
            rows, linked = len(scored.records.of_row[k]), len(np.unique(self.links[:, k]))
            found[f"unlinked {side} rows"] = f"{rows - linked:,} of {rows:,}"
        return found

    def counts(self, scored: Scored, threshold: float) -> dict[str, int]:
        found = decide(scored, threshold, self.top, self.one_to_one)
        linked = len(np.unique(found.pairs[:, 0]))
        return {
            "links": len(found.pairs),
            "left rows with a link": linked,
            "left rows without": len(scored.records.of_row[0]) - linked,
            "wrong links expected": round(expit(-found.log_odds).sum()),
        }


class Clustered(NamedTuple):
    threshold: float
    clusters: Int[np.ndarray, " rows"]
    probabilities: Float[np.ndarray, " rows"]
    changed: Int[np.ndarray, " changed"] | None = None  # the rows to ask about, if not all

    def figures(self, scored: Scored) -> dict[str, str]:
        sizes = np.unique(self.clusters, return_counts=True)[1]
        return {
            "rows": f"{len(self.clusters):,}",
            "clusters": f"{len(sizes):,}",
            "largest cluster": f"{sizes.max(initial=0):,}",
        }

    def counts(self, scored: Scored, threshold: float) -> dict[str, int]:
        with warnings.catch_warnings(action="ignore"):  # they would be about another run
            sizes = np.bincount(cluster_rows(scored, threshold)[0])
        return {
            "clusters": len(sizes),
            "rows with a duplicate": int(sizes[sizes > 1].sum()),
            "rows without": int(np.sum(sizes == 1)),
            "largest cluster": int(sizes.max(initial=0)),
        }


Outcome = Linked | Clustered


def counts_by_threshold(scored: Scored, outcome: Outcome) -> list[tuple[float, dict[str, int]]]:
    others = FEW_THRESHOLDS if len(scored.records) > LARGE else THRESHOLDS
    thresholds = sorted({float(outcome.threshold), *others})
    return [(threshold, outcome.counts(scored, threshold)) for threshold in thresholds]
