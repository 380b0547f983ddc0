"""The curvature of the CRF's loss at its optimum, by differentiating through the sweep twice."""

import jax
import numpy as np
import scipy.sparse.linalg
from matplotlib.figure import Figure

from experiments.support import report
from experiments.support.laplace import SIGMA, fit_small_crf


def main() -> None:
    args = report.options(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    fit = fit_small_crf(negatives_per_match=1 if args.quick else 10)
    optimum, product = fit.optimum, fit.hessian_product()
    gradient = jax.jit(jax.grad(fit.objective))

    rng, size = np.random.default_rng(args.seed), len(optimum)
    probe = rng.normal(size=size)
    differences = (gradient(optimum + 1e-6 * probe) - gradient(optimum - 1e-6 * probe)) / 2e-6
    operator = scipy.sparse.linalg.LinearOperator(
        (size, size), lambda v: np.array(product(v)), dtype=float
    )
    (largest,), _ = scipy.sparse.linalg.eigsh(operator, k=1, v0=probe, ncv=8, tol=1e-6)
    hessian = fit.hessian()
    spectrum = np.linalg.eigvalsh(hessian)[::-1]
    rows = [
        ["parameters", size],
        ["largest entry of the gradient", f"{np.abs(gradient(optimum)).max():.1e}"],
        [
            "Hessian-vector product against finite differences, relative",
            f"{np.linalg.norm(product(probe) - differences) / np.linalg.norm(differences):.1e}",
        ],
        ["largest eigenvalue, by Lanczos on products alone", f"{largest:.1f}"],
        ["largest eigenvalue, from the whole Hessian", f"{spectrum[0]:.1f}"],
        ["smallest eigenvalue (the prior alone gives 2)", f"{spectrum[-1]:.2f}"],
    ]
    report.print_table(f"The loss on {fit.pairs} pairs of restaurant names", ["", "value"], rows)

    bars = fit.error_bars(hessian)
    rows = [[name, f"{cost:.2f} ± {error:.2f}"] for name, (cost, error) in bars.items()]
    report.print_table("Learned costs, with one Laplace standard error", ["step", "cost"], rows)

    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(np.arange(1, size + 1), spectrum, ".")
    left.axhline(2 / SIGMA**2, color="grey", linestyle=":", label="the prior alone")
    left.set(title="Spectrum of the Hessian", xlabel="rank", ylabel="eigenvalue")
    left.legend()
    costs, errors = np.transpose(list(bars.values()))
    right.errorbar(costs, list(bars), xerr=errors, fmt="o", capsize=3)
    right.axvline(0, color="grey", linewidth=0.8)
    right.set(title="Learned costs ± one standard error", xlabel="cost in log-odds")
    report.save_plot(figure, args.out, "curvature")


if __name__ == "__main__":
    main()
