"""Facts about a table and its columns: those that can be counted, and those that are estimated.

An estimate weighs each pair by its probability in the first round, as an E-step does. Each fact is
scaled to lie within a few units of zero.
"""

import numpy as np
import scipy.sparse
from scipy.special import expit, logit

from jaxsp.linking.columns import kinds
from jaxsp.linking.columns.records import Records
from jaxsp.linking.model.formulas import BANDS, CLASHES, NO_RIVAL, ONE_EDIT, OVERLAPS
from jaxsp.linking.model.prior import Facts
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.training.chance import Counted
from jaxsp.linking.training.examples import ranked
from jaxsp.linking.training.sample import Sample
from jaxsp.text.word_runs import Flag

_HALF_TRUSTED = 10  # an estimate from pairs of this total weight is shrunk by half
_SCORE_SCALE = 5.0  # scores are squashed by tanh(score / this)


def counted_facts(records: Records) -> Facts:
    distinctness, filled, length, wordy, phrases = np.zeros((5, len(records.columns)))
    for k, column in enumerate(records.columns):
        if len(ids := records.values[records.values[:, k] > 0, k]):
            others = np.maximum(np.bincount(ids)[ids] - 1, 1)
            distinctness[k] = 1 - np.log(others).mean() / np.log(max(len(records), 16))
            filled[k], length[k] = len(ids) / len(records), column.pool.lengths[ids].mean()
            runs = column.pool.arrays["first_runs"][: len(column.strings) + 1]
            flags = np.bitwise_or.reduceat(column.pool.arrays["word_flags"][: runs[-1]], runs[:-1])
            has_digit = flags[ids] & Flag.HAS_DIGIT.value > 0
            wordy[k] = (column.kind in kinds.WORDS) * (1 - has_digit.mean())
            phrases[k] = np.mean(np.diff(runs)[ids] > 2)
    # Prices can be near without being equal. Whole numbers are more often years or codes.
    are_quantities = [c.kind == "number" and np.any(c.sizes % 1 > 0) for c in records.columns]
    information = filled * distinctness**2
    return {
        "constant": 1.0,
        "one table": float(records.one_table),
        "rows": np.log(np.clip(len(records.right), 30, 30_000) / 1000) / 2,
        "few rows": 3 * _HALF_TRUSTED / (len(records) + _HALF_TRUSTED),
        "columns": np.log(min(len(records.columns), 10)),
        "length": np.log(np.clip(length, 4, 200) / 20),
        "words": wordy * distinctness**2,  # high for names; low for towns and for addresses
        "whole names": np.log(wordy * distinctness**2 * phrases + 0.01),
        "other columns": np.log1p(np.minimum(information.sum() - information, 6)),
        "quantity": np.array(are_quantities, float),
    }


def _trust(weights: np.ndarray) -> np.ndarray:
    return weights.sum(axis=0) / (weights.sum(axis=0) + _HALF_TRUSTED)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A weighted mean, shrunk towards zero if there is little weight."""
    return np.sum(values * weights, axis=0) / (weights.sum(axis=0) + _HALF_TRUSTED)


def _rate(holds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Half the log-odds of a weighted rate, which is first kept between 1% and 99%."""
    rate = (np.sum(holds * weights, axis=0) + 0.5) / (weights.sum(axis=0) + 1)
    return _trust(weights) * logit(0.01 + 0.98 * rate) / 2


def _through_neighbours(pairs: Pairs, probabilities: np.ndarray) -> np.ndarray:
    """In one table, two records that match the same others are likely to match each other."""
    count, links = pairs.max() + 1, (probabilities > 0.1) & (pairs[:, 0] != pairs[:, 1])
    matrix = scipy.sparse.csr_array((probabilities[links], pairs[links].T), (count, count))
    matrix = matrix + matrix.T
    others = matrix.sum(axis=1)[pairs].min(axis=1) - probabilities * links
    shared = (matrix @ matrix)[pairs[:, 0], pairs[:, 1]] * (pairs[:, 0] != pairs[:, 1])
    return 1 - (1 - probabilities) * (1 - shared / np.maximum(others, 1))


