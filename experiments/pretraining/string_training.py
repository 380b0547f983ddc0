"""Trains the word CRF on several tasks at once, with word rarity counted in each task's corpus."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from experiments.data.suite import Labelled
from jaxsp._io import inputs
from jaxsp._optimize import descent
from jaxsp.matching.comparers import Differentiable, Orientation, word_comparer
from jaxsp.models.word_crf import weights as word_weights
from jaxsp.models.word_crf.weights import SHAPES, Params
from jaxsp.text.words import Rarity, WordPool

_LATTICE = ("x", "y", "transitions", "initial", "final", "characters")
_WORD_ALIGNMENT = ("aligned", "aligned hidden")
# The parameters of each of `WordCRF.scorers`, and of the two aligning scorers together.
SCORERS = {
    "lattice": _LATTICE,
    "word alignment": _WORD_ALIGNMENT,
    "word pairs": ("word pairs",),
    "lattice and word alignment": (*_LATTICE, *_WORD_ALIGNMENT),
    "positions": ("positions",),
    "unshared words": ("words",),
    "whole pair": ("linear", "output"),
    "equal": ("equal",),
}


class Encoded(NamedTuple):
    pairs: Differentiable
    labels: np.ndarray


def rarity_in(corpus: list[str]) -> Rarity:
    return Rarity.of(inputs.read_strings(inputs.string_cells(corpus), inputs.Reading())[0])


def encoded(labelled: Labelled, rarity: Rarity | None, without: Collection[str] = ()) -> Encoded:
    """Encodes the pairs as a symmetric matcher does.

    Without the lattice it scores by Viterbi, since zero weights then give a score of exactly zero.
    """
    read = inputs.read_pairs(labelled.pairs, inputs.Reading())
    comparer = word_comparer(WordPool(read.strings).with_rarity(rarity), viterbi="x" in without)
    ids = Orientation(read.strings, True)(read.ids[read.present])
    return Encoded(comparer.differentiable(ids), labelled.labels[read.present])


def train(
    parts: list[Encoded],
    mean: Params,
    widths: Mapping[str, float],
    limits: tuple[int, float],
    without: Collection[str] = (),
    start: Params | None = None,
) -> tuple[Params, np.ndarray]:
    """Minimises the log loss plus a Gaussian prior at ``mean``. Returns the weights and the losses.

    ``limits`` are the most steps and the tolerance. Parameters in ``without`` are held at zero.
    """

    def by_name(values: Mapping[str, float]) -> np.ndarray:
        return word_weights.as_vector({k: np.full(SHAPES[k], values[k]) for k in SHAPES})

    free, width = by_name({name: name not in without for name in SHAPES}), by_name(widths)
    centre = free * word_weights.as_vector(mean)
    # Positions are in units of a narrow prior's width, whose curvature would otherwise slow L-BFGS.
    step = np.minimum(width, 1)

    def objective(position: np.ndarray) -> tuple[float, np.ndarray]:
        params = word_weights.from_vector(centre + step * position)
        away = step * position / width
        loss, gradient = descent.dot(away, away), 2 * away / width
        for pairs, labels in parts:
            signs = 1 - 2 * labels
            errors = signs * pairs.similarities(params).astype(float)
            loss += np.logaddexp(errors, 0).sum()
            gradient += word_weights.as_vector(pairs.gradient(params, signs * expit(errors)))
        return loss, free * step * gradient

    first = (free * word_weights.as_vector(start or mean) - centre) / step
    found = descent.lbfgs(objective, first, *limits)
    return word_weights.from_vector(centre + step * found.position), found.losses
