"""The comparison of McCallum, Bellare and Pereira (2005): six tasks, and Cora."""

import functools
import sys

import jax
import numpy as np
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import precision_recall_curve

from experiments.data import datasets
from experiments.data.protocol import QUICK_LIMITS, Split, matcher_scores, splits
from experiments.support import metrics, report
from jaxsp.models import CRF, AffineGap, Levenshtein, PairHMM, RistadYianilos

SPLITS = 10
CORA_LONGEST, CORA_LIMITS = 300, {"max_matches": 40, "max_test": 200}


def tf_idf(split: Split) -> np.ndarray:
    vectorizer = TfidfVectorizer(token_pattern=r"\w+").fit(split.strings)
    left, right = (vectorizer.transform(side) for side in zip(*split.test_pairs, strict=True))
    return np.ravel(left.multiply(right).sum(axis=1))


def cora() -> datasets.Records:
    """Cora without its longest one per cent of strings, which would take most of the time."""
    rows = zip(*datasets.secondstring("coraATDV"), strict=True)
    return datasets.Records.of([row for row in rows if len(row[0]) <= CORA_LONGEST])


def worst_lead(f1: dict[str, list[float]], name: str) -> float:
    """A method's best F1 minus Levenshtein's, on the split where that is lowest."""
    return np.min(np.subtract(f1[name], f1["Levenshtein"]))


def _matcher(model: object, scoring: str = "forward") -> object:
    return lambda split: matcher_scores(split, model, scoring=scoring)


METHODS = {
    "Levenshtein": _matcher(Levenshtein()),
    "Affine gap": _matcher(AffineGap()),
    "TF-IDF": tf_idf,
    "Ristad-Yianilos": _matcher(RistadYianilos()),
    "Pair HMM, forward": _matcher(PairHMM()),
    "Pair HMM, Bilenko": _matcher(PairHMM(), "viterbi"),
    "CRF, plain sum": _matcher(CRF(per_character=False)),
    "CRF": _matcher(CRF()),
    "CRF, Viterbi": _matcher(CRF(), "viterbi"),
}
# One of each family, since nearly every method builds kernels for itself.
QUICK_METHODS = ("Levenshtein", "TF-IDF", "Pair HMM, forward", "CRF")
RIVALS = [
    ("CRF", "Pair HMM, forward"),
    ("CRF", "Pair HMM, Bilenko"),
    ("CRF", "CRF, Viterbi"),
]
TASKS = {
    "Restaurant name": functools.partial(datasets.restaurant, "name"),
    "Restaurant address": functools.partial(datasets.restaurant, "address"),
    **{topic: functools.partial(datasets.citeseer, topic) for topic in datasets.CITESEER_TOPICS},
    "Cora": cora,
}


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    args = parser.parse_args()
    tasks = args.tasks[:1] if args.quick else args.tasks
    methods = {name: METHODS[name] for name in QUICK_METHODS} if args.quick else METHODS
    figure = Figure((14, 3.6 * (1 + len(tasks) // 4)), layout="constrained")
    panels = figure.subplots(1 + len(tasks) // 4, min(len(tasks) + 1, 4)).ravel()
    results = {task: {name: [] for name in methods} for task in tasks}
    for task, axes in zip(tasks, panels, strict=False):
        if args.quick:
            count, limits = 1, QUICK_LIMITS
        else:
            count, limits = (2, CORA_LIMITS) if task == "Cora" else (SPLITS, {})
        for index, split in enumerate(splits(TASKS[task](), args.seed, count, **limits)):
            for name, method in methods.items():
                scores = method(split)
                results[task][name].append(metrics.best_f1(split.test_labels, scores))
                if index == 0:
                    precision, recall, _ = precision_recall_curve(split.test_labels, scores)
                    axes.step(recall, precision, where="post", label=name, linewidth=1.2)
            latest = (f"{scores[-1]:.3f}" for scores in results[task].values())
            print(f"{task}, split {index + 1} of {count}:", *latest, file=sys.stderr)
        jax.clear_caches()  # compiled programs use up the process's limited memory maps
        axes.set(title=task, xlabel="recall", ylabel="precision")
    for axes in panels[len(tasks) :]:
        axes.axis("off")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", title="First split")

    rows = [[name, *(report.mean_and_spread(results[t][name]) for t in tasks)] for name in methods]
    report.print_table("Best F1, mean ± standard deviation over splits", ["", *tasks], rows)
    rows = [
        [name, *(f"{worst_lead(f1, name):+.3f}" for f1 in results.values())]
        for name in methods
        if "CRF" in name
    ]
    report.print_table("The worst split, beside Levenshtein", ["", *tasks], rows)
    means = [{name: np.mean(f1) for name, f1 in results[t].items()} for t in tasks if t != "Cora"]
    print()
    for one, other in RIVALS:
        if other not in methods:
            continue
        wins = sum(mean[one] > mean[other] for mean in means)
        print(f"'{one}' beats '{other}' on {wins} of {len(means)} of the paper's tasks.")
    report.save_plot(figure, args.out, "paper")


if __name__ == "__main__":
    main()
