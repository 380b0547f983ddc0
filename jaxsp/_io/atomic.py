"""Writing a file all at once or not at all."""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from jaxsp._io.signals import before_dying

_Path = str | os.PathLike[str]


@contextlib.contextmanager
def _naming(path: _Path) -> Iterator[None]:
    """Makes an OSError name ``path``. It would otherwise name a temporary file, or none."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


@contextlib.contextmanager
def replacing(path: _Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of ``path`` only if the block ends without an error."""
    target = Path(path)
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with _naming(path), target.open("wb") as stream:
            yield stream
        return
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    target = target.resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with _naming(path), before_dying(lambda: partial.unlink(missing_ok=True)):
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[_Path | None], inputs: Iterable[_Path | None]) -> None:
    """Raises if an output cannot be written, or would replace an input. Call it before the work."""
    read = [path for path in inputs if path is not None and os.path.exists(path)]
    written = [Path(path) for path in outputs if path is not None]
    for k, output in enumerate(written):
        if output.is_dir():
            raise ValueError(f"Cannot write {output}: it is a folder.")
        if not output.parent.is_dir():
            raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
        if output.is_file() and any(map(output.samefile, read)):
            raise ValueError(f"{output} is an input. Choose another name for the output.")
        if output.resolve() in map(Path.resolve, written[:k]):
            raise ValueError(f"{output} is named for two outputs. Give each its own name.")
        if output.is_file() or not output.exists():
            with _naming(output), tempfile.TemporaryFile(dir=output.resolve().parent) as trial:
                trial.write(b"\0")  # fails if the folder is read-only or its disk is full
