"""The link model's training data: generated tables, and variants of permissively licensed ones."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from experiments.data import suite, table_suite
from experiments.data.generated_tables import Tables
from experiments.data.table_suite import HISTORICAL, Job
from experiments.pretraining import string_priors

GENERATED = 260
PEOPLE = ("fake_1000", "FEBRL 3", "historical")  # one for each fold


def _part(job: Job, kept: list[np.ndarray]) -> Job:
    """``kept`` has a mask of rows for each table."""
    frames = [table[mask] for table, mask in zip(job.tables, kept, strict=True)]
    return Job.of(frames, [numbers[mask] for numbers, mask in zip(job.entities, kept, strict=True)])


def _some_entities(job: Job, share: float, rng: np.random.Generator) -> Job:
    chosen = rng.random(max(map(max, job.entities)) + 1) < share
    return _part(job, [chosen[numbers] for numbers in job.entities])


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
    frames = [table.copy() for table in job.tables]
    for name in maker.rng.sample(others, maker.rng.randint(1, 2)):
        retyped = maker.faults(name, 1, lambda: kind(None))
        for frame, entities in zip(frames, job.entities, strict=True):
            frame[name] = [retyped(rows[entity][name]) for entity in entities]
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


def training_tables(seed: int, quick: bool) -> Iterator[tuple[str | None, Job]]:
    """Each job, with the name of the set that it comes from, or None if it is generated."""
    rng, words = np.random.default_rng(seed), string_priors.vocabulary(seed, quick)
    for k in range(2 if quick else GENERATED):
        yield None, Tables(words, 1000 * seed + k).job(one_table=k % 2 == 0)
    if quick:
        yield from _variants_of_links(["ShoppingMall"], words, rng)
        yield from _variants_of_single_tables({"fake_1000": table_suite.fake_1000()}, 0, rng)
        return
    yield from _variants_of_links([*suite.AUTOFJ, "animal"], words, rng)
    for part in range(4):
        yield from _variants_of_single_tables(_single_tables(part, rng), part, rng)
