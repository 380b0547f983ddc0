"""Structured prediction and learnable string edit distance in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxsp import lattice, models, recipe
from jaxsp.lattice.alignment import Alignment
from jaxsp.lattice.expectations import entropy, expected_cost, kl_divergence
from jaxsp.lattice.free_ends import local, semi_global
from jaxsp.lattice.inference import log_partition, marginals, semiring_sum
from jaxsp.lattice.paths import log_probability, sample, top_k, viterbi
from jaxsp.lattice.structure import Lattice
from jaxsp.plot import plot_posterior
from jaxsp.recipe.sharding import sharded

if TYPE_CHECKING:
    from jaxsp.linking.joins import dedupe, link
    from jaxsp.matching.matcher import Matcher
    from jaxsp.matching.mining import pairs_from_clusters, pairs_from_matches
    from jaxsp.matching.transducer import Transducer

__all__ = [
    "Alignment",
    "Lattice",
    "Matcher",
    "Transducer",
    "dedupe",
    "entropy",
    "expected_cost",
    "kl_divergence",
    "lattice",
    "link",
    "local",
    "log_partition",
    "log_probability",
    "marginals",
    "models",
    "pairs_from_clusters",
    "pairs_from_matches",
    "plot_posterior",
    "recipe",
    "sample",
    "semi_global",
    "semiring_sum",
    "sharded",
    "top_k",
    "viterbi",
]

# These import scikit-learn, which takes a second and brings table libraries with it.
_LOADED_ON_USE = {
    "Matcher": "jaxsp.matching.matcher",
    "Transducer": "jaxsp.matching.transducer",
    "dedupe": "jaxsp.linking.joins",
    "link": "jaxsp.linking.joins",
    "pairs_from_clusters": "jaxsp.matching.mining",
    "pairs_from_matches": "jaxsp.matching.mining",
}


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'jaxsp' has no attribute {name!r}")
    return getattr(importlib.import_module(_LOADED_ON_USE[name]), name)


def __dir__() -> list[str]:
    return __all__
