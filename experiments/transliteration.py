"""Arabic names in English, by a transducer that sums over alignments."""

import time

from matplotlib.figure import Figure

import jaxsp
from experiments.data import datasets
from experiments.support import metrics, report

WIDTHS = {"greedy": 1, "beam of 8": 8}


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--split", default="test", choices=["eval", "test"])
    args = parser.parse_args()
    every, epochs = (16, 2) if args.quick else (1, None)
    train, test = (datasets.transliteration(split)[::every] for split in ("train", args.split))
    sources, targets = zip(*test, strict=True)
    figure, rows = Figure((6.5, 4), layout="constrained"), []
    axes = figure.subplots()
    for model in ("memoryless", "neural"):
        start = time.perf_counter()
        transducer = jaxsp.Transducer(model, epochs=epochs, random_state=args.seed)
        transducer.fit(*zip(*train, strict=True))
        seconds = time.perf_counter() - start
        axes.plot(transducer.losses_ / len(train), marker=".", label=model)
        for search, width in WIDTHS.items():
            predicted = transducer.set_params(beam_width=width).predict(sources)
            rates = metrics.error_rates(predicted, targets)
            rows.append([model, search, *(f"{rate:.1%}" for rate in rates), f"{seconds:.0f}"])
    header = ["model", "search", "character error", "word error", "seconds to train"]
    report.print_table(f"{len(targets)} {args.split} names", header, rows)
    shown = slice(None, None, len(sources) // 4)
    examples = zip(targets[shown], transducer.n_best(sources[shown], 3), strict=True)
    rows = [[truth, ", ".join(f"{y} {p:.2f}" for y, p in best)] for truth, best in examples]
    report.print_table("The neural model's three best", ["truth", "outputs"], rows)
    axes.set(title="Training loss", xlabel="epoch", ylabel="nats per name", ylim=(0, 15))
    axes.legend()
    report.save_plot(figure, args.out, "transliteration")


if __name__ == "__main__":
    main()
