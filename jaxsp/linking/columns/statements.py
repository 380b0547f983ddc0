"""What values say in numerals, amounts, compass points and initials, and where two of them differ.

A set is held as 64 bits, of which each member sets three, chosen by its hash.
"""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt64

from jaxsp.linking.pairs import Pairs
from jaxsp.text.encoding import hash_words, word_ids
from jaxsp.text.symbols import Kind
from jaxsp.text.vocabulary import look_up
from jaxsp.text.word_runs import Flag, mix
from jaxsp.text.words import WordPool

SIGNS = (
    *("numerals differ", "numeral added", "amounts differ"),
    *("compass points differ", "compass point added", "acronym"),
)

_COMPASS = """north/n/northern south/s/southern east/e/eastern west/w/western
    northeast/ne northwest/nw southeast/se southwest/sw"""
_ONES = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_LINKING = "of and for the in on at to de la du des der und"
_LEAST_INITIALS = 3  # two initials agree by chance too often

Sets = UInt64[np.ndarray, " strings"]


class Statements(NamedTuple):
    """
    Attributes:
        clear: Whether its numerals, or its compass points, hold more than a lone letter, which
            could be an initial.
        rest: A hash of the first letters of its other words.
    """

    numerals: Sets
    amounts: Sets
    compass: Sets
    clear: Bool[np.ndarray, "strings 2"]
    rest: Int[np.ndarray, " strings"]


class Initials(NamedTuple):
    """Each is a word's id, or 0. Plain words are all but linking words and legal forms."""

    of_all: Int[np.ndarray, " strings"]
    of_plain: Int[np.ndarray, " strings"]
    acronym: Int[np.ndarray, " strings"]  # its plain word, if it has only one


@functools.cache
def _known_words() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Sorted word ids; and for each, its number's id, its compass bits and whether it links."""
    numbers = {"x" * (n // 10) + _ONES[n % 10]: n for n in range(1, 40)}
    numbers |= {word: n for n, word in enumerate(_NUMBERS.split(), 1)}
    numbers |= {"senior": 1, "junior": 2}
    points: dict[str, int] = {}
    for group in _COMPASS.split():
        names = group.split("/")
        points |= dict.fromkeys(names, sum(1 << "nsew".index(letter) for letter in names[1]))
    words = [*numbers, *points, *_LINKING.split()]
    ids = word_ids(words)
    of_numbers = word_ids([str(numbers.get(word, 0)) for word in words]) * np.isin(
        words, [*numbers]
    )
    bits = np.array([points.get(word, 0) for word in words], np.uint64)
    order = np.argsort(ids)
    return ids[order], of_numbers[order], bits[order], np.isin(words, _LINKING.split())[order]


def _bits(hashes: np.ndarray) -> np.ndarray:
    bits = hashes.view(np.uint32).astype(np.uint64)
    return 1 << (bits & 63) | 1 << (bits >> 8 & 63) | 1 << (bits >> 16 & 63)


class _Runs:
    """A pool's runs. Each string has one that starts it, and then one for each word."""

    def __init__(self, pool: WordPool) -> None:
        first_runs = pool.arrays["first_runs"][: len(pool.lengths) + 1]
        self._firsts, self.words = first_runs[:-1], first_runs[1:] - first_runs[:-1] - 1
        self.word, self.size, self.flags, run_size = (
            pool.arrays[name][: first_runs[-1]]
            for name in ("word", "word_size", "word_flags", "run_size")
        )
        self.begins = run_size.cumsum(dtype=np.int64) - run_size
        known = _known_words()[0]
        self.place = known[:-1].searchsorted(self.word)
        self.is_known = known[self.place] == self.word

    def any_of(self, values: np.ndarray) -> np.ndarray:
        return np.bitwise_or.reduceat(values, self._firsts)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._firsts, dtype=np.int32)


def statements_of(pool: WordPool) -> Statements:
    runs, code, (_, of_numbers, of_points, _) = _Runs(pool), pool.arrays["code"], _known_words()
    first, last = code[runs.begins], code[runs.begins + np.maximum(runs.size, 1) - 1]
    starts_with_digit = runs.flags & Flag.DIGIT.value > 0
    is_whole_number = starts_with_digit & (last >= ord("0")) & (last <= ord("9"))
    numeral = np.where(is_whole_number, runs.word, of_numbers[runs.place] * runs.is_known)
    is_amount, point = starts_with_digit & ~is_whole_number, of_points[runs.place] * runs.is_known
    is_other = (runs.size > 0) & (numeral == 0) & ~is_amount & (point == 0)
    is_clear = (runs.size > 1) | is_whole_number
    return Statements(
        numerals=runs.any_of(_bits(numeral) * (numeral != 0)),
        amounts=runs.any_of(_bits(runs.word) * is_amount),
        compass=runs.any_of(point),
        clear=np.array([runs.any_of((said != 0) & is_clear) for said in (numeral, point)]).T,
        rest=runs.total(mix(0, first) * is_other),
    )


def initials_of(pool: WordPool) -> Initials:
    runs, links = _Runs(pool), _known_words()[3]
    is_plain = (runs.size > 0) & ~(links[runs.place] & runs.is_known) & ~look_up(runs.word)[1]
    plain_words = runs.total(is_plain)
    of_all = of_plain = pool.arrays["initials"] * (runs.words >= _LEAST_INITIALS)
    if plain_words.sum() < runs.words.sum():
        kept = is_plain | (runs.size == 0)  # the run that starts each string parts it from the last
        kinds = np.where(is_plain[kept], Kind.LETTER, Kind.NONE)
        hashes = np.append(hash_words(pool.arrays["code"][runs.begins[kept]], kinds), np.int32(0))
        of_plain = hashes[np.flatnonzero(~is_plain[kept]) + 1] * (plain_words >= _LEAST_INITIALS)
    # With stops between its letters, an acronym is its own initials.
    is_dotted = ~runs.any_of(is_plain & (runs.size > 1))
    acronym = np.where(is_dotted, of_plain, runs.total(runs.word * is_plain) * (plain_words == 1))
    return Initials(of_all * ~is_dotted, of_plain * ~is_dotted, acronym)


def signs(said: Statements, initials: Initials, ids: Pairs) -> Bool[np.ndarray, "pairs signs"]:
    """`SIGNS`. Most count only where the other words begin alike, as in a numbered series."""
    left, right = ids.T

    def only_in_each(sets: Sets) -> tuple[np.ndarray, np.ndarray]:
        return sets[left] & ~sets[right] > 0, sets[right] & ~sets[left] > 0

    def added(sets: Sets, clear: np.ndarray) -> np.ndarray:
        in_left, in_right = only_in_each(sets)
        return (in_left != in_right) & np.where(in_left, clear[left], clear[right])

    def abbreviates(short: np.ndarray, long: np.ndarray) -> np.ndarray:
        acronym = initials.acronym[short]
        is_either = (initials.of_all[long] == acronym) | (initials.of_plain[long] == acronym)
        return (acronym != 0) & is_either

    alike = said.rest[left] == said.rest[right]
    found = {
        "numerals differ": alike & np.logical_and(*only_in_each(said.numerals)),
        "numeral added": alike & added(said.numerals, said.clear[:, 0]),
        "amounts differ": alike & np.logical_and(*only_in_each(said.amounts)),
        "compass points differ": np.logical_and(*only_in_each(said.compass)),
        "compass point added": alike & added(said.compass, said.clear[:, 1]),
        "acronym": abbreviates(left, right) | abbreviates(right, left),
    }
    return np.array([found[name] for name in SIGNS]).T
