"""How the word CRF combines a pair's features and its lattice's total into log-odds.

Each formula takes the array namespace ``xp``, which is NumPy or ``jax.numpy``. JAX gives it one
pair, and NumPy a batch. Scores are multiplied pair by pair, because on a whole matrix BLAS would
start threads, and would round a pair's score differently at each place in the batch.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxsp.models.word_crf.weights import ADDED, UNITS, WHOLE_FEATURES, Params

Values = Float[Any, "*pairs"]
Weights = dict[str, Any]

_ROWS_IN_A_PRODUCT = 64  # OpenBLAS multiplies this few on the calling thread


class Features(NamedTuple):
    """What the scorers read of a pair. weights.py names the entries of each vector."""

    inputs: Float[Any, "*pairs inputs"]  # the network's: `whole` and then `aligned`
    positions: Float[Any, "*pairs positions"]  # POSITION_FEATURES, summed over x and over y
    length: Values  # of both strings together
    equal: Values
    one_slip: Values
    words: Any  # sparse, with 1 / sqrt(k) for each of the k words that only one string has
    word_pairs: Any  # the same for each of those in x with each in y

    @property
    def whole(self) -> Float[Any, "*pairs whole"]:
        """`SIDE_FEATURES` of x and of y, and then `PAIR_FEATURES`. Each is from -1 to 1."""
        return self.inputs[..., :WHOLE_FEATURES]

    @property
    def aligned(self) -> Float[Any, "*pairs aligned"]:
        """`ALIGNMENT_FEATURES` of x and of y. Each is from 0 to 2."""
        return self.inputs[..., WHOLE_FEATURES:]


def weights_of(xp: Any, params: Params) -> Weights:
    """Multiplies each parameter by its unit, and makes the table of characters symmetric."""
    weights = {name: xp.asarray(value) * UNITS[name] for name, value in {**ADDED, **params}.items()}
    return weights | {"characters": weights["characters"] + weights["characters"].T}


def scale(xp: Any, weights: Weights, length: Values) -> Values:
    """Turns a sum over characters into a score that does not grow with the pair's length."""
    return xp.exp(weights["gain"]) * 12 / (length + 12)


def scorers(xp: Any, weights: Weights, pair: Features, total: Values) -> dict[str, Values]:
    """The named parts of the log-odds. ``total`` is the lattice's log-partition or best score."""
    per_character = scale(xp, weights, pair.length)
    network = xp.vecdot(_hidden_layer(xp, weights, pair), weights["output"])
    return {
        "lattice": per_character * total,
        "positions": per_character * xp.vecdot(pair.positions, weights["positions"].ravel()),
        "word alignment": xp.vecdot(pair.aligned, weights["aligned"]),
        "word pairs": pair.word_pairs @ weights["word pairs"],
        "unshared words": pair.words @ weights["words"],
        "whole pair": xp.vecdot(pair.whole, weights["linear"]) + network + weights["bias"],
        "equal": weights["equal"] * pair.equal,
    }


def _hidden_layer(xp: Any, weights: Weights, pair: Features) -> Float[Any, "*pairs hidden"]:
    matrix = xp.concatenate([weights["hidden"], weights["aligned hidden"]])
    return xp.tanh((pair.inputs[..., None, :] @ matrix)[..., 0, :] + weights["offsets"])


def gradient(weights: Weights, pairs: Features, totals: Values, slopes: Values) -> Weights:
    """The gradient of the sum of each slope times its log-odds, in all but the lattice's weights.

    It is written by hand so that training compiles nothing. A test compares it with `jax.grad`.
    """
    scaled = slopes * scale(np, weights, pairs.length)
    hidden = _hidden_layer(np, weights, pairs)
    into_hidden = slopes[:, None] * weights["output"] * (1 - hidden**2)
    of_characters = totals + np.vecdot(pairs.positions, weights["positions"].ravel())
    return {
        "gain": np.sum(scaled * of_characters),
        "positions": _sum_of_products(pairs.positions, scaled).reshape(2, -1),
        "aligned": _sum_of_products(pairs.aligned, slopes),
        "word pairs": pairs.word_pairs.column_sums(slopes, len(weights["word pairs"])),
        "words": pairs.words.column_sums(slopes, len(weights["words"])),
        "linear": _sum_of_products(pairs.whole, slopes),
        "output": _sum_of_products(hidden, slopes),
        "hidden": _sum_of_products(pairs.whole, into_hidden),
        "aligned hidden": _sum_of_products(pairs.aligned, into_hidden),
        "offsets": into_hidden.sum(axis=0),
        "bias": slopes.sum(),
        "equal": np.sum(slopes * pairs.equal),
    }


def _sum_of_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``a.T @ b``, a few rows at a time."""
    blocks = [slice(k, k + _ROWS_IN_A_PRODUCT) for k in range(0, len(a) or 1, _ROWS_IN_A_PRODUCT)]
    return np.sum([a[rows].T @ b[rows] for rows in blocks], axis=0)
