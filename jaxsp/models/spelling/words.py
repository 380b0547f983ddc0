"""The likelihood ratio of two whole values, from those of their words."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxsp.models.spelling import sweeps
from jaxsp.models.spelling.sweeps import Ids
from jaxsp.models.spelling.table import EditTable
from jaxsp.text.scripts import spelt_words
from jaxsp.text.words import COUNT_STEPS, Rarity, WordPool

# A longer value gets no ratio, since the work grows with the square of its length.
MOST_WORDS, MOST_SYMBOLS = 16, 120
# The words of a value with more are never run together, and at most three go into one. A run counts
# as one rare word, so a longer one would hide that two companies share only their common words.
MOST_JOINED, LONGEST_RUN = 5, 3
# The log-probabilities that, in a true match, a word has no partner, or has an unrelated one.
EXTRA_WORD, REPLACED_WORD = -3.0, -10.0
REORDERED = -3.0  # that of each break in the words' order, other than moving the last to the front
# The log-probability that a non-match is a sibling, which differs in one word alone: for two words,
# and what each further word adds. Generated tables of whole names chose these among a few values.
SIBLING, SIBLING_BY_WORD = -8.0, -3.0
# A common word's log ratio is at most −log(its share) plus this part of what the lattice gives.
# With none, tables of common names got almost no links; with 0.4, siblings were linked.
COMMON_SLOPE = 0.25
_WORD_PAIRS_AT_ONCE = 2**21


class WordPairs(NamedTuple):
    xs: list[str]
    ys: list[str]
    ids: Ids

    @classmethod
    def side_by_side(cls, xs: Sequence[str], ys: Sequence[str]) -> "WordPairs":
        return cls(list(xs), list(ys), np.arange(len(xs))[:, None] * (1, 1))


class Paired(NamedTuple):
    """Each pair of values' log ratio, and the pairs of words that give it.

    Attributes:
        owners: For each pair of words, its pair of values.
        are_words: For each pair of values, whether both are single words.
    """

    ratios: Float[np.ndarray, " pairs"]
    words: WordPairs
    word_ratios: Float[np.ndarray, " word_pairs"]
    owners: Int[np.ndarray, " word_pairs"]
    are_words: Bool[np.ndarray, " pairs"]


def words_of(value: str) -> list[str]:
    """Its words' symbols; none if it is past the limits."""
    words = spelt_words(value)
    return words if len(words) <= MOST_WORDS and sum(map(len, words)) <= MOST_SYMBOLS else []


def groupings(words: int, groups: int) -> list[list[list[int]]]:
    """The ways to run neighbouring words together into that many. The last neighbours the first.

    >>> groupings(3, 2)
    [[[0], [1, 2]], [[0, 1], [2]], [[1], [2, 0]]]
    """
    found = []
    for starts in itertools.combinations(range(words), groups):
        spans = itertools.pairwise([*starts, starts[0] + words])
        found.append([[k % words for k in range(*span)] for span in spans])
    return [way for way in found if max(map(len, way)) <= LONGEST_RUN]


class _Side:
    """One side of some pairs: its distinct values' words, and the forms made from them so far."""

    def __init__(self, strings: Sequence[str], ids: Int[np.ndarray, " pairs"]) -> None:
        distinct, self.value_of = np.unique(ids, return_inverse=True)
        self.words = [words_of(strings[k]) for k in distinct.tolist()]
        self.sizes = np.array(list(map(len, self.words)), int)[self.value_of]
        self.forms: dict[str, int] = {}

    def ids(self, rows: np.ndarray, groups: list[list[int]]) -> Int[np.ndarray, "rows groups"]:
        """For those pairs' values, the form that each group of words makes."""
        values, places = np.unique(self.value_of[rows], return_inverse=True)
        found = []
        for words in map(self.words.__getitem__, values.tolist()):
            for group in groups:
                form = "".join(map(words.__getitem__, group))
                found.append(self.forms.setdefault(form, len(self.forms)))
        return np.array(found, np.int32).reshape(len(values), -1)[places]


class _Option(NamedTuple):
    """One way to divide some pairs' values into words."""

    xs: Int[np.ndarray, "pairs x"]
    ys: Int[np.ndarray, "pairs y"]


