"""What each fact and term of the link model gains, on tables that its weights were not fitted on.

It refits the second round without one fact or term. Held-out weights are then one Gauss-Newton step
from those, for each of several folds. F1 is of each table's sampled candidate pairs.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from experiments.pretraining import link_priors, priors
from experiments.pretraining.link_priors import Examples, as_vector, as_weights
from experiments.pretraining.link_terms import TERMS, Term
from experiments.support import report
from jaxsp.linking.model.prior import Weights
from jaxsp.models.word_crf.weights import PRETRAINED

FOLDS = 6
SHARPNESS = 4  # a pair near the threshold counts in part, so that F1 is smooth in the weights
# The formula cannot do without these.
ESSENTIAL = ("shift", "gain", "bias")


def _f1(examples: Examples, weights: Weights) -> float:
    linked = expit(SHARPNESS * link_priors.log_odds_of(examples, weights))
    _, _, labels, worth = examples.competing
    return (2 * worth @ (linked * labels) + 1e-3) / (worth @ (linked + labels) + 1e-3)


def held_out_f1(tables: Sequence[Examples], terms: list[Term], start: Weights) -> np.ndarray:
    """The mean over the real tables, and over the generated ones. A source is all in one fold."""
    weights = link_priors.fit(tables, terms, start, steps=2)
    sources = [table.known.table.source or k for k, table in enumerate(tables)]
    folds = np.array([list(dict.fromkeys(sources)).index(source) % FOLDS for source in sources])
    found = [link_priors.loss_and_derivatives(table, weights)[1:] for table in tables]
    gradients, curvatures = map(np.array, zip(*found, strict=True))
    (mean, precisions), vector = link_priors.gaussian_prior(terms), as_vector(terms, weights)
    f1 = np.zeros(len(tables))
    for fold in range(FOLDS):
        gradient = gradients[folds != fold].sum(axis=0) + precisions * (vector - mean)
        curvature = curvatures[folds != fold].sum(axis=0) + np.diag(precisions)
        without = as_weights(terms, vector - np.linalg.solve(curvature, gradient))
        for k in np.flatnonzero(folds == fold):
            f1[k] = _f1(tables[k], without)
    is_real = np.array([table.known.table.source is not None for table in tables])
    return np.array([f1[is_real].mean(), f1[~is_real].mean()])


def gains(
    tables: Sequence[Examples], terms: list[Term], weights: Weights, most: int | None
) -> dict:
    parameters = [name for name in dict(terms) if name not in ESSENTIAL]
    facts = sorted({fact for _, fact in terms} - {"constant"})
    whole = held_out_f1(tables, terms, weights)
    return {
        name: whole - held_out_f1(tables, [term for term in terms if name not in term], weights)
        for name in [*parameters, *facts][:most]
    }


def main() -> None:
    args = report.options(__doc__).parse_args()
    figure = Figure((12, 8), layout="constrained")
    widths = priors.compared_tables(args.out, PRETRAINED, args.quick)
    for axes, (width, tables) in zip(figure.subplots(1, 2), widths.items(), strict=True):
        rounds, examples = link_priors.fitted_rounds(tables, 1 if args.quick else link_priors.STEPS)
        found = gains(examples, TERMS[width][-1], rounds[-1], 2 if args.quick else None)
        rows = [[name, *(f"{gain:+.4f}" for gain in both)] for name, both in found.items()]
        report.print_table(f"Gain in F1, {width}", ["", "real tables", "generated"], rows)
        for k, kind in enumerate(("real tables", "generated")):
            axes.plot([both[k] for both in found.values()], list(found), "os"[k], label=kind)
        axes.set(title=width, xlabel="gain in held-out F1")
        axes.set_xscale("symlog", linthresh=0.005)
        axes.legend()
    report.save_plot(figure, args.out, "link_terms")


if __name__ == "__main__":
    main()
