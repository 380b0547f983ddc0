"""The distribution over alignments, against enumeration on random machines."""

import collections
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp, xlogy

import jaxsp
from jaxsp import Alignment, Lattice
from jaxsp.lattice import OnX, Semiring
from tests.enumeration import (
    all_paths,
    cell_marginals,
    key_of,
    log_sum,
    probabilities,
    random_lattice,
)

pytestmark = pytest.mark.usefixtures("float64")


def cases(machine, count=8, **options):
    for seed in range(count):
        lattice = random_lattice(machine, seed, **options)
        yield lattice, all_paths(lattice)


def rows(batch):
    batch = jax.device_get(batch)
    return [Alignment(*row) for row in zip(*batch, strict=True)]


def test_entropy_and_expected_cost():
    for lattice, paths in cases(2):
        p = probabilities(paths)
        assert jaxsp.entropy(lattice) == pytest.approx(-xlogy(p, p).sum(), abs=1e-9)
        costs = np.random.default_rng(0).normal(size=(5, *np.add(lattice.shape, 1)))
        truth = p @ [sum(costs[step] for step in path.steps) for path in paths]
        assert jaxsp.expected_cost(lattice, costs) == pytest.approx(truth, abs=1e-9)


def test_kl_divergence_between_lattices_with_different_terms():
    results = []
    for seed, (p, paths) in enumerate(cases(1, 12)):
        other = random_lattice(1, 100 + seed, forbid=0.03 * (seed % 2))
        edits = [
            dataclasses.replace(mine, weights=(*theirs.weights, OnX(0.3 * index)))
            for index, (mine, theirs) in enumerate(zip(p.edits, other.edits, strict=True))
        ]
        q = dataclasses.replace(other, edits=tuple(edits), lengths=p.lengths)
        in_q = all_paths(q)
        p_total, q_total = log_sum(paths), log_sum(in_q)
        log_q = {path[1:]: path.score - q_total for path in in_q}
        ratios = [path.score - p_total - log_q.get(path[1:], -np.inf) for path in paths]
        results.append(float(jaxsp.kl_divergence(p, q)))
        assert results[-1] == pytest.approx(probabilities(paths) @ ratios, abs=1e-9)
    assert 0 < np.isinf(results).sum() < 7
    assert np.isnan(jaxsp.kl_divergence(p, dataclasses.replace(q, lengths=1 + p.lengths % 2 * -1)))
    with pytest.raises(ValueError, match="same shape"):
        jaxsp.kl_divergence(p, random_lattice(2))


def test_top_k_and_log_probability():
    for lattice, paths in cases(2):
        found = rows(jaxsp.top_k(lattice, 7))
        truth = sorted((path.score for path in paths), reverse=True) + [-np.inf] * 7
        np.testing.assert_allclose([a.score for a in found], truth[:7])
        scores = {path[1:]: path.score for path in paths}
        real = found[: len(paths)]
        assert len({key_of(a) for a in real}) == len(real)
        for alignment in real:
            expected = scores[key_of(alignment)] - log_sum(paths)
            assert jaxsp.log_probability(lattice, alignment) == pytest.approx(expected)
        assert all(a.script() == [] for a in found[len(paths) :])


def test_top_k_keeps_tied_paths_apart_in_a_ragged_batch():
    def best(lengths):
        return jaxsp.top_k(Lattice.from_tokens([1, 1], [1, 1], (0, 0), 0, lengths), 14)

    batch = jax.jit(jax.vmap(best))(np.array([[2, 2], [0, 0], [1, 1]]))
    for found, count in zip(rows(batch), (13, 1, 3), strict=True):
        assert len({key_of(a) for a in rows(found) if a.score == 0}) == count
        assert np.isfinite(found.score).sum() == count


def test_an_alignment_that_does_not_fit_has_no_probability():
    lattice = Lattice.from_tokens([1, 2], [1], np.eye(3) - 1)
    good = [(0, slice(0, 1), slice(0, 1)), (1, slice(1, 2), slice(1, 1))]
    expected = -1 - log_sum(all_paths(lattice))
    assert jaxsp.log_probability(lattice, Alignment.from_script(good)) == pytest.approx(expected)
    for bad in (good[:1], [good[0], (2, *good[1][1:])], [good[0], (7, *good[1][1:])]):
        assert jaxsp.log_probability(lattice, Alignment.from_script(bad)) == -np.inf


