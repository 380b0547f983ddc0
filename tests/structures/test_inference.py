"""Every structure with every inference function, against enumeration."""

import collections
import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

import jaxsp
from jaxsp.lattice import Semiring
from tests.structures.listing import KINDS, N, all_paths, key_of, random_structure, uses_of

close = functools.partial(np.testing.assert_allclose, atol=1e-8)
K = 6
VARIANTS = ("chain by position", "projective forest", "spanning forest")
KINDS_WITH_SLOW_VARIANTS = [
    pytest.param(kind, marks=[pytest.mark.slow] * (kind in VARIANTS)) for kind in KINDS
]
# Each is a length, a scale of weights, and the share of them that is -inf.
CASES = [(5, 1, 0), (5, 300, 0), (4, 1, 0.1), (3, 3, 0), (2, 1, 0), (1, 1, 0), (0, 1, 0)]
CASES += [(5, 1, 0.2), (4, 30, 0.2), (4, 1, 0.4), (5, 1, 0.5), (3, 1, 1), (4, 0, 0), (5, 0, 0.3)]


def scores_of(paths):
    return np.array([path.score for path in paths], float)


def main_weights(structure):
    """The name of the weights that have the shape of the marginals."""
    return next(name for name in ("scores", "spans", "emissions") if hasattr(structure, name))


def total_at(structure, weights):
    return jaxsp.log_partition(dataclasses.replace(structure, **{main_weights(structure): weights}))


