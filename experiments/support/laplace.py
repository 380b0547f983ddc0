"""A small CRF at its optimum on restaurant names, and the Laplace approximation there."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.flatten_util
import numpy as np

import jaxsp
from experiments.data import datasets
from jaxsp import recipe
from jaxsp.models import CHARACTER_EDITS, CRF, encode

SIGMA = 1.0


class Fit(NamedTuple):
    """A fitted CRF. ``objective`` and ``costs`` take all the weights as one vector."""

    pairs: int
    objective: Callable[[jax.Array], jax.Array]
    costs: Callable[[jax.Array], dict[str, jax.Array]]
    optimum: jax.Array

    def hessian_product(self) -> Callable[[np.ndarray], jax.Array]:
        gradient = jax.grad(self.objective)
        return jax.jit(lambda direction: jax.jvp(gradient, (self.optimum,), (direction,))[1])

    def hessian(self) -> np.ndarray:
        return np.stack(list(map(self.hessian_product(), np.eye(len(self.optimum)))))

    def error_bars(self, hessian: np.ndarray) -> dict[str, tuple[float, float]]:
        """Each cost, and its standard error."""
        slopes = jax.jacobian(self.costs)(self.optimum)
        return {
            name: (float(cost), np.sqrt(slopes[name] @ np.linalg.solve(hessian, slopes[name])))
            for name, cost in self.costs(self.optimum).items()
        }


def _costs(params: dict) -> dict[str, jax.Array]:
    """How much each edit lowers the log-odds: its non-match weight minus its match weight.

    The data determine these differences better than they determine either weight.
    """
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


def fit_small_crf(negatives_per_match: int) -> Fit:
    """Fits the CRF by L-BFGS. The caller must enable float64 first."""
    pairs, labels = jaxsp.pairs_from_clusters(*datasets.restaurant("name"), negatives_per_match)
    # Sorting by length saves time, since the kernel pads neighbouring pairs to the longest of them.
    order = np.argsort([max(map(len, pair)) for pair in pairs])
    pairs, labels = [pairs[k] for k in order], labels[order]
    crf = CRF(CHARACTER_EDITS, ("same", "different"))
    data = recipe.Examples(tuple(encode(side) for side in zip(*pairs, strict=True)), labels)
    loss = recipe.log_loss(recipe.enumeration(crf.score, np.arange(2)))
    objective = recipe.Objective(loss, jax.device_put(data), recipe.gaussian_prior(SIGMA))
    result = recipe.lbfgs(max_steps=1000, tolerance=1e-10)(objective, crf.init())
    optimum, unflatten = jax.flatten_util.ravel_pytree(result.params)
    return Fit(
        len(pairs),
        lambda vector: objective(unflatten(vector)),
        lambda vector: _costs(unflatten(vector)),
        optimum,
    )
