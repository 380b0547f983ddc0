"""Estimators in the model file.

Loading parses JSON and numbers, and builds only classes that are listed here or passed in.
"""

import dataclasses
import os
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from jaxsp import models
from jaxsp._io.archive import Loaded, ModelFileError, Path, read_archive, read_array, write_archive
from jaxsp.models import EditRule, Feature
from jaxsp.models.base import Model
from jaxsp.models.word_crf.model import WordCRF
from jaxsp.models.word_crf.weights import ADDED, read_weights

MODELS: dict[str, type[Model]] = {
    "word-crf": models.WordCRF,
    "crf": models.CRF,
    "neural": models.NeuralCRF,
    "ristad-yianilos": models.RistadYianilos,
    "pair-hmm": models.PairHMM,
    "spelling": models.Spelling,
    "levenshtein": models.Levenshtein,
    "affine-gap": models.AffineGap,
}
_SAVED_AS: dict[str, type] = {
    **MODELS,
    "neural transduction": models.NeuralTransduction,
    "memoryless transduction": models.MemorylessTransduction,
}


def describe(value: Any) -> Any:
    """A model, or one of its settings, as JSON. Users' code is recorded by name only."""
    if isinstance(value, EditRule | Feature):
        return {"extension": f"{type(value).__name__} {value.name}"}
    if dataclasses.is_dataclass(value):
        settings = {f.name: describe(getattr(value, f.name)) for f in dataclasses.fields(value)}
        name = next((name for name, kind in _SAVED_AS.items() if type(value) is kind), None)
        return {"model": name or f"class {type(value).__name__}", "settings": settings}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"Cannot save a {type(value).__name__}: a model must be a plain dataclass.")


def rebuild(value: Any, known: dict[str, Any]) -> Any:
    """Undoes `describe`. ``known`` has the classes, edits and features by their saved names."""
    if isinstance(value, list):
        return tuple(rebuild(item, known) for item in value)
    if not isinstance(value, dict):
        return value
    name = value.get("extension") or value["model"]
    if name not in known:
        raise ModelFileError(
            f"The model uses {name!r}, which is not part of jaxsp. "
            "Pass it to load in extensions=[...]."
        )
    if "extension" in value:
        return known[name]
    return known[name](**{key: rebuild(item, known) for key, item in value["settings"].items()})


def _named(params: PyTree) -> dict[str, Any]:
    """The parameters by their names in the archive."""
    return {
        "params/" + jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(params)
    }


def write_estimator(path: Path, kind: str, estimator: Any, fitted: dict[str, Any]) -> None:
    """Saves its settings, ``model_`` and ``params_``, and whatever else it has fitted."""
    settings = estimator.get_params(deep=False) | {"verbose": False}
    if callable(settings.get("learner")):
        settings["learner"] = "auto"
    if "optimizer" in settings:
        settings["optimizer"] = None
    contents = {
        "settings": {name: describe(value) for name, value in settings.items()},
        "model": describe(estimator.model_),
    }
    params = _named(jax.tree.map(np.asarray, estimator.params_))
    write_archive(path, kind, contents | fitted | params)


def read_estimator(
    path: Path,
    kind: str,
    cls: Callable[..., Loaded],
    extensions: Iterable[Any],
    finish: Callable[[Loaded, Any], None],
) -> Loaded:
    """Undoes `write_estimator`. ``finish(estimator, fitted)`` restores the rest."""
    known: dict[str, Any] = dict(_SAVED_AS)
    for item in extensions:
        is_class = isinstance(item, type)
        known[f"class {item.__name__}" if is_class else describe(item)["extension"]] = item

    def build(saved: Any) -> Loaded:
        estimator: Any = cls(**{k: rebuild(v, known) for k, v in saved["settings"].items()})
        estimator.model_ = rebuild(saved["model"], known)
        estimator.params_ = _read_params(saved, estimator.model_)
        finish(estimator, saved)
        return estimator

    return read_archive(path, [kind], build)


def _read_params(saved: Any, model: Any) -> PyTree:
    if type(model) is WordCRF:  # its shapes are known, so loading it traces nothing
        return read_weights(saved, "params")
    template = jax.eval_shape(model.init)
    if isinstance(model, WordCRF) and saved["version"] == 1:
        saved = saved.new_child(_named(ADDED))
    leaves = [read_array(saved, name, np.shape(like)) for name, like in _named(template).items()]
    return jax.tree.unflatten(jax.tree.structure(template), leaves)
