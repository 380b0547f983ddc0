"""CTC, RNN-T, DTW and monotonic alignment, each against its definition; and restrictions."""

import dataclasses
import itertools

import jax
import numpy as np
import optax
import pytest
from scipy.special import logsumexp

import jaxsp
from jaxsp import Lattice
from tests.enumeration import all_paths, forward_algorithm, log_sum, random_lattice

RNG = np.random.default_rng(0)


def padded(array, lengths):
    """With NaN past the lengths of its first axes."""
    array = array.copy()
    for axis, length in enumerate(lengths):
        array[(slice(None),) * axis + (slice(length, None),)] = np.nan
    return array


@pytest.mark.parametrize("labels", [[0, 0, 1], [1, 0, 1], [0, 9, 9], [9, 9, 9]])
def test_ctc_sums_the_frame_labellings_that_collapse_to_the_labels(labels):
    log_probs, wanted = RNG.normal(size=(6, 3)), [k for k in labels if k != 9]
    truth = logsumexp(
        [
            log_probs[range(5), frames].sum()
            for frames in itertools.product(range(3), repeat=5)
            if [k for k, _ in itertools.groupby(frames) if k != 2] == wanted
        ]
    )
    lattice = Lattice.ctc(padded(log_probs, [5]), labels, (5, len(wanted)), blank=2)
    assert float(jaxsp.log_partition(lattice)) == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize("vocabulary", [5, pytest.param(200, marks=pytest.mark.slow)])
def test_ctc_agrees_with_optax_in_value_and_gradient(vocabulary):
    logits, labels = RNG.normal(size=(7, 40, vocabulary)), RNG.integers(1, 5, (7, 9))
    lengths = RNG.integers([20, 1], [41, 10], (7, 2))

    def ours(logits):
        lattices = jax.vmap(Lattice.ctc)(jax.nn.log_softmax(logits), labels, lengths)
        return -jax.vmap(jaxsp.log_partition)(lattices).sum()

    def theirs(logits):
        paddings = [1.0 * (np.arange(n) >= lengths[:, k, None]) for k, n in enumerate((40, 9))]
        return optax.ctc_loss(logits, paddings[0], labels, paddings[1]).sum()

    found, truth = (jax.jit(jax.value_and_grad(loss))(logits) for loss in (ours, theirs))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-4), found, truth)


def test_rnnt_sums_the_interleavings_that_end_in_a_blank():
    log_probs, labels, scores = RNG.normal(size=(4, 4, 3)), [2, 1, 7], []
    for moves in set(itertools.permutations("bbll")):
        t, u, score = 0, 0, 0
        for move in (*moves, "b"):
            score += log_probs[t, u, 0 if move == "b" else labels[u]]
            t, u = t + (move == "b"), u + (move == "l")
        scores.append(score)

    def total(log_probs):
        return jaxsp.log_partition(Lattice.rnnt(log_probs, labels, (3, 2)))

    value, gradient = jax.jit(jax.value_and_grad(total))(padded(log_probs, [3, 3]))
    assert float(value) == pytest.approx(logsumexp(scores), abs=1e-5)
    assert float(gradient.sum()) == pytest.approx(5)


def test_monotonic_gives_each_token_a_run_of_frames():
    scores = RNG.normal(size=(7, 4))
    ways = [w for w in itertools.combinations_with_replacement(range(3), 6) if len(set(w)) == 3]
    totals = [scores[range(6), way].sum() for way in ways]
    lattice = Lattice.monotonic(padded(scores, [6, 3]), (6, 3))
    assert float(jaxsp.log_partition(lattice)) == pytest.approx(logsumexp(totals), abs=1e-5)
    assert tuple(jaxsp.viterbi(lattice).ends[:6, 1] - 1) == ways[np.argmax(totals)]


