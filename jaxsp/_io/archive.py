"""The model file: a NumPy ``.npz`` archive of a JSON header and one array for each parameter."""

import collections
import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from jaxsp._io.atomic import replacing

FORMAT, VERSION = "jaxsp", 4
MAX_BYTES = 2**30

Path = str | os.PathLike[str]
Loaded = TypeVar("Loaded")


class ModelFileError(ValueError):
    """A file that cannot be loaded, for a reason that the message gives."""


def archive_bytes(kind: str, contents: dict[str, Any]) -> bytes:
    """Stores each array as a member of the archive, and the other values in its header."""
    arrays = {name: value for name, value in contents.items() if isinstance(value, np.ndarray)}
    header = {"format": FORMAT, "version": VERSION, "kind": kind}
    header |= {name: value for name, value in contents.items() if name not in arrays}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def write_archive(path: Path, kind: str, contents: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write(archive_bytes(kind, contents))


def read_archive(
    path: Path, kinds: list[str], build: Callable[[Any], Loaded], data: bytes | None = None
) -> Loaded:
    """Calls ``build`` with what `write_archive` was given, and reports its errors as file damage.

    If ``data`` holds the archive's bytes, the path is used only in messages.
    """
    with open(path, "rb") if data is None else io.BytesIO(data) as file:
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


def read_array(saved: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    array = saved[name]
    if array.shape != shape or np.isnan(array).any():
        raise ValueError(f"{name} should hold numbers of shape {shape}")
    return array


def read_params(saved: Any, folder: str, shapes: Mapping[str, tuple]) -> dict[str, np.ndarray]:
    return {name: read_array(saved, f"{folder}/{name}", shape) for name, shape in shapes.items()}
