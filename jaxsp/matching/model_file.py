"""The model file: a NumPy ``.npz`` archive of a JSON header and one array for each parameter.

Loading parses JSON and numbers, and builds only classes that are listed here or passed in.
"""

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
from jaxsp.matching.atomic import replacing
from jaxsp.models import EditRule, Feature
from jaxsp.models.base import Model

FORMAT, VERSION = "jaxsp", 1
MAX_BYTES = 2**30
MODELS: dict[str, type[Model]] = {
    "crf": models.CRF,
    "ristad-yianilos": models.RistadYianilos,
    "pair-hmm": models.PairHMM,
    "levenshtein": models.Levenshtein,
    "affine-gap": models.AffineGap,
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
        name = next((name for name, kind in MODELS.items() if type(value) is kind), None)
        return {"model": name or f"class {type(value).__name__}", "settings": settings}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"Cannot save a {type(value).__name__}: a model must be a plain dataclass.")


def rebuild(description: Any, extensions: Iterable[Any] = ()) -> Any:
    """Undoes `describe`."""
    known: dict[str, Any] = dict(MODELS)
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


def _named(params: PyTree) -> dict[str, Any]:
    return {
        "params/" + jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(params)
    }


def write(path: Path, kind: str, header: dict[str, Any], params: PyTree) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, "kind": kind, **header})
    with replacing(path) as file:
        arrays = {"header": np.frombuffer(text.encode(), np.uint8), **_named(params)}
        np.savez(file, allow_pickle=False, **arrays)


def read(
    path: Path, kind: str, build: Callable[[dict[str, Any], Callable[[PyTree], PyTree]], Loaded]
) -> Loaded:
    """Calls ``build(header, fill)``, where ``fill(template)`` gives the saved parameters."""
    with open(path, "rb") as file:
        if file.read(4) != b"PK\x03\x04":
            raise ModelFileError(f"{path} is not a jaxsp model file.")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                return build(_header(path, archive, kind), lambda like: _fill(archive, like))
        except ModelFileError:
            raise
        except _DAMAGE as error:
            raise ModelFileError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(LookupError, ValueError, TypeError, AttributeError),
)


def _header(path: Path, archive: Any, kind: str) -> dict[str, Any]:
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
    if header["kind"] != kind:
        raise ModelFileError(f"{path} holds a {header['kind']}, not a {kind}.")
    return header


def _fill(archive: Any, template: PyTree) -> PyTree:
    leaves = []
    for name, like in _named(template).items():
        leaves.append(archive[name])
        if leaves[-1].shape != np.shape(like) or np.isnan(leaves[-1]).any():
            raise ValueError(f"{name} should hold numbers of shape {np.shape(like)}")
    return jax.tree.unflatten(jax.tree.structure(template), leaves)
