"""The runs of up to two symbols that an edit can take from one side."""

import functools
import string
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxsp.text.encoding import character_arrays, lengths_and_starts
from jaxsp.text.scripts import Translation
from jaxsp.text.words import spelling

BOUNDARY = " "  # a symbol at each end of a word, so that an edit can be particular to an end
UNKNOWN = "\ufffd"
_ALWAYS_KNOWN = ("", BOUNDARY, UNKNOWN, *string.ascii_lowercase, *string.digits)
_CODE_BITS = 21


class Segmented(NamedTuple):
    """Words, end to end, as in csrc/word_crf/spelling.h. A word of n symbols has n + 1 positions.

    Attributes:
        segments: At each position, the segments of no, one and two symbols that end there.
    """

    starts: Int[np.ndarray, " words+1"]
    segments: Int[np.ndarray, "positions 3"]

    @property
    def lengths(self) -> Int[np.ndarray, " words"]:
        return np.diff(self.starts) - 1


class Segments:
    """Sorted, so the empty one is first. The id after the last is for a run that is no segment."""

    def __init__(self, names: Iterable[str]) -> None:
        names = set(names)
        self.names = np.array(sorted({*names, *"".join(names), *_ALWAYS_KNOWN}), "U2")
        self.sizes, self._known = np.strings.str_len(self.names), set(self.names.tolist())
        first, second = self.names.view(np.uint32).reshape(-1, 2).T.astype(np.int64)
        self._keys = np.append(first << _CODE_BITS | second, 2**62)

    def __len__(self) -> int:
        return len(self.names)

    def ids(self, names: np.ndarray) -> Int[np.ndarray, " names"]:
        return np.searchsorted(self.names, names)

    @functools.cached_property
    def parts(self) -> tuple[Int[np.ndarray, " segments"], Int[np.ndarray, " segments"]]:
        """The ids of each one's first symbol and of its second. What it lacks is empty."""
        first, second = self.names.view("U1").reshape(-1, 2).T
        return self.ids(first), self.ids(second)

    @functools.cached_property
    def initials(self) -> np.ndarray:
        """The first letter of each single symbol's romanisation, and "" for the other segments."""
        found = [spelling(name)[0].lower() if len(name) == 1 else "" for name in self.names]
        return np.where(self.names == UNKNOWN, "", found)

    def symbol_counts(self, counts: Float[np.ndarray, " segments"]) -> np.ndarray:
        """From counts of the segments, those of the symbols in them. The others get zero."""
        found = sum(np.bincount(part, counts, len(self)) for part in self.parts)
        return np.where(self.sizes == 1, found, 0)

    def written(self, symbol: str) -> str:
        """A symbol that is not known is romanised, and failing that is `UNKNOWN`."""
        if symbol in self._known:
            return symbol
        return "".join(c if c in self._known else UNKNOWN for c in spelling(symbol).lower())

    def encode(self, words: Sequence[str]) -> Segmented:
        known = Translation(self.written)
        marked = [BOUNDARY + word.translate(known) + BOUNDARY for word in words]
        codes = character_arrays(marked)[0].astype(np.int64)
        starts = lengths_and_starts(marked)[1]
        segments = np.zeros((len(codes), 3), np.int32)
        segments[:, 1] = self._find(codes << _CODE_BITS)
        segments[:, 2] = self._find(np.roll(codes, 1) << _CODE_BITS | codes)
        segments[starts[:-1], 1:] = len(self)
        return Segmented(starts, segments)

    def _find(self, keys: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self._keys, keys)
        return np.where(self._keys[places] == keys, places, len(self))
