"""The default matcher against fixed similarities and a random forest, on 33 tasks.

A task's weights were pretrained without it, and without any task that shares its strings.
"""

import collections
import sys
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.metrics import f1_score

import jaxsp
from experiments.baselines import forest
from experiments.data import suite
from experiments.pretraining.string_priors import prior_without
from experiments.support import metrics, report

LABELS = (20, 100, 500)
# The first needs held-out weights, and the second comes with a validation split.
QUICK_TASKS, QUICK_PAIRS = ("ShoppingMall", "Abt-Buy"), 200
BINS = 10

Figures = dict[str, float]


def calibration_bins(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Counts the pairs, the matches and the expected matches in ten equal ranges of probability."""
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    return np.array([np.bincount(bins, weights, BINS) for weights in (None, labels, probabilities)])


def _sample(train: suite.Labelled, count: int, seed: int) -> suite.Labelled:
    """A random sample, drawn again until it has both classes."""
    rng = np.random.default_rng([seed, count])
    while True:
        sample = train.take(rng.permutation(len(train.labels))[:count])
        if len(set(sample.labels)) == 2:
            return sample


def run_task(task: suite.Task, prior: Path, seed: int) -> tuple[Figures, np.ndarray]:
    test, found = task.test, {}

    def record(name: str, probabilities: np.ndarray) -> None:
        found[name] = metrics.best_f1(test.labels, probabilities)
        found[f"{name} at 0.5"] = f1_score(test.labels, probabilities > 0.5)
        count, matches, expected = calibration_bins(test.labels, probabilities)
        found[f"{name} ECE"] = np.abs(matches - expected).sum() / count.sum()

    similarities = forest.Similarities(task.corpus)
    features = similarities(test.pairs)
    for name, column in zip(forest.NAMES, features.T, strict=False):
        found[name] = metrics.best_f1(test.labels, column)
    untrained = jaxsp.Matcher.load(prior).set_corpus(task.corpus)
    record("jaxsp 0", untrained.predict_proba(test.pairs)[:, 1])
    samples = {count: _sample(task.train, count, seed) for count in LABELS} | {"all": task.train}
    for count, train in samples.items():
        trees = forest.fit_forest(similarities(train.pairs), train.labels, seed)
        record(f"forest {count}", trees.predict_proba(features)[:, 1])
        matcher = jaxsp.Matcher(prior=prior).fit(*train, task.corpus)
        probabilities = expit(matcher.decision_function(test.pairs))
        record(f"jaxsp {count}", probabilities)
    record("no corpus", jaxsp.Matcher(prior=prior).fit(*task.train).predict_proba(test.pairs)[:, 1])
    if task.valid:
        for name, predict in [
            ("jaxsp", lambda pairs: matcher.predict_proba(pairs)[:, 1]),
            ("forest", lambda pairs: trees.predict_proba(similarities(pairs))[:, 1]),
        ]:
            cut = metrics.best_threshold(task.valid.labels, predict(task.valid.pairs))
            found[f"{name} validated"] = f1_score(test.labels, predict(test.pairs) >= cut)
    return found, calibration_bins(test.labels, probabilities)


def _plot(results: dict[str, Figures], mean: Figures, fixed: str, bins: np.ndarray) -> Figure:
    figure = Figure((14, 4.4), layout="constrained")
    curves, tasks, reliability = figure.subplots(1, 3)
    steps = ["0", *map(str, LABELS), "all"]
    curves.plot(steps, [mean[f"jaxsp {n}"] for n in steps], "o-", label="jaxsp")
    curves.plot(steps[1:], [mean[f"forest {n}"] for n in steps[1:]], "s-", label="forest")
    curves.axhline(mean[fixed], color="grey", linestyle=":", label=fixed)
    curves.set(xlabel="labelled pairs", ylabel="mean best F1", title="Learning curves")
    curves.legend()
    tasks.scatter(*([r[f"{name} all"] for r in results.values()] for name in ("forest", "jaxsp")))
    tasks.set(xlabel="forest", ylabel="jaxsp", title="Best F1 on each task")
    count, matches, expected = bins[:, bins[0] > 0]
    reliability.plot(expected / count, matches / count, "o-")
    reliability.set(xlabel="probability", ylabel="share of matches", title="Calibration")
    for axes in (tasks, reliability):
        axes.axline((1, 1), slope=1, color="grey", linestyle=":")
    return figure


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--validate", action="store_true", help="test within the training half")
    parser.add_argument("--tasks", nargs="+", choices=suite.TASKS, metavar="TASK")
    args = parser.parse_args()
    results, bins = {}, np.zeros((3, BINS))
    for name in args.tasks or (QUICK_TASKS if args.quick else suite.TASKS):
        print(name, file=sys.stderr)
        task = suite.TASKS[name](args.seed, args.validate)
        if args.quick:
            task = task._replace(train=_sample(task.train, QUICK_PAIRS, args.seed))
        prior = prior_without(name, args.out, args.quick)
        results[name], counted = run_task(task, prior, args.seed)
        bins += counted
        if len(results) % 4 == 0:
            jax.clear_caches()  # compiled programs use up the process's limited memory maps

    values = collections.defaultdict(list)
    for figures in results.values():
        for key, value in figures.items():
            values[key].append(value)
    mean = {key: float(np.mean(column)) for key, column in values.items()}
    fixed = max(forest.NAMES, key=mean.__getitem__)

    def table(title: str, columns: dict[str, str], rows: dict[str, Figures]) -> None:
        cells = [
            [name, *(f"{row[key]:.3f}" for key in columns.values())] for name, row in rows.items()
        ]
        report.print_table(title, ["", *columns], cells)

    columns = {fixed: fixed, "jaxsp, no labels": "jaxsp 0", "forest": "forest all"}
    columns |= {"jaxsp": "jaxsp all", "jaxsp, no corpus": "no corpus"}
    table("Best F1", columns, results | {"mean": mean})
    rows = [
        [
            f"{name}, {n} labels",
            *(f"{mean[f'{name} {n}{key}']:.3f}" for key in ("", " at 0.5", " ECE")),
        ]
        for n in (0, *LABELS, "all")
        for name in ("forest", "jaxsp")
        if f"{name} {n}" in mean
    ]
    report.print_table("Means", ["", "best F1", "F1 at 0.5", "calibration error"], rows)
    if given := {name: row for name, row in results.items() if "jaxsp validated" in row}:
        columns = {name: f"{name} validated" for name in ("forest", "jaxsp")}
        table("F1 at the validation split's threshold", columns, given)
    wins = sum(row["jaxsp all"] >= row["forest all"] for row in results.values())
    print(f"\njaxsp is at or above the forest on {wins} of {len(results)} tasks.")
    report.save_plot(_plot(results, mean, fixed, bins), args.out, "matching")


if __name__ == "__main__":
    main()
