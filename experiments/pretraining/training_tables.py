"""The link model's training data: generated tables, and variants of permissively licensed ones."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.data import suite, table_suite
from experiments.data.generated_tables import Tables
from experiments.data.special_tables import SpecialTables
from experiments.data.table_suite import HISTORICAL, Job
from experiments.pretraining import string_priors

Weight = tuple[float, float]  # of a table in the loss: if it has one column, and if it has several

REAL_WEIGHT = 1.0, 3.0  # few of the real tables have several columns
GENERATED, GENERATED_WEIGHT = 360, (0.5, 0.5)
SMALL, SMALL_WEIGHT = 200, (1.0, 2.0)  # generated tables of 3 to 45 rows, as a newcomer tries first
# How many of each special kind, and their weight. The last four hold near misses that are too rare
# in the others to be learned, and that users would least forgive.
SPECIAL = {
    SpecialTables.register: (48, (1.0, 1.0)),
    SpecialTables.shops: (48, (0.5, 0.5)),
    SpecialTables.venues: (32, (3.0, 3.0)),
    SpecialTables.households: (64, (4.0, 4.0)),
    SpecialTables.small_differences: (64, (2.0, 4.0)),
    SpecialTables.short_list: (64, (6.0, 6.0)),
}
PEOPLE = ("fake_1000", "FEBRL 3", "historical")  # one for each fold


def _part(job: Job, kept: list[np.ndarray]) -> Job:
    """``kept`` has a mask of rows for each table."""
    frames = [table[mask] for table, mask in zip(job.tables, kept, strict=True)]
    return Job.of(frames, [numbers[mask] for numbers, mask in zip(job.entities, kept, strict=True)])


def _some_entities(job: Job, share: float, rng: np.random.Generator) -> Job:
    chosen = rng.random(max(map(max, job.entities)) + 1) < share
    return _part(job, [chosen[numbers] for numbers in job.entities])


def _a_few_entities(job: Job, rng: np.random.Generator) -> Job:
    """Two to forty, of which half have a match. Each keeps at most three rows in a table."""
    entities, rows = np.unique(np.concatenate(job.entities), return_counts=True)
    half = int(20 ** rng.random())
    chosen = [rng.permutation(some)[:half] for some in (entities, entities[rows > 1])]
    places = [pd.Series(numbers).groupby(numbers).cumcount().to_numpy() for numbers in job.entities]
    both = zip(job.entities, places, strict=True)
    return _part(job, [np.isin(own, np.concatenate(chosen)) & (place < 3) for own, place in both])


def _with_fewer_partners(job: Job, rng: np.random.Generator) -> Job:
    lost = job.entities[0][rng.random(len(job.entities[0])) < rng.uniform(0.1, 0.8)]
    return _part(job, [job.entities[0] >= 0, ~np.isin(job.entities[1], lost)])


def _as_one_table(job: Job, rng: np.random.Generator) -> Job:
    needed = np.isin(job.entities[1], job.entities[0]) | (rng.random(len(job.entities[1])) < 0.15)
    job = _part(job, [job.entities[0] >= 0, needed])
    return Job.of([pd.concat(job.tables)], [np.concatenate(job.entities)])


def _as_two_tables(job: Job, rng: np.random.Generator) -> Job:
    """The right table has each entity's first row, and the left has up to four of its others."""
    (table,), (entities,) = job
    place = pd.Series(entities).groupby(entities).cumcount().to_numpy()
    sides = [(place > 0) & (place <= rng.choice([1, 4])), place == 0]
    return _with_fewer_partners(_part(Job([table] * 2, [entities] * 2), sides), rng)


def _with_generated_columns(job: Job, maker: Tables) -> Job:
    """Adds one or two columns of generated values to a real table."""
    kind, others = maker.rng.choice(
        [(maker.firms, ["sector", "city", "address"]), (maker.products, ["brand", "price"])]
    )
    rows = {entity: kind(None) for entity in np.unique(np.concatenate(job.entities))}
    # Different things often share an address or a brand.
    entities, sharing = list(rows), maker.rng.choice([0, 0.1, 0.3])
    rows |= {k: rows[maker.rng.choice(entities)] for k in entities if maker.maybe(sharing)}
    frames = [table.copy() for table in job.tables]
    for name in maker.rng.sample(others, maker.rng.randint(1, 2)):
        retyped = maker.faults(name, 1, lambda: kind(None))
        for frame, of_rows in zip(frames, job.entities, strict=True):
            frame[name] = [retyped(rows[entity][name]) for entity in of_rows]
    return Job(frames, job.entities)