def match_weights(sample: Sample, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each pair counts as a match of a sampled record, and as its nearest miss."""
    count = max(sample.pairs.max(), sample.records.max()) + 1
    chosen = np.isin(sample.pairs, sample.records) & (sample.pairs[:, :1] != sample.pairs[:, 1:])
    partners = np.bincount(sample.pairs.ravel(), probabilities.repeat(2), count)
    matches = probabilities * np.sum(chosen / np.maximum(partners, 1)[sample.pairs], axis=1)
    unlikely = np.where(probabilities < 0.5, probabilities, -1)
    nearest = ranked(sample.pairs, unlikely, 2, count)[sample.records].ravel()
    misses = np.bincount(nearest[nearest >= 0], minlength=len(matches)) * (1 - probabilities)
    return matches, misses


def _of_columns(sample: Sample, likely: np.ndarray) -> Facts:
    seen = sample.seen
    matches, misses = (weights[:, None] * seen.present for weights in match_weights(sample, likely))
    conflicts = (sample.log_odds < 0) & (seen.level < ONE_EDIT)
    cosines, numbers = OVERLAPS.index("cosine"), CLASHES.index("numbers differ")
    return {
        "conflicts in matches": _rate(conflicts, matches),
        "log-odds in matches": 2 * _mean(np.tanh(sample.log_odds / _SCORE_SCALE), matches),
        "numbers differ in matches": _rate(seen.clashes[..., numbers], matches),
        "cosine in near misses": 4 * _mean(seen.overlaps[..., cosines] - 0.3, misses),
    }


def _of_table(sample: Sample, scores: np.ndarray, rivals: np.ndarray, likely: np.ndarray) -> Facts:
    """Each is about the sampled records' best pairs."""
    pairs, count = sample.pairs, max(sample.pairs.max(), sample.records.max()) + 1
    top = ranked(pairs, scores, 1, count)[sample.records, 0]
    sampled, top = sample.records[top >= 0], top[top >= 0]
    # The runner-up is the best of the others that is no match itself.
    others = np.where(likely < 0.5, np.maximum(scores, NO_RIVAL), NO_RIVAL)
    nearest = ranked(pairs, others, 2, count)[sampled]
    runner_up = np.where(nearest[:, 0] == top, nearest[:, 1], nearest[:, 0])
    best, second = np.maximum(scores[top], NO_RIVAL), np.append(others, NO_RIVAL)[runner_up]
    matched, every = likely[top], np.ones(len(top))
    partners = np.bincount(pairs.ravel(), (likely * (pairs[:, 0] != pairs[:, 1])).repeat(2), count)
    sizes = np.maximum(partners[pairs[top]].mean(axis=1), 1)
    # Each cluster counts once, so that one large cluster does not speak for the table.
    contested, of_clusters = expit(rivals[top]), matched / sizes
    return {
        "rows with a partner": _rate(matched, every),
        "near misses": 2 * _mean(np.tanh(second / _SCORE_SCALE), matched),
        "cluster size": _trust(every) * np.median(np.log(sizes)),
        "left rivals": _rate(contested[:, 0], of_clusters),
        "right rivals": _rate(contested[:, 1], of_clusters),
        "doubt": 10 * _mean(matched * (1 - matched), every),
        "leads": 4 * _mean(np.tanh((best - second) / _SCORE_SCALE) - 0.5, every),
        "worst quarter": 2 * _trust(every) * np.tanh(np.quantile(best, 0.25) / _SCORE_SCALE),
    }


def estimated_facts(
    sample: Sample, scores: np.ndarray, rivals: np.ndarray, likely: np.ndarray, one_table: bool
) -> Facts:
    """From the sampled pairs' scores, their rivals' scores and their probabilities."""
    if one_table:
        likely = np.clip(_through_neighbours(sample.pairs, likely), 0, 1)
    return _of_columns(sample, likely) | _of_table(sample, scores, rivals, likely)


def facts_of_chance(counted: Counted) -> Facts:
    """Mostly, how well the table suits the counted model.

    It does if EM leaves few pairs in doubt, and if matches seldom differ by more than one edit.
    """
    return {
        "counted doubt": np.log(10 * counted.doubt + 0.1),
        "beyond slips": np.log(counted.m[:, :BANDS].sum() + 0.03) + 1,
        "counted conflict": (counted.head["level"][:, :2].mean(axis=1) + 3) / 2,
        "uniqueness": (np.minimum(counted.information, 12) - 8) / 3,
    }
