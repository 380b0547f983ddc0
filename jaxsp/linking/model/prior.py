"""The pretrained weights that turn facts about a table into its head.

Each parameter is a weighted sum of a few facts. In the first round they are facts that need no
scores, such as a column's kind. The second adds estimates that rest on the first. Tables of one
column have weights of their own.
"""

import collections
from typing import Any, NamedTuple

import numpy as np

from jaxsp._io import archive
from jaxsp.linking.model.formulas import ENTRIES, Head, head_shapes, softplus
from jaxsp.models.word_crf import weights as word_weights

WIDTHS = ("one column", "several columns")
MEMBER = "link weights"  # of a saved matcher's header
# These are kept positive: nearness counts for a match, and commonness or a rival against it.
POSITIVE = ("cap if common", "near", "margin", "rival")
# A parameter with no weights has no effect.
NO_EFFECT = dict.fromkeys((*POSITIVE, "sibling", "trust", "beyond caps"), -40.0)
NO_EFFECT |= {"cap": 40.0, "floor": 40.0, "centred": 1.0}

Facts = dict[str, Any]  # each is a number, or has one for each column
# By parameter, such as "gain" or "sibling: amounts differ", and then by fact. A vector's own name
# adds to all its entries.
Weights = dict[str, dict[str, float]]


class Prior(NamedTuple):
    crf: word_weights.Params
    rounds: dict[str, list[Weights]]  # by `width_of`


def width_of(columns: int) -> str:
    return WIDTHS[columns > 1]


def place_of(parameter: str) -> tuple[str, Any]:
    """Its name in the head, and its index in that array."""
    name, _, entry = parameter.partition(": ")
    return name, (..., ENTRIES[name].index(entry)) if entry else ...


def weighted_sums(weights: Weights, facts: Facts, columns: int) -> Head:
    """The parameters before they are made positive."""
    sums = {name: np.zeros(shape) for name, shape in head_shapes(columns).items()}
    weighed = {name: np.zeros(array.shape, bool) for name, array in sums.items()}
    for parameter, of_facts in weights.items():
        name, place = place_of(parameter)
        total = sum(weight * facts[fact] for fact, weight in of_facts.items())
        sums[name][place].T[...] += np.squeeze(total)
        weighed[name][place] = True
    return {name: np.where(weighed[name], sums[name], NO_EFFECT.get(name, 0)) for name in sums}


def head_from(weights: Weights, facts: Facts, columns: int) -> Head:
    """All but the parameters that are counted."""
    head = weighted_sums(weights, facts, columns)
    head |= {name: softplus(head[name]) for name in POSITIVE}
    # In one table a strong rival may be a further duplicate, so only the lead over it counts.
    head["rival"] *= 1 - facts["one table"]
    return {
        name: head[name]
        for name in head
        if name not in ("level", "smoothing", "prior", "differing", "own")
    }


def read_prior(path: archive.Path) -> Prior:
    """From a saved matcher, or "pretrained". A matcher with no link weights gets the pretrained."""

    def build(saved: Any) -> dict[str, list[Weights]]:
        found = dict(saved.get(MEMBER, {}))
        for weights in (one for width in WIDTHS if found for one in found[width]):
            head_from(weights, collections.defaultdict(float), 1)  # fails if they are damaged
        return found

    crf = word_weights.saved_weights(path)
    rounds = {} if path == "pretrained" else archive.read_archive(path, ["matcher"], build)
    return Prior(crf, rounds or archive.read_archive(word_weights.PRETRAINED, ["matcher"], build))
