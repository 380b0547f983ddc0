"""Compares the native library, and the NumPy gradient, with the JAX model and `jax.grad`."""

import ctypes
import os
import random

import jax
import numpy as np
import pytest

from jaxsp.csrc import build, library
from jaxsp.matching.comparers import CLASHES, OVERLAPS
from jaxsp.matching.native_comparer import NativeComparer
from jaxsp.matching.scoring import Scorer
from jaxsp.matching.traced_comparer import TracedComparer
from jaxsp.models import WordCRF
from jaxsp.models.word_crf import weights as word_weights
from jaxsp.models.word_crf.native import EVIDENCE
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
    """The builds that this processor can run, or a fresh one for the sanitizers and clang."""
    widest = library.library().widest_vectors()
    paths = [build.library_path(width) for width in build.INSTRUCTIONS if width <= widest]
    if os.environ.get("JAXSP_TEST_OWN_BUILD"):
        paths = [build.library_path(widest, tmp_path_factory.mktemp("native"))]
        build.compile_library(widest, paths[0])
    return [library.declared(ctypes.CDLL(str(path))) for path in paths]


@pytest.fixture(autouse=True)
def jax_uses_the_scan(builds, monkeypatch):
    """The library shares the CPU kernel's sweeps, so only the scan is independent of it."""
    monkeypatch.setenv("JAXSP_SWEEP", "scan")


@pytest.fixture(scope="module")
def params():
    """The pretrained parameters plus noise, so that no weight is zero or equal to another."""
    start = word_weights.as_vector(word_weights.saved_weights("pretrained"))
    return word_weights.from_vector(start + np.random.default_rng(0).normal(0, 0.3, len(start)))


def comparers(builds, strings, counted, viterbi):
    pool = WordPool(strings).with_rarity(Rarity.of(strings * 10) if counted else None)
    natives = [NativeComparer(pool, viterbi) for _ in builds]
    for native, built in zip(natives, builds, strict=True):
        native.native.library = built
    return TracedComparer(WordCRF(), pool, viterbi), natives


def random_ids(strings, count):
    ids = np.random.default_rng(0).integers(1, len(strings), (count, 2), np.int32)
    ids[0] = 1
    return ids


def test_the_weights_and_evidence_are_laid_out_alike(builds, params):
    weights = len(word_weights.as_vector(params, word_weights.LATTICE_SHAPES))
    for built in builds:
        assert (built.weight_count(), built.evidence_size()) == (weights, EVIDENCE.itemsize)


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


def assert_same_gradient(found, truth, ignored=()):
    assert found.keys() == truth.keys()
    for name in set(truth) - set(ignored):
        size = max(np.abs(truth[name]).max(), 1)
        np.testing.assert_allclose(found[name], truth[name], 0, 2e-3 * size, err_msg=name)


@pytest.mark.parametrize("counted", [False, True])
def test_features(builds, counted):
    strings = strings_of(60, 6, 26)
    ids = random_ids(strings, 150)
    traced, natives = comparers(builds, strings, counted, False)
    oracle = traced.differentiable(ids)
    for batch, chunk in zip(oracle.batches.plan, oracle.chunks, strict=True):
        for native in natives:
            found = native.native.features(ids[batch.pairs])
            for name in EVIDENCE.names:
                truth = np.asarray(getattr(chunk.x.features, name))[: len(batch.pairs)]
                np.testing.assert_allclose(getattr(found, name), truth, 0, 1e-4, err_msg=name)