@pytest.mark.parametrize("kind", KINDS_WITH_SLOW_VARIANTS)
def test_sums_and_best_paths(kind, float64):
    for seed, case in enumerate(CASES):
        structure = random_structure(kind, seed, *case)
        paths = all_paths(kind, structure)
        scores, marginals = scores_of(paths), jaxsp.marginals(structure)
        by_key = {key_of(path.arrays): path.score for path in paths}
        best, ranked = jaxsp.viterbi(structure), jax.device_get(jaxsp.top_k(structure, K))
        close(ranked.score, [*np.sort(scores)[::-1], *[-np.inf] * K][:K])
        keys = [key_of(arrays) for score, *arrays in zip(*ranked, strict=True) if score > -np.inf]
        assert len(set(keys)) == len(keys)
        close([by_key[key] for key in keys], ranked.score[: len(keys)])
        if not paths:
            assert jaxsp.log_partition(structure) == best.score == -np.inf
            assert not marginals.any() and np.all(best[1] == -1)
            continue
        total = logsumexp(scores)
        close(jaxsp.log_partition(structure), total)
        close(marginals, np.tensordot(softmax(scores), uses_of(paths, marginals.shape), 1))
        close([best.score, by_key[key_of(best[1:])]], [scores.max()] * 2)
        close(jaxsp.log_probability(structure, best), scores.max() - total)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_temperatures_entropy_and_divergence(kind, float64):
    for seed, case in enumerate(CASES):
        p, q = random_structure(kind, seed, *case), random_structure(kind, 99, case[0])
        if not (paths := all_paths(kind, p)):
            assert jaxsp.entropy(p) == jaxsp.kl_divergence(p, q) == 0
            continue
        scores, of_q = scores_of(paths), all_paths(kind, q)
        logs, q_total = scores - logsumexp(scores), logsumexp(scores_of(of_q))
        q_logs = {key_of(path.arrays): path.score - q_total for path in of_q}
        q_logs = np.array([q_logs[key_of(path.arrays)] for path in paths])
        close(jaxsp.entropy(p), -np.exp(logs) @ logs)
        close(jaxsp.kl_divergence(p, q), np.exp(logs) @ (logs - q_logs))
        close(jaxsp.kl_divergence(p, p), 0)
        assert (jaxsp.kl_divergence(q, p) == np.inf) == (len(paths) < len(of_q))
        close(jaxsp.log_partition(p, 2.0), 2 * logsumexp(scores / 2))
        close(jaxsp.log_partition(p, 0), scores.max())
        hard = np.asarray(jaxsp.marginals(p, 0))
        (matching,) = np.flatnonzero([np.all(used == hard) for used in uses_of(paths, hard.shape)])
        close(scores[matching], scores.max())


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_samples_come_as_often_as_they_should(kind):
    sample = jax.jit(jax.vmap(jaxsp.sample, (None, 0)))
    keys = jax.random.split(jax.random.key(0), 10_000)
    for seed, case in enumerate([(5, 1.5, 0), (4, 1, 0.1), (3, 1, 0), (5, 300, 0)]):
        structure = random_structure(kind, seed, *case)
        paths, draws = all_paths(kind, structure), jax.device_get(sample(structure, keys))
        seen = collections.Counter(map(key_of, zip(*draws[1:], strict=True)))
        counts = np.array([seen[key_of(path.arrays)] for path in paths])
        assert counts.sum() == len(keys)
        np.testing.assert_allclose(draws.score.mean(), counts @ scores_of(paths) / len(keys), 1e-3)
        # Rare paths are pooled, and given five more draws on both sides, as the test needs.
        expected = len(keys) * softmax(scores_of(paths))
        bins = [[*a[expected >= 5], a[expected < 5].sum() + 5] for a in (counts, expected)]
        assert chisquare(*bins).pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_gradient_and_the_hessian(kind, float64):
    hessian_of = jax.jit(jax.jacrev(jax.grad(total_at, 1), 1))
    gradient_of = jax.jit(jax.grad(jaxsp.log_partition, allow_int=True))
    for seed, case in enumerate([(4, 1, 0.1), (4, 500, 0)], 2):
        structure = random_structure(kind, seed, *case)
        paths, weights = all_paths(kind, structure), getattr(structure, main_weights(structure))
        uses = uses_of(paths, weights.shape).reshape(len(paths), -1)
        truth = np.cov(uses.T, aweights=softmax(scores_of(paths)), ddof=0)
        close(hessian_of(structure, weights).reshape(truth.shape), truth)

        direction = random_structure(kind, 99, case[0])

        def moved(step, structure=structure, direction=direction):
            def move(leaf, change):
                return leaf + step * change if np.asarray(leaf).dtype == float else leaf

            return logsumexp(scores_of(all_paths(kind, jax.tree.map(move, structure, direction))))

        pairs = zip(*map(jax.tree.leaves, (gradient_of(structure), direction)), strict=True)
        slope = sum(np.sum(a * np.nan_to_num(b)) for a, b in pairs if a.dtype == float)
        close(slope, (moved(1e-5) - moved(-1e-5)) / 2e-5, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in VARIANTS])
def test_what_is_not_a_path_has_no_probability(kind, float64):
    structure, rng = random_structure(kind, 0, 4), np.random.default_rng(0)
    paths = all_paths(kind, structure)
    total = logsumexp(scores_of(paths))
    truth = {key_of(path.arrays): path.score - total for path in paths}
    # Only entries that some path sets are not padding.
    live = [np.any([path.arrays[k] for path in paths] != np.min([p.arrays[k] for p in paths]), 0)
            for k in range(len(paths[0].arrays))]  # fmt: skip
    for index in rng.integers(len(paths), size=150):
        arrays = [array.copy() for array in paths[index].arrays]
        for array, places in zip(arrays, live, strict=True):
            for place in rng.choice(np.flatnonzero(places), rng.integers(3)):
                array.flat[place] = rng.integers(-1, 2 if array.dtype == bool else N)
        found = jaxsp.log_probability(structure, arrays[0] if len(arrays) == 1 else tuple(arrays))
        close(found, truth.get(key_of(arrays), -np.inf))


