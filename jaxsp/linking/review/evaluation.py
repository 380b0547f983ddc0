"""Precision and recall against known answers, and how many of them the search found."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Int

from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.pairs import NO_PAIRS, Pairs, count_pairs_within, groups_of, is_among
from jaxsp.linking.review.outcome import Linked, Outcome
from jaxsp.linking.tables.truth import Truth


class Counts(NamedTuple):
    """Of pairs of rows."""

    right: int  # true, and in the output
    judged: int  # in the output, and known to be true or false
    true: int
    candidates: int  # true, and found by the search


class Evaluation(NamedTuple):
    figures: dict[str, str]
    counts: Counts | None = None  # if there is a truth
    missed: Pairs = NO_PAIRS  # its matches that the output lacks


def evaluate(scored: Scored, truth: Truth | None, outcome: Outcome) -> Evaluation:
    if truth is None:
        return _without_truth(scored)
    if isinstance(outcome, Linked):
        return _of_links(scored, truth, outcome.links.pairs)
    return _of_clusters(scored, truth, outcome.clusters)


def _of_links(scored: Scored, truth: Truth, links: Pairs) -> Evaluation:
    rows, answers, only_matches, _ = truth.labels
    matches = rows[answers == 1]
    if truth.complete:
        scope, judged = "every link", np.ones(len(links), bool)
    elif only_matches:
        scope, judged = "only rows with a known match", np.isin(links[:, 0], matches[:, 0])
    else:
        scope, judged = "only the pairs listed", is_among(links, rows)
    right, found = is_among(links, matches).sum(), _candidates_among(scored, matches)
    counts, missed = Counts(right, judged.sum(), len(matches), found), ~is_among(matches, links)
    return _evaluation(scored, scope, counts, matches[missed], len(links), "links")


def _of_clusters(scored: Scored, truth: Truth, cluster: Int[np.ndarray, " rows"]) -> Evaluation:
    rows, answers, only_matches, _ = truth.labels
    matches, record = rows[answers == 1], scored.records.of_row[0]
    missed = matches[cluster[matches[:, 0]] != cluster[matches[:, 1]]]
    written = count_pairs_within(cluster)
    if not (truth.complete or only_matches):
        together = cluster[rows[:, 0]] == cluster[rows[:, 1]]
        right, found = together[answers == 1].sum(), _candidates_among(scored, matches)
        counts = Counts(right, together.sum(), len(matches), found)
        return _evaluation(scored, "only the pairs listed", counts, missed, written, "pairs")

    entity, known = groups_of(matches, len(cluster)), np.ones(len(cluster), bool)
    if truth.complete:
        scope = "every row"
    elif truth.listed is None:
        scope, known = "only rows with a known match", np.bincount(entity)[entity] > 1
    else:
        scope, known = "only pairs of the rows listed", known[truth.listed]
        cluster, entity, record = (array[truth.listed] for array in (cluster, entity, record))
    in_both = cluster.astype(np.int64) << 32 | entity
    counts = Counts(
        count_pairs_within(in_both),
        count_pairs_within(cluster) - count_pairs_within(cluster[~known]),
        count_pairs_within(entity),
        _candidates_within(scored, record, entity),
    )
    evaluation = _evaluation(scored, scope, counts, missed, written, "pairs")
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
    """The output obeys the labels, so they can judge only the search."""
    figures, (rows, answers, *_) = {"candidate pairs": f"{len(scored.pairs):,}"}, scored.labels
    if len(matches := rows[answers == 1]):
        figures["judged on"] = "the labels that it trained on, so optimistic"
        figures["candidate recall"] = _share(_candidates_among(scored, matches), len(matches))
    return Evaluation(figures)


def _sizes(groups: np.ndarray) -> Int[np.ndarray, " rows"]:
    """The size of each row's group."""
    _, places, counts = np.unique(groups, return_inverse=True, return_counts=True)
    return counts[places]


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


def _evaluation(
    scored: Scored, scope: str, counts: Counts, missed: Pairs, written: int, noun: str
) -> Evaluation:
    """``written`` counts all the output's pairs, judged or not."""
    both, unjudged = counts.judged + counts.true, written - counts.judged
    left_out = f"; {noun} not judged: {unjudged:,}" if unjudged else ""
    figures = {
        "candidate pairs": f"{len(scored.pairs):,}",
        "judged on": f"the truth; {scope}",
        "candidate recall": _share(counts.candidates, counts.true),
        "precision": _share(counts.right, counts.judged) + left_out,
        "recall": _share(counts.right, counts.true),
        "F1": f"{2 * counts.right / both:.3f}" if both else "undefined",
    }
    return Evaluation(figures, counts, missed)
