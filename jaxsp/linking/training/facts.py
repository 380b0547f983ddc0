"""Facts about a table and its columns: those that can be counted, and those that are estimated.

An estimate weighs each pair by its probability under the head of the round before, as an E-step
does. Each fact is scaled to lie within a few units of zero.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int
from scipy.special import expit, logit

from jaxsp.linking.columns.records import Records
from jaxsp.linking.model.formulas import NO_RIVAL, Observed, best_rivals
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.model.prior import COLUMN_FACTS, TABLE_FACTS, Facts
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.training.examples import ranked
from jaxsp.matching.comparers import CLASHES, OVERLAPS

_HALF_TRUSTED = 10  # an estimate from pairs of this total weight is shrunk by half
_SCORE_SCALE = 5.0  # scores are squashed by tanh(score / this)
_COSINE, _ONE_SLIP = map(OVERLAPS.index, ("cosine", "one slip"))


class Sample(NamedTuple):
    """Some left records, with their candidates and those candidates' rivals."""

    records: Int[np.ndarray, " sampled"]
    pairs: Pairs
    log_odds: Float[np.ndarray, "pairs columns"]
    seen: Observed


def _filled_in(names: tuple[str, ...], known: np.ndarray, found: dict) -> np.ndarray:
    facts = np.array(known, np.float32)
    for name, value in found.items():
        facts[..., names.index(name)] = value
    return facts


def counted_facts(model: LinkModel, records: Records) -> Facts:
    """With every estimate at zero."""
    kinds = np.array([column.kind for column in records.columns])
    distinctness, filled, length = np.zeros((3, len(kinds)))
    for k, column in enumerate(records.columns):
        if len(ids := records.values[records.values[:, k] > 0, k]):
            distinctness[k] = model.rarity(k, column.hashes[ids]).mean()
            filled[k], length[k] = len(ids) / len(records), column.pool.lengths[ids].mean()
    # Prices can be near without being equal. Whole numbers are more often years or codes.
    fractions = np.array([np.any(column.sizes.real % 1 > 0) for column in records.columns])
    information, length = filled * distinctness**2, np.log(np.clip(length, 4, 200) / 20)
    of_columns = {
        "constant": 1,
        "distinctness": 3 * (distinctness - 0.8),
        "length": length,
        "other columns": np.log1p(np.minimum(information.sum() - information, 6)),
        "date": kinds == "date",
        "quantity": (kinds == "number") & fractions,
        "code": np.isin(kinds, ["code", "phone"]) | ((kinds == "number") & ~fractions),
        "place": kinds == "coordinates",
    }
    of_table = {
        "constant": 1,
        "columns": np.log(min(len(kinds), 10)),
        "distinctness": np.log(np.clip(information.sum(), 0.3, 6)),
        "length": length.max(),
    }
    return Facts(
        _filled_in(COLUMN_FACTS, np.zeros((len(kinds), len(COLUMN_FACTS))), of_columns),
        _filled_in(TABLE_FACTS, np.zeros(len(TABLE_FACTS)), of_table),
        np.array([1, records.one_table, len(kinds) == 1], np.float32),
    )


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
    count = sample.pairs.max() + 1
    chosen = np.isin(sample.pairs, sample.records) & (sample.pairs[:, :1] != sample.pairs[:, 1:])
    partners = np.bincount(sample.pairs.ravel(), probabilities.repeat(2), count)
    matches = probabilities * np.sum(chosen / np.maximum(partners, 1)[sample.pairs], axis=1)
    unlikely = np.where(probabilities < 0.5, probabilities, -1)
    nearest = ranked(sample.pairs, unlikely, 2, count)[sample.records].ravel()
    misses = np.bincount(nearest[nearest >= 0], minlength=len(matches)) * (1 - probabilities)
    return matches, misses


def _column_estimates(sample: Sample, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    matches, misses = (
        w[:, None] * sample.seen.present for w in match_weights(sample, probabilities)
    )
    similar, log_odds = sample.seen.overlaps, np.tanh(sample.log_odds / _SCORE_SCALE)
    agrees = (log_odds > 0) | (similar[..., _ONE_SLIP] > 0) | sample.seen.equal
    return {
        "matches seen": _trust(matches),
        "conflicts in matches": _rate(~agrees, matches),
        "log-odds in matches": 2 * _mean(log_odds, matches),
        "agreement in near misses": _rate(agrees, misses),
        "cosine in near misses": 4 * _mean(similar[..., _COSINE] - 0.3, misses),
        "log-odds in near misses": 2 * _mean(log_odds, misses),
        **{
            f"{name} in matches": _rate(sample.seen.clashes[..., k], matches)
            for k, name in enumerate(CLASHES)
        },
    }


def _table_estimates(
    sample: Sample, scores: np.ndarray, likely: np.ndarray
) -> dict[str, np.ndarray]:
    pairs, count = sample.pairs, sample.pairs.max() + 1
    top = ranked(pairs, scores, 1, count)[sample.records, 0]
    sampled, top = sample.records[top >= 0], top[top >= 0]
    # The runner-up is the best of the others that is no match itself.
    others = np.where(likely < 0.5, np.maximum(scores, NO_RIVAL), NO_RIVAL)
    nearest = ranked(pairs, others, 2, count)[sampled]
    runner_up = np.where(nearest[:, 0] == top, nearest[:, 1], nearest[:, 0])
    best, second = np.maximum(scores[top], NO_RIVAL), np.append(others, NO_RIVAL)[runner_up]
    matched, every = likely[top], np.ones(len(top))
    partners = np.bincount(pairs.ravel(), (likely * (pairs[:, 0] != pairs[:, 1])).repeat(2), count)
    sizes = np.log(np.maximum(partners[pairs[top]].mean(axis=1), 1))
    contested = expit(best_rivals(pairs, scores)[top])
    # With its match hidden, a row's runner-up shows how a row with no match would score.
    misses = second[matched >= min(matched.max(), 0.5)]
    typical_miss, strong_miss = np.quantile(misses, [0.5, 0.9])
    return {
        "rows seen": _trust(every),
        "rows with a partner": _rate(matched, every),
        "cluster size": _trust(every) * np.median(sizes),
        "left rivals": _rate(contested[:, 0], matched),
        "right rivals": _rate(contested[:, 1], matched),
        "doubt": 10 * _mean(matched * (1 - matched), every),
        "best scores": 2 * _mean(np.tanh(best / _SCORE_SCALE), every),
        "near misses": 2 * _mean(np.tanh(second / _SCORE_SCALE), matched),
        "leads": 4 * _mean(np.tanh((best - second) / _SCORE_SCALE) - 0.5, every),
        "worst quarter": 2 * _trust(every) * np.tanh(np.quantile(best, 0.25) / _SCORE_SCALE),
        "best near misses": 2 * _trust(matched) * np.tanh(strong_miss / _SCORE_SCALE),
        "rows like near misses": _rate(np.minimum(2 * np.mean(best <= typical_miss), 1), every),
    }


def estimated_facts(
    facts: Facts, sample: Sample, scores: np.ndarray, log_odds: np.ndarray
) -> Facts:
    """From the sampled pairs' scores, alone and beside their rivals."""
    likely = expit(log_odds)
    if facts.cases[1]:
        likely = np.clip(_through_neighbours(sample.pairs, likely), 0, 1)
    return facts._replace(
        of_columns=_filled_in(COLUMN_FACTS, facts.of_columns, _column_estimates(sample, likely)),
        of_table=_filled_in(TABLE_FACTS, facts.of_table, _table_estimates(sample, scores, likely)),
    )
