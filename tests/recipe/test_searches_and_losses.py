import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from jaxsp import recipe

# Tag three positions with tokens 1 and 2. Token 0 would end the sequence early.
OUTPUTS = np.array(list(itertools.product([1, 2], repeat=3)), np.int32)
PARAMS = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)


def score(params, x, y):
    return x * jnp.sum(params[jnp.arange(3), y])


def hamming(y, other):
    return jnp.sum(y != other).astype(float)


def _with_cost(y):
    return jnp.arange(1, 3) != y[:, None]


def _decoder_scores(params, x, state):
    position, total = state
    longer = total + x * params[jnp.minimum(position, 2)]
    return longer.at[0].set(jnp.where(position == 3, total, -np.inf))


DECODER = recipe.Decoder(
    lambda params, x: (jnp.array(0), jnp.array(0.0)),
    _decoder_scores,
    lambda params, x, s, token: (s[0] + 1, s[1] + x * params[jnp.minimum(s[0], 2), token]),
)
SEARCHES = {
    "enumeration": recipe.enumeration(score, OUTPUTS),
    "wide beam": recipe.beam_search(score, DECODER, 3, width=10),
    "dynamic program": recipe.dynamic_program(
        score,
        lambda p, x: 1 + jnp.argmax(x * p[:, 1:], 1),
        log_partition=lambda p, x: jax.nn.logsumexp(x * p[:, 1:], 1).sum(),
        most_violating=lambda p, x, y, cost: 1 + jnp.argmax(x * p[:, 1:] + _with_cost(y), 1),
        expected_cost=lambda p, x, y, cost: jnp.sum(jax.nn.softmax(x * p[:, 1:]) * _with_cost(y)),
    ),
}


def by_definition(name, params, row):
    scores = 1.5 * params[np.arange(3), OUTPUTS].sum(1)
    costs = (OUTPUTS[row] != OUTPUTS).sum(1)
    return {
        "zero_one": float(scores.argmax() != row),
        "log": logsumexp(scores) - scores[row],
        "perceptron": scores.max() - scores[row],
        "hinge": (scores + costs).max() - scores[row],
        "risk": softmax(scores) @ costs,
    }[name]


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("name", ["zero_one", "log", "perceptron", "hinge", "risk"])
def test_every_loss_with_every_search(search, name):
    cost = [hamming] if name in ("hinge", "risk") else []
    loss = getattr(recipe, f"{name}_loss")(SEARCHES[search], *cost)
    both = jax.jit(jax.vmap(jax.value_and_grad(loss), (None, None, 0)))
    values, gradients = jax.device_get(both(PARAMS, 1.5, OUTPUTS))
    step = 1e-6 * np.random.default_rng(1).normal(size=(3, 3))
    for row, (value, gradient) in enumerate(zip(values, gradients, strict=True)):
        assert value == pytest.approx(by_definition(name, PARAMS, row), abs=1e-5)
        change = by_definition(name, PARAMS + step, row) - by_definition(name, PARAMS - step, row)
        assert np.sum(gradient * step) / 1e-6 == pytest.approx(change / 2e-6, abs=1e-4)


def test_log_loss_is_precise_when_sure():
    loss = recipe.log_loss(recipe.enumeration(lambda w, x, y: 500 + w * y, np.arange(2)))
    both = jax.jit(jax.value_and_grad(loss))
    for logit in (-18.0, 18.0, -200.0, 200.0):
        value, slope = jax.device_get(both(logit, None, 1))
        assert value >= 0 and np.isfinite(slope)
        assert float(value) == pytest.approx(np.logaddexp(0, -logit), rel=1e-5, abs=1e-30)


def test_perceptron_moves_off_a_tie():
    loss = recipe.perceptron_loss(recipe.enumeration(lambda w, x, y: w * y, jnp.arange(2)))
    assert jax.jit(jax.grad(loss))(0.0, None, 1) == -1


def test_marginalize_sums_hidden_structure():
    summed = recipe.marginalize(lambda w, x, y, h: w * y * h, lambda x: jnp.arange(3) + x)
    assert jax.jit(summed)(0.5, 1, 2) == pytest.approx(logsumexp([1, 2, 3]))


def test_stopping_early_finds_the_same_outputs():
    def hypotheses(stop_early):
        def lookup(table, _, y):
            return jnp.sum(table[jnp.arange(6), y], where=y != 0)

        decoder = recipe.prefix_decoder(lookup, 3, 6)
        search = recipe.beam_search(lookup, decoder, 6, width=3, stop_early=stop_early)
        tables = np.random.default_rng(0).normal(size=(20, 6, 3))
        return jax.jit(jax.vmap(search.hypotheses, (0, None)))(tables, None)

    jax.tree.map(np.testing.assert_array_equal, hypotheses(True), hypotheses(False))


def test_beam_recovers_what_greedy_misses_and_lists_each_output_once():
    table = jnp.array([[0.0, -9, -9], [1, 1.5, 1.2], [0.5, 0, 5]])

    def lookup(params, x, y):
        return table[y[0], y[1]]

    decoder = recipe.prefix_decoder(lookup, tokens=3, max_length=2)
    greedy = recipe.greedy_search(lookup, decoder, 2)
    wide = recipe.beam_search(lookup, decoder, 2, width=9)
    assert jax.jit(greedy.predict)(None, None).tolist() == [1, 1]
    outputs, scores = jax.device_get(jax.jit(wide.hypotheses)(None, None))
    assert outputs[0].tolist() == [2, 2]
    np.testing.assert_allclose(scores, [5, 1.5, 1.2, 1, 0.5, 0, 0, -np.inf, -np.inf])
    assert len({tuple(y) for y in outputs[:7].tolist()}) == 7


def test_candidates_in_a_list_are_refused():
    with pytest.raises(ValueError, match="Stack the candidates"):
        recipe.enumeration(score, [0, 1])
