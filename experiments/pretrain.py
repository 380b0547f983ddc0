"""Rebuilds the weights that jaxsp ships, from the permissively licensed sets and generated ones.

Copy pretrained.jaxsp from the output folder over jaxsp/models/word_crf/pretrained.jaxsp, and
delete the held-out weights that are cached in the output folder. Then run it with --part spelling,
which is calibrated for those weights, and copy spelling.jaxsp over
jaxsp/models/spelling/pretrained.jaxsp.
"""

import argparse

from matplotlib.figure import Figure

from experiments.pretraining import priors, spellings, string_priors
from experiments.support import report


def pretrain_matcher(args: argparse.Namespace) -> None:
    strings = string_priors.weights_path(args.out, "pretrained-strings", args.quick)
    path = string_priors.weights_path(args.out, "pretrained", args.quick)
    sources = string_priors.source_names(args.quick)
    losses = string_priors.pretrain(strings, sources, args.seed, args.quick)
    priors.add_link_prior(strings, path, set(), args.quick, shipped=strings)
    header = ["steps on strings", "objective", "bytes"]
    rows = [[len(losses) - 1, f"{losses[-1]:.0f}", f"{path.stat().st_size:,}"]]
    report.print_table(str(path), header, rows)
    figure = Figure((6.5, 4), layout="constrained")
    figure.subplots(subplot_kw={"xlabel": "step", "ylabel": "objective"}).semilogy(losses)
    report.save_plot(figure, args.out, "pretrain")


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--part", choices=["matcher", "spelling", "both"], default="both")
    args = parser.parse_args()
    if args.part != "spelling":
        pretrain_matcher(args)
    if args.part != "matcher":
        spellings.pretrain(string_priors.weights_path(args.out, "spelling", args.quick), args.quick)


if __name__ == "__main__":
    main()
