"""The default matcher against normalised Levenshtein, on restaurants that it did not train on."""

from matplotlib.figure import Figure
from rapidfuzz import distance, process
from sklearn.metrics import precision_recall_curve

from experiments.data import datasets
from experiments.data.protocol import Split, matcher_scores, splits
from experiments.support import metrics, report


def levenshtein(split: Split) -> object:
    scorer = distance.Levenshtein.normalized_similarity
    return process.cpdist(*zip(*split.test_pairs, strict=True), scorer=scorer, processor=str.lower)


METHODS = {"Levenshtein": levenshtein, "jaxsp": matcher_scores}


def main() -> None:
    args = report.options(__doc__).parse_args()
    count = 2 if args.quick else 10
    figure, rows = Figure((9, 4), layout="constrained"), []
    for field, axes in zip(("name", "address"), figure.subplots(1, 2), strict=True):
        results: dict[str, list[float]] = {name: [] for name in METHODS}
        for index, split in enumerate(splits(datasets.restaurant(field), args.seed, count)):
            for name, method in METHODS.items():
                scores = method(split)
                results[name].append(metrics.best_f1(split.test_labels, scores))
                if index == 0:
                    precision, recall, _ = precision_recall_curve(split.test_labels, scores)
                    axes.step(recall, precision, where="post", label=name)
        axes.set(title=f"Restaurant {field}, first split", xlabel="recall", ylabel="precision")
        axes.legend(loc="lower left")
        rows.append([field, *map(report.mean_and_spread, results.values())])
    title = f"Best F1 on all pairs within the held-out half, over {count} splits by entity"
    report.print_table(title, ["field", *METHODS], rows)
    report.save_plot(figure, args.out, "restaurant")


if __name__ == "__main__":
    main()
