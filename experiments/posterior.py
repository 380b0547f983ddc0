"""NUTS over edit costs: on generated pairs of known costs, and beside Laplace on real pairs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer import MCMC, NUTS

from experiments.support import report
from experiments.support.laplace import SIGMA, Fit, fit_small_crf
from jaxsp.numpyro import StringPairs

TRUE_COSTS = {"copy": 1.5, "substitute": 4.5, "extend a gap": 2.2, "open a gap": 2.0}
SYMBOLS, MAX_LENGTH, GENERATED_PAIRS = 4, 20, 500
CHAINS, DRAWS = 2, 450

Draws = dict[str, np.ndarray]  # each [chains, draws]


def string_pairs(costs: dict) -> StringPairs:
    pair = jnp.where(jnp.eye(SYMBOLS), costs["copy"], costs["substitute"])
    gap = jnp.full(SYMBOLS, costs["extend a gap"])
    return StringPairs(-pair, -gap, -gap, MAX_LENGTH, -costs["open a gap"])


def generative_model(pairs: jax.Array) -> None:
    costs = {name: numpyro.sample(name, numpyro.distributions.Normal(0, 5)) for name in TRUE_COSTS}
    with numpyro.plate("pairs", len(pairs)):
        numpyro.sample("pair", string_pairs(costs), obs=pairs)


def crf_sampler(fit: Fit, hessian: np.ndarray) -> NUTS:
    """NUTS with the objective as its potential, and Laplace's covariance as its inverse mass.

    The posterior lies along a curved ridge, so the steps must be short. The covariance is capped at
    the prior's.
    """
    curvatures, directions = np.linalg.eigh(hessian)
    covariance = directions / np.maximum(curvatures, 2 / SIGMA**2) @ directions.T
    return NUTS(
        potential_fn=fit.objective,
        inverse_mass_matrix=covariance,
        dense_mass=True,
        adapt_mass_matrix=False,
        target_accept_prob=0.95,
        max_tree_depth=7,
    )


def run_nuts(
    sampler: NUTS, key: jax.Array, chains: int, draws: int, *data: object, start: object = None
) -> tuple[Any, int]:
    """The draws, and how many of them diverged."""
    sizes = {"num_warmup": draws // 3, "num_samples": draws, "num_chains": chains}
    mcmc = MCMC(sampler, **sizes, chain_method="sequential", progress_bar=False)
    mcmc.run(key, *data, init_params=start)
    return jax.device_get(mcmc.get_samples(True)), int(mcmc.get_extra_fields()["diverging"].sum())


def show(value: float, error: float) -> str:
    return f"{value:.2f}" + (f" ± {error:.2f}" if error else "")


def compare(
    axes: Axes, title: str, draws: Draws, name: str, others: dict[str, tuple[float, float]]
) -> None:
    """Prints and plots the draws beside other estimates, each a value and its standard error."""
    found = {cost: (draws[cost].mean(), draws[cost].std()) for cost in others}
    rows = [
        [
            cost,
            show(*others[cost]),
            show(*found[cost]),
            f"{effective_sample_size(draws[cost]):.0f}",
            f"{split_gelman_rubin(draws[cost]):.2f}",
        ]
        for cost in others
    ]
    report.print_table(title, ["cost", name, "NUTS", "effective draws", "R-hat"], rows)
    for shift, label, bars in [(-0.12, name, others), (0.12, "NUTS", found)]:
        values, errors = np.transpose(list(bars.values()))
        axes.errorbar(values, np.arange(len(bars)) + shift, xerr=errors, fmt=".", label=label)
    axes.set_yticks(range(len(others)), others)
    axes.set(title=title, xlabel="cost ± one standard deviation")
    axes.legend()


def main() -> None:
    args = report.options(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    keys = jax.random.split(jax.random.key(args.seed), 3)
    chains, count, generated = (1, 12, 50) if args.quick else (CHAINS, DRAWS, GENERATED_PAIRS)
    figure = Figure((11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)

    pairs = string_pairs(TRUE_COSTS).sample(keys[0], (generated,))
    sampler = NUTS(generative_model, dense_mass=True)
    draws, diverged = run_nuts(sampler, keys[1], chains, count, pairs)
    truth = {name: (cost, 0.0) for name, cost in TRUE_COSTS.items()}
    compare(left, f"{len(pairs)} generated pairs", draws, "truth", truth)
    print(f"\n{diverged} draws diverged.")

    fit = fit_small_crf(negatives_per_match=1 if args.quick else 10)
    hessian = fit.hessian()
    start = np.tile(fit.optimum, (chains, 1)).squeeze()  # NumPyro wants no axis for a single chain
    weights, diverged = run_nuts(crf_sampler(fit, hessian), keys[2], chains, count, start=start)
    draws = jax.device_get(jax.vmap(jax.vmap(fit.costs))(weights))
    title = f"{fit.pairs:,} pairs of restaurant names"
    compare(right, title, draws, "Laplace", fit.error_bars(hessian))
    print(f"\n{diverged} draws diverged.")
    report.save_plot(figure, args.out, "posterior")


if __name__ == "__main__":
    main()
