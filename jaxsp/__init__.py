"""Structured prediction and learnable string edit distance in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxsp import lattice, models, recipe
from jaxsp.lattice.alignment import Alignment
from jaxsp.lattice.inference import log_partition, marginals, viterbi
from jaxsp.lattice.structure import Lattice

if TYPE_CHECKING:
    from jaxsp.matching.matcher import Matcher
    from jaxsp.matching.mining import pairs_from_clusters, pairs_from_matches

__all__ = [
    "Alignment",
    "Lattice",
    "Matcher",
    "lattice",
    "log_partition",
    "marginals",
    "models",
    "pairs_from_clusters",
    "pairs_from_matches",
    "recipe",
    "viterbi",
]

# These import scikit-learn, which takes a second and brings table libraries with it.
_LOADED_ON_USE = {
    "Matcher": "jaxsp.matching.matcher",
    "pairs_from_clusters": "jaxsp.matching.mining",
    "pairs_from_matches": "jaxsp.matching.mining",
}


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'jaxsp' has no attribute {name!r}")
    return getattr(importlib.import_module(_LOADED_ON_USE[name]), name)


def __dir__() -> list[str]:
    return __all__
