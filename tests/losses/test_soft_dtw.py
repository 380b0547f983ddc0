import functools

import jax
import numpy as np
import pytest
from scipy.special import logsumexp

import jaxsp

close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-4)
RNG = np.random.default_rng(0)


def by_recursion(x, y, gamma, band=np.inf):
    table = np.full((len(x) + 1, len(y) + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(len(x), len(y)):
        before = np.array([table[i, j], table[i, j + 1], table[i + 1, j]])
        if abs(i - j) <= band and before.min() < np.inf:
            least = -gamma * logsumexp(-before / gamma) if gamma else before.min()
            table[i + 1, j + 1] = least + np.sum((x[i] - y[j]) ** 2)
    return table[-1, -1]


@pytest.mark.slow
@pytest.mark.parametrize("features", [2, 40])
def test_value_gradient_and_divergence_agree_with_tslearn(features, float64, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # compiling tslearn would take most of the time
    from tslearn import metrics

    x, y = 100 + RNG.normal(size=(30, features)), 100 + RNG.normal(size=(22, features))
    value, gradient = jax.value_and_grad(jaxsp.soft_dtw)(x, y, 0.3)
    alignment, truth = metrics.soft_dtw_alignment(x, y, gamma=0.3)
    close(value, truth)
    close(gradient, 2 * np.einsum("ij,ijf->if", alignment, x[:, None] - y))
    divergence = metrics.cdist_soft_dtw_normalized([x], [y], gamma=3.0)[0, 0]
    close(jaxsp.soft_dtw(x, y, 3.0, divergence=True), divergence)
    close(jaxsp.soft_dtw(x, y, 0), metrics.dtw(x, y) ** 2)
    banded = metrics.dtw(x[:22], y, "sakoe_chiba", sakoe_chiba_radius=2) ** 2
    close(jaxsp.soft_dtw(x[:22], y, 0, band=2), banded)


@pytest.mark.parametrize("gamma", [0.5, pytest.param(0, marks=pytest.mark.slow)])
def test_a_ragged_batch_with_a_band_for_each_example(gamma):
    x, y = RNG.normal(size=(7, 40, 2)), RNG.normal(size=(7, 38, 2))
    lengths = np.array([[40, 38], [20, 24], [9, 9], [30, 20], [1, 3], [0, 0], [12, 12]])
    bands = np.array([2, 5, 0, 5, 4, 1, 6])
    truth = []
    for a, b, (n, m), band in zip(x, y, lengths, bands, strict=True):
        truth.append(by_recursion(a[:n], b[:m], gamma, band) if band <= 5 else np.nan)
        a[n:] = b[m:] = np.nan

    def values(x, lengths, bands):
        found = jaxsp.soft_dtw(x, y, gamma, lengths, band=bands, max_band=5)
        return found.sum(), found

    gradient, found = jax.jit(jax.grad(values, has_aux=True))(x, lengths, bands)
    close(found, truth)
    assert np.isfinite(gradient[:6]).all() and np.isinf(truth[3]) and not gradient[3].any()
    close(jaxsp.soft_dtw(x[:6], y[:6], gamma, tuple(lengths[:6].T), band=bands[:6]), truth[:6])


@pytest.mark.slow
@pytest.mark.parametrize("band", [None, 2])
def test_derivatives_of_a_divergence_in_both_series_and_gamma(band, float64):
    from jax.test_util import check_grads

    divergence = jax.jit(functools.partial(jaxsp.soft_dtw, band=band, divergence=True))
    x, y = RNG.normal(size=6), RNG.normal(size=5)
    check_grads(divergence, (x, y, 0.7), 1)
    close([divergence(x, x, 0.7), divergence(x, y, 0.0)], [0, by_recursion(x, y, 0, band or 9)])


def test_memory_grows_as_length_times_band():
    gradient = jax.jit(jax.grad(functools.partial(jaxsp.soft_dtw, band=20)))
    compiled = gradient.lower(np.zeros(8000), np.zeros(8000)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100 * 8000 * 41


SERIES = np.zeros((5, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxsp.soft_dtw(SERIES, SERIES.T), "last axis of 1"),
        (lambda: jaxsp.soft_dtw(SERIES, SERIES, -1), "gamma must be at least 0"),
        (lambda: jaxsp.soft_dtw(SERIES, SERIES, lengths=(6, 2)), "do not fit"),
        (lambda: jaxsp.soft_dtw(*[np.zeros((2, 5, 1))] * 2, lengths=[[4, 3], [2, 4]]), "a tuple"),
        (lambda: jaxsp.soft_dtw(SERIES, SERIES, band=1.5), "one integer"),
        (lambda: jaxsp.soft_dtw(SERIES, SERIES, band=3, max_band=2), "from 0 to max_band"),
        (lambda: jax.jit(jaxsp.soft_dtw)(SERIES, SERIES, band=3), "needs max_band"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
