"""Structured prediction and learnable string edit distance in JAX."""

from typing import TYPE_CHECKING

from jaxsp._runtime.lazy import lazy_getattr

if TYPE_CHECKING:
    from jaxsp import lattice, models, recipe
    from jaxsp.lattice.alignment import Alignment
    from jaxsp.lattice.expectations import entropy, expected_cost, kl_divergence
    from jaxsp.lattice.free_ends import local, semi_global
    from jaxsp.lattice.inference import log_partition, marginals, semiring_sum
    from jaxsp.lattice.paths import log_probability, sample, top_k, viterbi
    from jaxsp.lattice.plot import plot_posterior
    from jaxsp.lattice.restrictions import constrain, diagonal_band
    from jaxsp.lattice.structure import Lattice
    from jaxsp.linking.decide.consolidation import consolidate
    from jaxsp.linking.index.index import Index
    from jaxsp.linking.joins import dedupe, link
    from jaxsp.linking.linker import Linker
    from jaxsp.matching.matcher import Matcher
    from jaxsp.matching.mining import pairs_from_clusters, pairs_from_matches
    from jaxsp.matching.transducer import Transducer
    from jaxsp.recipe.sharding import sharded
    from jaxsp.structures.chain import Chain, Tagging

__version__ = "0.1.0"

__all__ = [
    "Alignment",
    "Chain",
    "Index",
    "Lattice",
    "Linker",
    "Matcher",
    "Tagging",
    "Transducer",
    "consolidate",
    "constrain",
    "dedupe",
    "diagonal_band",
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

_NAMES_IN = {
    "lattice.alignment": ("Alignment",),
    "lattice.expectations": ("entropy", "expected_cost", "kl_divergence"),
    "lattice.free_ends": ("local", "semi_global"),
    "lattice.inference": ("log_partition", "marginals", "semiring_sum"),
    "lattice.paths": ("log_probability", "sample", "top_k", "viterbi"),
    "lattice.plot": ("plot_posterior",),
    "lattice.restrictions": ("constrain", "diagonal_band"),
    "lattice.structure": ("Lattice",),
    "linking.decide.consolidation": ("consolidate",),
    "linking.index.index": ("Index",),
    "linking.joins": ("dedupe", "link"),
    "linking.linker": ("Linker",),
    "matching.matcher": ("Matcher",),
    "matching.mining": ("pairs_from_clusters", "pairs_from_matches"),
    "matching.transducer": ("Transducer",),
    "recipe.sharding": ("sharded",),
    "structures.chain": ("Chain", "Tagging"),
}
__getattr__ = lazy_getattr(__name__, _NAMES_IN)


def __dir__() -> list[str]:
    return __all__
