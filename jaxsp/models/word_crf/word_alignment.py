"""Aligns each word that only one string has with the other's, in any order.

Two words are compared by their longest common subsequence, in which look-alike characters are
equal. This is the definition. csrc/word_crf/word_alignment.h computes the same.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsp.models.word_crf.weights import (
    ALIGNMENT_FEATURES,
    MOST_LETTERS,
    MOST_WORDS,
    WORD_PAIR_BUCKETS,
)
from jaxsp.text.glyphs import IDEOGRAPHS, MISREAD, READ_AS
from jaxsp.text.nicknames import nickname_table, pair_hash
from jaxsp.text.word_runs import Flag
from jaxsp.text.words import Words

NICKNAME, ABBREVIATION = 0.8, 0.7  # how well each aligns two words; equal words have 1


class Spellings(NamedTuple):
    code: Int[Array, "words letters"]
    look: Int[Array, "words letters"]
    counted: Bool[Array, "words letters"]


class UnsharedWords(NamedTuple):
    """Padded to `MOST_WORDS`."""

    present: Bool[Array, " words"]
    word: Int[Array, " words"]
    flags: Int[Array, " words"]
    rarity: Float[Array, " words"]
    spellings: Spellings  # without leading zeros
    initials: Spellings  # of all of them, as one word
    rare_words: Float[Array, ""]  # the squared rarity of all the string's words
    ideographs: Int[Array, " n+1"]  # zero at other positions

    @property
    def sizes(self) -> Int[Array, " words"]:
        return self.spellings.counted.sum(axis=1)

    @property
    def are_roman(self) -> Bool[Array, " words"]:
        code, _, counted = self.spellings
        is_numeral = (code == ord("i")) | (code == ord("v")) | (code == ord("x"))
        return jnp.all(is_numeral | ~counted, axis=1) & (self.sizes > 0)

    def flagged(self, flag: Flag) -> Bool[Array, " words"]:
        return self.flags & flag.value > 0


def _as_byte(code: Array) -> Array:
    return jnp.where(code < 128, code, 128 + code % 128)


def unshared_words(
    text: Words, begins: Bool[Array, " n+1"], rarity: Float[Array, " n+1"], rare_words: Array
) -> UnsharedWords:
    """``begins`` marks their first letters."""
    starts = jnp.nonzero(begins, size=MOST_WORDS)[0]
    present, offsets = starts > 0, jnp.arange(MOST_LETTERS)
    places = jnp.minimum(starts[:, None] + offsets, len(begins) - 1)
    code, look = jnp.asarray(text.code)[places], jnp.asarray(text.glyph)[places]
    for misread, letter in zip(MISREAD, READ_AS, strict=True):
        look = jnp.where(look == ord(misread), ord(letter), look)
    code, look = _as_byte(code), _as_byte(look)
    word, flags, size = (jnp.asarray(a)[starts] for a in (text.word, text.flags, text.word_size))
    counted = present[:, None] & (offsets < size[:, None]) & (jnp.cumsum(code != ord("0"), 1) > 0)
    is_ideograph = (text.glyph >= IDEOGRAPHS.start) & (text.glyph < IDEOGRAPHS.stop)
    return UnsharedWords(
        *(present, word, flags, rarity[starts] * present),
        Spellings(code, look, counted),
        Spellings(code[None, :, 0], look[None, :, 0], present[None]),
        rare_words,
        jnp.where(is_ideograph & (jnp.arange(len(begins)) <= text.length), text.glyph, 0),
    )


def common_subsequences(x: Spellings, y: Spellings) -> Int[Array, "x_words y_words"]:
    """The length of the longest, by Hyyrö's algorithm, with a bit for each letter of y's words."""
    bits = y.counted.astype(jnp.int32) << jnp.arange(y.counted.shape[1], dtype=jnp.int32)
    every = 2**MOST_LETTERS - 1

    def take_letter(unmatched: Array, letter: Spellings) -> tuple[Array, None]:
        code, look, counted = (array[:, None, None] for array in letter)
        equal = counted & ((code == y.code) | (look == y.look))
        matched = unmatched & jnp.sum(bits * equal, axis=2, dtype=jnp.int32)
        return ((unmatched + matched) | (unmatched - matched)) & every, None

    # Under shard_map, a scan's first carry must vary over the same devices as both strings.
    start = 0 * x.code[:, :1] * y.code[:, 0] + every
    unmatched, _ = jax.lax.scan(take_letter, start, jax.tree.map(jnp.transpose, x))
    return MOST_LETTERS - jax.lax.population_count(unmatched)


def _features(
    side: UnsharedWords, other: UnsharedWords, common: Array, nicknames: Array
) -> Float[Array, " features"]:
    real = side.rarity.dtype
    paired, n, m = side.present[:, None] & other.present, side.sizes[:, None], other.sizes
    total = jnp.maximum(n + m, 1)
    alike = paired & (common == n) & (common == m)
    differ = paired & ~alike
    numbers = differ & side.flagged(Flag.HAS_DIGIT)[:, None] & other.flagged(Flag.HAS_DIGIT)
    romans = differ & side.are_roman[:, None] & other.are_roman
    spelt = differ & ~numbers & ~romans
    same_start = spelt & (side.spellings.code[:, :1] == other.spellings.code[:, 0])
    shortened, spelt_out = same_start & (common == n), same_start & (common == m)
    worth = [
        alike.astype(real),
        spelt * jnp.maximum(4 * common - total, 0).astype(real) / total,
        NICKNAME * (paired & nicknames).astype(real),
        ABBREVIATION * (shortened | spelt_out).astype(real),
    ]
    aligned = jnp.max(jnp.stack(worth), axis=(0, 2))
    count, others = side.present.sum(), other.present.sum()
    of_initials = common_subsequences(side.spellings, other.initials)[:, 0]
    acronym = jnp.max(side.sizes * ((of_initials == side.sizes) & (side.sizes > 1))).astype(real)
    in_other = jnp.any(side.ideographs[:, None] == other.ideographs, axis=1)

    def several(marks: Array) -> Array:
        found = jnp.sum(marks if marks.ndim == 1 else marks.any(axis=1), dtype=real)
        return found / (found + 1)

    found = {
        "rare words aligned": jnp.sum(side.rarity**2 * aligned) / (side.rare_words + 1e-6),
        "share aligned": aligned.sum() / jnp.maximum(count, 1),
        "rarest unaligned": jnp.max(side.rarity * (1 - aligned)),
        "first word": jnp.max(aligned * side.flagged(Flag.FIRST_WORD)),
        "last word": jnp.max(aligned * side.flagged(Flag.LAST_WORD)),
        "nearest number": jnp.max((numbers * 2 * common).astype(real) / total),
        "acronym": acronym / jnp.maximum(others, 1),
        "acronym of the whole name": (count == 1) * (acronym == others) * acronym / (acronym + 2),
        "unaligned": several(side.present & (aligned == 0)),
        "similar": several(spelt & (8 * common >= 3 * total)),
        "look alike": several(alike),
        "nicknames": several(paired & nicknames),
        "abbreviations": several(shortened & (n > 1)),
        "initials": several(shortened & (n == 1)),
        "spelt out": several(spelt_out),
        "numbers differ": several(numbers),
        "roman numerals differ": several(romans),
        "letters differ": several(spelt & (n == 1) & (m == 1)),
        "ideographs shared": several((side.ideographs > 0) & in_other),
        "ideographs unshared": several((side.ideographs > 0) & ~in_other) * other.ideographs.any(),
    }
    return 2 * jnp.stack([found[name] for name in ALIGNMENT_FEATURES])


def align_words(
    x: UnsharedWords, y: UnsharedWords
) -> tuple[Float[Array, " features"], Int[Array, "words words"]]:
    """`ALIGNMENT_FEATURES` of x and then of y, and each pair of words' bucket, or 0 for padding."""
    common = common_subsequences(x.spellings, y.spellings)
    hashes, table = pair_hash(x.word[:, None], y.word), nickname_table()
    listed = jnp.asarray(np.sort(table[table != 0]))
    nicknames = listed[jnp.searchsorted(listed[:-1], hashes, method="scan_unrolled")] == hashes
    features = _features(x, y, common, nicknames), _features(y, x, common.T, nicknames.T)
    buckets = jnp.maximum(hashes & (WORD_PAIR_BUCKETS - 1), 1) * (x.present[:, None] & y.present)
    return jnp.concatenate(features), buckets
