"""What the word CRF observes of a pair. None of it depends on the parameters.

This is the definition. native/evidence.h computes the same in linear time, and is held to it.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxsp.models.side import require_one_pair
from jaxsp.models.word_crf.weights import EDIT_FEATURES, SIDE_FEATURES, SYMBOLS, WORD_BUCKETS
from jaxsp.models.word_crf.word_alignment import (
    UnsharedWords,
    WordAlignment,
    align_words,
    unshared_words,
)
from jaxsp.text.word_runs import Flag
from jaxsp.text.words import COUNT_STEPS, MOST_COMMON, Words

TYPICAL_RARITY = 0.7  # stands in when there is no corpus


class SideEvidence(NamedTuple):
    length: Int[Array, ""]
    code: Int[Array, " n+1"]
    symbol: Int[Array, " n+1"]  # an index into SYMBOLS
    word_starts: Bool[Array, " n+1"]
    word_ends: Bool[Array, " n+1"]
    unshared: Int[Array, " n+1"]  # at the start of a word that the other lacks, its bucket; or 0
    features: tuple[Bool[Array, " n+1"], ...]  # EDIT_FEATURES, after "any"
    totals: Float[Array, " features"]  # POSITION_FEATURES, summed over the string


class Evidence(NamedTuple):
    x: SideEvidence
    y: SideEvidence
    equal: Bool[Array, ""]
    whole: Float[Array, " features"]  # each within a few units of zero, at any length
    words: WordAlignment


class _Side(NamedTuple):
    evidence: SideEvidence
    summary: Float[Array, " features"]  # SIDE_FEATURES
    positions: list[Array]  # POSITION_FEATURES
    unshared: UnsharedWords


def observe(x: Words, y: Words) -> Evidence:
    require_one_pair(x, y, "WordCRF.encode")
    (left, x_summary, _, x_words), (right, y_summary, _, y_words) = _side(x, y), _side(y, x)
    both = [
        jnp.sqrt(x_summary[0] * y_summary[0]),  # near the cosines of words' and trigrams' TF-IDF
        jnp.sqrt(x_summary[1] * y_summary[1]),
        jnp.minimum(x.length, y.length) / jnp.maximum(jnp.maximum(x.length, y.length), 1),
        x.corpus_size > 0,
    ]
    whole = jnp.concatenate([x_summary, y_summary, jnp.stack(both)])
    return Evidence(
        left, right, x.identity == y.identity, 2 * whole - 1, align_words(x_words, y_words)
    )


def _inside(text: Words) -> Bool[Array, " n+1"]:
    return jnp.arange(len(text.code)) <= text.length


def position_features(own: Words, other: Words) -> Float[Array, "features n+1"]:
    return jnp.stack(_side(own, other).positions)


def _side(own: Words, other: Words) -> _Side:
    inside = _inside(own)
    flags = jnp.where(inside, own.flags, 0)

    def flagged(flag: Flag) -> Array:
        return flags & flag.value > 0

    def in_other(mine: Array, theirs: Array) -> Array:
        found = jnp.any(jnp.where(_inside(other), theirs, 0)[:, None] == mine, axis=0)
        return found & (mine != 0) & inside[: len(mine)]

    def rarity(count: Array) -> Array:
        """1 for what occurs once, and 0 for what occurs as often as there are strings."""
        known = 1 - count / (COUNT_STEPS * jnp.maximum(own.corpus_size, 1))
        counted = (own.corpus_size > 0) | (count == MOST_COMMON)
        return jnp.where(counted, jnp.maximum(known, 0), TYPICAL_RARITY)

    space, punctuation, digit, begins, bracketed, first, last, has_digit = map(flagged, Flag)
    shared, begun = in_other(own.word, other.word), in_other(own.prefix, other.prefix)
    shared_trigram, in_word = in_other(own.trigram, other.trigram), inside & (own.trigram != 0)
    unshared = inside & (own.word != 0) & ~shared
    word_rarity, trigram_rarity = rarity(own.word_count), rarity(own.trigram_count)
    size = jnp.clip(own.word_size, 1, 16).astype(word_rarity.dtype)
    features = [
        *(inside, space | punctuation, digit, begins, shared, punctuation, bracketed, first),
        *(begun & unshared, shared_trigram, has_digit & unshared),
        2 * (word_rarity - TYPICAL_RARITY) * shared,
        2 * (word_rarity - TYPICAL_RARITY) * unshared,
        2 * (trigram_rarity - TYPICAL_RARITY) * shared_trigram,
        *(unshared / size, unshared * size / 8),
    ]

    def share(of: Array, where: Array) -> Array:
        return jnp.sum(of * where, dtype=size.dtype) / (jnp.sum(of, dtype=size.dtype) + 1e-6)

    def several(where: Array) -> Array:
        count = jnp.sum(where, dtype=size.dtype)
        return count / (count + 1)

    missing, foreign = begins & unshared, begins & ~begun
    summary = {
        "rare words shared": share(begins * word_rarity**2, shared),
        "rare trigrams shared": share(in_word * trigram_rarity**2, shared_trigram),
        "rare prefixes shared": share(begins * word_rarity**2, begun),
        "share of words": share(begins, shared),
        "trigrams shared outside parentheses": share(in_word & ~bracketed, shared_trigram),
        "trigrams of numbers shared": share(in_word & has_digit, shared_trigram),
        "words shared": several(begins & shared),
        "words unshared": several(missing & ~bracketed),
        "prefixes unshared": several(foreign & ~bracketed),
        "unshared in parentheses": several(missing & bracketed),
        "short words unshared": several(missing & (size <= 2)),
        "numbers unshared": several(missing & has_digit),
        "numbers shared": several(begins & shared & has_digit),
        "digits unshared": several(digit & ~shared_trigram),
        "rarest unshared prefix": jnp.max(word_rarity * foreign),
        "rarest shared word": jnp.max(word_rarity * shared),
        "commonest unshared word": jnp.max((1 - word_rarity) * missing),
        "first word shared": jnp.any(first & shared),
        "last word shared": jnp.any(last & shared),
        "initials are a word of the other": in_other(jnp.atleast_1d(own.initials), other.word)[0],
        "length": own.length / (own.length + 20),
    }

    folded = own.code | 32
    symbol = jnp.select(
        [
            (folded >= ord("a")) & (folded <= ord("z")),
            (own.code >= ord("0")) & (own.code <= ord("9")),
        ],
        [folded - ord("a"), own.code - ord("0") + SYMBOLS.index("0")],
        SYMBOLS.index("other") - punctuation - 2 * space,
    )
    word_starts = jnp.pad(begins[1:], (0, 1))
    word_ends = (word_starts | (jnp.arange(len(inside)) == own.length)) & (own.word != 0)
    bucket = jnp.where(missing, jnp.maximum(own.word & (WORD_BUCKETS - 1), 1), 0)
    totals = jnp.stack([jnp.sum(feature, dtype=size.dtype) for feature in features])
    by_edit = tuple(features[1 : len(EDIT_FEATURES)])
    evidence = SideEvidence(
        own.length, own.code, symbol, word_starts, word_ends, bucket, by_edit, totals
    )
    words = unshared_words(own, missing, word_rarity, jnp.sum(begins * word_rarity**2))
    return _Side(evidence, jnp.stack([summary[name] for name in SIDE_FEATURES]), features, words)
