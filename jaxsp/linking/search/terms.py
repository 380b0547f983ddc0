"""What the candidate index knows of a record: hashes of its words and of runs of its letters."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from jaxsp.linking.columns.column import Column, in_order
from jaxsp.linking.columns.values import Values
from jaxsp.linking.pairs import ranks_within
from jaxsp.linking.ragged import ragged_entries
from jaxsp.linking.search.respelt import DRAWS, Respelt, respellings_of
from jaxsp.models.spelling.evidence import Spellings
from jaxsp.text.word_runs import mix
from jaxsp.text.words import WordPool

BITS = 31
_FULL_WEIGHT_LENGTH = 60  # a longer value's terms weigh less, so descriptions do not dominate
# The first words of columns up to this far apart are paired. These keep the pairs to a few dozen.
_PAIRED_WORDS, _PAIRED_COLUMNS = 3, 2
_RESPELT_POWER = 0.25  # of a term's share of the respellings. It gave the best recall


class _Terms(NamedTuple):
    owners: Int[np.ndarray, " terms"]
    hashes: Int[np.ndarray, " terms"]
    weights: Float[np.ndarray, " terms"]


def _entries(starts: np.ndarray, strings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return ragged_entries(starts[strings], starts[strings + 1] - starts[strings])


def _of_column(
    pool: WordPool, strings: Int[np.ndarray, " rows"]
) -> tuple[_Terms, Int[np.ndarray, "rows words"]]:
    """Its terms, and the prefixes of each row's first words, or zeros."""
    arrays, lengths = pool.arrays, pool.lengths[strings]
    positions, owner = _entries(arrays["starts"], strings)
    word_runs, word_owner = _entries(arrays["first_runs"], strings)
    trigram, initials = arrays["trigram"][positions], arrays["initials"][strings]
    is_word = arrays["word_size"][word_runs] > 0
    words, word_owner, letters = word_runs[is_word], word_owner[is_word], np.flatnonzero(trigram)
    # Runs of six letters are rare even among millions of rows. Half, chosen by hash, are kept.
    runs = mix(mix(1, trigram[letters[:-3]]), trigram[letters[3:]])
    sampled = (owner[letters[:-3]] == owner[letters[3:]]) & (runs & 256 > 0)
    filled, several = np.flatnonzero(lengths), np.flatnonzero(initials)
    parts = [
        (owner[letters], trigram[letters]),
        (owner[letters[:-3]][sampled], runs[sampled]),
        (word_owner, arrays["word"][words]),
        (word_owner, mix(2, arrays["prefix"][words])),
        (several, initials[several]),
        (filled, arrays["identities"][strings[filled]]),
    ]
    owners, hashes = map(np.concatenate, zip(*parts, strict=True))
    damping = np.minimum(1, _FULL_WEIGHT_LENGTH / np.maximum(lengths, 1), dtype=np.float32)
    prefixes, ranks = np.zeros((len(strings), _PAIRED_WORDS), np.int32), ranks_within(word_owner)
    early = ranks < _PAIRED_WORDS
    prefixes[word_owner[early], ranks[early]] = arrays["prefix"][words[early]]
    return _Terms(owners, hashes, damping[owners]), prefixes


def _of_acronyms(column: Column, strings: Int[np.ndarray, " rows"]) -> _Terms:
    """Each value's initials without linking words or legal forms, as a word."""
    initials = column.initials.of_plain[strings]
    owners = np.flatnonzero(initials)
    return _Terms(owners, initials[owners], np.ones(len(owners), np.float32))


def _of_two_columns(one: np.ndarray, other: np.ndarray, salt: int) -> _Terms:
    """Pairs of words from two columns, which are rare even where each word is common."""
    owners, first, second = np.nonzero((one != 0)[:, :, None] & (other != 0)[:, None, :])
    hashes = mix(mix(salt, one[owners, first]), other[owners, second])
    return _Terms(owners, hashes, np.ones(len(owners), np.float32))


def _of_respellings(respelt: Respelt) -> _Terms:
    """A term weighs more the more of a row's respellings have it."""
    drawn = _of_column(WordPool(respelt.strings), np.arange(len(respelt.strings)))[0]
    keys = (drawn.owners // DRAWS).astype(np.int64) << 32 | drawn.hashes.astype(np.uint32)
    keys, counts = np.unique(keys, return_counts=True)
    weights = np.minimum(counts / DRAWS, 1) ** _RESPELT_POWER
    return _Terms(respelt.rows[keys >> 32], keys.astype(np.int32), weights)


def terms_of(
    values: Values, bits: int = BITS, spellings: Sequence[Spellings] = ()
) -> scipy.sparse.csr_array:
    """Each row's terms, with weights up to one. Rows in different blocks share few.

    Given each column's spellings, the rows are queries, and also get their respellings' terms.
    """
    rows, (values, row_of) = len(values.places), values.variants()
    columns = [(values.columns[k], values.places[:, k]) for k in in_order(values.columns)]
    found = [_of_column(column.pool, strings) for column, strings in columns]
    parts = [terms for terms, _ in found]
    parts += [_of_acronyms(column, at) for column, at in columns if not column.format.legacy]
    for of_column in zip(spellings, values.columns, values.places.T, strict=False):
        parts += map(_of_respellings, respellings_of(*of_column))
    for j, k in itertools.combinations(range(len(found)), 2):
        if k - j <= _PAIRED_COLUMNS:
            parts.append(_of_two_columns(found[j][1], found[k][1], salt=3 + j + k))
    owners, hashes, weights = map(np.concatenate, zip(*parts, strict=True))
    # One sort orders the terms, and puts the heaviest copy of each last.
    around = row_of[owners].astype(np.int64) << BITS + 8 | np.ceil(255 * weights).astype(np.int64)
    keys = []
    for blocks in values.blocks.T:
        salted = mix((blocks % (2**31 - 1)).astype(np.int32)[owners], hashes) & 2**bits - 1
        keys.append((around | salted.astype(np.int64) << 8)[(blocks > 0)[owners]])
    packed = np.sort(np.concatenate(keys))
    packed = packed[np.diff(packed >> 8, append=-1) != 0]
    starts = np.searchsorted(packed, np.arange(rows + 1) << BITS + 8).astype(np.int32)
    terms = (packed >> 8 & 2**BITS - 1).astype(np.int32)
    weights = (packed & 255).astype(np.float32) / 255
    return scipy.sparse.csr_array((weights, terms, starts), (rows, 2**bits))


def vector_lengths(values: Values, terms: scipy.sparse.csr_array) -> Float[np.ndarray, " rows"]:
    """1, unless a row has alternatives. Then each gets about the weight that it would alone."""
    if not values.alternatives:
        return np.ones(len(values.places))
    alone = terms_of(values._replace(alternatives={}))
    return np.sqrt(np.diff(terms.indptr) / np.maximum(np.diff(alone.indptr), 1))


def rarity_weights(counts: Int[np.ndarray, " terms"], records: int) -> Float[np.ndarray, " terms"]:
    """Inverse document frequency."""
    return 1 + np.log((records + 1) / (counts + 1))
