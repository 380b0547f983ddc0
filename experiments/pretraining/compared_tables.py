"""A table's pairs with their evidence and labels, computed once for all of pretraining."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse

from experiments.data.table_suite import Job, pairs_within
from experiments.pretraining.training_tables import TrainingTable
from jaxsp.linking import pipeline
from jaxsp.linking.columns.reading import read_values
from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.model.link_model import LinkModel, counted_model
from jaxsp.linking.model.prior import Facts
from jaxsp.linking.pairs import Pairs, distinct_pairs, is_among, pair_keys, unordered
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import NO_LABELS
from jaxsp.linking.training.facts import counted_facts
from jaxsp.models.word_crf.weights import saved_weights

DRAWN = 2000  # pairs sampled from each kind that the search does not return


class Compared(NamedTuple):
    """``pairs`` has the candidates and a sample of the rest, each standing for some number."""

    source: str | None
    weight: float
    model: LinkModel
    facts: Facts
    comparisons: Comparisons
    candidates: Pairs
    pairs: Pairs
    stands_for: np.ndarray
    labels: np.ndarray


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


def compare(table: TrainingTable, matcher: Path) -> Compared:
    source, job, weight = table
    settings = Settings.of(job.on, {"spelling": "off"})
    tables = pipeline.read_tables([Frame.of(rows, "A table") for rows in job.tables], settings)[0]
    with warnings.catch_warnings(action="ignore"):
        values, formats = read_values(tables, settings.columns)
    records = Records.of(values, list(map(len, job.tables)))
    model = counted_model(records, job.on, formats, saved_weights(matcher), settings.knowledge)
    prepared = pipeline.Prepared(records, formats, model, NO_LABELS, [])
    candidates = pipeline.search(prepared, settings)
    parts = [(candidates, 1.0), *(_other_pairs(job, records, candidates) if job.one_table else ())]
    pairs = np.concatenate([part for part, _ in parts])
    stands_for = np.concatenate([np.full(len(part), weight) for part, weight in parts])
    order = np.argsort(pair_keys(pairs))
    return Compared(
        source,
        weight[len(job.on) > 1],
        model,
        counted_facts(records),
        Comparisons(model, records),
        candidates,
        pairs[order],
        stands_for[order],
        _labels(job, records, pairs[order]),
    )