def assert_keeps(kind, structure, known, keep):
    kept = [path for path in all_paths(kind, structure) if keep(path)]
    assert 0 < len(kept) < len(all_paths(kind, structure))
    close(jaxsp.log_partition(jaxsp.constrain(structure, known)), logsumexp(scores_of(kept)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_constraints_keep_just_the_paths_that_agree(kind, float64):
    structure = random_structure(kind, 0)
    check = functools.partial(assert_keeps, kind, structure)
    allowed = np.random.default_rng(1).random(jaxsp.marginals(structure).shape) < 0.8
    check(allowed, lambda path: all(allowed[part] for part in path.parts))
    if isinstance(structure, jaxsp.SpanTree | jaxsp.Grammar):
        for (first, last), label in itertools.product([(0, 1), (1, 3), (2, 4)], range(2)):
            known = np.full((N, N), -1)
            known[first, last] = label
            check(known, lambda path, span=(first, last, label): span in path.parts)
            check(known >= 0, lambda path, span=(first, last): path.arrays[0][span] >= 0)
    else:
        check([-1, 0, -100, 1, -1], lambda path: tuple(path.arrays[0][[1, 3]]) == (0, 1))
        check(
            [-1, {0}, -1, [0, 1], 1],
            lambda p: tuple(p.arrays[0][[1, 4]]) == (0, 1) and p.arrays[0][3] < 2,
        )


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_custom_semiring_counts_the_paths_or_is_refused(kind):
    counting = Semiring(lambda w: (w > -jnp.inf).astype(int), jnp.multiply, sum)
    structure = random_structure(kind, 0, 4, forbid=0.1)
    if kind.startswith("spanning"):
        with pytest.raises(ValueError, match="no polynomial algorithm"):
            jaxsp.semiring_sum(structure, counting)
    else:
        assert jaxsp.semiring_sum(structure, counting) == len(all_paths(kind, structure))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_bad_weights_and_lengths_give_nan(kind):
    structure, key = random_structure(kind, 0), jax.random.key(0)
    name = main_weights(structure)

    @jax.jit
    def results(structure):
        paths = jaxsp.viterbi(structure), jaxsp.top_k(structure, 2), jaxsp.sample(structure, key)
        total, gradient = jax.value_and_grad(total_at, 1)(structure, getattr(structure, name))
        return jnp.hstack([total, gradient.sum(), *(path.score for path in paths)])

    assert np.isfinite(results(structure)).all()
    for length in (N + 1, -1):
        assert np.isnan(results(dataclasses.replace(structure, length=length))).all()
    for part, bad in itertools.product(all_paths(kind, structure)[-1].parts, [np.nan, -np.nan]):
        weights = getattr(structure, name).copy()
        weights[part] = bad
        assert np.isnan(results(dataclasses.replace(structure, **{name: weights}))).all()
        weights[part] = np.inf
        assert not np.any(results(dataclasses.replace(structure, **{name: weights})) < np.inf)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_float32_at_any_scale_and_under_a_finite_mask(kind):
    for seed, (scale, forbid) in enumerate(itertools.product([1, 10, 40], [0, 0.1, 0.2, 0.3])):
        structure = random_structure(kind, seed, N, scale, forbid)
        if not (paths := all_paths(kind, structure)):
            continue
        masked = jax.tree.map(
            lambda a: np.maximum(a, -1e9) if np.ndim(a) and a.dtype == float else a, structure
        )
        scores, found = scores_of(paths), jaxsp.marginals(masked)
        close(found, np.tensordot(softmax(scores), uses_of(paths, found.shape), 1), atol=1e-4)
        close(jaxsp.log_partition(masked), logsumexp(scores), atol=1e-5 * scale)
        close(jaxsp.viterbi(masked).score, scores.max(), atol=1e-5 * scale)
        assert jaxsp.log_probability(masked, jaxsp.viterbi(masked)) <= 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.startswith(("proj", "span"))])
def test_marginals_stay_probabilities_when_every_tree_is_masked(kind):
    for seed in range(60):
        tree = random_structure(kind, seed, forbid=0.3 + seed % 3 / 5)
        found = jaxsp.marginals(dataclasses.replace(tree, scores=np.maximum(tree.scores, -1e9)))
        assert found.min() >= 0 and found.max() < 1 + 1e-4
        close(found.sum(), 2 * N - 1 if kind == "span tree" else N - 1, atol=1e-3)
