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
from experiments.support import report
from jaxsp.matching.priors import prior_width
from jaxsp.models.word_crf.weights import PRETRAINED, SHAPES, Params, hand_set, saved_weights

QUICK_TASKS = ("restaurant name", "business")
PRETRAINING, TRAINING = (50, 2e-4), (100, 1e-3)  # the most steps, and the tolerance


def best_f1(task: suite.Task, prior: Params, without: tuple[str, ...]) -> list[float]:
    """With no labels, and with all of the task's."""
    rarity = rarity_in(task.corpus)
    labelled, test = (encoded(part, rarity, without) for part in (task.train, task.test))
    width = prior_width(labelled.labels, np.ones(len(labelled.labels)))
    trained, _ = train([labelled], prior, dict.fromkeys(SHAPES, width), TRAINING, without)
    return [report.best_f1(test.labels, test.pairs.similarities(own)) for own in (prior, trained)]


def main() -> None:
    args = report.options(__doc__).parse_args()
    if args.quick:
        names, sources, start = QUICK_TASKS, ["animal"], PRETRAINED
    else:
        fold = string_priors.folds()[0]
        sources = [name for name in string_priors.SOURCES if name not in fold]
        names = [name for name in suite.TASKS if name not in sources]
        start = string_priors.prior_without(fold[0], args.out)
    tasks = [suite.TASKS[name](args.seed, False) for name in names]
    data = functools.cache(functools.partial(string_priors.training_data, tuple(sources), 0))
    limits, means = (5, 0) if args.quick else PRETRAINING, {}
    for name, without in {"nothing": (), **SCORERS}.items():
        parts = data(args.quick, SCORERS["lattice"] if "x" in without else ())
        widths = string_priors.WIDTHS
        prior, _ = train(parts, hand_set(), widths, limits, without, saved_weights(start))
        means[name] = np.mean([best_f1(task, prior, without) for task in tasks], axis=0)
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
