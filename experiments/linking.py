"""Whole tables: accuracy beside TF-IDF, Splink and dedupe, and time and memory as they grow."""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import f1_score

import jaxsp
from experiments.benchmarks.growing import build_up_in_parts
from experiments.benchmarks.large_index import time_large_index
from experiments.benchmarks.large_links import time_large_links, time_wide_tables
from experiments.data import suite, tables
from experiments.pretraining.priors import table_prior_without
from experiments.support import metrics, report
from jaxsp.models.word_crf.weights import PRETRAINED

Figures = dict[str, dict[str, float]]  # by task and then by method
IDS = ["left_id", "right_id"]


def _prior(name: str, args: argparse.Namespace) -> Path:
    return PRETRAINED if args.quick else table_prior_without(name, args.out, quick=False)


def best_match(name: str, args: argparse.Namespace) -> dict[str, float]:
    """Accuracy on half of the queries. The known matches come from the other half."""
    choices, queries, truth = (
        tables.read(f"autofj/{name}/{t}.csv") for t in ("left", "right", "gt")
    )
    answers = dict(zip(truth["id_r"], truth["id_l"], strict=True))
    train, test = tables.halves(list(queries["id"]), args.seed, args.validate)
    texts = list(queries["title"]), list(choices["title"])
    nearest = suite.nearest_rows(*texts, texts[0] + texts[1], 1)[:, 0]
    found = {"TF-IDF": dict(zip(queries["id"], choices["id"][nearest], strict=True))}
    known = [(query, answers[query]) for query in train if query in answers][: tables.LABELLED]
    prior = _prior(name, args)
    for method, labels in {"jaxsp, no labels": None, "jaxsp, known matches": known}.items():
        links = jaxsp.link(queries, choices, "title", labels=labels, prior=prior, threshold=0)
        found[method] = dict(zip(links["left_id"], links["right_id"], strict=True))
    return {
        method: np.mean([best.get(query) == answers[query] for query in test if query in answers])
        for method, best in found.items()
    }


def _jaxsp_pairs(problem: tables.Problem, labels: list | None, prior: Path) -> set[tables.IdPair]:
    if len(problem.tables) == 1:
        found = jaxsp.dedupe(*problem.tables, problem.on, labels=labels, prior=prior)
        return tables.pairs_in_clusters(found["id"], found["cluster_id"])
    links = jaxsp.link(*problem.tables, problem.on, labels=labels, prior=prior, one_to_one=True)
    return set(zip(links["left_id"], links["right_id"], strict=True))


def against_peers(name: str, args: argparse.Namespace) -> dict[str, float]:
    """Pairwise F1 at probability 0.5. Every method links two tables one to one."""
    problem = tables.PROBLEMS[name](args.seed, args.validate)
    found = {}
    if not args.no_peers:
        from experiments.baselines import peers

        found = {"Splink": peers.splink_pairs(problem), "dedupe": peers.dedupe_pairs(problem)}
    prior = _prior(name, args)
    found["jaxsp, no labels"] = _jaxsp_pairs(problem, None, prior)
    found["jaxsp"] = _jaxsp_pairs(problem, problem.labels, prior)
    return {method: problem.f1(pairs) for method, pairs in found.items()}


def given_split(name: str, args: argparse.Namespace) -> dict[str, float]:
    """F1 on the test split, at the validation split's best threshold."""
    folder, on = tables.GIVEN[name]
    both = [tables.read(f"{folder}/table{side}.csv") for side in "AB"]
    train, valid, test = (tables.given_split(folder, part) for part in ("train", "valid", "test"))
    if args.quick:
        train, valid, test = train[:100], valid[:100], test[:100]
        named = pd.concat([train, valid, test])
        both = [t[t["id"].isin(named[side])] for t, side in zip(both, IDS, strict=True)]
    test = valid if args.validate else test
    model, every = args.out / "given.jaxsp", {"top": None, "threshold": 0}
    # The search supplies rivals too, so that they do not come from the splits' pairs alone.
    searched = jaxsp.link(*both, on, labels=train, save_model=model, **every)
    pairs = np.concatenate([t[IDS] for t in (searched, valid, test)])
    links = jaxsp.link(*both, on, model=model, candidates=pairs, **every)

    def labels_and_scores(split: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        return split["label"].astype(int), split.merge(links, "left")["probability"].fillna(0)

    threshold = metrics.best_threshold(*labels_and_scores(valid))
    labels, scores = labels_and_scores(test)
    return {
        "jaxsp": f1_score(labels, scores >= threshold),
        "jaxsp at 0.5": f1_score(labels, scores >= 0.5),
    }


# For each part: its title, its function, its tasks, and the task of a quick run.
PARTS = {
    "autofj": ("Best match: accuracy", best_match, suite.AUTOFJ, "ShoppingMall"),
    "peers": ("Beside Splink and dedupe: F1", against_peers, list(tables.PROBLEMS), "Restaurant"),
    "splits": ("Given splits: F1", given_split, list(tables.GIVEN), "DBLP-ACM"),
}


# Each of these parts prints a table, and is left out of the plot.
TABLES = {
    "growing": build_up_in_parts,
    "size": time_large_links,
    "width": time_wide_tables,
    "index": time_large_index,
}


def _plot(results: dict[str, Figures]) -> Figure:
    figure = Figure((4.8 * len(results), 4.2), layout="constrained")
    for (title, rows), axes in zip(
        results.items(), figure.subplots(1, len(results), squeeze=False)[0], strict=True
    ):
        rows = {"mean": rows["mean"]} if "mean" in rows else rows
        methods = list(next(iter(rows.values())))
        for k, method in enumerate(methods):
            at = np.arange(len(rows)) + 0.8 * ((k + 0.5) / len(methods) - 0.5)
            bars = axes.bar(at, [row[method] for row in rows.values()], 0.8 / len(methods))
            bars.set_label(method)
            axes.bar_label(bars, fmt="%.2f", fontsize=7)
        axes.set(title=title, ylim=(0, 1.05), xticks=range(len(rows)), xticklabels=list(rows))
        axes.legend(loc="lower right", framealpha=1)
    return figure


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--validate", action="store_true", help="test within the training half")
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, *TABLES], default=[*PARTS, *TABLES])
    parser.add_argument("--no-peers", action="store_true", help="run jaxsp alone")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    if args.quick:
        print("A quick run uses the shipped weights, which have seen the Auto-FuzzyJoin tasks.")
    results = {}
    for title, run, names, quick_name in (PARTS[part] for part in args.parts if part in PARTS):
        rows: Figures = {}
        for name in [quick_name] if args.quick else names:
            rows[name] = run(name, args)
            print(name, *(f"{value:.3f}" for value in rows[name].values()), file=sys.stderr)
            if len(rows) % 8 == 0:
                jax.clear_caches()  # compiled programs use up the process's limited memory maps
        methods = list(rows[name])
        if run is best_match:
            rows["mean"] = {m: np.mean([row[m] for row in rows.values()]) for m in methods}
        cells = [[name, *(f"{v:.3f}" for v in row.values())] for name, row in rows.items()]
        report.print_table(title, ["", *methods], cells)
        results[title] = rows
    for part in args.parts:
        if part in TABLES:
            TABLES[part](args.quick, args.seed)
    if results:
        report.save_plot(_plot(results), args.out, "linking")


if __name__ == "__main__":
    main()
