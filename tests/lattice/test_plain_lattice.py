"""`Lattice.from_scores` against closed forms and RapidFuzz, and on awkward input."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

import jaxsp
from jaxsp import Lattice
from jaxsp.lattice import Edit, OnX
from tests.enumeration import forward_algorithm


def log_delannoy(n, m):
    return math.log(sum(math.comb(n, k) * math.comb(m, k) * 2**k for k in range(min(n, m) + 1)))


def value(*arguments):
    return jaxsp.log_partition(Lattice.from_scores(*arguments))


@jax.jit
def value_and_counts(*arguments):
    """Both sweeps in one program, so that each shape is compiled once."""
    return value(*arguments), jax.grad(value, (0, 1, 2))(*arguments)


def random_scores(n, m, batch=(), seed=0):
    rng = np.random.default_rng(seed)
    return tuple(rng.normal(size=(*batch, *shape)) for shape in [(n, m), (n,), (m,)])


@pytest.mark.parametrize(("n", "m"), [(0, 0), (0, 3), (3, 0), (400, 400), (3000, 2), (2, 3000)])
def test_long_lopsided_and_empty_pairs(n, m):
    # Every path scores weight * (n + m), so the total is that plus the log of the path count.
    for weight in (0.0, -300.0, 1e10):
        scores = np.full((n, m), 2 * weight), np.full(n, weight), np.full(m, weight)
        expected = log_delannoy(n, m) + weight * (n + m)
        np.testing.assert_allclose(value_and_counts(*scores)[0], expected, rtol=1e-4, atol=1e-6)
    _, (substitute, delete, _) = jax.device_get(value_and_counts(*map(np.zeros_like, scores)))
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
    both = jax.jit(jax.vmap(jax.value_and_grad(value, (0, 1, 2))))
    values, gradients = jax.device_get(both(substitute, delete, insert, lengths))
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    for row, (n, m) in enumerate(lengths):
        alone = forward_algorithm(substitute[row, :n, :m], delete[row, :n], insert[row, :m])
        np.testing.assert_allclose(values[row], alone, rtol=1e-5, atol=1e-6)
        assert not gradients[0][row, n:].any() and not gradients[0][row, :, m:].any()


def test_no_path_gives_minus_infinity_and_zero_derivatives():
    scores = np.zeros((2, 3)), np.zeros(2), np.full(3, -np.inf)
    total, gradients = value_and_counts(*scores)
    assert total == -np.inf and not any(map(np.any, jax.device_get(gradients)))
    with jax.enable_x64():
        assert not np.asarray(jax.jit(jax.hessian(value))(*scores)).any()


def test_nan_inside_the_lengths_is_not_hidden():
    scores = random_scores(2, 3)
    scores[0][1, 1] = np.nan
    assert np.isnan(value_and_counts(*scores)[0])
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
    assert np.isnan(jaxsp.log_partition(Lattice.from_tokens([0, code], [0, 1, 1], np.eye(2))))


def test_nested_vmap_and_chunks_equal_single_calls():
    substitute, delete, insert = random_scores(20, 21, (700,))
    single = jax.value_and_grad(value, (0, 1, 2))
    nested = jax.vmap(jax.vmap(single, (None, None, 0)), (0, 0, None))
    values, gradients = jax.device_get(jax.jit(nested)(substitute, delete, insert[:2]))
    for row, column in [(0, 0), (350, 1), (699, 1)]:
        total, counts = jax.jit(single)(substitute[row], delete[row], insert[column])
        np.testing.assert_allclose(values[row, column], total, rtol=1e-5)
        for gradient, count in zip(gradients, counts, strict=True):
            np.testing.assert_allclose(gradient[row, column], count, atol=1e-5)


def test_jvp_and_hessian_match_finite_differences(float64):
    substitute, delete, insert = random_scores(2, 3, (2,))
    delete[0, 1] = -np.inf

    @jax.jit
    def loss(shared):
        return jax.vmap(value, (None, 0, 0))(shared, delete, insert).sum()

    point, steps = substitute[0], 1e-5 * np.eye(6).reshape(6, 2, 3)
    slope = jax.jvp(loss, (point,), (1e5 * steps[0],))[1]
    change = np.subtract(loss(point + steps[0]), loss(point - steps[0]))
    assert float(slope) == pytest.approx(change / 2e-5)
    gradient = jax.jit(jax.grad(loss))
    changes = [np.subtract(gradient(point + step), gradient(point - step)) for step in steps]
    hessian = jax.jit(jax.hessian(loss))(point)
    np.testing.assert_allclose(hessian, np.reshape(changes, hessian.shape) / 2e-5, atol=1e-7)


def test_viterbi_gradient_picks_one_path_among_ties():
    def best(*scores):
        return jaxsp.viterbi(Lattice.from_scores(*scores)).score

    counts = jax.jit(jax.grad(best, (0, 1, 2)))(np.zeros((3, 4)), np.zeros(3), np.zeros(4))
    substitute, delete, _ = jax.device_get(counts)
    assert set(np.unique(substitute)) <= {0, 1}
    np.testing.assert_array_equal(substitute.sum(1) + delete, 1)


def test_scoring_keeps_no_chart():
    def total(ids):
        return jaxsp.log_partition(Lattice.from_tokens(ids, ids, np.eye(2)))

    memory = jax.jit(total).lower(np.zeros(2000, int)).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 2000 * 2000 / 4
