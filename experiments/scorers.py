"""What each of the default matcher's scorers adds: its F1 with one of them held at zero.

Each variant starts from one fold's pretrained weights, is pretrained further without its scorer,
and is tested on the tasks that those weights have not seen.
"""

import functools
import sys

import numpy as np
from matplotlib.figure import Figure

from experiments.data import suite
from experiments.pretraining import string_priors
from experiments.pretraining.string_training import SCORERS, encoded, rarity_in, train
from experiments.support import metrics, report
from jaxsp.matching.priors import prior_width
from jaxsp.models.word_crf.weights import SHAPES, Params, hand_set, saved_weights

QUICK_TASKS = ("restaurant name",)
PRETRAINING, TRAINING = (50, 2e-4), (100, 1e-3)  # the most steps, and the tolerance
QUICK_LIMITS = (3, 0)


def best_f1(
    task: suite.Task, prior: Params, without: tuple[str, ...], limits: tuple[int, float]
) -> list[float]:
    """The best F1 with no labels, and after training on all of the task's labels."""
    rarity = rarity_in(task.corpus)
    labelled, test = (encoded(part, rarity, without) for part in (task.train, task.test))
    width = prior_width(labelled.labels, np.ones(len(labelled.labels)))
    trained, _ = train([labelled], prior, dict.fromkeys(SHAPES, width), limits, without)
    return [metrics.best_f1(test.labels, test.pairs.similarities(p)) for p in (prior, trained)]


def main() -> None:
    args = report.options(__doc__).parse_args()
    fold = string_priors.folds(args.quick)[0]
    sources = [name for name in string_priors.source_names(args.quick) if name not in fold]
    start = saved_weights(string_priors.prior_without(fold[0], args.out, args.quick))
    names = QUICK_TASKS if args.quick else [name for name in suite.TASKS if name not in sources]
    tasks = [suite.TASKS[name](args.seed, False) for name in names]
    data = functools.cache(functools.partial(string_priors.training_data, sources, 0, args.quick))
    pretraining, training = (QUICK_LIMITS, QUICK_LIMITS) if args.quick else (PRETRAINING, TRAINING)
    means = {}
    for name, without in {"nothing": (), **SCORERS}.items():
        # Only removing the lattice changes the encoding, so the variants share two of them.
        parts = data(SCORERS["lattice"] if "x" in without else ())
        prior, _ = train(parts, hand_set(), string_priors.WIDTHS, pretraining, without, start)
        means[name] = np.mean([best_f1(task, prior, without, training) for task in tasks], axis=0)
        print(name, means[name].round(3), file=sys.stderr)
    header = ["without", "no labels", "all labels"]
    rows = [[name, *(f"{value:.3f}" for value in row)] for name, row in means.items()]
    report.print_table(f"Mean best F1 on {len(tasks)} tasks", header, rows)
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "mean best F1", "ylabel": "without"})
    for label, column in zip(header[1:], zip(*means.values(), strict=True), strict=True):
        axes.plot(column, list(means), "o", label=label)
    axes.legend()
    report.save_plot(figure, args.out, "scorers")


if __name__ == "__main__":
    main()
