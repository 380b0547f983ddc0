"""`Lattice.from_scores` against closed forms and RapidFuzz, and on awkward input."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

import jaxsp
from jaxsp import Lattice
from jaxsp.lattice import Edit, OnX, Table


def log_delannoy(n, m):
    return math.log(sum(math.comb(n, k) * math.comb(m, k) * 2**k for k in range(min(n, m) + 1)))


def value(*arguments):
    return jaxsp.log_partition(Lattice.from_scores(*arguments))


def random_scores(n, m, batch=(), seed=0):
    rng = np.random.default_rng(seed)
    return tuple(rng.normal(size=(*batch, *shape)) for shape in [(n, m), (n,), (m,)])


@pytest.mark.parametrize(("n", "m"), [(0, 0), (0, 3), (3, 0), (400, 400), (3000, 2), (2, 3000)])
def test_long_lopsided_and_empty_pairs(n, m):
    # Every path scores weight * (n + m), so the total is that plus the log of the path count.
    for weight in (0.0, -300.0, 1e10):
        scores = np.full((n, m), 2 * weight), np.full(n, weight), np.full(m, weight)
        expected = log_delannoy(n, m) + weight * (n + m)
        np.testing.assert_allclose(value(*scores), expected, rtol=1e-4, atol=1e-6)
    substitute, delete, _ = jax.grad(value, (0, 1, 2))(*(np.zeros_like(s) for s in scores))
    np.testing.assert_allclose(substitute.sum(1) + delete, 1, atol=1e-3)


def test_unit_costs_give_levenshtein_and_a_script_that_replays():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abc"), rng.integers(0, 9))) for _ in range(120)]
    pairs = [("", "abc"), ("smith", "mr smith"), *zip(words[::2], words[1::2], strict=True)]
    x, y = (np.array([list(p[side].ljust(8).encode()) for p in pairs]) for side in (0, 1))
    lengths = np.array([[len(a), len(b)] for a, b in pairs])

    def align(x, y, lengths):
        costs = -1.0 * (x[:, None] != y), -jnp.ones(8), -jnp.ones(8)
        return jaxsp.viterbi(Lattice.from_scores(*costs, lengths))

    batch = jax.jit(jax.vmap(align))(x, y, lengths)
    for index, (a, b) in enumerate(pairs):
        best = jaxsp.Alignment(*(np.asarray(field)[index] for field in batch))
        assert -best.score == Levenshtein.distance(a, b)
        pieces = [(a[xs], b[ys]) for _, xs, ys in best.script()]
        assert ("".join(p for p, _ in pieces), "".join(q for _, q in pieces)) == (a, b)
        assert sum(p != q for p, q in pieces) == -best.score


def test_ragged_batch_ignores_nan_padding():
    lengths = np.array([[0, 0], [3, 0], [3, 3], [200, 200], [3, 200]])
    substitute, delete, insert = random_scores(200, 200, (5,))
    for row, (n, m) in enumerate(lengths):
        substitute[row, n:] = substitute[row, :, m:] = delete[row, n:] = insert[row, m:] = np.nan
    both = jax.value_and_grad(value, (0, 1, 2))
    values, gradients = jax.vmap(both)(substitute, delete, insert, lengths)
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    for row, (n, m) in enumerate(lengths):
        alone = value(substitute[row, :n, :m], delete[row, :n], insert[row, :m])
        np.testing.assert_allclose(values[row], alone, rtol=1e-5, atol=1e-6)
        assert not gradients[0][row, n:].any() and not gradients[0][row, :, m:].any()


def test_no_path_gives_minus_infinity_and_zero_derivatives():
    scores = np.zeros((2, 3)), np.zeros(2), np.full(3, -np.inf)
    assert value(*scores) == -np.inf
    assert not any(gradient.any() for gradient in jax.grad(value, (0, 1, 2))(*scores))
    assert not jax.hessian(value, 1)(*scores).any()


def test_nan_inside_the_lengths_is_not_hidden():
    scores = random_scores(2, 3)
    scores[0][1, 1] = np.nan
    assert np.isnan(value(*scores))
    assert np.isnan(jaxsp.viterbi(Lattice.from_scores(*scores)).score)


@pytest.mark.parametrize("lengths", [(3, 3), (2, 4), (-1, 2)])
def test_lengths_beyond_the_arrays(lengths):
    scores = random_scores(2, 3)
    with pytest.raises(ValueError, match="do not fit"):
        value(*scores, lengths)
    assert np.isnan(jax.jit(value)(*scores, np.array(lengths)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Lattice.from_scores(*random_scores(2, 3, (4,))), "vmap"),
        (lambda: Lattice.from_scores(*random_scores(2, 3), (1.5, 2)), "integers"),
        (lambda: Lattice((Edit(0, 0),), (1, 1)), "consumes nothing"),
        (lambda: Lattice((Edit(1, 0, (OnX(np.zeros(3)),)),), (3, 0)), r"shape \(4,\)"),
        (lambda: Lattice((Edit(1, 1, sources=(2,)),), (1, 1)), "states between"),
        (lambda: Lattice((), (1, 1)), "at least one edit"),
    ],
)
def test_malformed_lattices_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        jaxsp.log_partition(make())


@pytest.mark.parametrize("code", [-1, 2])
def test_a_code_outside_its_table_gives_nan(code):
    table = Table(np.array([0, code]), np.array([0, 1]), np.zeros((2, 2)))
    assert np.isnan(jaxsp.log_partition(Lattice((Edit(1, 1, (table,)),), (1, 1))))


def test_nested_vmap_and_chunks_equal_single_calls():
    substitute, delete, insert = random_scores(20, 21, (700,))
    inner = jax.vmap(jax.value_and_grad(value, 1), (None, None, 0))
    values, gradients = jax.jit(jax.vmap(inner, (0, 0, None)))(substitute, delete, insert[:2])
    for row, column in [(0, 0), (350, 1), (699, 1)]:
        alone = jax.value_and_grad(value, 1)(substitute[row], delete[row], insert[column])
        np.testing.assert_allclose(values[row, column], alone[0], rtol=1e-5)
        np.testing.assert_allclose(gradients[row, column], alone[1], atol=1e-5)


def test_jvp_and_hessian_match_finite_differences(float64):
    substitute, delete, insert = random_scores(3, 4, (2,))
    substitute[:, 1, 1] = -np.inf

    def loss(insert):
        return jax.vmap(value, (0, 0, None))(substitute, delete, insert).sum()

    point, steps = insert[0], 1e-5 * np.eye(4)
    slope = jax.jvp(loss, (point,), (np.eye(4)[0],))[1]
    assert slope == pytest.approx((loss(point + steps[0]) - loss(point - steps[0])) / 2e-5)
    gradient = jax.jit(jax.grad(loss))
    differences = [(gradient(point + step) - gradient(point - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(jax.jit(jax.hessian(loss))(point), differences, atol=1e-7)


def test_viterbi_gradient_picks_one_path_among_ties():
    def best(*scores):
        return jaxsp.viterbi(Lattice.from_scores(*scores)).score

    substitute, delete, _ = jax.grad(best, (0, 1, 2))(np.zeros((3, 4)), np.zeros(3), np.zeros(4))
    assert set(np.unique(substitute)) <= {0, 1}
    np.testing.assert_array_equal(substitute.sum(1) + delete, 1)


def test_scoring_keeps_no_chart():
    def counted(gap):
        edits = Edit(1, 1), Edit(1, 0, (OnX(gap),)), Edit(0, 1)
        return jaxsp.log_partition(Lattice(edits, (2000, 2000)))

    memory = jax.jit(counted).lower(0.0).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 2000 * 2000 / 4
