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
        initials: As one word's id: of all its words, and of all but linking words and legal forms.
        acronym: The id of its one word, if that is all it has besides those; or 0.
    """

    numerals: Sets
    amounts: Sets
    compass: Sets
    clear: Bool[np.ndarray, "strings 2"]
    rest: Int[np.ndarray, " strings"]
    initials: Int[np.ndarray, "strings 2"]
    acronym: Int[np.ndarray, " strings"]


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
    places = [(hashes >> shift & 63).astype(np.uint64) for shift in (0, 8, 16)]
    return 1 << places[0] | 1 << places[1] | 1 << places[2]


def statements_of(pool: WordPool) -> Statements:
    count, runs = len(pool.lengths), pool.arrays["first_runs"][: len(pool.lengths) + 1]
    word, size, flags, run_size = (
        pool.arrays[name][: runs[-1]] for name in ("word", "word_size", "word_flags", "run_size")
    )
    begins = np.cumsum(run_size, dtype=np.int64) - run_size
    first, last = pool.arrays["code"][begins], pool.arrays["code"][begins + np.maximum(size, 1) - 1]

    ids, of_numbers, of_points, links = _known_words()
    place = np.searchsorted(ids[:-1], word)
    is_known = ids[place] == word
    starts_with_digit = flags & Flag.DIGIT.value > 0
    is_whole_number = starts_with_digit & (last >= ord("0")) & (last <= ord("9"))
    numeral = np.where(is_whole_number, word, of_numbers[place] * is_known)
    is_amount, point = starts_with_digit & ~is_whole_number, of_points[place] * is_known
    is_other = (size > 0) & (numeral == 0) & ~is_amount & (point == 0)

    def any_of(values: np.ndarray) -> np.ndarray:
        return np.bitwise_or.reduceat(values, runs[:-1])

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, runs[:-1], dtype=np.int32)

    def initials(counted: np.ndarray) -> np.ndarray:
        kept = counted | (size == 0)  # the run that starts each string parts it from the last
        hashes = hash_words(first[kept], np.where(counted[kept], Kind.LETTER, Kind.NONE))
        found = np.append(hashes, np.int32(0))[np.flatnonzero(~counted[kept]) + 1]
        return found * (total(counted) >= _LEAST_INITIALS)

    is_plain = (size > 0) & ~(links[place] & is_known) & ~look_up(word)[1]
    of_all, of_plain = initials(size > 0), initials(is_plain)
    # With stops between its letters, an acronym is its own initials.
    is_dotted = ~any_of(is_plain & (size > 1))
    acronym = np.where(is_dotted, of_plain, total(word * is_plain) * (total(is_plain) == 1))
    is_clear = (size > 1) | is_whole_number
    return Statements(
        numerals=any_of(_bits(numeral) * (numeral != 0)),
        amounts=any_of(_bits(word) * is_amount),
        compass=any_of(point),
        clear=np.stack([any_of((said != 0) & is_clear) for said in (numeral, point)], axis=1),
        rest=total(mix(0, first) * is_other),
        initials=np.stack([of_all, of_plain], axis=1) * ~is_dotted.reshape(count, 1),
        acronym=acronym,
    )


def signs(said: Statements, ids: Pairs) -> Bool[np.ndarray, "pairs signs"]:
    """`SIGNS`. Most count only where the other words begin alike, as in a numbered series."""
    left, right = ids.T

    def only_in_each(sets: Sets) -> tuple[np.ndarray, np.ndarray]:
        return sets[left] & ~sets[right] > 0, sets[right] & ~sets[left] > 0

    def added(sets: Sets, clear: np.ndarray) -> np.ndarray:
        in_left, in_right = only_in_each(sets)
        return (in_left != in_right) & np.where(in_left, clear[left], clear[right])

    def abbreviates(short: np.ndarray, long: np.ndarray) -> np.ndarray:
        acronym = said.acronym[short]
        return (acronym != 0) & (said.initials[long] == acronym[:, None]).any(axis=1)

    alike = said.rest[left] == said.rest[right]
    found = {
        "numerals differ": alike & np.logical_and(*only_in_each(said.numerals)),
        "numeral added": alike & added(said.numerals, said.clear[:, 0]),
        "amounts differ": alike & np.logical_and(*only_in_each(said.amounts)),
        "compass points differ": np.logical_and(*only_in_each(said.compass)),
        "compass point added": alike & added(said.compass, said.clear[:, 1]),
        "acronym": abbreviates(left, right) | abbreviates(right, left),
    }
    return np.stack([found[name] for name in SIGNS], axis=1)
