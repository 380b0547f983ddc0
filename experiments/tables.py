"""Whole tables at the default decision, beside TF-IDF and Splink, and after fifty labels.

"Held out" weights were pretrained without the table, and without any that shares its strings. The
other figures are of the weights that ship.
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import jaxsp
from experiments.baselines.whole_rows import best_tfidf_f1
from experiments.data.namesakes import namesakes
from experiments.data.table_suite import SUITE, Job, pairs_within
from experiments.pretraining.priors import table_prior_without
from experiments.support import report
from experiments.support.review_page import asked_pairs

LABELS = 50
QUICK_TABLES = ("fake_1000", "Abt-Buy")  # the first runs Splink, and needs held-out weights
SPLINK_CUTS = (0.5, 0.95)
PEOPLE = (1000, 10_000, 100_000)


class Output(NamedTuple):
    pairs: np.ndarray
    claimed_precision: float


def output_of(job: Job, **options: object) -> Output:
    with warnings.catch_warnings(action="ignore"):
        if not job.one_table:
            links = jaxsp.link(*job.tables, job.on, **options)
            return Output(links[["left_id", "right_id"]].to_numpy(int), links["probability"].mean())
        rows = jaxsp.dedupe(*job.tables, job.on, **options)
    partners = rows["cluster_size"] - 1
    claimed = (rows["probability"] * partners).sum() / partners.sum()
    return Output(pairs_within(rows["cluster_id"]), claimed)


def _random_half(job: Job, seed: int) -> Job:
    rng = np.random.default_rng(seed)
    kept = [rng.random(len(table)) < 0.5 for table in job.tables]
    return Job(*([part[rows] for part, rows in zip(parts, kept, strict=True)] for parts in job))


def jaxsp_figures(job: Job, held_out: Path, seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        plain = output_of(job, report=Path(folder, "report.html"))
        asked = asked_pairs(Path(folder, "report.html"))[:LABELS]
        output_of(_random_half(job, seed), save_model=Path(folder, "half.jaxsp"))
        from_half = output_of(job, model=Path(folder, "half.jaxsp"))
    trained = output_of(job, labels=np.column_stack([asked, job.are_matches(asked)]))
    seen = np.unique(asked if job.one_table else asked[:, 0])
    precision = job.are_matches(plain.pairs).mean()
    return {
        "jaxsp": job.f1(plain.pairs),
        "held out": job.f1(output_of(job, prior=held_out).pairs),
        "fitted on half": job.f1(from_half.pairs),
        "precision": precision,
        "claimed": plain.claimed_precision,
        "off by": abs(plain.claimed_precision - precision),
        f"gain from {LABELS} labels": job.f1(trained.pairs, seen) - job.f1(plain.pairs, seen),
    }


def splink_f1(name: str, job: Job) -> float:
    """Splink is given the true share of matches, and is scored at the better of two thresholds."""
    from experiments.baselines import splink_em

    if name not in splink_em.SETUPS:
        return np.nan
    (table,) = job.tables
    count = len(table)
    share = len(pairs_within(job.entities[0])) / (count * (count - 1) / 2)
    rows = table.mask(table == "").assign(id=range(count))
    found = splink_em.clusters(name, rows, SPLINK_CUTS, share)
    return max(job.f1(pairs_within(part.sort_values("id")["cluster_id"])) for part in found)


def namesake_rows(sizes: tuple[int, ...], seed: int) -> list[list[str]]:
    rows = []
    for size in sizes:
        print(f"{size:,} namesakes", file=sys.stderr)
        job = namesakes(size, seed)
        scores = splink_f1("namesakes", job), job.f1(output_of(job).pairs)
        rows.append([f"{size:,}", *(f"{f1:.3f}" for f1 in scores)])
    return rows


def _plot(results: dict[str, dict[str, float]]) -> Figure:
    figure = Figure((13, 5), layout="constrained")
    scores, claims, gains = figure.subplots(1, 3, sharey=True)
    panels = {scores: ("jaxsp", "TF-IDF", "Splink"), claims: ("precision", "claimed")}
    for axes, keys in panels.items():
        for key, marker in zip(keys, "os^", strict=False):
            axes.plot([row[key] for row in results.values()], list(results), marker, label=key)
        axes.legend()
        axes.grid(axis="y", alpha=0.3)
    gains.barh(list(results), [row[f"gain from {LABELS} labels"] for row in results.values()])
    scores.set(title="F1 with no labels")
    claims.set(title="Real and claimed precision")
    gains.set(title=f"F1 gained from {LABELS} labels, on the other rows")
    scores.invert_yaxis()
    return figure


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--tables", nargs="+", choices=SUITE, metavar="TABLE")
    args = parser.parse_args()
    results = {}
    for name in args.tables or (QUICK_TABLES if args.quick else SUITE):
        print(name, file=sys.stderr)
        job = SUITE[name]()
        results[name] = {"TF-IDF": best_tfidf_f1(job), "Splink": splink_f1(name, job)}
        held_out = table_prior_without(name, args.out, args.quick)
        results[name] |= jaxsp_figures(job, held_out, args.seed)
    keys = list(results[name])
    results["mean"] = {key: np.mean([row[key] for row in results.values()]) for key in keys}
    cells = [
        [name, *("" if np.isnan(value) else f"{value:.3f}" for value in row.values())]
        for name, row in results.items()
    ]
    report.print_table("Pairwise F1, and jaxsp's precision", ["", *keys], cells)
    report.save_plot(_plot(results), args.out, "tables")
    if not args.tables:
        rows = namesake_rows(PEOPLE[:1] if args.quick else PEOPLE, args.seed)
        report.print_table("Generated namesakes: pairwise F1", ["rows", "Splink", "jaxsp"], rows)


if __name__ == "__main__":
    main()
