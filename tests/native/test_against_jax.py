"""The library is held to the JAX model, which the other tests hold to enumeration."""

import ctypes
import os
import random

import numpy as np
import pytest

from jaxsp.csrc import build, library
from jaxsp.matching.comparers import OVERLAPS
from jaxsp.matching.native_comparer import NativeComparer
from jaxsp.matching.traced_comparer import TracedComparer
from jaxsp.models import WordCRF
from jaxsp.models.word_crf import weights as word_weights
from jaxsp.text.words import Rarity, WordPool
from tests.conftest import needs_library

pytestmark = needs_library

WORDS = """acme ltd st street 12 012 0 12b unit (uk) o'neil a.b.c abc iron irons ir0n 東京 东北 😀 é
- ) ( gmbh bob robert ii iii ai сор cop blv internationalisation""".split()


def strings_of(count, most_words, most_characters):
    rng = random.Random(count)
    texts = (" ".join(rng.choices(WORDS, k=rng.randint(1, most_words))) for _ in range(count))
    return ["", *(text[:most_characters] for text in texts)]


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Each that this processor can run. The sanitizers and clang ask for a build of their own."""
    widest = library.library().widest_vectors()
    paths = [build.library_path(width) for width in build.INSTRUCTIONS if width <= widest]
    if os.environ.get("JAXSP_TEST_OWN_BUILD"):
        paths = [build.build_one(widest, tmp_path_factory.mktemp("native"))]
    return [library.declared(ctypes.CDLL(str(path))) for path in paths]


@pytest.fixture(scope="module")
def params():
    """Moved at random, so that no weight is zero or equal to another."""
    start = word_weights.as_vector(word_weights.saved_weights("pretrained"))
    return word_weights.from_vector(start + np.random.default_rng(0).normal(0, 0.3, len(start)))


def comparers(builds, strings, counted, viterbi):
    pool = WordPool(strings).with_rarity(Rarity.of(strings * 10) if counted else None)
    natives = [NativeComparer(pool, viterbi) for _ in builds]
    for native, built in zip(natives, builds, strict=True):
        native.library = built
    return TracedComparer(WordCRF(), pool, viterbi), natives


def random_ids(strings, count):
    ids = np.random.default_rng(0).integers(1, len(strings), (count, 2), np.int32)
    ids[0] = 1
    return ids


def test_the_weights_are_laid_out_alike(builds):
    assert {built.weight_count() for built in builds} == {len(word_weights.UNIT_VECTOR)}


def test_encoding(builds, monkeypatch):
    rng = random.Random(0)
    strings = ["".join(rng.choices("ab1 ().\0é東😀", k=rng.randrange(30))) for _ in range(500)]
    strings += ["x" * 300, *strings_of(100, 9, 99)]
    monkeypatch.setattr("jaxsp.text.words.library", lambda: None)
    truth = WordPool(strings).arrays
    for built in builds:
        monkeypatch.setattr("jaxsp.text.words.library", lambda built=built: built)
        found = WordPool(strings).arrays
        assert found.keys() == truth.keys()
        for name in truth:
            np.testing.assert_array_equal(found[name], truth[name], err_msg=name)


@pytest.mark.parametrize(
    ("words", "length", "pairs", "viterbi"),
    [
        (6, 26, 150, False),
        pytest.param(6, 26, 150, True, marks=pytest.mark.slow),
        pytest.param(120, 430, 21, False, marks=pytest.mark.slow),
    ],
)
def test_log_odds_and_gradients(builds, params, words, length, pairs, viterbi):
    strings = strings_of(60, words, length)
    ids, slopes = random_ids(strings, pairs), np.random.default_rng(0).normal(size=pairs)
    for counted in (False, True):
        traced, natives = comparers(builds, strings, counted, viterbi)
        oracle = traced.differentiable(ids)
        values, gradient = oracle.similarities(params), oracle.gradient(params, slopes)
        for native in natives:
            np.testing.assert_allclose(native.similarities(params, ids), values, 1e-4, 1e-3)
            found = native.gradient(params, ids, slopes)
            # Best paths that tie take the same characters, but may make other transitions.
            for name in set(gradient) - ({"transitions", "final", "x", "y"} if viterbi else set()):
                size = max(np.abs(gradient[name]).max(), 1)
                np.testing.assert_allclose(
                    found[name], gradient[name], 0, 2e-3 * size, err_msg=name
                )


def test_overlaps(builds):
    strings = [*strings_of(60, 3, 26), "1971-06-24", "1971-60-24", "1971-6-24", "1961-06-25"]
    ids = np.append(random_ids(strings, 100), [[61, 62], [61, 63], [61, 64]], axis=0)
    traced, natives = comparers(builds, strings, True, False)
    truth = traced.overlaps(ids)
    assert truth[-3:, OVERLAPS.index("one slip")].tolist() == [1, 1, 0]
    for native in natives:
        np.testing.assert_allclose(native.overlaps(ids), truth, atol=1e-4)


@pytest.mark.parametrize(
    ("words", "length"), [(6, 26), pytest.param(60, 200, marks=pytest.mark.slow)]
)
def test_best_alignments(builds, params, words, length):
    strings = strings_of(40, words, length)
    ids = random_ids(strings, 25)
    traced, natives = comparers(builds, strings, True, False)
    truths = traced.align(params, ids)
    for native in natives:
        for found, truth in zip(native.align(params, ids), truths, strict=True):
            assert found.ends[-1].tolist() == truth.ends[-1].tolist()
            assert found.total == pytest.approx(truth.total, abs=1e-3)
            assert found.shares.sum() == pytest.approx(truth.shares.sum(), abs=1e-3)


def test_results_do_not_depend_on_the_number_of_threads(builds, params, monkeypatch):
    strings = strings_of(300, 9, 60)
    ids, native = random_ids(strings, 9000), comparers(builds, strings, True, False)[1][-1]
    found = []
    for threads in "12":
        monkeypatch.setenv("PJRT_NPROC", threads)
        gradient = word_weights.as_vector(native.gradient(params, ids, np.ones(len(ids))))
        found.append(np.append(native.similarities(params, ids), gradient))
    np.testing.assert_array_equal(*found)
