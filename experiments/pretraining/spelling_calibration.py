"""The lines that turn a spelling's log ratio into log-odds, for a matcher and for a link model.

They are fitted on words that the tables were not trained on, and on generated tables of which some
rows are transliterated.
"""

import itertools
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.optimize
from scipy.interpolate import PchipInterpolator
from scipy.special import expit

from experiments.data import spelt_names
from experiments.data.datasets import Pair
from experiments.data.generated_tables import Tables
from experiments.data.spelt_names import SCRIPTS, Task
from experiments.data.table_suite import Job
from experiments.pretraining.spelling_tables import all_ratios, word_pairs
from jaxsp.linking import pipeline
from jaxsp.linking.compare.comparisons import Comparisons
from jaxsp.linking.compare.scored import score
from jaxsp.linking.settings import Settings
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.labels import NO_LABELS
from jaxsp.linking.training import fitting
from jaxsp.linking.training.examples import ranked
from jaxsp.linking.training.starting_spellings import (
    spelling_facts,
    with_calibration,
    with_starting_spellings,
)
from jaxsp.models.spelling.evidence import Calibration, Spellings
from jaxsp.models.spelling.respelling import respellings
from jaxsp.models.spelling.table import EditTable
from jaxsp.text.scripts import LATIN

# A line is given by its slope, and the log ratio at which its log-odds are zero.
SLOPES, THRESHOLDS = (0.4, 0.55, 0.7), (0, 4, 7, 10, 12, 14, 17, 21)
HANDICAP = 8.0  # with 3, held-out names lost 0.006 of first place; more than 8 gained nothing
SHARES, SIZES = (0, 0.1, 0.5, 0.9), ((1000, 3000), (150, 300), (500, 20_000))
GENERATED = 24
_ALPHABETS = ("Arabic", "Cyrillic", "Hebrew")  # a drawn respelling is in their letters


def _as_one_table(job: Job) -> Job:
    return Job.of([pd.concat(job.tables)], [np.concatenate(job.entities)])


def _name_jobs(pairs: list[Pair], strangers: list[str], seed: int) -> Iterator[Job]:
    for k, (share, (left, right)) in enumerate(itertools.product(SHARES, SIZES)):
        task = Task.of(pairs, seed + k, share, left, min(right, spelt_names.RIGHT_ROWS))
        if right == spelt_names.RIGHT_ROWS or (k + seed) % 2:
            yield task._replace(right=[*task.right, *strangers][:right]).job()
    whole, share = spelt_names.joined_names(pairs, seed), SHARES[seed % len(SHARES)]
    yield Task.of(whole, seed, share, 400, 2000).job()
    yield Task.of(whole, seed, 0.5, 400, 2000).job(split=True)
    yield _as_one_table(Task.of(pairs, seed, share, 400, 1000).job())
    yield _as_one_table(Task.of(whole, seed, 0.5, 400, 1000).job())


def transliterated(job: Job, table: EditTable, seed: int) -> Job:
    """The left table's words, or those of half the rows of one table, as drawn from the table."""
    rng, frame = np.random.default_rng(seed), job.tables[0].copy()
    words = sorted(set(re.findall("[a-z]+", " ".join(frame.to_numpy().ravel()).lower())))
    if not words:
        return job
    drawn = np.reshape(respellings(table, [[word] for word in words], 5), (len(words), -1))
    written = {word: rng.choice(row).strip() for word, row in zip(words, drawn, strict=True)}

    def rewritten(cell: str) -> str:
        return re.sub(r"\b[a-z]+\b", lambda found: written[found[0]], cell.lower())

    rows = rng.random(len(frame)) < (0.5 if job.one_table else 1)
    frame.loc[rows] = frame.loc[rows].map(rewritten)
    return job._replace(tables=[frame, *job.tables[1:]])


def jobs(spellings: Spellings, quick: bool) -> Iterator[Job]:
    latin = spelt_names.shuffled(spelt_names.latin_words("train"), 0)
    for seed, script in enumerate(SCRIPTS):
        pairs = spelt_names.words(script, "held out")
        strangers = sorted(set(latin[:20_000]) - {word for _, word in pairs})
        yield from itertools.islice(_name_jobs(pairs, strangers, seed), 1 if quick else None)
    words = [word for word in latin[:20_000] if word.isascii() and word.isalpha()]
    for k in range(2 if quick else GENERATED):
        (table,) = spellings.between("Latin", _ALPHABETS[k % len(_ALPHABETS)])
        yield transliterated(Tables(words, k).job(one_table=k % 4 == 0), table, k)


