"""What was decided: links, or clusters. Each can be decided again at another threshold."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit

from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.decide.links import Links, decide_by_id, reaches
from jaxsp.linking.decide.output import LEAST_SHOWN
from jaxsp.linking.pairs import Pairs, count_pairs_within, is_among, unordered
from jaxsp.linking.tables.labels import Ids


class Linked(NamedTuple):
    threshold: float
    top: int | None
    one_to_one: bool
    lenient: bool
    links: Links  # of rows

    def at(self, scored: Scored, ids: Sequence[Ids], threshold: float) -> "Linked":
        links = decide_by_id(scored, ids, threshold, self.top, self.one_to_one, lenient=False)
        return self._replace(threshold=threshold, lenient=False, links=links)

    def figures(self, scored: Scored) -> dict[str, str]:
        found = {"links": f"{len(self.links.pairs):,}"}
        for k, side in enumerate(("left", "right")):
            rows, linked = len(scored.records.of_row[k]), len(np.unique(self.links.pairs[:, k]))
            found[f"unlinked {side} rows"] = f"{rows - linked:,} of {rows:,}"
        return found

    def counts(self, scored: Scored) -> dict[str, int]:
        return {
            "links": len(self.links.pairs),
            "left rows without": int(np.sum(~self.have_partners(scored))),
            "wrong links expected": round(expit(-self.links.log_odds).sum()),
        }

    def have_partners(self, scored: Scored) -> Bool[np.ndarray, " rows"]:
        """Of the left table."""
        return np.bincount(self.links.pairs[:, 0], minlength=len(scored.records.of_row[0])) > 0

    def beyond(self, other: "Linked", scored: Scored) -> tuple[Pairs, int]:
        """Its links that the other lacks, the likeliest first, and their number."""
        own = self.links.take(~is_among(self.links.pairs, other.links.pairs))
        return own.pairs[np.argsort(-own.log_odds, kind="stable")], len(own.pairs)


class Clustered(NamedTuple):
    threshold: float
    clusters: Int[np.ndarray, " rows"]
    probabilities: Float[np.ndarray, " rows"]
    changed: Int[np.ndarray, " changed"] | None = None  # the rows to ask about, if not all

    def at(self, scored: Scored, ids: Sequence[Ids], threshold: float) -> "Clustered":
        with warnings.catch_warnings(action="ignore"):  # they would be about another run
            return Clustered(threshold, *cluster_rows(scored, threshold))

    def figures(self, scored: Scored) -> dict[str, str]:
        sizes = np.unique(self.clusters, return_counts=True)[1]
        return {
            "rows": f"{len(self.clusters):,}",
            "clusters": f"{len(sizes):,}",
            "largest cluster": f"{sizes.max(initial=0):,}",
        }

    def counts(self, scored: Scored) -> dict[str, int]:
        sizes = np.unique(self.clusters, return_counts=True)[1]
        return {
            "clusters": len(sizes),
            "rows with a duplicate": int(sizes[sizes > 1].sum()),
            "largest cluster": int(sizes.max(initial=0)),
        }

    def have_partners(self, scored: Scored) -> Bool[np.ndarray, " rows"]:
        return np.bincount(self.clusters)[self.clusters] > 1

    def joins(self, rows: Pairs) -> Bool[np.ndarray, " pairs"]:
        return self.clusters[rows[:, 0]] == self.clusters[rows[:, 1]]

    def beyond(self, other: "Clustered", scored: Scored) -> tuple[Pairs, int]:
        """The candidates that only it joins, likeliest first, and the count of all such pairs."""
        first, record = scored.records.first_rows(), scored.records.of_row[0]

        def only_here(rows: Pairs) -> np.ndarray:
            return self.joins(rows) & ~other.joins(rows)

        likely = np.flatnonzero(reaches(scored.log_odds, LEAST_SHOWN))
        likely = likely[only_here(first[scored.pairs[likely]])]
        likely = likely[np.argsort(-scored.log_odds[likely], kind="stable")]
        copies = np.stack([first[record], np.arange(len(record))], axis=1)
        rows = np.concatenate([copies[only_here(copies)], first[scored.pairs[likely]]])
        in_both = self.clusters.astype(np.int64) << 32 | other.clusters
        count = count_pairs_within(self.clusters) - count_pairs_within(in_both)
        return unordered(rows), count


Outcome = Linked | Clustered
