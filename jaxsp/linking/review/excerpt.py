"""The rows and pairs that a page holds: all of them, or as many of the most doubtful as fit.

Rows are numbered through both tables, the left one first.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy.special import expit

from jaxsp._io.inputs import string_cells
from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.decide.overruling import have_copies
from jaxsp.linking.decide.reasons import reasons_among
from jaxsp.linking.pairs import NO_PAIRS, Pairs, distinct_pairs, is_among, ranks_within, unordered
from jaxsp.linking.review.outcome import Clustered, Linked, Outcome
from jaxsp.linking.tables.cells import shown_text
from jaxsp.linking.tables.labels import NO_LABELS, Ids
from jaxsp.linking.training.examples import ranked
from jaxsp.matching.comparers import MISSING_LOG_ODDS

CANDIDATES, LINKS = 3, 20  # shown for one row
CLUSTER_ROWS = 2000  # of a larger cluster, the rest come after all other rows
LONGEST_CELL = 5000

Rows = Int[np.ndarray, " rows"]


def best_log_odds(scored: Scored) -> np.ndarray:
    """Of each record."""
    best = np.full(len(scored.records), MISSING_LOG_ODDS, scored.log_odds.dtype)
    for side in scored.pairs.T:
        np.maximum.at(best, side, scored.log_odds)
    return best


def _cell(value: Any) -> str:
    text = shown_text(value)
    if len(text) <= LONGEST_CELL:
        return text
    return f"{text[:LONGEST_CELL]}… ({len(text) - LONGEST_CELL:,} more characters)"


def _facts_of_clusters(
    scored: Scored, ids: Sequence[Ids], outcome: Clustered
) -> dict[str, np.ndarray]:
    """What the page must know of each row, to foresee what labels will do to its cluster."""
    clusters, records, record = outcome.clusters, scored.records, scored.records.of_row[0]
    facts = {"cluster": clusters, "links": np.bincount(clusters)[clusters] - 1}
    facts["fit"] = np.nan_to_num(outcome.probabilities).round(3)
    facts["values"] = records.values[record]
    facts["copies"] = np.where(have_copies(scored)[record], record + 1, 0)
    if records.sources.any():
        facts["source"] = np.searchsorted(np.union1d(0, records.sources), records.sources[record])
    if len(scored.labels.rows):
        unlabelled = dataclasses.replace(scored, labels=NO_LABELS)
        facts["byModel"] = outcome.at(unlabelled, ids, outcome.threshold).clusters
    return facts


class Excerpts:
    def __init__(
        self, scored: Scored, ids: Sequence[Ids], outcome: Outcome, asked: Pairs, lists: list[Pairs]
    ) -> None:
        """``asked`` holds pairs of records, and the ``lists`` hold pairs of rows to show."""
        self._scored, self._ids, self._outcome = scored, ids, outcome
        self._record = np.concatenate(scored.records.of_row)
        self._first_row = np.unique(self._record, return_index=True)[1]
        offset = np.array([0, len(self._record) - len(ids[-1].frame)])
        self._asked = unordered(self._first_row[asked])
        self._labelled = scored.labels.rows + offset
        self._lists = [pairs + offset for pairs in lists]
        self._links = outcome.links.pairs + offset if isinstance(outcome, Linked) else NO_PAIRS
        if isinstance(outcome, Clustered):
            self._facts = _facts_of_clusters(scored, ids, outcome)
        else:
            self._facts = {"links": np.bincount(self._links.ravel(), minlength=len(self._record))}

    def by_importance(self, cut: float) -> Rows:
        """Rows that are asked about, and then the doubtful ones. A cluster's rows stay together."""
        doubt = abs(best_log_odds(self._scored) - cut)[self._record]
        if isinstance(self._outcome, Clustered):
            clusters = self._outcome.clusters
            least = np.full(clusters.max(initial=0) + 1, np.inf)
            np.minimum.at(least, clusters, doubt)
            order = np.lexsort((clusters, least[clusters]))
            places = ranks_within(np.cumsum(np.diff(clusters[order], prepend=-1) != 0))
            order = order[np.argsort(places >= CLUSTER_ROWS, kind="stable")]
        else:
            doubt[len(self._ids[0].frame) :] += 1e4  # a right row shows with its left ones
            order = np.argsort(doubt, kind="stable")
        every = np.concatenate([self._asked.ravel(), order])
        return every[np.sort(np.unique(every, return_index=True)[1])]

    def of(self, chosen: Rows) -> dict[str, Any]:
        """The chosen rows, their pairs, and the other rows of those pairs."""
        asked = self._asked[np.isin(self._asked[:, 0], chosen)]
        lists = [asked, *(pairs[: len(chosen)] for pairs in self._lists)]
        others = self._labelled[: len(chosen)], self._candidates(chosen), *self._links_of(chosen)
        pairs, places = distinct_pairs(unordered(np.concatenate([*lists, *others])))
        questions, *listed, _ = np.split(places, np.cumsum(list(map(len, lists))))
        rows = np.union1d(chosen, pairs)
        return {
            "rows": self._rows(rows, np.isin(rows, chosen)),
            "pairs": self._pairs(pairs, np.searchsorted(rows, pairs)),
            "questions": questions.tolist(),
            "lists": [places.tolist() for places in listed],
        }

    def _candidates(self, chosen: Rows) -> Pairs:
        """Each row with the first row of its best candidates, and of its copies."""
        scored, records = self._scored, self._record[chosen]
        near = np.isin(scored.pairs, records).any(axis=1)
        pairs = scored.pairs[near]
        best = ranked(pairs, scored.log_odds[near], CANDIDATES, len(scored.records))[records]
        owner, rank = np.nonzero(best >= 0)
        others = pairs[best[owner, rank]].sum(axis=1) - records[owner]
        found = [np.stack([chosen[owner], self._first_row[others]], axis=1)]
        if scored.records.one_table:
            copies = chosen[self._first_row[records] != chosen]
            found.append(np.stack([self._first_row[self._record[copies]], copies], axis=1))
        return np.concatenate(found)

    def _links_of(self, chosen: Rows) -> list[Pairs]:
        found = []
        for side in (0, 1):
            links = self._links[np.isin(self._links[:, side], chosen)]
            links = links[np.argsort(links[:, side], kind="stable")]
            found.append(links[ranks_within(links[:, side]) < LINKS])
        return found

    def _rows(self, rows: Rows, are_chosen: np.ndarray) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        left = len(self._ids[0].frame)
        for side, table in enumerate(self._ids):
            at = rows[(rows >= left) == side] - side * left
            taken = (
                table.frame.gather(table.frame.column(k), at)
                for k in range(len(table.frame.columns))
            )
            columns = [map(_cell, string_cells(column).tolist()) for column in taken]
            for id_, *cells in zip(table.texts.take(at).to_pylist(), *columns, strict=True):
                found.append({"side": side, "id": id_, "cells": cells})
        facts = {name: values[rows] for name, values in self._facts.items()}
        facts["chosen"] = are_chosen.astype(int)
        for name, values in facts.items():
            for row, value in zip(found, values.tolist(), strict=True):
                row[name] = value
        return found

    def _pairs(self, pairs: Pairs, on_the_page: Pairs) -> list[list[Any]]:
        """Rows, probability, whether linked and a candidate, columns' states, and the reasons."""
        scored, records = self._scored, unordered(self._record[pairs])
        reasons = reasons_among(scored, records)
        log_odds = reasons["log_odds"]
        parts = [part for name, part in reasons.items() if name.startswith("from_")]
        distinct, places = distinct_pairs(records)
        seen = scored.comparisons.evidence(scored.model, distinct)[1].take(places)
        states = np.where(seen.present, np.where(seen.equal, "=", "~"), "-")
        swapped = scored.comparisons.swapped(distinct)[places]
        for exchanged, rows in zip(scored.model.swappable, swapped.T, strict=True):
            states[np.ix_(rows, exchanged)] = "x"
        if isinstance(self._outcome, Clustered):
            linked = self._outcome.joins(pairs)
        else:
            linked = is_among(pairs, self._links)
        columns = [on_the_page, expit(log_odds).round(4), linked.astype(int)]
        columns.append(is_among(records, scored.pairs).astype(int))
        shares = np.stack(parts, axis=1).round(1).tolist()
        every = zip(
            *(c.tolist() for c in columns), map("".join, states.tolist()), shares, strict=True
        )
        return list(map(list, every))
