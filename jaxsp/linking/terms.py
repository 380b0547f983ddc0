"""What the candidate index knows of a record: hashes of its words and of runs of its letters."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from jaxsp.linking.records import Column
from jaxsp.text.word_runs import mix
from jaxsp.text.words import WordPool

BITS = 31
_FULL_WEIGHT_LENGTH = 60  # a longer value is damped, or a description would drown out a name


def _entries(starts: np.ndarray, strings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of some strings' entries in a ragged array, and which of them each is in."""
    sizes = starts[strings + 1] - starts[strings]
    owners = np.repeat(np.arange(len(strings), dtype=np.int32), sizes)
    return np.arange(len(owners)) + (starts[strings] - np.cumsum(sizes) + sizes)[owners], owners


def _of_strings(pool: WordPool, strings: Int[np.ndarray, " strings"]) -> scipy.sparse.csr_array:
    arrays, lengths = pool.arrays, pool.lengths[strings]
    positions, owner = _entries(arrays["starts"], strings)
    word_runs, word_owner = _entries(arrays["first_runs"], strings)
    trigram, initials = arrays["trigram"][positions], arrays["initials"][strings]
    is_word = arrays["word_size"][word_runs] > 0
    words, word_owner, letters = word_runs[is_word], word_owner[is_word], np.flatnonzero(trigram)
    # Six letters are rare enough to find one row among millions. Half of them will do.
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
    rows, terms = map(np.concatenate, zip(*parts, strict=True))
    damping = np.minimum(1, _FULL_WEIGHT_LENGTH / np.maximum(lengths, 1), dtype=np.float32)
    order = np.argsort(rows.astype(np.min_scalar_type(len(strings))), kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(rows, minlength=len(strings))))
    parts_of_matrix = damping[rows[order]], terms[order] & 2**BITS - 1, starts
    return scipy.sparse.csr_array(parts_of_matrix, (len(strings), 2**BITS))


def terms_of(
    columns: Sequence[Column],
    values: Int[np.ndarray, "records columns"],
    blocks: Int[np.ndarray, " records"],
    bits: int = BITS,
) -> scipy.sparse.csr_array:
    """Each record's terms, with weights up to one. Records in different blocks share few."""
    salt, keys = (blocks % (2**31 - 1)).astype(np.int32), []
    for column, ids in zip(columns, values.T, strict=True):
        used, places = np.unique(ids * (blocks > 0), return_inverse=True)
        found = _of_strings(column.pool, used)[places].tocoo()
        terms = mix(salt[found.row], found.col.astype(np.int32)) & 2**bits - 1
        # One sort orders the terms, and puts the heaviest copy of each last.
        weights = np.ceil(255 * found.data).astype(np.int64)
        keys.append((found.row.astype(np.int64) << BITS | terms) << 8 | weights)
    packed = np.sort(np.concatenate(keys))
    packed = packed[np.diff(packed >> 8, append=-1) != 0]
    starts = np.searchsorted(packed, np.arange(len(values) + 1) << BITS + 8).astype(np.int32)
    terms = (packed >> 8 & 2**BITS - 1).astype(np.int32)
    weights = (packed & 255).astype(np.float32) / 255
    return scipy.sparse.csr_array((weights, terms, starts), (len(values), 2**bits))


def rarity_weights(counts: Int[np.ndarray, " terms"], records: int) -> Float[np.ndarray, " terms"]:
    """Inverse document frequency."""
    return 1 + np.log((records + 1) / (counts + 1), dtype=np.float32)
