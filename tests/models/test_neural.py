import itertools

import jax
import numpy as np
import pytest

from jaxsp.models import NeuralCRF, NeuralTransduction, encode


def test_neural_scores_ignore_padding_and_see_context():
    model = NeuralCRF(width=4, alphabet="abc")
    params = jax.jit(model.init)()
    weights = jax.jit(
        jax.vmap(lambda x, y: model.lattice(params, x, y, 1).edits[0].weights[0].table)
    )
    # Past the length, each string's arrays hold the next string.
    table = weights(encode(["ab", "ccc", "ab", "aaa", "ac"], 6), encode(["ba"] * 5))
    np.testing.assert_array_equal(table[0, :3], table[2, :3])
    assert np.abs(table[0, 1] - table[4, 1]).max() > 1e-4


@pytest.fixture(scope="module")
def distribution():
    model = NeuralTransduction("ab", "xy", width=4)
    params = model.init()
    params["choices"]["bias"] = params["choices"]["bias"].at[0].set(1.5)  # stop soon
    outputs = np.array(
        [y + (0,) * (7 - n) for n in range(8) for y in itertools.product((1, 2), repeat=n)]
    )
    x = encode("ab", 3)
    scores = jax.jit(jax.vmap(lambda y: model.score(params, x, y)))(outputs)
    return model, params, x, outputs, scores


def test_the_probabilities_of_all_outputs_sum_to_one(distribution):
    assert 0.999 < np.exp(distribution[-1]).sum() < 1 + 1e-5


def test_a_wide_beam_finds_the_likeliest_outputs(distribution):
    model, params, x, outputs, scores = distribution
    found = jax.jit(model.search(max_length=7, width=24).hypotheses)(params, x)
    best = np.argsort(-scores)[:6]
    np.testing.assert_array_equal(found.outputs[:6], outputs[best])
    np.testing.assert_allclose(found.scores[:6], scores[best], rtol=1e-5)
