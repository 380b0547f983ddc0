"""Rebuilds the weights that jaxsp ships, from the permissively licensed sets and generated ones.

Copy the file that it writes over jaxsp/models/word_crf/pretrained.jaxsp. Then delete any
held-out weights that other experiments have kept in the output folder.
"""

from matplotlib.figure import Figure

from experiments.pretraining import priors, string_priors
from experiments.support import report


def main() -> None:
    args = report.options(__doc__).parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    strings, path = args.out / "pretrained-strings.jaxsp", args.out / "pretrained.jaxsp"
    losses = string_priors.pretrain(strings, string_priors.SOURCES, args.seed, args.quick)
    priors.add_link_prior(strings, path, set(), strings, args.quick)
    header = ["steps on strings", "objective", "bytes"]
    rows = [[len(losses) - 1, f"{losses[-1]:.0f}", f"{path.stat().st_size:,}"]]
    report.print_table(str(path), header, rows)
    figure = Figure((6.5, 4), layout="constrained")
    figure.subplots(subplot_kw={"xlabel": "step", "ylabel": "objective"}).semilogy(losses)
    report.save_plot(figure, args.out, "pretrain")


if __name__ == "__main__":
    main()
