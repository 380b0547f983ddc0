from . import lattice, models, recipe
from .lattice.alignment import Alignment
from .lattice.expectations import entropy, expected_cost, kl_divergence
from .lattice.free_ends import local, semi_global
from .lattice.inference import log_partition, marginals, semiring_sum
from .lattice.paths import log_probability, sample, top_k, viterbi
from .lattice.plot import plot_posterior
from .lattice.restrictions import constrain, diagonal_band
from .lattice.structure import Lattice
from .linking.decide.consolidation import consolidate
from .linking.index.index import Index
from .linking.joins import dedupe, link
from .linking.linker import Linker
from .matching.matcher import Matcher
from .matching.mining import pairs_from_clusters, pairs_from_matches
from .matching.transducer import Transducer
from .recipe.sharding import sharded
from .structures.chain import Chain, Tagging

__version__: str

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
