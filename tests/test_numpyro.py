import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro.infer import MCMC, NUTS
from scipy.special import softmax

from jaxsp import Lattice
from jaxsp.numpyro import Alignments, StringPairs
from tests.enumeration import all_paths, key_of, log_sum

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
KEY = jax.random.key(0)


def test_string_pairs_sum_their_alignments_and_are_drawn_as_often_as_they_should_be():
    weights = RNG.normal(-1, 1, (2, 2)), RNG.normal(-1, 1, 2), RNG.normal(-1, 1, 2)
    pairs = StringPairs(*weights, max_length=2, gap_open=-0.5)
    strings = [(0, 0), (1, 0), (2, 0), *itertools.product([1, 2], repeat=2)]
    every = np.array(list(itertools.product(strings, strings)))
    lattice_of, log_prob = jax.jit(pairs.lattice), jax.jit(pairs.log_prob)
    sums = np.exp([log_sum(all_paths(lattice_of(pair))) for pair in every])
    np.testing.assert_allclose(np.exp(log_prob(every)), sums / sums.sum(), 1e-4)
    draws = jax.jit(lambda: pairs.sample(KEY, (20_000,)))()
    seen = collections.Counter(map(str, draws.tolist()))
    shares = [seen[str(pair)] / 20_000 for pair in every.tolist()]
    np.testing.assert_allclose(shares, sums / sums.sum(), atol=0.01)
    invalid = np.resize([[[0, 1], [1, 1]], [[3, 1], [1, 1]]], every.shape)
    assert np.isneginf(log_prob(invalid)).all()


def test_a_batch_of_alignments():
    scores, gaps = RNG.normal(size=(2, 2, 2)), RNG.normal(size=(2, 2))
    batch = Alignments(jax.vmap(Lattice.from_scores)(scores, gaps, gaps), batch_axes=1)
    draws = jax.jit(lambda batch: batch.sample(KEY, (5,)))(batch)
    draws, found = jax.device_get((draws, jax.jit(batch.log_prob)(draws)))
    assert draws.shape == (5, 2, 5, 3)
    for k in range(2):
        paths = all_paths(Lattice.from_scores(scores[k], gaps[k], gaps[k]))
        logs = {path[1:]: path.score - log_sum(paths) for path in paths}
        truth = [logs[key_of(Alignments.from_array(draw))] for draw in draws[:, k]]
        np.testing.assert_allclose(found[:, k], truth, atol=1e-5)


def test_batches_broadcast_and_expand():
    scores, gaps = RNG.normal(size=(2, 1, 2, 2)), RNG.normal(size=(2, 1, 2))
    lattices = jax.vmap(jax.vmap(Lattice.from_scores))(scores, gaps, gaps)
    opens = np.array([[-1.0], [-3.0]])
    for batch, one_at in [
        (
            Alignments(lattices, batch_axes=2),
            lambda k: Alignments(Lattice.from_scores(scores[k, 0], gaps[k, 0], gaps[k, 0])),
        ),
        (
            StringPairs(scores[0, 0], gaps, gaps[0, 0], 3, opens),
            lambda k: StringPairs(scores[0, 0], gaps[k, 0], gaps[0, 0], 3, opens[k, 0]),
        ),
    ]:
        expanded = batch.expand((4, 2, 3))
        draws = jax.jit(lambda expanded: expanded.sample(KEY, (5,)))(expanded)
        found = jax.jit(expanded.log_prob)(draws)
        assert batch.batch_shape == (2, 1) and found.shape == (5, 4, 2, 3)
        assert expanded.support(draws).all() and np.isfinite(found).all()
        for k in range(2):
            np.testing.assert_allclose(
                found[0, 1, k], one_at(k).log_prob(draws[0, 1, k]), atol=1e-5
            )
        with pytest.raises(ValueError, match="has shape"):
            batch.log_prob(np.zeros((3, 3), int))


def test_a_string_past_the_greatest_length_is_outside_the_support():
    pairs = StringPairs(np.eye(2), np.zeros(2), np.zeros(2), 2, validate_args=True)
    wide = np.array([[[1, 2, 0], [1, 0, 0]], [[1, 2, 1], [1, 0, 0]]])
    with pytest.warns(UserWarning, match="Out-of-support"):
        found = pairs.log_prob(wide)
    np.testing.assert_allclose(found, [pairs.log_prob(wide[0, :, :2]), -np.inf], 1e-6)


def test_nuts_agrees_with_quadrature():
    def given(gap):
        return StringPairs(jnp.eye(2) - 2, jnp.full(2, gap), jnp.full(2, gap), 6)

    def model():
        gap = numpyro.sample("gap", numpyro.distributions.Normal(0, 3))
        with numpyro.plate("pairs", len(data)):
            numpyro.sample("pair", given(gap), obs=data)

    data, grid = jax.jit(lambda: given(-2.0).sample(KEY, (100,)))(), np.linspace(-3, -1, 201)
    likelihoods = jax.jit(jax.vmap(lambda gap: given(gap).log_prob(data).sum()))(grid)
    chances = softmax(np.asarray(likelihoods) - grid**2 / 18)
    mcmc = MCMC(NUTS(model), num_warmup=200, num_samples=1000, progress_bar=False)
    mcmc.run(KEY)
    draws, mean = np.asarray(mcmc.get_samples()["gap"]), chances @ grid
    np.testing.assert_allclose(
        [draws.mean(), draws.std()], [mean, np.sqrt(chances @ (grid - mean) ** 2)], atol=0.015
    )
