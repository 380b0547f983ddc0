"""Models that turn parameters and a pair of strings into a lattice."""

from typing import TYPE_CHECKING

from jaxsp._runtime.lazy import lazy_getattr

if TYPE_CHECKING:
    from jaxsp.models.base import Discriminative
    from jaxsp.models.crf import CRF
    from jaxsp.models.edits import ALL_EDITS, CHARACTER_EDITS, DEFAULT_EDITS, EditRule, only_where
    from jaxsp.models.features import DEFAULT_FEATURES, PAPER_FEATURES, Feature
    from jaxsp.models.fixed import AffineGap, Levenshtein
    from jaxsp.models.generative import PairHMM, RistadYianilos
    from jaxsp.models.neural import NeuralCRF
    from jaxsp.models.side import Side
    from jaxsp.models.transduction import MemorylessTransduction, NeuralTransduction
    from jaxsp.models.word_crf.model import WordCRF
    from jaxsp.text.encoding import Text, encode

__all__ = [
    "ALL_EDITS",
    "CHARACTER_EDITS",
    "CRF",
    "DEFAULT_EDITS",
    "DEFAULT_FEATURES",
    "PAPER_FEATURES",
    "AffineGap",
    "Discriminative",
    "EditRule",
    "Feature",
    "Levenshtein",
    "MemorylessTransduction",
    "NeuralCRF",
    "NeuralTransduction",
    "PairHMM",
    "RistadYianilos",
    "Side",
    "Text",
    "WordCRF",
    "encode",
    "only_where",
]

_NAMES_IN = {
    "models.base": ("Discriminative",),
    "models.crf": ("CRF",),
    "models.edits": ("ALL_EDITS", "CHARACTER_EDITS", "DEFAULT_EDITS", "EditRule", "only_where"),
    "models.features": ("DEFAULT_FEATURES", "PAPER_FEATURES", "Feature"),
    "models.fixed": ("AffineGap", "Levenshtein"),
    "models.generative": ("PairHMM", "RistadYianilos"),
    "models.neural": ("NeuralCRF",),
    "models.side": ("Side",),
    "models.transduction": ("MemorylessTransduction", "NeuralTransduction"),
    "models.word_crf.model": ("WordCRF",),
    "text.encoding": ("Text", "encode"),
}
__getattr__ = lazy_getattr(__name__, _NAMES_IN)


def __dir__() -> list[str]:
    return __all__
