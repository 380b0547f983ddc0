"""The model file: a NumPy ``.npz`` archive of a JSON header and one array for each parameter.

Loading parses JSON and numbers, and builds only classes that are listed here or passed in.
"""

import collections
import dataclasses
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import PyTree

from jaxsp import models
from jaxsp.atomic import replacing
from jaxsp.models import EditRule, Feature
from jaxsp.models.base import Model

FORMAT, VERSION = "jaxsp", 1
MAX_BYTES = 2**30
MODELS: dict[str, type[Model]] = {
    "word-crf": models.WordCRF,
    "crf": models.CRF,
    "neural": models.NeuralCRF,
    "ristad-yianilos": models.RistadYianilos,
    "pair-hmm": models.PairHMM,
    "levenshtein": models.Levenshtein,
    "affine-gap": models.AffineGap,
}
_SAVED_AS: dict[str, type] = {
    **MODELS,
    "neural transduction": models.NeuralTransduction,
    "memoryless transduction": models.MemorylessTransduction,
}

Path = str | os.PathLike[str]
Loaded = TypeVar("Loaded")


class ModelFileError(ValueError):
    """A file that cannot be loaded, for a reason that the message gives."""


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


def rebuild(description: Any, extensions: Iterable[Any] = ()) -> Any:
    """Undoes `describe`."""
    known: dict[str, Any] = dict(_SAVED_AS)
    for item in extensions:
        is_class = isinstance(item, type)
        known[f"class {item.__name__}" if is_class else describe(item)["extension"]] = item

    def build(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(build, value))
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
        return known[name](**{key: build(item) for key, item in value["settings"].items()})

    return build(description)


def named(params: PyTree) -> dict[str, Any]:
    """The parameters by their names in the archive."""
    return {
        "params/" + jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(params)
    }


def write_archive(path: Path, kind: str, contents: dict[str, Any]) -> None:
    """Each array is a member, and the rest goes in the header."""
    arrays = {name: value for name, value in contents.items() if isinstance(value, np.ndarray)}
    header = {"format": FORMAT, "version": VERSION, "kind": kind}
    header |= {name: value for name, value in contents.items() if name not in arrays}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def write_estimator(path: Path, kind: str, estimator: Any, fitted: dict[str, Any]) -> None:
    """Saves its settings, ``model_`` and ``params_``, and whatever else it has fitted."""
    settings = estimator.get_params(deep=False) | {"verbose": False}
    if callable(settings.get("learner")):
        settings["learner"] = "auto"
    contents = {
        "settings": {name: describe(value) for name, value in settings.items()},
        "model": describe(estimator.model_),
    }
    write_archive(
        path, kind, contents | fitted | named(jax.tree.map(np.asarray, estimator.params_))
    )


def read_estimator(
    path: Path,
    kind: str,
    cls: Callable[..., Loaded],
    extensions: Iterable[Any],
    finish: Callable[[Loaded, Any], None],
) -> Loaded:
    """Undoes `write_estimator`. ``finish(estimator, fitted)`` restores the rest."""
    known = list(extensions)

    def build(saved: Any) -> Loaded:
        estimator: Any = cls(**{k: rebuild(v, known) for k, v in saved["settings"].items()})
        estimator.model_ = rebuild(saved["model"], known)
        estimator.params_ = fill(saved, jax.eval_shape(estimator.model_.init))
        finish(estimator, saved)
        return estimator

    return read_archive(path, [kind], build)


def read_archive(path: Path, kinds: list[str], build: Callable[[Any], Loaded]) -> Loaded:
    """Calls ``build`` with what `write_archive` was given. Its failure means a damaged file."""
    with open(path, "rb") as file:
        if file.read(4) != b"PK\x03\x04":
            raise ModelFileError(f"{path} is not a jaxsp model file.")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                return build(collections.ChainMap(_header(path, archive, kinds), archive))
        except ModelFileError:
            raise
        except _DAMAGE as error:
            raise ModelFileError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(LookupError, ValueError, TypeError, AttributeError),
)


def _header(path: Path, archive: Any, kinds: list[str]) -> dict[str, Any]:
    if sum(member.file_size for member in archive.zip.infolist()) > MAX_BYTES:
        raise ModelFileError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes.")
    if archive.zip.testzip() is not None:
        raise ValueError("a checksum does not match")
    header = json.loads(archive["header"].tobytes()) if "header" in archive else {}
    if header.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a jaxsp model file.")
    if header["version"] > VERSION:
        raise ModelFileError(
            f"{path} has format version {header['version']}, and this jaxsp reads up to "
            f"{VERSION}. Upgrade jaxsp."
        )
    if header["kind"] not in kinds:
        raise ModelFileError(f"{path} holds a {header['kind']}, not a {kinds[0]}.")
    return header


def fill(archive: Any, template: PyTree) -> PyTree:
    leaves = []
    for name, like in named(template).items():
        leaves.append(archive[name])
        if leaves[-1].shape != np.shape(like) or np.isnan(leaves[-1]).any():
            raise ValueError(f"{name} should hold numbers of shape {np.shape(like)}")
    return jax.tree.unflatten(jax.tree.structure(template), leaves)
