"""Precision and recall against known answers, and how many of them the search found."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int

from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.pairs import Pairs, groups_of, is_among
from jaxsp.linking.tables.truth import Truth


class Evaluation(NamedTuple):
    figures: dict[str, str]
    labels: Int[np.ndarray, " pairs"]  # of the candidates that can be judged
    log_odds: Float[np.ndarray, " pairs"]


class _Counts(NamedTuple):
    """Of pairs of rows."""

    right: int  # true, and in the output
    judged: int  # in the output, and known to be true or false
    true: int
    candidates: int  # true, and found by the search


def evaluate_links(scored: Scored, truth: Truth | None, links: Pairs) -> Evaluation:
    """``links`` are the output's pairs of rows."""
    if truth is None:
        return _without_truth(scored)
    rows, answers, only_matches, _ = truth.labels
    matches = rows[answers == 1]
    if truth.complete:
        scope, judged = "every link", np.ones(len(links), bool)
    elif only_matches:
        scope, judged = "only rows with a known match", np.isin(links[:, 0], matches[:, 0])
    else:
        scope, judged = "only the pairs listed", is_among(links, rows)
    right, found = is_among(links, matches).sum(), _candidates_among(scored, matches)
    return _evaluation(scored, truth, scope, _Counts(right, judged.sum(), len(matches), found))


def evaluate_clusters(
    scored: Scored, truth: Truth | None, cluster: Int[np.ndarray, " rows"]
) -> Evaluation:
    if truth is None:
        return _without_truth(scored)
    rows, answers, only_matches, _ = truth.labels
    matches, record = rows[answers == 1], scored.records.of_row[0]
    if not (truth.complete or only_matches):
        together = cluster[rows[:, 0]] == cluster[rows[:, 1]]
        right, found = together[answers == 1].sum(), _candidates_among(scored, matches)
        counts = _Counts(right, together.sum(), len(matches), found)
        return _evaluation(scored, truth, "only the pairs listed", counts)

    entity, known = groups_of(matches, len(cluster)), np.ones(len(cluster), bool)
    if truth.complete:
        scope = "every row"
    elif truth.listed is None:
        scope, known = "only rows with a known match", np.bincount(entity)[entity] > 1
    else:
        scope, known = "only pairs of the rows listed", known[truth.listed]
        cluster, entity, record = (array[truth.listed] for array in (cluster, entity, record))
    in_both = cluster.astype(np.int64) << 32 | entity
    counts = _Counts(
        _pairs_within(in_both),
        _pairs_within(cluster) - _pairs_within(cluster[~known]),
        _pairs_within(entity),
        _candidates_within(scored, record, entity),
    )
    evaluation = _evaluation(scored, truth, scope, counts)
    if known.any():
        precision, recall = (
            np.mean((_sizes(in_both) / _sizes(of))[known]) for of in (cluster, entity)
        )
        f1 = 2 * precision * recall / (precision + recall)
        evaluation.figures["B-cubed"] = (
            f"precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}"
        )
    return evaluation


def _without_truth(scored: Scored) -> Evaluation:
    """The output obeys the labels, so they can judge only the search and the scores."""
    figures, (rows, answers, *_) = {"candidate pairs": f"{len(scored.pairs):,}"}, scored.labels
    if len(matches := rows[answers == 1]):
        figures["judged on"] = "the labels that it trained on, so optimistic"
        figures["candidate recall"] = _share(_candidates_among(scored, matches), len(matches))
    return Evaluation(figures, *_judged_candidates(scored, Truth(scored.labels)))


def _sizes(groups: np.ndarray) -> Int[np.ndarray, " rows"]:
    """The size of each row's group."""
    _, places, counts = np.unique(groups, return_inverse=True, return_counts=True)
    return counts[places]


def _pairs_within(groups: np.ndarray) -> int:
    return int(np.sum(_sizes(groups) - 1)) // 2


def _candidates_among(scored: Scored, rows: Pairs) -> int:
    return int(is_among(scored.records.pairs_of(rows), scored.pairs).sum())


def _candidates_within(scored: Scored, record: np.ndarray, entity: np.ndarray) -> int:
    """The true pairs of rows among the candidates, which are pairs of records."""
    shape = len(scored.records), entity.max(initial=0) + 1
    rows = scipy.sparse.csr_array((np.ones(len(record), np.int64), (record, entity)), shape)
    is_copy = scored.pairs[:, 0] == scored.pairs[:, 1]
    copies, (left, right) = rows[scored.pairs[is_copy, 0]].data, scored.pairs[~is_copy].T
    return int(rows[left].multiply(rows[right]).sum() + np.sum(copies * (copies - 1) // 2))


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.3f} ({part:,} of {whole:,})" if whole else "undefined"


def _evaluation(scored: Scored, truth: Truth, scope: str, counts: _Counts) -> Evaluation:
    both = counts.judged + counts.true
    figures = {
        "candidate pairs": f"{len(scored.pairs):,}",
        "judged on": f"the truth; {scope}",
        "candidate recall": _share(counts.candidates, counts.true),
        "precision": _share(counts.right, counts.judged),
        "recall": _share(counts.right, counts.true),
        "F1": f"{2 * counts.right / both:.3f}" if both else "undefined",
    }
    return Evaluation(figures, *_judged_candidates(scored, truth))


def _judged_candidates(scored: Scored, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """Their labels and log-odds."""
    labels, judged = _judge_candidates(scored, truth)
    return labels[judged].astype(int), scored.log_odds[judged]


def _judge_candidates(
    scored: Scored, truth: Truth
) -> tuple[Bool[np.ndarray, " pairs"], Bool[np.ndarray, " pairs"]]:
    """Whether each candidate is a match, and whether that is known."""
    known, pairs = scored.records.pairs_of(truth.labels.rows), scored.pairs
    matches, one_table = known[truth.labels.labels == 1], scored.records.one_table
    if not (truth.complete or truth.labels.only_matches):
        return is_among(pairs, matches), is_among(pairs, known)
    if not one_table:
        return is_among(pairs, matches), truth.complete | np.isin(pairs[:, 0], matches[:, 0])
    group = groups_of(matches, len(scored.records))[pairs]
    is_copy = pairs[:, 0] == pairs[:, 1]
    labels = np.where(is_copy, is_among(pairs, matches), group[:, 0] == group[:, 1])
    if truth.complete:
        return labels, np.ones(len(pairs), bool)
    if truth.listed is None:
        return labels, np.isin(pairs, matches).sum(axis=1) > 0
    return labels, np.isin(pairs, scored.records.of_row[0][truth.listed]).sum(axis=1) == 2
