"""A table's pairs with their evidence and labels, computed once for all of pretraining."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse

from experiments.data.table_suite import Job, pairs_within
from jaxsp.linking import pipeline
from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.model import formulas
from jaxsp.linking.model.prior import Facts, Weights, head_from
from jaxsp.linking.pairs import Pairs, distinct_pairs, is_among, pair_keys, unordered
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import NO_LABELS
from jaxsp.linking.training.facts import Sample, counted_facts, estimated_facts
from jaxsp.matching.comparers import MISSING_LOG_ODDS

DRAWN = 2000  # pairs sampled from each kind that the search does not return


class Compared(NamedTuple):
    """A sample of one table's pairs. ``stands_for`` is how many pairs each one represents."""

    source: str | None
    sample: Sample
    are_candidates: np.ndarray
    stands_for: np.ndarray
    labels: np.ndarray
    counted: Facts

    @property
    def one_table(self) -> bool:
        return bool(self.counted.cases[1])

    def scored(self, weights: Weights, facts: Facts) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's score, and its log-odds given its rivals' scores."""
        head = head_from(weights, facts)
        _, pairs, log_odds, seen = self.sample
        scores = formulas.pair_score(head, log_odds, seen)
        scores[~seen.present.any(axis=1)] = MISSING_LOG_ODDS
        return scores, formulas.in_context(head, scores, formulas.best_rivals(pairs, scores))

    def estimated(self, scores: np.ndarray, log_odds: np.ndarray) -> Facts:
        """The facts for the next round, estimated from the candidate pairs."""
        records, pairs, of_columns, seen = self.sample
        rows = self.are_candidates
        candidates = Sample(records, pairs[rows], of_columns[rows], seen.take(rows))
        return estimated_facts(self.counted, candidates, scores[rows], log_odds[rows])


def _other_pairs(job: Job, records: Records, candidates: Pairs) -> list[tuple[Pairs, float]]:
    """Samples the pairs that are not candidates, since clustering scores those too.

    The three kinds are true pairs, pairs with a candidate in common, and random pairs. Each sample
    comes with the number of pairs that one of its members represents.
    """
    count, rng = len(records), np.random.default_rng(0)
    graph = scipy.sparse.csr_array((np.ones(len(candidates)), candidates.T), (count, count))
    kinds = [
        pairs_within(job.entities[0][records.first_rows()]),
        np.stack(scipy.sparse.triu((graph + graph.T) @ (graph + graph.T)).nonzero(), axis=1),
        unordered(rng.integers(count, size=(DRAWN, 2))),
    ]
    found, earlier = [], candidates
    for k, pairs in enumerate(kinds):
        pairs = distinct_pairs(pairs[~is_among(pairs, earlier) & (pairs[:, 0] != pairs[:, 1])])[0]
        total = len(pairs) if k < 2 else max(count * (count - 1) / 2 - len(earlier), 0)
        drawn, earlier = rng.permutation(pairs)[:DRAWN], np.concatenate([earlier, pairs])
        found.append((drawn, total / max(len(drawn), 1)))
    return found


def _labels(job: Job, records: Records, pairs: Pairs) -> np.ndarray:
    """Whether each pair matches. A record paired with itself is judged by its first two rows."""
    labels = job.are_matches(records.first_rows()[pairs])
    with_itself = pairs[:, 0] == pairs[:, 1]
    rows = np.argsort(records.of_row[0], kind="stable")
    starts = np.searchsorted(records.of_row[0][rows], pairs[with_itself, 0])
    labels[with_itself] = job.are_matches(rows[starts[:, None] + [0, 1]])
    return labels


def compare(source: str | None, job: Job, matcher: Path) -> Compared:
    settings = Settings.of(job.on, {"prior": matcher, "spelling": "off"})
    frames = [Frame.of(table, "A table") for table in job.tables]
    tables = [settings.columns.in_table(frame, side) for side, frame in enumerate(frames)]
    with warnings.catch_warnings(action="ignore"):
        prepared = pipeline.prepare(tables, job.one_table, NO_LABELS, settings)
    records, model = prepared.records, prepared.model
    candidates = pipeline.search(prepared, settings)
    parts = [(candidates, 1.0), *(_other_pairs(job, records, candidates) if job.one_table else ())]
    pairs = np.concatenate([part for part, _ in parts])
    stands_for = np.concatenate([np.full(len(part), weight) for part, weight in parts])
    order, comparisons = np.argsort(pair_keys(pairs)), Comparisons(model, records)
    pairs = pairs[order]
    sampled = np.unique(candidates if job.one_table else candidates[:, 0])
    return Compared(
        source,
        Sample(sampled, pairs, *comparisons.evidence(model, pairs)),
        order < len(candidates),
        stands_for[order],
        _labels(job, records, pairs),
        counted_facts(model, records),
    )
