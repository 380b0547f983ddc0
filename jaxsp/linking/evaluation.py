"""How the index and the model fare on known pairs, each on its own."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxsp.linking.decisions import reaches
from jaxsp.linking.lessons import groups_of
from jaxsp.linking.records import is_among
from jaxsp.linking.scored import Scored


class Evaluation(NamedTuple):
    figures: dict[str, str]
    labels: Int[np.ndarray, " pairs"]  # of the candidates that can be judged
    log_odds: Float[np.ndarray, " pairs"]


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.3f} ({part:,} of {whole:,})" if whole else "undefined"


def evaluate(scored: Scored, threshold: float) -> Evaluation:
    """On the truth; or else on the labels, which flatters a model that trained on them."""
    held_out = len(scored.truth.rows) > 0
    rows, answers, only_matches = scored.truth if held_out else scored.labels
    figures = {"candidate pairs": f"{len(scored.pairs):,}"}
    if not len(rows):
        return Evaluation(figures, np.zeros(0, int), np.zeros(0))
    known = scored.records.pairs_of(rows)
    matches = known[answers == 1]
    labels, judged = is_among(scored.pairs, matches), is_among(scored.pairs, known)
    if only_matches and scored.records.one_table:
        group = groups_of(matches, len(scored.records))[scored.pairs]
        labels, judged = group[:, 0] == group[:, 1], np.isin(scored.pairs, matches).sum(1) > 0
    elif only_matches:
        judged = np.isin(scored.pairs[:, 0], matches[:, 0])
    labels, log_odds = labels[judged], scored.log_odds[judged]
    accepted = reaches(log_odds, threshold)
    right = int(np.sum(accepted & labels))
    source = "the truth" if held_out else "the labels that it trained on, so optimistic"
    figures |= {
        "judged on": source + "; only rows with a known match" * only_matches,
        "candidate recall": _share(int(is_among(matches, scored.pairs).sum()), len(matches)),
        "matcher precision": _share(right, int(accepted.sum())),
        "matcher recall": _share(right, int(labels.sum())),
    }
    return Evaluation(figures, labels.astype(int), log_odds)
