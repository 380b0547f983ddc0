"""Loads the library that suits this processor, and declares what interface.cc exports."""

import ctypes
import functools
from ctypes import c_float, c_int32, c_int64, c_void_p
from typing import Any

import numpy as np

from jaxsp._runtime.switches import SWITCH, chosen_sweep, warn_once
from jaxsp.csrc.build import library_path

# The fields of pool.h's Pool, in order.
POOL_ARRAYS = {
    **dict.fromkeys(("starts", "first_runs"), np.int64),
    **dict.fromkeys(("identities", "initials", "code", "glyph", "trigram"), np.int32),
    **dict.fromkeys(("flags", "trigram_count"), np.uint8),
    **dict.fromkeys(("word", "prefix", "run_size"), np.int32),
    **dict.fromkeys(("word_flags", "word_size", "word_count"), np.uint8),
    "nicknames": np.int32,
}

SPARE = 32  # entries after an array's last, which the library may read as part of a vector


def with_room(size: int, dtype: Any) -> np.ndarray:
    """An array of zeros, with the spare entries that the library may read after its end."""
    return np.zeros(size + SPARE, dtype)[:size]


def copy_with_room(array: np.ndarray, dtype: Any) -> np.ndarray:
    copy = with_room(len(array), dtype)
    copy[:] = array
    return copy


class PoolPointers(ctypes.Structure):
    _fields_ = (*((name, c_void_p) for name in POOL_ARRAYS), ("corpus_size", c_float))

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray], corpus_size: float = 0) -> "PoolPointers":
        """The caller keeps the arrays alive. Fields that it leaves out are null."""
        for name, array in arrays.items():
            if array.dtype != POOL_ARRAYS[name] or not array.flags.c_contiguous:
                raise TypeError(f"{name} must be a contiguous array of {POOL_ARRAYS[name]}.")
        addresses = {name: array.ctypes.data for name, array in arrays.items()}
        return cls(**addresses, corpus_size=corpus_size)


class BucketRows(ctypes.Structure):
    """The addresses in evidence.h's BucketRows."""

    _fields_ = (("buckets", c_void_p), ("starts", c_void_p), ("values", c_void_p))


class SegmentedPointers(ctypes.Structure):
    """The addresses in spelling.h's Segmented."""

    _fields_ = (("starts", c_void_p), ("segments", c_void_p))


def _array_of(dtype: type) -> Any:
    return np.ctypeslib.ndpointer(dtype, flags="C_CONTIGUOUS")


def _check_memory(status: Any, *_: Any) -> Any:
    if status:
        raise MemoryError("jaxsp's native library ran out of memory.")
    return status


def declared(library: ctypes.CDLL) -> ctypes.CDLL:
    pool = ctypes.POINTER(PoolPointers)
    kinds, ints, floats, doubles = map(_array_of, (np.int8, np.int32, np.float32, np.float64))
    library.count_runs.argtypes = [pool, kinds, c_int64]
    library.encode.argtypes = [pool, kinds, c_int64, c_int64]
    sweep = [pool, ints, c_int32, floats, c_int32, floats]
    rows = ctypes.POINTER(BucketRows)
    words = ctypes.POINTER(SegmentedPointers)
    spellings = [floats, c_int64, words, words, ints, c_int32, doubles]
    on_pairs = {
        "observe": [pool, ints, c_int32, c_void_p, rows, rows],
        "position_features": [pool, ints, floats],
        "totals": sweep,
        "add_gradient": [*sweep, floats, doubles],
        "best_path": [pool, ints, floats, ints, floats],
        "sweep_spellings": [*spellings, c_void_p, c_void_p],
    }
    for name, arguments in on_pairs.items():
        function = getattr(library, name)
        function.argtypes, function.errcheck = arguments, _check_memory
    return library


@functools.cache
def _load() -> ctypes.CDLL | str:
    """The library, or why there is none."""
    if not library_path(16).exists():
        return "jaxsp was installed without a C++17 compiler, or its sources have changed since"
    try:
        width = ctypes.CDLL(str(library_path(16))).widest_vectors()
        return declared(ctypes.CDLL(str(library_path(width))))
    except OSError as error:
        return f"it cannot be loaded ({error})"


def why_no_library() -> str | None:
    found = f"{SWITCH}=scan is set" if chosen_sweep() == "scan" else _load()
    return found if isinstance(found, str) else None


def library() -> ctypes.CDLL | None:
    """The loaded library, or None if NumPy and JAX must do its work."""
    if chosen_sweep() == "scan":
        return None
    found = _load()
    if not isinstance(found, str):
        return found
    if chosen_sweep() == "auto":  # any other choice asks for JAX
        warn_once(
            "jaxsp is compiling its default model with JAX, which is slow to start. It has no "
            f"native library, because {found}. Install it again with a compiler, or set "
            f"{SWITCH}=scan to silence this."
        )
    return None