class Curves(NamedTuple):
    """A job's facts, averaged over its columns, and its loss at each slope and threshold."""

    facts: dict[str, float]
    losses: np.ndarray


def _log_loss(log_odds: np.ndarray, labels: np.ndarray) -> float:
    """Bounded, since some labels are wrong."""
    return -np.log(0.003 + expit(np.where(labels, log_odds, -log_odds))).sum()


def curves(job: Job, spellings: Spellings) -> Curves | None:
    """None if no column holds words."""
    settings = Settings.of(job.on, {"spelling": "off"})
    tables = pipeline.read_tables([Frame.of(table, "A table") for table in job.tables], settings)[0]
    with warnings.catch_warnings(action="ignore"):
        prepared = pipeline.prepare(tables, job.one_table, NO_LABELS, settings)
    records = prepared.records
    start = with_starting_spellings(prepared.model, records, spellings.tables)
    pairs = pipeline.search(prepared._replace(model=start), settings)
    facts = spelling_facts(start, records, pairs)

    def scored_at(slope: float, threshold: float, pairs: np.ndarray) -> np.ndarray:
        model = start
        for k in facts:
            model = with_calibration(model, k, Calibration(slope, -slope * threshold, HANDICAP))
        comparisons = Comparisons(model, records)
        model = fitting.estimate(model, prepared.rounds, comparisons, pairs)
        return score(model, comparisons, pairs).log_odds

    if not facts:
        return None
    # Only each record's best few pairs matter, and the others would take most of the time.
    best = ranked(pairs, scored_at(SLOPES[0], 8, pairs), 5, len(records))[: len(records.left)]
    pairs = pairs[np.unique(best[best >= 0])]
    labels = job.are_matches(records.first_rows()[pairs])
    losses = [[_log_loss(scored_at(a, b, pairs), labels) for b in THRESHOLDS] for a in SLOPES]
    return Curves(pd.DataFrame(facts).mean(axis=1).to_dict(), np.array(losses) / len(records.left))


def linking_weights(found: list[Curves]) -> dict[str, float]:
    """The slope, and the intercept's weight for each fact, that give the least loss in all.

    Losses are summed as logarithms, so that the hardest jobs do not decide everything.
    """
    facts, results = pd.DataFrame([job.facts for job in found]), []
    for k, slope in enumerate(SLOPES):
        lines = [PchipInterpolator(THRESHOLDS, job.losses[k]) for job in found]

        def loss(weights: np.ndarray, lines: list = lines) -> float:
            thresholds = np.clip(facts.to_numpy() @ weights, THRESHOLDS[0], THRESHOLDS[-1])
            return sum(np.log(line(at) + 0.1) for line, at in zip(lines, thresholds, strict=True))

        best = scipy.optimize.minimize(loss, 10.0 * (facts.columns == "constant"))
        weights = dict(zip(facts.columns, (-slope * best.x).tolist(), strict=True))
        results.append((best.fun, weights | {"slope": slope, "handicap": HANDICAP}))
    return min(results, key=lambda result: result[0])[1]


def matcher_calibration(spellings: Spellings) -> Calibration:
    """Logistic regression on each held-out word's partner, and its five best rivals among 200."""
    ratios = []
    for script, name in SCRIPTS.items():
        table, pairs = spellings.tables[name, LATIN], spelt_names.words(script, "held out")
        for start in range(0, len(pairs), 200):
            found = all_ratios(table, word_pairs(pairs[start : start + 200]))
            partners = found.diagonal().copy()
            np.fill_diagonal(found, -np.inf)
            ratios.append(np.column_stack([partners, np.sort(found)[:, -5:]]))
    every = np.concatenate(ratios)
    labels = np.broadcast_to(np.arange(6) == 0, every.shape)
    line = scipy.optimize.minimize(lambda w: _log_loss(w[0] * every + w[1], labels), (0.5, -5)).x
    return Calibration(*line.tolist(), HANDICAP)
