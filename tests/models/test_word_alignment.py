import jax
import numpy as np
import pytest
from rapidfuzz.distance import LCSseq

from jaxsp.models import WordCRF
from jaxsp.models.word_crf.weights import ALIGNMENT_FEATURES
from jaxsp.models.word_crf.word_alignment import Spellings, common_subsequences


def test_common_subsequences_agree_with_rapidfuzz():
    rng = np.random.default_rng(0)
    code, sizes = rng.integers(4, size=(15, 16), dtype=np.int32), rng.integers(17, size=15)
    words = Spellings(code, code, np.arange(16) < sizes[:, None])
    texts = [row[:size].tolist() for row, size in zip(code, sizes, strict=True)]
    truth = [[LCSseq.similarity(a, b) for b in texts] for a in texts]
    np.testing.assert_array_equal(common_subsequences(words, words), truth)


@pytest.fixture(scope="module")
def features_of():
    model = WordCRF()
    observe = jax.jit(lambda *pair: model.prepare(pair).features.aligned)

    def found(x, y):
        both = model.encode([x, y, " " * 30])
        features = observe(*(jax.tree.map(lambda a, k=k: a[k], both) for k in (0, 1)))
        return {name for name, value in zip(ALIGNMENT_FEATURES, features, strict=False) if value}

    return found


@pytest.mark.parametrize(
    ("x", "y", "feature", "unlike"),
    [
        ("smyth ann", "ann smith", "similar", "ann jones"),
        ("bob hale", "robert hale", "nicknames", "rod hale"),
        ("l0ndon", "london", "look alike", "lxndon"),
        ("соре", "cope", "look alike", "cape"),
        ("fund ii", "fund iii", "roman numerals differ", "fund ill"),
        ("flat 5", "flat 6", "numbers differ", "flat 005"),
        ("nhb", "north hill bank", "acronym of the whole name", "north hill bank trust"),
        ("馬偉東", "马伟东", "ideographs shared", "码维冬"),
    ],
)
def test_each_kind_of_difference_is_seen(features_of, x, y, feature, unlike):
    assert feature in features_of(x, y) - features_of(x, unlike)
