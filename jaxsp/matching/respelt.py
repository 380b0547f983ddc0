"""A matcher's spellings: their calibration on labels, and the alignment of a respelt pair."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np
import scipy.optimize

from jaxsp.matching.explanation import Explanation, Step
from jaxsp.matching.scoring import Scorer
from jaxsp.matching.training import Labelled
from jaxsp.models.spelling.evidence import Calibration, Spellings, SpellingScorer
from jaxsp.models.spelling.model import edit_name
from jaxsp.models.spelling.table import EditTable
from jaxsp.models.spelling.traced import best_alignment
from jaxsp.models.spelling.words import words_of

# How far labels may easily move the slope, the intercept and the handicap: a fifth to a half of
# their shipped values.
_PRIOR_WIDTHS = np.array([0.15, 2.0, 4.0])
_LEAST_SLOPE = 0.01


def recalibrated(spelling: SpellingScorer, crf: Scorer, data: Labelled) -> Spellings:
    """Fits the calibration to the labelled pairs that a table serves, from where it stands."""
    evidence, start = spelling.evidence(data.ids), np.array(spelling.spellings.calibration)
    if not np.any(evidence.ratios > -np.inf):
        return spelling.spellings
    by_crf, signs = crf.log_odds(data.ids), 1 - 2 * data.labels

    def loss(line: np.ndarray) -> float:
        log_odds = evidence._replace(calibration=Calibration(*line)).beside(by_crf)
        prior = np.sum(((line - start) / _PRIOR_WIDTHS) ** 2)
        return data.weights @ np.logaddexp(signs * log_odds, 0) + prior

    bounds = [(_LEAST_SLOPE, None), (None, None), (0, None)]
    # The loss is flat wherever the line or the CRF never wins, so one start can stall.
    starts = start, start * (1, 1, 0), start * (0.5, 1, 0)
    found = [scipy.optimize.minimize(loss, at, method="Powell", bounds=bounds) for at in starts]
    best = min(found, key=lambda result: result.fun).x
    return dataclasses.replace(spelling.spellings, calibration=Calibration(*best.tolist()))


def _word_steps(table: EditTable, x: str, y: str, slope: float) -> Iterator[tuple[str, str, float]]:
    """Each edit's texts, and how much likelier it is than its two segments would be apart."""
    edits = table.probabilities
    left_alone, right_alone = edits.sum(axis=1), edits.sum(axis=0)
    left_alone[0] = right_alone[0] = 1
    for a, b in best_alignment(edits, table.left.encode([x]), table.right.encode([y])):
        share = slope * float(np.log(edits[a, b] / left_alone[a] / right_alone[b]))
        yield table.left.names[a].strip(), table.right.names[b].strip(), share


def _unpaired(text: str, paired: list[str]) -> list[str]:
    words = words_of(text)
    if sum(map(len, words)) == sum(map(len, paired)):
        return []
    return list((collections.Counter(words) - collections.Counter(paired)).elements())


def explain_respelling(spelling: SpellingScorer, left: int, right: int) -> Explanation:
    """The words are shown in pairs, as the spelling model reads them, and then those left over."""
    readings = spelling.readings(np.array([[left, right]]))
    scripts, exchanged, _, paired = max(readings, key=lambda reading: reading.paired.ratios[0])
    table = spelling.spellings.tables[scripts]
    slope, intercept, _ = spelling.spellings.calibration
    texts = spelling.strings[left], spelling.strings[right]
    xs, ys, ids = paired.words
    x_text, y_text = texts[::-1] if exchanged else texts
    pairs = [(xs[x], ys[y]) for x, y in ids[np.argsort(ids[:, int(exchanged)])].tolist()]
    words = [list(_word_steps(table, x, y, slope)) for x, y in pairs]
    words += [[(word, "", 0.0)] for word in _unpaired(x_text, [x for x, _ in pairs])]
    words += [[("", word, 0.0)] for word in _unpaired(y_text, [y for _, y in pairs])]
    steps = []
    for word in words:
        for x, y, share in word:
            a, b = (y, x) if exchanged else (x, y)
            if a or b:
                steps.append(Step("copy" if a == b else edit_name(len(a), len(b)), a, b, share))
        steps.append(Step("copy", " ", " ", 0.0))
    steps.pop()
    ratio = slope * float(paired.ratios[0])
    rest = ratio - sum(step.contribution for step in steps)
    parts = [
        (f"{step.edit} {step.left!r} → {step.right!r}", step.contribution)
        for step in steps
        if step.contribution
    ]
    parts += [("other alignments, and the words as a whole", rest), ("the baseline", intercept)]
    return Explanation(*texts, ratio + intercept, tuple(steps), tuple(parts))
