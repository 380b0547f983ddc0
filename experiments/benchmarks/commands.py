"""Times whole commands, from input files to output files, beside peers that do the same work."""

import argparse
import functools
import itertools
import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxsp
from experiments.benchmarks import large_links
from experiments.benchmarks.processes import seconds
from experiments.data import datasets, people, tables
from experiments.support import report

DEDUPED = {
    "Restaurant": ("restaurant/restaurant.csv", "unique_id"),
    "fake_1000": ("people/fake_1000.csv", "cluster"),
}
LABELS = 40


class Command(NamedTuple):
    job: str
    method: str
    arguments: list
    f1: Callable[[], float] | None = None  # of its output


def _f1_of_clusters(path: Path, truth: set) -> float:
    found = pd.read_csv(path, dtype=str)
    return tables.pairwise_f1(tables.pairs_in_clusters(found["id"], found["cluster_id"]), truth)


def _f1_of_links(path: Path, truth: set) -> float:
    found = pd.read_csv(path, dtype=str)
    return tables.pairwise_f1(set(zip(found["left_id"], found["right_id"], strict=True)), truth)


def _on(columns: list[str]) -> list[str]:
    return [part for name in columns for part in ("--on", name)]


def _starting(folder: Path, args: argparse.Namespace) -> Iterator[Command]:
    yield Command("start", "import jax", ["timeit", "-n1", "-r1", "import jax"])
    yield Command("start", "jaxsp --help", ["jaxsp", "--help"])


def _deduplicating(folder: Path, args: argparse.Namespace) -> Iterator[Command]:
    source, output = folder / "table.csv", folder / "clusters.csv"
    for name, (path, answers) in list(DEDUPED.items())[: 1 if args.quick else None]:
        table = tables.read(path).sample(frac=1, random_state=args.seed)
        entities, table = table[answers], table.drop(columns=list({answers, "unique_id"}))
        on, table["id"] = _on(list(table.columns)), [f"{k:05}" for k in range(len(table))]
        table.to_csv(source, index=False)
        truth = tables.pairs_in_clusters(table["id"], entities)
        f1, job = functools.partial(_f1_of_clusters, output, truth), f"dedupe {name}"
        yield Command(job, "jaxsp", ["jaxsp", "dedupe", source, *on, "-o", output], f1)
        peer = ["experiments.baselines.splink_em", name.lower(), source, output]
        yield Command(job, "Splink with EM", peer, f1)


def _linking(folder: Path, args: argparse.Namespace) -> Iterator[Command]:
    problem, output = tables.dblp_acm(args.seed, False), folder / "links.csv"
    files = [datasets.fetch(f"dblp_acm/table{side}.csv") for side in "AB"]
    labels = problem.labels[: LABELS // 2] + problem.labels[-LABELS // 2 :]
    truth = problem.truth
    if args.quick:  # only the labelled rows
        truth = set(problem.matches[: LABELS // 2])
        files = [folder / "left.csv", folder / "right.csv"]
        for side, table in enumerate(problem.tables):
            labelled_rows = table[table["id"].isin([label[side] for label in labels])]
            labelled_rows.to_csv(files[side], index=False)
    link = ["jaxsp", "link", *files, *_on(problem.on), "-o", output]
    f1 = functools.partial(_f1_of_links, output, truth)
    columns = ["left_id", "right_id", "label"]
    pd.DataFrame(labels, columns=columns).to_csv(folder / "labels.csv", index=False)
    if not args.quick:
        yield Command("link DBLP-ACM", "jaxsp", link, f1)
    labelled = [*link, "--labels", folder / "labels.csv"]
    yield Command("link DBLP-ACM", f"jaxsp, {LABELS} labels", labelled, f1)


def _training(folder: Path, args: argparse.Namespace) -> Iterator[Command]:
    mined = [jaxsp.pairs_from_clusters(*datasets.restaurant(f)) for f in ("name", "address")]
    rows = [[*pair, label] for found in mined for pair, label in zip(*found, strict=True)]
    count = 200 if args.quick else 2000
    sample = [rows[k] for k in np.random.default_rng(args.seed).permutation(len(rows))[:count]]
    job, pairs = f"train on {count:,} restaurant pairs", folder / "pairs.csv"
    pd.DataFrame(sample, columns=["left", "right", "label"]).to_csv(pairs, index=False)
    yield Command(job, "jaxsp", ["jaxsp", "train", pairs, "-o", folder / "model"])
    yield Command(job, "the forest", ["experiments.baselines.forest", pairs])


def _many_rows(folder: Path, args: argparse.Namespace) -> Iterator[Command]:
    rows, output = 500 if args.quick else 100_000, folder / "links.csv"
    large_links.write_tables(folder, rows, args.seed)
    truth = set(map(tuple, pd.read_csv(folder / "truth.csv", dtype=str).to_numpy()))
    files, job = [folder / "left.csv", folder / "right.csv"], f"link {rows:,} x {rows:,} generated"
    f1 = functools.partial(_f1_of_links, output, truth)
    yield Command(job, "jaxsp", ["jaxsp", "link", *files, *_on(people.ON), "-o", output], f1)
    # At its default minimum similarity of 0.8, string_grouper is no faster and links half the rows.
    yield Command(job, "string_grouper", ["experiments.baselines.grouper", *files, output, 0.3], f1)


def _long_rows(folder: Path, args: argparse.Namespace) -> Iterator[Command]:
    """Each row is random words from paper titles. Its partner drops or shortens one in ten."""
    rng, rows = random.Random(args.seed), 2 if args.quick else 20
    words = " ".join(tables.read("dblp_acm/tableA.csv")["title"]).split()
    lengths = np.linspace(1000, 4900, rows).astype(int)
    texts = [" ".join(rng.choices(words, k=length))[:length] for length in lengths]

    def retyped(word: str) -> str:
        return word if rng.random() > 0.1 else rng.choice(["", word[1:]])

    copies = [" ".join(map(retyped, text.split())) for text in texts]
    files, output = [folder / "long left.csv", folder / "long right.csv"], folder / "links.csv"
    for path, column in zip(files, (copies, texts), strict=True):
        pd.DataFrame({"text": column}).to_csv(path, index=False)
    f1 = functools.partial(_f1_of_links, output, {(str(k), str(k)) for k in range(rows)})
    job = f"link {rows} x {rows} generated, of 1,000 to 4,900 characters"
    yield Command(job, "jaxsp", ["jaxsp", "link", *files, "--on", "text", "-o", output], f1)


def _median_seconds(arguments: list, caches: list[Path]) -> str:
    return f"{np.median([seconds(arguments, cache) for cache in caches]):.1f}"


def time_commands(args: argparse.Namespace, folder: Path) -> None:
    jobs = _starting, _deduplicating, _linking, _training, _many_rows, _long_rows
    commands, rows = itertools.chain.from_iterable(job(folder, args) for job in jobs), []
    for number, (job, method, arguments, f1) in enumerate(commands):
        print(f"{job}: {method}", file=sys.stderr)
        # The warm-up writes Python's bytecode. A command of under ten seconds is timed three times.
        if not args.quick and seconds(arguments, folder / f"warm-up {number}") < 10:
            caches = [folder / f"cache {number} {k}" for k in range(3)]
        else:
            caches = [folder / f"cache {number}"]
        cold = _median_seconds(arguments, caches)
        again = "" if args.quick else _median_seconds(arguments, caches)
        rows.append([job, method, cold, again, f"{f1():.3f}" if f1 else ""])
    report.print_table("Seconds, whole process", ["", "", "empty caches", "again", "F1"], rows)
