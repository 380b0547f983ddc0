"""The word CRF's features by name, and its weights. Scoring natively needs these and no JAX.

Saved models hold weights in these shapes, so a change to them needs a new format version.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxsp._io import archive

PRETRAINED = Path(__file__).with_name("pretrained.jaxsp")

EDITS = ("substitute", "delete", "insert", "delete word", "insert word")
SYMBOLS = (*"abcdefghijklmnopqrstuvwxyz0123456789 ", "punctuation", "other")
WORD_BUCKETS = 2**13
# Position features count whichever edit takes the character. These also have weights by edit.
EDIT_FEATURES = ("any", "space or punctuation", "digit", "begins a word", "shared word")
POSITION_FEATURES = (
    *(*EDIT_FEATURES, "punctuation", "in parentheses", "first word"),
    *("shared prefix only", "shared trigram", "unshared word with a digit"),
    *("rarity of shared word", "rarity of unshared word", "rarity of shared trigram"),
    *("shortness of unshared word", "length of unshared word"),
)
# The network's inputs: these for each string, and then PAIR_FEATURES.
SIDE_FEATURES = (
    *("rare words shared", "rare trigrams shared", "rare prefixes shared", "share of words"),
    *("trigrams shared outside parentheses", "trigrams of numbers shared", "words shared"),
    *("words unshared", "prefixes unshared", "unshared in parentheses", "short words unshared"),
    *("numbers unshared", "numbers shared", "digits unshared", "rarest unshared prefix"),
    *("rarest shared word", "commonest unshared word", "first word shared", "last word shared"),
    *("initials are a word of the other", "length"),
)
PAIR_FEATURES = ("cosine of words", "cosine of trigrams", "ratio of lengths", "has a corpus")
WHOLE_FEATURES = 2 * len(SIDE_FEATURES) + len(PAIR_FEATURES)
# These describe a string's unshared words, once each is aligned with the other string's.
ALIGNMENT_FEATURES = (
    *("rare words aligned", "share aligned", "rarest unaligned", "first word", "last word"),
    *("nearest number", "acronym", "acronym of the whole name", "unaligned", "similar"),
    *("look alike", "nicknames", "abbreviations", "initials", "spelt out"),
    *("numbers differ", "roman numerals differ", "letters differ"),
    *("ideographs shared", "ideographs unshared"),
)
# Word alignment takes this many unshared words of a string, and this many letters of each. With the
# string's initials as one more word, they fill a vector of sixteen 16-bit lanes.
MOST_WORDS, MOST_LETTERS = 15, 16
WORD_PAIR_BUCKETS = 2**14
HIDDEN = 24
# What each row of params["x"] and params["y"] weighs.
X_ROWS = ("copy", "substitute", "delete", "delete word")
Y_ROWS = ("copy or substitute", "insert", "insert word")

# In the order of WeightsOf in csrc/word_crf/lattices.h.
LATTICE_SHAPES: dict[str, tuple[int, ...]] = {
    "x": (len(X_ROWS), len(EDIT_FEATURES)),
    "y": (len(Y_ROWS), len(EDIT_FEATURES)),
    "transitions": (3, len(EDITS)),
    "initial": (3,),
    "final": (3,),
    "characters": (len(SYMBOLS), len(SYMBOLS)),
}
SHAPES = LATTICE_SHAPES | {
    "positions": (2, len(POSITION_FEATURES)),
    "equal": (),
    "words": (WORD_BUCKETS,),
    "linear": (WHOLE_FEATURES,),
    "hidden": (WHOLE_FEATURES, HIDDEN),
    "offsets": (HIDDEN,),
    "output": (HIDDEN,),
    "gain": (),
    "bias": (),
    "aligned": (2 * len(ALIGNMENT_FEATURES),),
    "aligned hidden": (2 * len(ALIGNMENT_FEATURES), HIDDEN),
    "word pairs": (WORD_PAIR_BUCKETS,),
}
# Format version 1 lacks these, and is the same model with them at zero.
ADDED = {name: np.zeros(SHAPES[name], np.float32) for name in list(SHAPES)[-3:]}
# A weight is its parameter times this unit, so that one prior and one step size suit them all.
UNITS = dict.fromkeys(SHAPES, 0.3) | {
    "equal": 2.0,
    "words": 1.6,
    "hidden": 0.15,
    "offsets": 0.15,
    "bias": 1.5,
    "aligned": 0.5,
    "aligned hidden": 0.15,
    "word pairs": 1.6,
}

Params = Mapping[str, Any]


def hand_set() -> Params:
    """The parameters that pretraining starts from."""

    def rows(*bases: float) -> np.ndarray:
        return np.outer(bases, np.arange(len(EDIT_FEATURES)) == 0)

    rng = np.random.default_rng(0)
    weights = {name: np.zeros(shape) for name, shape in SHAPES.items()} | {
        "x": rows(0.5, -2.5, -1.0, -3.0),
        "y": rows(0.0, -1.0, -3.0),
        "transitions": -np.array([[0, 1, 1, 0, 0], [0, 0, 1, 0, 0], [0, 1, 0, 0, 0.0]]),
        "equal": np.array(4.0),
        "hidden": rng.normal(size=SHAPES["hidden"]) / WHOLE_FEATURES**0.5,
        "output": 0.1 * rng.normal(size=HIDDEN),
    }
    return {name: np.asarray(weight / UNITS[name]) for name, weight in weights.items()}


def require_shapes(arrays: Params, shapes: Mapping[str, tuple] = SHAPES) -> None:
    for name, shape in shapes.items():
        if (found := arrays[name].shape) != shape:
            raise ValueError(f"The parameter {name!r} should have shape {shape}, not {found}.")


def as_vector(params: Params, shapes: Mapping[str, tuple] = SHAPES) -> Float[np.ndarray, " size"]:
    arrays = {name: np.asarray(params[name]) for name in shapes}
    require_shapes(arrays, shapes)
    return np.concatenate(list(arrays.values()), axis=None, dtype=np.float64)


def from_vector(vector: np.ndarray, shapes: Mapping[str, tuple] = SHAPES) -> dict[str, np.ndarray]:
    """Undoes `as_vector`, in float32."""
    stops = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = zip(shapes.items(), np.split(vector.astype(np.float32), stops[:-1]), strict=True)
    return {name: part.reshape(shape) for (name, shape), part in parts}


def read_weights(saved: Any, folder: str) -> Params:
    """Reads the parameters from an open archive of any format version."""
    lacking = ADDED if saved["version"] == 1 else {}
    shapes = {name: shape for name, shape in SHAPES.items() if name not in lacking}
    return archive.read_params(saved, folder, shapes) | lacking


def saved_weights(prior: archive.Path) -> Params:
    """The word CRF's parameters in a saved matcher, or in "pretrained"."""

    def build(saved: Any) -> Params:
        if (found := saved["model"]["model"]) != "word-crf":
            raise archive.ModelFileError(
                f"{prior} holds a {found!r} model, and only the default model will do here."
            )
        return read_weights(saved, "params")

    return archive.read_archive(PRETRAINED if prior == "pretrained" else prior, ["matcher"], build)
