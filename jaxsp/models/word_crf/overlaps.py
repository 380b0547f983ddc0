"""What two strings share and where they clash, with no weights. Linking adds it to the log-odds.

This is the definition. native/overlaps.h computes the same, and is held to it.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsp.models.word_crf.evidence import observe
from jaxsp.models.word_crf.weights import ALIGNMENT_FEATURES, SIDE_FEATURES
from jaxsp.text.words import Words

_LEAST_RARITY = 0.2  # of a word whose replacement is a clash, which leaves out legal forms


def _is_one_slip(x: Words, y: Words) -> Array:
    """Whether they differ in at most two neighbouring characters, and agree in more than that."""
    shorter, longer = jnp.minimum(x.length, y.length), jnp.maximum(x.length, y.length)
    x_code, y_code = jnp.asarray(x.code), jnp.asarray(y.code)
    steps = jnp.arange(min(len(x_code), len(y_code)) - 1)
    front = jnp.cumprod((steps < shorter) & (x_code[1 + steps] == y_code[1 + steps])).sum()
    same_from_end = x_code[x.length - steps] == y_code[y.length - steps]
    agreed = front + jnp.cumprod((front + steps < shorter) & same_from_end).sum()
    return longer - agreed <= jnp.minimum(2, agreed - 1)


def overlaps(x: Words, y: Words) -> Float[Array, " 6"]:
    """Each is from 0 to 1. The first is nearly the cosine of trigram TF-IDF."""
    evidence = observe(x, y)
    sides = (evidence.whole[: 2 * len(SIDE_FEATURES)].reshape(2, -1) + 1) / 2
    shared = sides[:, SIDE_FEATURES.index("rare trigrams shared")]
    words = dict(zip(ALIGNMENT_FEATURES, evidence.words.features.reshape(2, -1).T / 2, strict=True))
    numbers = words["numbers differ"] + words["roman numerals differ"] + words["letters differ"]
    cosine, containment = jnp.sqrt(shared.prod()), shared.max()
    # It ignores rarity, by which the words of a large cluster count for little and its typos much.
    equal = sides[:, SIDE_FEATURES.index("share of words")]
    covered = jnp.prod(equal + (1 - equal) * words["share aligned"])
    replaced = (words["unaligned"] > 0) & (words["rarest unaligned"] > _LEAST_RARITY)
    clashes = numbers.any(), replaced.all()
    return jnp.stack([cosine, containment, covered, _is_one_slip(x, y), *clashes])