def test_dtw_sums_the_warping_paths(float64):
    def paths(i, j):
        before = [(a, b) for a, b in [(i - 1, j - 1), (i - 1, j), (i, j - 1)] if min(a, b) >= 0]
        earlier = [total for cell in before for total in paths(*cell)]
        return [scores[i, j] + total for total in earlier or [0]]

    scores = RNG.normal(size=(5, 4))
    found = jaxsp.log_partition(Lattice.dtw(padded(scores, [4, 3]), (4, 3)))
    assert float(found) == pytest.approx(logsumexp(paths(3, 2)), abs=1e-5)


@pytest.mark.slow
def test_soft_dtw_agrees_with_tslearn(float64, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # compiling tslearn would take most of the time
    from tslearn import metrics

    x, y = RNG.normal(size=(30, 2)), RNG.normal(size=(22, 2))
    lattice = Lattice.dtw(-((x[:, None] - y) ** 2).sum(axis=2))
    alignment, distance = metrics.soft_dtw_alignment(x, y, gamma=0.3)
    assert float(-jaxsp.log_partition(lattice, 0.3)) == pytest.approx(distance)
    np.testing.assert_allclose(jaxsp.marginals(lattice, 0.3).sum(0)[1:, 1:], alignment, atol=1e-8)
    assert float(-jaxsp.log_partition(lattice, 0)) == pytest.approx(metrics.dtw(x, y) ** 2)


def test_a_diagonal_band_agrees_with_enumeration():
    whole = Lattice.from_scores(RNG.normal(size=(7, 4)), *map(RNG.standard_normal, (7, 4)))
    for lengths in [(7, 2), (7, 4), (2, 4), (0, 3), (5, 0)]:
        lattice = jaxsp.diagonal_band(dataclasses.replace(whole, lengths=lengths), 1)
        paths = all_paths(lattice)
        assert paths and float(jaxsp.log_partition(lattice)) == pytest.approx(
            log_sum(paths), abs=1e-5
        )
    assert len(all_paths(jaxsp.diagonal_band(whole, 1))) < len(all_paths(whole))


def test_a_long_diagonal_band_is_its_mask():
    scores = RNG.normal(size=(400, 80)), -np.ones(400), -np.ones(80)
    lattice = jax.jit(Lattice.from_scores)(*scores)
    truth = forward_algorithm(*scores, allowed=lambda i, j: abs(j - i / 5) <= 3 + 1e-9)
    np.testing.assert_allclose(jaxsp.log_partition(jaxsp.diagonal_band(lattice, 3)), truth, 1e-5)


@pytest.mark.parametrize("machine", range(4))
def test_a_partial_alignment_keeps_just_the_paths_with_its_links(machine):
    lattice = dataclasses.replace(random_lattice(machine, shape=(4, 4), forbid=0), lengths=None)
    pairing = [k for k, e in enumerate(lattice.edits) if np.any(e.x_span) and np.any(e.y_span)]
    paths = all_paths(lattice)
    for known in ([-1, 1, -1, -1], [0, -1, -1, 2], [-1] * 4, [2, 1, -1, -1]):
        links = {(i + 1, j + 1) for i, j in enumerate(known) if j >= 0}
        kept = [p for p in paths if links <= {s[1:] for s in p.steps if s[0] in pairing}]
        found = all_paths(jaxsp.constrain(lattice, known))
        assert sorted(p[1:] for p in found) == sorted(p[1:] for p in kept)


@pytest.mark.parametrize(
    ("lattice", "links"),
    [
        (Lattice.monotonic(np.zeros((4, 2))), (0, 1)),
        (Lattice.dtw(np.zeros((4, 3))), (0, 1, 2)),
        (Lattice.dtw(np.zeros((4, 3)), (4, 2)), (0, 1, 2)),
        (Lattice.ctc(np.zeros((4, 3)), [1, 2]), (1, 2, 3)),
        (Lattice.transducer(np.zeros((4, 3)), np.zeros((4, 2))), (0,)),
    ],
)
def test_the_default_links_suit_every_topology(lattice, links):
    paths = all_paths(lattice)
    drawn = np.random.default_rng(0).integers(-3, 3, (12, 4)).tolist()
    for known in [[0, 0, 1, 1], [-1, -1, -1, 2], *drawn]:
        cells = {(i + 1, j + 1) for i, j in enumerate(known) if j >= 0}
        kept = [p for p in paths if cells <= {s[1:] for s in p.steps if s[0] in links}]
        assert kept or known != [0, 0, 1, 1]
        found = all_paths(jaxsp.constrain(lattice, known))
        assert sorted(p[1:] for p in found) == sorted(p[1:] for p in kept)


@pytest.mark.slow
def test_infinite_and_nan_scores_and_unfit_lengths_show_in_every_result():
    @jax.jit
    def results(scores, labels, lengths):
        def lattice(scores):
            return Lattice.ctc(scores, labels, lengths)

        total, gradient = jax.value_and_grad(lambda s: jaxsp.log_partition(lattice(s)))(scores)
        drawn = jaxsp.sample(lattice(scores), jax.random.key(0))
        ranked = jaxsp.top_k(lattice(scores), 2)
        return (
            total,
            gradient.sum(),
            drawn.score,
            jaxsp.viterbi(lattice(scores)).score,
            *ranked.score,
        )

    labels, lengths = np.array([1, 2]), np.array([4, 2])
    assert np.isfinite(results(np.zeros((4, 3)), labels, lengths)).all()
    for cell, bad in itertools.product([(0, 0), (0, 1), (1, 1), (2, 0), (3, 2)], [np.inf, np.nan]):
        scores = np.zeros((4, 3))
        scores[cell] = bad
        found = np.array(results(scores, labels, lengths))
        assert np.isnan(found).all() if np.isnan(bad) else not np.any(found < np.inf)
    for wrong in [(labels, [5, 2]), (labels, [4, -1]), ([1, 0], lengths), ([3, 1], lengths)]:
        assert np.isnan(results(np.zeros((4, 3)), *map(np.array, wrong))).all()


@pytest.mark.slow
def test_a_near_certain_path_is_no_more_than_certain():
    def results(scores):
        lattice = Lattice.monotonic(scores)
        return jaxsp.log_probability(lattice, jaxsp.viterbi(lattice)), -jaxsp.entropy(lattice)

    found = np.array(jax.jit(jax.vmap(results))(300 * RNG.normal(size=(64, 200, 20))))
    assert found.max() == 0 and np.median(found) > -0.01


@pytest.mark.slow
def test_the_blank_may_count_from_the_end():
    scores = RNG.normal(size=(4, 2, 3))
    for build, given in [(Lattice.ctc, scores[:, 0]), (Lattice.rnnt, scores)]:
        assert len({float(jaxsp.log_partition(build(given, [0], blank=k))) for k in (2, -1)}) == 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Lattice.ctc(np.zeros((2, 5, 3)), [1]), "jax.vmap"),
        (lambda: Lattice.ctc(np.zeros((5, 3)), [1], blank=3), "blank must be from 0 to 2"),
        (lambda: Lattice.ctc(np.zeros((5, 3)), [1, 0]), "not the blank, 0, but one is 0"),
        (lambda: Lattice.ctc(np.zeros((5, 3)), [1], 4), r"lengths should have shape \(2,\)"),
        (lambda: Lattice.rnnt(np.zeros((5, 2, 3)), [3]), "from 0 to 2"),
        (lambda: Lattice.transducer(np.zeros((5, 2)), np.zeros((5, 2))), r"label_scores\[T, U\]"),
        (lambda: Lattice.rnnt(np.zeros((5, 1, 3)), [1]), r"U \+ 1"),
        (lambda: jaxsp.constrain(Lattice.dtw(np.zeros((2, 2))), [0]), "2 signed integers"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
