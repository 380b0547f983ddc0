import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from rapidfuzz.distance import Levenshtein
from scipy.special import log_softmax

from jaxsp import recipe

RNG = np.random.default_rng(0)


def hamming(y, other):
    return jnp.sum(y != other)


def assert_like_enumeration(search, outputs, xs):
    """In prediction, and in both losses and their gradients, under jit and vmap."""

    def everything(search):
        losses = recipe.perceptron_loss(search), recipe.hinge_loss(search, hamming)

        def of_example(x, y):
            return search.predict(params, x), [jax.value_and_grad(f)(params, x, y) for f in losses]

        return jax.jit(jax.vmap(of_example))(xs, ys)

    params, ys = RNG.normal(size=2), outputs[RNG.integers(len(outputs), size=len(xs))]
    found, truth = everything(search), everything(recipe.enumeration(search.score, outputs))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, truth)


def test_assignment():
    outputs = np.array(list(itertools.permutations(range(4), 3)))
    assert_like_enumeration(
        recipe.assignment(lambda w, x: x @ w), outputs, RNG.normal(size=(8, 3, 4, 2))
    )


def test_integer_program():
    matrix, lower, upper = np.array([[3, 2, 2, 1, 4], [1, 1, 0, 0, 0]]), [0, 1], [6, 1]
    every = np.array(list(itertools.product([0, 1], repeat=5)))
    outputs = every[((every @ matrix.T >= lower) & (every @ matrix.T <= upper)).all(axis=1)]
    search = recipe.integer_program(lambda w, x: x @ w, lambda x: (matrix, lower, upper))
    assert_like_enumeration(search, outputs, RNG.normal(size=(8, 5, 2)))
    with pytest.raises(Exception, match="has no solution"):
        recipe.integer_program(lambda w, x: x, ([[1]], 2, 3)).predict(None, jnp.ones(1)).tolist()


@pytest.mark.parametrize("unit", [1e-12, 0.01, 1, 3e7])
@pytest.mark.parametrize("gain", [1e-9, 1, 1e9])
def test_an_integer_program_is_exact_at_any_scale(unit, gain):
    """Some choice meets each bound exactly, or misses it by one unit in a billion."""
    rng, every = np.random.default_rng(0), np.array(list(itertools.product([0, 1], repeat=7)))
    for trial in range(12):
        whole = rng.integers(1, 10 ** rng.choice([5, 9]), (2, 7))
        bounds = whole @ rng.integers(2, size=7) + whole[:, 0] - trial % 2
        gains = (gain * whole[0] / whole[0].max() * rng.uniform(1, 1.001, 7)).astype(np.float32)
        allowed = every[(every @ whole.T <= bounds).all(axis=1)]
        limits = (unit * whole).tolist(), -np.inf, (unit * bounds).tolist()
        predict = recipe.integer_program(lambda _, x: x, limits).predict
        found = (jax.jit(predict) if trial == 0 else predict)(None, gains)
        assert found.tolist() == allowed[np.argmax(allowed @ gains.astype(float))].tolist()


@pytest.mark.parametrize("mask", [-1e9, -1e15, -1e30])
@pytest.mark.parametrize("size", [1e-8, 1])
def test_a_huge_penalty_hides_no_small_gain(mask, size):
    rng, every = np.random.default_rng(0), np.array(list(itertools.product([0, 1], repeat=8)))
    for sign in [1, -1] * 4:
        masked = np.arange(8) < rng.integers(1, 5)
        gains = np.where(masked, mask, sign * size * rng.uniform(0.5, 0.501, 8))
        allowed = every[(every.sum(axis=1) == 3) & (every @ masked == 0)]
        found = recipe.integer_program(lambda _, x: x, ([[1] * 8], 3, 3)).predict(None, gains)
        assert found.tolist() == allowed[np.argmax(allowed @ gains)].tolist()


def test_fractions_in_float32_may_be_out_by_their_rounding():
    for row in ([0.1, 0.2, 0.7], [0.1] * 10, [1 / 3] * 3, [1 / 7] * 7):
        search = recipe.integer_program(
            lambda _, x: x, lambda x, row=row: (x * jnp.array([row]), 1, 1)
        )
        assert jax.jit(search.predict)(None, jnp.ones(len(row))).all()


def test_a_budget_in_pence_and_a_bound_past_int32():
    for limits in [([[1234.56, 765.44]], 0, 2000), ([[2 * 10**9, 10**9]], 0, 3 * 10**9)]:
        search = recipe.integer_program(lambda _, x: x, limits)
        assert jax.jit(search.predict)(None, jnp.array([2.0, 1])).tolist() == [1, 1]


def test_the_oracle_gives_the_least_distance_of_any_completion():
    oracle = recipe.edit_distance_oracle(4)
    advance, costs = jax.jit(oracle.advance), jax.jit(oracle.costs)
    for _ in range(40):
        target, prefix = (RNG.integers(1, 4, RNG.integers(5)).tolist() for _ in range(2))
        y = np.array((target + [0] * 4)[:4])
        state = oracle.start(y)
        for token in prefix:
            state = advance(y, state, token)
        endings = [list(e) for k in range(5) for e in itertools.product([1, 2, 3], repeat=k)]
        least = [
            min(Levenshtein.distance([*prefix, t, *e], target) for e in endings) for t in (1, 2, 3)
        ]
        assert costs(y, state).tolist() == [Levenshtein.distance(prefix, target), *least]


# The policy is a table from the last token and the symbol under the cursor to the next token.
COPIER = recipe.Decoder(
    lambda table, x: jnp.zeros(2, int),
    lambda table, x, state: table[state[0], x[state[1]]],
    lambda table, x, state, token: jnp.array([token, state[1] + 1]),
)


def test_with_the_oracle_in_charge_it_is_the_likelihood():
    table, x, y = RNG.normal(size=(4, 4, 4)), np.array([1, 2, 0, 0]), np.array([3, 1, 0])
    loss = recipe.imitation_loss(COPIER, recipe.edit_distance_oracle(4), 3, oracle_share=1)
    logs = log_softmax(table, axis=-1)
    truth = -logs[0, 1, 3] - logs[3, 2, 1] - logs[1, 0, 0]
    np.testing.assert_allclose(jax.jit(loss)(table, x, y), truth, 1e-5)


@pytest.mark.parametrize("share", [0.0, 0.5])
def test_a_policy_learns_from_its_roll_ins(share):
    xs = RNG.integers(1, 4, (64, 5)) * (np.arange(5) < RNG.integers(1, 5, (64, 1)))
    ys = np.array([0, 2, 3, 1])[xs[:, :4]]
    loss = recipe.imitation_loss(COPIER, recipe.edit_distance_oracle(4), 4, share)
    learner = recipe.minibatch(optax.adam(0.2), 15, 16)
    table = learner(recipe.Objective(loss, recipe.Examples(xs, ys)), jnp.zeros((4, 4, 4))).params
    normalised = COPIER._replace(scores=lambda *a: jax.nn.log_softmax(COPIER.scores(*a)))
    search = recipe.greedy_search(None, normalised, 4)
    np.testing.assert_array_equal(jax.jit(jax.vmap(search.predict, (None, 0)))(table, xs), ys)
