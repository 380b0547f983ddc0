from .base import Discriminative
from .crf import CRF
from .edits import ALL_EDITS, CHARACTER_EDITS, DEFAULT_EDITS, EditRule, only_where
from .features import DEFAULT_FEATURES, PAPER_FEATURES, Feature
from .fixed import AffineGap, Levenshtein
from .generative import PairHMM, RistadYianilos
from .neural import NeuralCRF
from .side import Side, Text, encode
from .spelling.model import Spelling
from .transduction import MemorylessTransduction, NeuralTransduction
from .word_crf.model import WordCRF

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
    "Spelling",
    "Text",
    "WordCRF",
    "encode",
    "only_where",
]
