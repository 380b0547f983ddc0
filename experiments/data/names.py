"""Generated people's names, with typos and swapped words."""

import numpy as np

from experiments.data.datasets import Records

_ONSETS = "b br c ch d f g gr h j k l m n p r s sh st t v w z".split()
_VOWELS = "a a e e i o u ie ou".split()
_ENDINGS = "n r s l son ton ley ck ra na".split()


def generated_names(people: int, seed: int, swap: float = 0.5, typo: float = 0.05) -> Records:
    """Two records of each person. People share first and last names, which makes near misses."""
    rng = np.random.default_rng(seed)

    def word() -> str:
        syllables = [rng.choice(_ONSETS) + rng.choice(_VOWELS) for _ in range(rng.integers(1, 3))]
        return "".join(syllables) + rng.choice(_ENDINGS)

    def mistyped(character: str) -> str:
        if character == " " or rng.random() > typo:
            return character
        letter = chr(rng.integers(ord("a"), ord("z") + 1))
        return str(rng.choice(["", letter, character + letter]))

    firsts, lasts = (sorted({word() for _ in range(people // 3)}) for _ in range(2))
    strings, entities = [], []
    for cell in rng.choice(len(firsts) * len(lasts), people, replace=False):
        name = firsts[cell // len(lasts)], lasts[cell % len(lasts)]
        other = name[::-1] if rng.random() < swap else name
        strings += [" ".join(name), "".join(map(mistyped, " ".join(other)))]
        entities += [" ".join(name)] * 2
    return Records(strings, entities)
