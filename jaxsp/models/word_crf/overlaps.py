"""What two strings share and where they clash, with no weights. Linking adds it to the log-odds."""

from typing import Any

from jaxtyping import Float

from jaxsp.models.word_crf.scorers import Features
from jaxsp.models.word_crf.weights import ALIGNMENT_FEATURES, SIDE_FEATURES

_LEAST_RARITY = 0.2  # replacing a commoner word, such as a legal form, is not a clash


def overlaps(xp: Any, pair: Features) -> Float[Any, "*pairs 6"]:
    """Each is from 0 to 1. The first is nearly the cosine of trigram TF-IDF."""

    def of_sides(name: str) -> list[Any]:
        k = SIDE_FEATURES.index(name)
        return [(pair.whole[..., at] + 1) / 2 for at in (k, k + len(SIDE_FEATURES))]

    def of_words(name: str) -> list[Any]:
        k = ALIGNMENT_FEATURES.index(name)
        return [pair.aligned[..., at] / 2 for at in (k, k + len(ALIGNMENT_FEATURES))]

    x_shared, y_shared = of_sides("rare trigrams shared")
    cosine, containment = xp.sqrt(x_shared * y_shared), xp.maximum(x_shared, y_shared)
    # Coverage ignores rarity, because a large cluster's words look common and its typos rare.
    shares = zip(of_sides("share of words"), of_words("share aligned"), strict=True)
    x_covered, y_covered = (equal + (1 - equal) * aligned for equal, aligned in shares)
    # If one string has such a difference, so has the other.
    differences = "numbers differ", "roman numerals differ", "letters differ"
    numbers_differ = sum(of_words(name)[0] for name in differences) > 0
    unaligned = zip(of_words("unaligned"), of_words("rarest unaligned"), strict=True)
    x_replaced, y_replaced = ((count > 0) & (rarity > _LEAST_RARITY) for count, rarity in unaligned)
    clashes = numbers_differ, x_replaced & y_replaced
    return xp.stack([cosine, containment, x_covered * y_covered, pair.one_slip, *clashes], axis=-1)
