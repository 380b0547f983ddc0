import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import jaxsp
from jaxsp import Chain
from jaxsp.lattice import Semiring

N, STATES = 4, 3


def random_chain(seed, per_position, length=3, scale=1.0):
    rng = np.random.default_rng(seed)
    emissions = scale * rng.normal(size=(N, STATES))
    transitions = scale * rng.normal(size=(N - 1,) * per_position + (STATES, STATES))
    transitions[..., 0, 1] = -np.inf
    emissions[length:] = np.nan
    if per_position:
        transitions[max(length - 1, 0) :] = np.nan
    return Chain(emissions, transitions, length)


def enumerated(chain):
    """Every tagging, and its score."""
    moves = np.broadcast_to(chain.transitions, (N - 1, STATES, STATES))
    taggings = list(itertools.product(range(STATES), repeat=chain.length))
    scores = [
        sum(chain.emissions[k, tag] for k, tag in enumerate(tags))
        + sum(moves[k][pair] for k, pair in enumerate(itertools.pairwise(tags)))
        for tags in taggings
    ]
    return taggings, np.array(scores, float)


def one_hot(taggings):
    return np.array(
        [[np.arange(STATES) == tag for tag in (*tags, *[-1] * N)[:N]] for tags in taggings], float
    )


@pytest.mark.parametrize("per_position", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_everything_agrees_with_enumeration(per_position, float64):
    for length, scale in [(3, 1), (4, 300), (1, 1), (0, 1)]:
        chain, other = random_chain(0, per_position, length, scale), random_chain(1, False, length)
        taggings, scores = enumerated(chain)
        chances, logs = softmax(scores), scores - logsumexp(scores)
        other_logs, used = enumerated(other)[1] - logsumexp(enumerated(other)[1]), chances > 0
        close = functools.partial(np.testing.assert_allclose, atol=1e-8)
        close(jaxsp.log_partition(chain), logsumexp(scores))
        close(jaxsp.log_partition(chain, 2.0), 2 * logsumexp(scores / 2))
        close(jaxsp.log_partition(chain, 0), scores.max())
        close(jaxsp.marginals(chain), np.tensordot(chances, one_hot(taggings), 1))
        close(jaxsp.marginals(chain, 0), one_hot(taggings)[scores.argmax()])
        close(jaxsp.entropy(chain), -chances[used] @ logs[used])
        close(jaxsp.kl_divergence(chain, other), chances[used] @ (logs[used] - other_logs[used]))
        close(jaxsp.top_k(chain, 5).score, [*np.sort(scores)[::-1], *[-np.inf] * 5][:5])
        best = jaxsp.viterbi(chain)
        assert best.tags.tolist() == [*taggings[scores.argmax()], *[-1] * (N - length)]
        close(jaxsp.log_probability(chain, best), logs.max())


def test_the_hessian_is_the_covariance_and_transitions_get_their_counts(float64):
    chain = random_chain(0, False)
    taggings, scores = enumerated(chain)
    chances, uses = softmax(scores), one_hot(taggings)
    hessian = jax.hessian(lambda e: jaxsp.log_partition(Chain(e, chain.transitions, 3)))
    truth = np.cov(uses.reshape(len(uses), -1).T, aweights=chances, ddof=0)
    found = jax.jit(hessian)(chain.emissions)
    np.testing.assert_allclose(found, truth.reshape(found.shape), atol=1e-10)
    gradient = jax.jit(jax.grad(lambda t: jaxsp.log_partition(Chain(chain.emissions, t, 3))))
    truth = np.einsum("p,pka,pkb->ab", chances, uses[:, :-1], uses[:, 1:])
    np.testing.assert_allclose(gradient(chain.transitions), truth, atol=1e-10)


def test_known_tags_a_semiring_and_no_tagging_at_all(float64):
    chain = random_chain(0, False)
    taggings, scores = enumerated(chain)
    kept = logsumexp(scores[[tags[1] == 2 for tags in taggings]])
    assert float(jaxsp.log_partition(jaxsp.constrain(chain, [-1, 2, -1, -1]))) == pytest.approx(
        kept, abs=1e-5
    )
    counting = Semiring(lambda w: (w > -jnp.inf).astype(int), jnp.multiply, sum)
    assert jaxsp.semiring_sum(chain, counting) == np.isfinite(scores).sum()
    impossible = jaxsp.constrain(chain, [0, 1, -1, -1])
    assert jaxsp.log_partition(impossible) == -np.inf and not jaxsp.marginals(impossible).any()
    assert jaxsp.viterbi(impossible).tags.tolist() == [-1] * N


@pytest.mark.slow
def test_ignored_tags_are_summed_out(float64):
    chain = random_chain(0, False)
    taggings, scores = enumerated(chain)
    given = np.array([[1, -100, 2, 9], [1, 1, 2, -100], [-100] * 4, [1, -1, 2, 0]])
    agree = [
        [all(k in (-100, t) for k, t in zip(row[:3], tags, strict=True)) for tags in taggings]
        for row in given
    ]
    for rows in (slice(None), slice(1, 2)):
        found = jax.vmap(jaxsp.log_probability, (None, 0))(chain, given[rows])
        np.testing.assert_allclose(np.exp(found), (agree @ softmax(scores))[rows], atol=1e-12)


def test_a_position_masked_by_a_huge_weight_shares_evenly():
    for mask in (-1e4, -1e9, -1e30):
        chain = Chain(jnp.zeros((3, 2)).at[1].set(mask), jnp.zeros((2, 2)))
        np.testing.assert_allclose(jaxsp.marginals(chain), 0.5, 1e-6)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"shape \(3, 3\) or \(3, 3, 3\)"):
        jaxsp.log_partition(Chain(np.zeros((4, 3)), np.zeros((4, 3, 3))))
    with pytest.raises(ValueError, match="length 5 does not fit"):
        jaxsp.viterbi(Chain(np.zeros((4, 3)), np.eye(3), 5))
    chain = Chain(np.zeros((4, 3)), np.eye(3))
    with pytest.raises(ValueError, match="emissions of the same shape"):
        jaxsp.kl_divergence(chain, Chain(np.zeros((2, 3)), np.eye(3)))
    with pytest.raises(ValueError, match="the same kind"):
        jaxsp.kl_divergence(jaxsp.Lattice.from_tokens([1], [2]), chain)
    traced = jax.jit(lambda length: jaxsp.log_partition(Chain(np.zeros((4, 3)), np.eye(3), length)))
    assert np.isnan(traced(5))
