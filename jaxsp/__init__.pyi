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
from .losses.ctc import ForcedAlignment, ctc_loss, forced_align
from .losses.ctc_decode import Transcript, ctc_decode
from .losses.rnnt import rnnt_loss
from .losses.soft_dtw import soft_dtw
from .matching.matcher import Matcher
from .matching.mining import pairs_from_clusters, pairs_from_matches
from .matching.transducer import Transducer
from .recipe.sharding import sharded
from .structures.chain import Chain, Tagging
from .structures.cky import Bracketing
from .structures.dependency_tree import Dependencies, DependencyTree
from .structures.grammar import Grammar
from .structures.semi_markov import Segmentation, SemiMarkov
from .structures.span_tree import SpanTree

__version__: str

__all__ = [
    "Alignment",
    "Bracketing",
    "Chain",
    "Dependencies",
    "DependencyTree",
    "ForcedAlignment",
    "Grammar",
    "Index",
    "Lattice",
    "Linker",
    "Matcher",
    "Segmentation",
    "SemiMarkov",
    "SpanTree",
    "Tagging",
    "Transcript",
    "Transducer",
    "consolidate",
    "constrain",
    "ctc_decode",
    "ctc_loss",
    "dedupe",
    "diagonal_band",
    "entropy",
    "expected_cost",
    "forced_align",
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
    "rnnt_loss",
    "sample",
    "semi_global",
    "semiring_sum",
    "sharded",
    "soft_dtw",
    "top_k",
    "viterbi",
]