def _some_columns(job: Job, rng: np.random.Generator) -> Job:
    on = job.on[:2] + list(rng.permutation(job.on[2:])[: rng.integers(1, 5)])
    return job._replace(tables=[table[on] for table in job.tables])


def _variants_of_links(
    names: list[str], words: list[str], rng: np.random.Generator
) -> Iterator[tuple[str, Job]]:
    """Four jobs from each set that comes as two tables."""
    for k, name in enumerate(names):
        job = table_suite.two_sources(name) if name == "animal" else table_suite.autofj(name)
        fewer, one = _with_fewer_partners(job, rng), _as_one_table(job, rng)
        wider = _with_generated_columns([fewer, one, fewer][k % 3], Tables(words, k))
        yield from ((name, variant) for variant in (job, fewer, one, wider))


def _single_tables(part: int, rng: np.random.Generator) -> dict[str, Job]:
    jobs = {name: table_suite.SUITE[name]() for name in ("Cora", "census", "patents", "fake_1000")}
    jobs["FEBRL 3"] = _some_entities(table_suite.febrl(None), 0.4, rng)
    jobs["historical"] = table_suite.historical(1 + part, [*HISTORICAL, "gender"])
    return jobs


def _variants_of_single_tables(
    jobs: dict[str, Job], part: int, rng: np.random.Generator
) -> Iterator[tuple[str, Job]]:
    """A sample of each. The first two parts also give it as two tables, and people as one text."""
    for name, job in jobs.items():
        share = min(1, rng.uniform(600, 1500) / len(job.tables[0]))
        job = _some_entities(job, share, rng)
        job = _some_columns(job, rng) if name in PEOPLE else job
        yield name, job
        if name in PEOPLE and part < 2:
            joined = job.tables[0].agg(" ".join, axis=1).to_frame("text")
            yield name, job._replace(tables=[joined])
        if part < 2:
            yield name, _as_two_tables(job, rng)


class TrainingTable(NamedTuple):
    source: str | None  # the set that it comes from, or None if it is generated
    job: Job
    weight: Weight = (1.0, 1.0)


def _generated(words: list[str], seed: int, quick: bool) -> Iterator[TrainingTable]:
    for k in range(2 if quick else GENERATED):
        yield TrainingTable(
            None, Tables(words, seed + k).job(one_table=k % 2 == 0), GENERATED_WEIGHT
        )
    for k in range(1 if quick else SMALL):
        maker = Tables(words, seed + 2 * GENERATED + k)
        rows = int(3 * 15 ** maker.rng.random())
        yield TrainingTable(None, maker.job(k % 2 == 0, rows), SMALL_WEIGHT)
    for kind, (count, weight) in SPECIAL.items():
        for k in range(0 if quick else count):
            maker = SpecialTables(words, seed + GENERATED + k)
            one_table = k % 4 == 0 or (k % 4 == 1 and kind != SpecialTables.shops)
            yield TrainingTable(None, kind(maker, one_table), weight)


def _all_tables(seed: int, quick: bool) -> Iterator[TrainingTable]:
    rng, words = np.random.default_rng(seed), string_priors.vocabulary(seed, quick)
    yield from _generated(words, 1000 * seed, quick)
    real = [
        _variants_of_links(["ShoppingMall"] if quick else [*suite.AUTOFJ, "animal"], words, rng)
    ]
    for part in range(1 if quick else 4):
        jobs = {"fake_1000": table_suite.fake_1000()} if quick else _single_tables(part, rng)
        real.append(_variants_of_single_tables(jobs, part, rng))
    small = np.random.default_rng([seed, 1])
    for source, whole in itertools.chain(*real):
        yield TrainingTable(source, whole, REAL_WEIGHT)
        yield TrainingTable(source, _a_few_entities(whole, small))


def training_tables(seed: int, quick: bool) -> Iterator[TrainingTable]:
    return (table for table in _all_tables(seed, quick) if all(map(len, table.job.tables)))