def test_sample_frequencies_match_paths_and_marginals():
    count = 6000
    draw = jax.jit(jax.vmap(jaxsp.sample, (None, 0)))
    for seed, (lattice, paths) in enumerate(cases(2, 3, forbid=0.03)):
        samples = rows(draw(lattice, jax.random.split(jax.random.key(seed), count)))
        seen = collections.Counter(map(key_of, samples))
        scores = {path[1:]: path.score for path in paths}
        assert samples[0].score == pytest.approx(scores[key_of(samples[0])])
        assert set(seen) <= set(scores)
        frequencies = [seen[path[1:]] / count for path in paths]
        np.testing.assert_allclose(frequencies, probabilities(paths), atol=0.025)
        truth = cell_marginals(lattice, paths)
        for (_, steps), times in seen.items():
            for step in steps:
                truth[step] -= times / count
        assert np.abs(truth).max() < 0.03


def test_temperature_runs_from_viterbi_to_the_sum():
    lattice = random_lattice(1, 3)
    scores = np.array([path.score for path in all_paths(lattice)])
    traced = jax.jit(jax.value_and_grad(lambda t: jaxsp.log_partition(lattice, t)))
    assert jaxsp.log_partition(lattice, 0) == traced(0.0)[0] == pytest.approx(scores.max())
    for t in (0.01, 0.5, 3.0):
        value, slope = traced(t)
        p = np.exp(scores / t - logsumexp(scores / t))
        assert value == pytest.approx(t * logsumexp(scores / t))
        assert slope == pytest.approx(-xlogy(p, p).sum(), abs=1e-8)  # d/dT is the entropy
    best = max(all_paths(lattice))
    np.testing.assert_array_equal(jaxsp.marginals(lattice, 0), cell_marginals(lattice, [best]))
    assert key_of(jaxsp.sample(lattice, jax.random.key(0), 0)) == best[1:]
    with pytest.raises(ValueError, match="at least 0"):
        jaxsp.log_partition(lattice, -1)


def test_a_users_semiring_of_pairs():
    def lift(w):
        return jnp.exp(w), jnp.exp(w) * jnp.where(w == -jnp.inf, 0, w)

    expectation = Semiring(
        lift,
        lambda a, b: (a[0] * b[0], a[0] * b[1] + a[1] * b[0]),
        lambda terms: tuple(map(sum, zip(*terms, strict=True))),
    )
    for lattice, paths in cases(2, 4):
        scores = np.array([path.score for path in paths])
        truth = np.exp(scores).sum(), np.exp(scores) @ scores
        np.testing.assert_allclose(jaxsp.semiring_sum(lattice, expectation), truth)


@pytest.mark.parametrize("name", ["marginals", "entropy", "kl_divergence"])
@pytest.mark.slow
def test_gradients_match_finite_differences(name):
    rng = np.random.default_rng(0)
    scores, direction = rng.normal(size=(2, 4, 3))
    scores[1, 1], scores[3] = -np.inf, np.nan
    gaps, mixing = (np.full(4, -0.5), np.full(3, -0.7)), rng.normal(size=(3, 5, 4))

    @jax.jit
    def function(scores):
        lattice = Lattice.from_scores(scores, *gaps, lengths=(3, 3))
        if name == "kl_divergence":
            return jaxsp.kl_divergence(lattice, Lattice.from_scores(2 * scores, *gaps, (3, 3)))
        return jnp.sum(getattr(jaxsp, name)(lattice) * (mixing if name == "marginals" else 1))

    slope = np.vdot(jax.jit(jax.grad(function))(scores), direction)
    up, down = (function(scores + h * direction) for h in (1e-6, -1e-6))
    np.testing.assert_allclose(slope, (up - down) / 2e-6, atol=1e-6)