def _options(x: _Side, y: _Side) -> Iterator[tuple[np.ndarray, list[_Option]]]:
    """Batches of the pairs that have the same two numbers of words, neither of them zero."""
    shapes = x.sizes * (MOST_WORDS + 1) + y.sizes
    for shape in np.flatnonzero(np.bincount(shapes)).tolist():
        sizes = divmod(shape, MOST_WORDS + 1)
        if not min(sizes):
            continue
        ways = [[groupings(size, size)[0] for size in sizes]]
        if min(sizes) < max(sizes) <= MOST_JOINED:
            ways += map(list, itertools.product(*(groupings(size, min(sizes)) for size in sizes)))
        rows = np.flatnonzero(shapes == shape)
        for part in np.array_split(rows, 1 + len(rows) * max(sizes) ** 2 // _WORD_PAIRS_AT_ONCE):
            yield part, [_Option(x.ids(part, of_x), y.ids(part, of_y)) for of_x, of_y in ways]


def _shares(words: list[str], rarity: Rarity | None) -> Float[np.ndarray, " words"]:
    """The share of the corpus's strings that have each word, apart from the two in a match."""
    if rarity is None or not words:
        return np.zeros(len(words))
    arrays = WordPool([word.lower() for word in words]).with_rarity(rarity).arrays
    first_runs = arrays["first_runs"]
    steps = arrays["word_count"][first_runs[1:] - 1] * (np.diff(first_runs) == 2)
    return np.clip((2 ** (steps / COUNT_STEPS) - 2) / rarity.strings, 0, 1)


def digits_of(word: str) -> str:
    return "" if word.isalpha() else "".join(filter(str.isdigit, word))


def _number_ids(*sides: list[str]) -> list[Int[np.ndarray, " words"]]:
    """For each side's words, an id of their digits, which is zero if they have none."""
    ids = {"": 0}
    return [
        np.array([ids.setdefault(digits_of(word), len(ids)) for word in words], int)
        for words in sides
    ]


def _best_first(ratios: Float[np.ndarray, "pairs x y"]) -> Int[np.ndarray, "pairs partners"]:
    """Pairs words off greedily, and gives the chosen places in the flattened array."""
    remaining, rows = ratios.copy(), np.arange(len(ratios))
    chosen = np.empty((len(ratios), min(ratios.shape[1:])), int)
    for step in range(chosen.shape[1]):
        chosen[:, step] = remaining.reshape(len(ratios), -1).argmax(axis=1)
        x, y = np.divmod(chosen[:, step], ratios.shape[2])
        remaining[rows, x], remaining[rows, :, y] = -np.inf, -np.inf
    return chosen + ratios[0].size * rows[:, None]


def _breaks(chosen: Int[np.ndarray, "pairs partners"], y_words: int) -> Int[np.ndarray, " pairs"]:
    """How often the pairs that `_best_first` chose are out of order, if the words form a ring."""
    ys = np.sort(chosen, axis=1) % y_words
    return np.sum(np.roll(ys, -1, axis=1) <= ys, axis=1) - 1


def _of_values(ratios: np.ndarray, shares: np.ndarray, extra_words: int) -> np.ndarray:
    """From each pair of values' paired words: their log ratios, and how common they are.

    The lattice takes any word for a rare one, but a common word is in two rows by chance. Values of
    several words may also be siblings, so the weakest word limits the ratio.
    """
    words, against = ratios.shape[1] + extra_words, np.exp(-ratios)
    if words == 1:
        return ratios[:, 0]
    of_words = against + shares * against**COMMON_SLOPE
    by_chance = np.prod(of_words, axis=1) * np.exp(-EXTRA_WORD * extra_words)
    differing = against.sum(axis=1) + extra_words * np.exp(EXTRA_WORD)
    sibling = SIBLING + SIBLING_BY_WORD * max(ratios.shape[1] - 2, 0)
    return -np.log(by_chance + np.exp(sibling) * differing)


def pair_words(
    table: EditTable, strings: Sequence[str], ids: Ids, rarity: Rarity | None = None
) -> Paired:
    """Pairs the words of two strings in any order. The ratio is -inf if either has none.

    Where one has more words, it also tries running them together, since scripts differ in where
    they write spaces. That covers a family name which comes first in one and last in the other.
    Words with different numbers in them count as unrelated, since no spelling changes a number.
    """
    x, y = _Side(strings, ids[:, 0]), _Side(strings, ids[:, 1])
    batches, probabilities = list(_options(x, y)), table.probabilities
    x_forms, y_forms = list(x.forms), list(y.forms)
    xs, ys = table.left.encode(x_forms), table.right.encode(y_forms)
    x_alone, y_alone = sweeps.marginals(probabilities, xs), sweeps.marginals(probabilities.T, ys)
    x_shares, y_shares = _shares(x_forms, rarity), _shares(y_forms, rarity)
    x_numbers, y_numbers = _number_ids(x_forms, y_forms)

    def scored(option: _Option) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        every = np.stack(np.broadcast_arrays(option.xs[:, :, None], option.ys[:, None]), axis=3)
        ratios = sweeps.totals(probabilities, xs, ys, every.reshape(-1, 2)).reshape(every.shape[:3])
        ratios = sweeps.log_ratio(ratios, x_alone[every[..., 0]], y_alone[every[..., 1]])
        of_x, of_y = x_numbers[option.xs][:, :, None], y_numbers[option.ys][:, None]
        ratios[(of_x > 0) & (of_y > 0) & (of_x != of_y)] = -np.inf
        chosen = _best_first(ratios := np.logaddexp(ratios, REPLACED_WORD))
        words, ratios = every.reshape(-1, 2)[chosen], ratios.ravel()[chosen]
        shares = np.maximum(x_shares[words[..., 0]], y_shares[words[..., 1]])
        of_values = _of_values(ratios, shares, abs(every.shape[1] - every.shape[2]))
        return of_values + REORDERED * _breaks(chosen, every.shape[2]), words, ratios

    found = np.full(len(ids), -np.inf)
    kept = [(np.zeros((0, 2), np.int32), np.zeros(0), np.zeros(0, int))]
    for rows, options in batches:
        of_values, words, of_words = map(np.stack, zip(*map(scored, options), strict=True))
        best = of_values.argmax(axis=0), np.arange(len(rows))
        found[rows], owners = of_values[best], rows.repeat(words.shape[2])
        kept.append((words[best].reshape(-1, 2), of_words[best].ravel(), owners))
    words, of_words, owners = map(np.concatenate, zip(*kept, strict=True))
    are_words = (x.sizes == 1) & (y.sizes == 1)
    return Paired(found, WordPairs(x_forms, y_forms, words), of_words, owners, are_words)
