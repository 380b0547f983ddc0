"""What the word CRF observes of a pair. None of it depends on the parameters.

This is the definition. csrc/word_crf/evidence.h computes the same in linear time, and
tests/native compares the two.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxsp.models.side import require_one_pair
from jaxsp.models.word_crf.scorers import Features
from jaxsp.models.word_crf.weights import EDIT_FEATURES, SIDE_FEATURES, SYMBOLS, WORD_BUCKETS
from jaxsp.models.word_crf.word_alignment import (
    UnsharedWords,
    align_words,
    unshared_words,
)
from jaxsp.text.word_runs import Flag
from jaxsp.text.words import COUNT_STEPS, MOST_COMMON, Words

TYPICAL_RARITY = 0.7  # every word and trigram has this rarity when there is no corpus


class LatticeSide(NamedTuple):
    """What the lattice reads of one string."""

    length: Int[Array, ""]
    code: Int[Array, " n+1"]
    symbol: Int[Array, " n+1"]  # an index into SYMBOLS
    word_starts: Bool[Array, " n+1"]
    word_ends: Bool[Array, " n+1"]
    features: tuple[Bool[Array, " n+1"], ...]  # EDIT_FEATURES, after "any"


class Evidence(NamedTuple):
    x: LatticeSide
    y: LatticeSide
    features: Features


class Buckets(NamedTuple):
    """A sparse vector with 1 / sqrt(k) in each of k buckets. Bucket 0 is padding."""

    indices: Int[Array, "..."]

    def __matmul__(self, table: Float[Array, " buckets"]) -> Float[Array, ""]:
        used = self.indices > 0
        return jnp.sum(table[self.indices], where=used) / jnp.sqrt(jnp.maximum(used.sum(), 1))


class _Side(NamedTuple):
    lattice: LatticeSide
    summary: Float[Array, " features"]  # SIDE_FEATURES
    positions: list[Array]  # POSITION_FEATURES
    totals: Float[Array, " features"]  # those, summed over the string
    buckets: Int[Array, " n+1"]  # at the start of a word that the other lacks, its bucket; or 0
    unshared: UnsharedWords


def observe(x: Words, y: Words) -> Evidence:
    require_one_pair(x, y, "WordCRF.encode")
    left, right = _side(x, y), _side(y, x)
    of_both = [  # PAIR_FEATURES
        jnp.sqrt(left.summary[0] * right.summary[0]),
        jnp.sqrt(left.summary[1] * right.summary[1]),
        jnp.minimum(x.length, y.length) / jnp.maximum(jnp.maximum(x.length, y.length), 1),
        x.corpus_size > 0,
    ]
    whole = 2 * jnp.concatenate([left.summary, right.summary, jnp.stack(of_both)]) - 1
    aligned, word_pairs = align_words(left.unshared, right.unshared)
    features = Features(
        inputs=jnp.append(whole, aligned),
        positions=jnp.append(left.totals, right.totals),
        length=x.length + y.length,
        equal=x.identity == y.identity,
        one_slip=_is_one_slip(x, y),
        words=Buckets(jnp.append(left.buckets, right.buckets)),
        word_pairs=Buckets(word_pairs),
    )
    return Evidence(left.lattice, right.lattice, features)


def _is_one_slip(x: Words, y: Words) -> Bool[Array, ""]:
    """Whether they differ in at most two neighbouring characters, and agree in more than that."""
    shorter, longer = jnp.minimum(x.length, y.length), jnp.maximum(x.length, y.length)
    x_code, y_code = jnp.asarray(x.code), jnp.asarray(y.code)
    steps = jnp.arange(min(len(x_code), len(y_code)) - 1)
    front = jnp.cumprod((steps < shorter) & (x_code[1 + steps] == y_code[1 + steps])).sum()
    same_from_end = x_code[x.length - steps] == y_code[y.length - steps]
    agreed = front + jnp.cumprod((front + steps < shorter) & same_from_end).sum()
    return longer - agreed <= jnp.minimum(2, agreed - 1)


def _inside(text: Words) -> Bool[Array, " n+1"]:
    return jnp.arange(len(text.code)) <= text.length


def position_features(text: Words, other: Words) -> Float[Array, "features n+1"]:
    return jnp.stack(_side(text, other).positions)


@jax.jit  # so that a program which observes a pair several times traces this once
def _side(text: Words, other: Words) -> _Side:
    inside = _inside(text)
    flags = jnp.where(inside, text.flags, 0)

    def flagged(flag: Flag) -> Array:
        return flags & flag.value > 0

    def in_other(mine: Array, theirs: Array) -> Array:
        found = jnp.any(jnp.where(_inside(other), theirs, 0)[:, None] == mine, axis=0)
        return found & (mine != 0) & inside[: len(mine)]

    def rarity(count: Array) -> Array:
        """1 for what occurs once, and 0 for what occurs as often as there are strings."""
        known = 1 - count / (COUNT_STEPS * jnp.maximum(text.corpus_size, 1))
        counted = (text.corpus_size > 0) | (count == MOST_COMMON)
        return jnp.where(counted, jnp.maximum(known, 0), TYPICAL_RARITY)

    space, punctuation, digit, begins, bracketed, first, last, has_digit = map(flagged, Flag)
    shared, begun = in_other(text.word, other.word), in_other(text.prefix, other.prefix)
    shared_trigram, in_word = in_other(text.trigram, other.trigram), inside & (text.trigram != 0)
    unshared = inside & (text.word != 0) & ~shared
    word_rarity, trigram_rarity = rarity(text.word_count), rarity(text.trigram_count)
    size = jnp.clip(text.word_size, 1, 16).astype(word_rarity.dtype)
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
        "initials are a word of the other": in_other(jnp.atleast_1d(text.initials), other.word)[0],
        "length": text.length / (text.length + 20),
    }

    folded = text.code | 32
    symbol = jnp.select(
        [
            (folded >= ord("a")) & (folded <= ord("z")),
            (text.code >= ord("0")) & (text.code <= ord("9")),
        ],
        [folded - ord("a"), text.code - ord("0") + SYMBOLS.index("0")],
        SYMBOLS.index("other") - punctuation - 2 * space,
    )
    word_starts = jnp.pad(begins[1:], (0, 1))
    word_ends = (word_starts | (jnp.arange(len(inside)) == text.length)) & (text.word != 0)
    bucket = jnp.where(missing, jnp.maximum(text.word & (WORD_BUCKETS - 1), 1), 0)
    totals = jnp.stack([jnp.sum(feature, dtype=size.dtype) for feature in features])
    by_edit = tuple(features[1 : len(EDIT_FEATURES)])
    lattice = LatticeSide(text.length, text.code, symbol, word_starts, word_ends, by_edit)
    words = unshared_words(text, missing, word_rarity, jnp.sum(begins * word_rarity**2))
    in_order = jnp.stack([summary[name] for name in SIDE_FEATURES])
    return _Side(lattice, in_order, features, totals, bucket, words)
