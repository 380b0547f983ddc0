"""The curvature of the CRF's loss at its optimum, by differentiating through the sweep twice."""

import jax
import jax.flatten_util
import numpy as np
import scipy.sparse.linalg
from matplotlib.figure import Figure

import jaxsp
from experiments import datasets
from experiments.support import report
from jaxsp import recipe
from jaxsp.models import CHARACTER_EDITS, CRF, encode

SIGMA = 1.0


def costs(params: dict) -> dict[str, jax.Array]:
    """How much each step lowers the log-odds. The data decide these better than either side."""
    gap = jax.tree.map(lambda both: both[0] - both[1], params)
    moves, features = gap["transitions"], gap["features"]
    return {
        "copy": moves[0, 0] + features["same"][0],
        "substitute": moves[0, 0] + features["different"][0],
        "open a deletion": moves[0, 1],
        "extend a deletion": moves[1, 1],
        "open an insertion": moves[0, 2],
        "extend an insertion": moves[2, 2],
    }


def main() -> None:
    args = report.options(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    records = (
        datasets.restaurant("name").halves(args.seed)[0]
        if args.quick
        else datasets.restaurant("name")
    )
    pairs, labels = jaxsp.pairs_from_clusters(*records, negatives_per_match=2 if args.quick else 10)
    crf = CRF(CHARACTER_EDITS, ("same", "different"))
    data = recipe.Examples(tuple(encode(side) for side in zip(*pairs, strict=True)), labels)
    loss = recipe.log_loss(recipe.enumeration(crf.score, np.arange(2)))
    objective = recipe.Objective(loss, jax.device_put(data), recipe.gaussian_prior(SIGMA))
    result = recipe.lbfgs(max_steps=1000, tolerance=1e-10)(objective, crf.init())
    optimum, unflatten = jax.flatten_util.ravel_pytree(result.params)
    gradient = jax.jit(jax.grad(lambda vector: objective(unflatten(vector))))
    product = jax.jit(lambda direction: jax.jvp(gradient, (optimum,), (direction,))[1])

    rng, size = np.random.default_rng(args.seed), len(optimum)
    probe = rng.normal(size=size)
    differences = (gradient(optimum + 1e-6 * probe) - gradient(optimum - 1e-6 * probe)) / 2e-6
    operator = scipy.sparse.linalg.LinearOperator(
        (size, size), lambda v: np.array(product(v)), dtype=float
    )
    (largest,), _ = scipy.sparse.linalg.eigsh(operator, k=1, v0=probe, ncv=8, tol=1e-6)
    hessian = np.stack([product(column) for column in np.eye(size)])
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
    report.print_table(f"The loss on {len(pairs)} pairs of restaurant names", ["", "value"], rows)

    learned = costs(result.params)
    slopes = jax.jacobian(lambda vector: costs(unflatten(vector)))(optimum)
    errors = [np.sqrt(slopes[n] @ np.linalg.solve(hessian, slopes[n])) for n in learned]
    rows = [
        [n, f"{learned[n]:.2f} ± {error:.2f}"] for n, error in zip(learned, errors, strict=True)
    ]
    report.print_table("Learned costs, with one Laplace standard error", ["step", "cost"], rows)

    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(np.arange(1, size + 1), spectrum, ".")
    left.axhline(2 / SIGMA**2, color="grey", linestyle=":", label="the prior alone")
    left.set(title="Spectrum of the Hessian", xlabel="rank", ylabel="eigenvalue")
    left.legend()
    right.errorbar(list(learned.values()), list(learned), xerr=errors, fmt="o", capsize=3)
    right.axvline(0, color="grey", linewidth=0.8)
    right.set(title="Learned costs ± one standard error", xlabel="cost in log-odds")
    report.save_plot(figure, args.out, "curvature")


if __name__ == "__main__":
    main()