@pytest.mark.parametrize("viterbi", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_log_odds_and_gradients(builds, params, viterbi):
    strings = strings_of(60, 6, 26)
    ids, slopes = random_ids(strings, 150), np.random.default_rng(0).normal(size=150)
    # Best paths that tie take the same characters, but may make other transitions.
    ignored = ("transitions", "final", "x", "y") if viterbi else ()
    for counted in (False, True):
        traced, natives = comparers(builds, strings, counted, viterbi)
        oracle = traced.differentiable(ids)
        values, gradient = oracle.similarities(params), oracle.gradient(params, slopes)
        for native in natives:
            pairs = native.differentiable(ids)
            np.testing.assert_allclose(native.similarities(params, ids), values, 1e-4, 1e-3)
            np.testing.assert_allclose(pairs.similarities(params), values, 1e-4, 1e-3)
            assert_same_gradient(pairs.gradient(params, slopes), gradient, ignored)


@pytest.mark.slow
@pytest.mark.parametrize(("words", "length"), [(60, 200)])
def test_long_strings(builds, params, words, length):
    """Past 64 positions hashes go in a table, and past 15 unshared words the rest are ignored."""
    strings = strings_of(60, words, length)
    ids, slopes = random_ids(strings, 6), np.random.default_rng(0).normal(size=6)
    traced, natives = comparers(builds, strings, True, False)
    texts = tuple(traced.pool.take(side, traced.pool.lengths[ids].max()) for side in ids.T)

    def weighted_sum(params, texts):
        values = jax.vmap(WordCRF().log_odds, (None, 0))(params, texts)
        return values @ slopes, values

    gradient, values = jax.jit(jax.grad(weighted_sum, has_aux=True))(params, texts)
    for native in natives:
        pairs = native.differentiable(ids.repeat(4, axis=0))  # more than one tile's worth
        np.testing.assert_allclose(pairs.similarities(params), values.repeat(4), 1e-4, 1e-3)
        assert_same_gradient(pairs.gradient(params, slopes.repeat(4) / 4), gradient)


def test_overlaps(builds, params):
    examples = [
        ("1971-06-24", "1971-60-24", "one slip", 1),
        ("1971-06-24", "1971-6-24", "one slip", 1),
        ("1971-06-24", "1961-06-25", "one slip", 0),
        ("flat 5", "flat 6", "numbers differ", 1),
        ("flat 5", "flat 05", "numbers differ", 0),
        ("red gate", "big gate", "words replaced", 1),
        ("gate ltd", "gate gmbh", "words replaced", 0),
        ("red gate", "gate", "words covered", 0.5),
        ("red gate", "red gate", "cosine", 1),
        ("red", "big", "containment", 0),
    ]
    given = [text for example in examples for text in example[:2]]
    strings = ["", *given, *strings_of(60, 3, 26)[1:]]
    known = 1 + np.arange(2 * len(examples)).reshape(-1, 2)
    ids = np.concatenate([known, random_ids(strings, 100), [[0, 1], [0, 0]]])
    traced, natives = comparers(builds, strings, True, False)
    truth = traced.overlaps(ids)
    for (*_, name, value), row in zip(examples, truth, strict=False):
        assert row[(OVERLAPS + CLASHES).index(name)] == pytest.approx(value, abs=1e-4), name
    for native in natives:
        np.testing.assert_allclose(native.overlaps(ids), truth, atol=1e-4)
        scorer = Scorer(native, params, strings)
        log_odds, overlaps = scorer.log_odds_and_overlaps(ids)
        np.testing.assert_array_equal(log_odds, scorer.log_odds(ids))
        np.testing.assert_allclose(overlaps, truth, atol=1e-4)


@pytest.mark.parametrize(
    ("words", "length"), [(6, 26), pytest.param(60, 200, marks=pytest.mark.slow)]
)
def test_best_alignments(builds, params, words, length):
    strings = strings_of(40, words, length)
    traced, natives = comparers(builds, strings, True, False)
    ids = random_ids(strings, 25)
    if length > 128:  # a few pairs that pad to one shape, so that JAX compiles one program
        shorter, longer = np.sort(traced.pool.lengths[ids]).T
        ids = ids[(shorter > 32) & (longer > 128) & (longer <= 256)][:4]
        assert len(ids) == 4
    truths = traced.align(params, ids)
    for native in natives:
        for found, truth in zip(native.align(params, ids), truths, strict=True):
            assert found.ends[-1].tolist() == truth.ends[-1].tolist()
            assert found.total == pytest.approx(truth.total, abs=1e-3)
            assert found.shares.sum() == pytest.approx(truth.shares.sum(), abs=1e-3)


def test_a_pair_scores_exactly_the_same_in_any_batch(builds, params):
    strings = strings_of(60, 6, 26)
    ids, native = random_ids(strings, 150), comparers(builds, strings, True, True)[1][-1]
    alone = [native.similarities(params, pair[None])[0] for pair in ids]
    np.testing.assert_array_equal(native.similarities(params, ids), alone)


def test_results_do_not_depend_on_the_number_of_threads(builds, params, monkeypatch):
    strings = strings_of(300, 9, 60)
    ids, native = random_ids(strings, 9000), comparers(builds, strings, True, False)[1][-1]
    found = []
    for threads in "12":
        monkeypatch.setenv("PJRT_NPROC", threads)
        gradient = word_weights.as_vector(
            native.differentiable(ids).gradient(params, np.ones(len(ids)))
        )
        found.append(np.append(native.similarities(params, ids), gradient))
    np.testing.assert_array_equal(*found)
