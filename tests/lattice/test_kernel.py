"""Compares the CPU kernel with the scan, which other tests compare with enumeration."""

import dataclasses
import os
import shlex
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsp
from jaxsp._runtime.switches import warn_once
from jaxsp.csrc.build import compiler
from jaxsp.lattice.checked import check, log_weights, with_log_weights
from jaxsp.lattice.dispatch import cpu_kernel
from jaxsp.lattice.path_score import path_score
from jaxsp.lattice.totals import total
from tests.back_ends import (
    assert_agree,
    batch_of,
    both_ways,
    value_and_counts,
    with_best_path,
)
from tests.conftest import needs_compiler


@pytest.fixture
def default_flags(monkeypatch):
    """Compiles as a user does. Other tests optimise less, which compiles in half the time."""
    monkeypatch.delenv("JAXSP_CXXFLAGS", raising=False)
    monkeypatch.setattr(cpu_kernel, "load", cpu_kernel.load.__wrapped__)


@needs_compiler
@pytest.mark.parametrize(
    ("machine", "best", "x64"),
    [(2, 0, 0), (5, 1, 0), pytest.param(3, 0, 1, marks=pytest.mark.slow)],
)
def test_values_and_counts_at_every_scale(machine, best, x64, default_flags, monkeypatch):
    # The scales take float32 through ordinary floats, doubles, and then wide exponents.
    scales = [0.3, 1, 3, 10, 30, 300, 1e4]
    with jax.enable_x64(bool(x64)):
        batches = [
            batch_of(machine, seed, (21, 18), 37, scale=scale, forbid=0.04)
            for seed, scale in enumerate(scales)
        ]
        kernel, scan = both_ways(value_and_counts(bool(best)), batches[:1], monkeypatch)
        for batch in batches:
            assert_agree(kernel, scan, batch, 1e-13 if x64 else 2e-6)


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "best", "shape", "size"),
    [(2, False, (330, 310), 2), (2, False, (75, 110), 33), (5, True, (330, 310), 2)],
)
def test_long_pairs_in_strips_and_alone_across_the_lanes(
    machine, best, shape, size, default_flags, monkeypatch
):
    batches = [batch_of(machine, 0, shape, size, scale=s, forbid=0) for s in (0.02, 1, 30)]
    kernel, scan = both_ways(value_and_counts(best), batches[:1], monkeypatch)
    for batch in batches[best:]:  # near ties would let the two choose different best paths
        assert_agree(kernel, scan, batch, 2e-6)


def curvature(lattice, both_modes=True):
    """The Hessian times a vector, by forward over reverse and by reverse over reverse."""
    lattice = check(lattice)
    weights = log_weights(lattice)
    directions = [np.cos(np.arange(w.size, dtype=w.dtype)).reshape(w.shape) for w in weights]
    counts = jax.grad(lambda weights: total(with_log_weights(lattice, weights)))
    pushed = jax.jvp(counts, (weights,), (directions,))[1]
    pulled = jax.vjp(counts, weights)[1](directions)[0] if both_modes else pushed
    return total(lattice), pushed + pulled


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(("shape", "size"), [((21, 18), 19), ((90, 130), 2)])
def test_second_derivatives_at_every_scale(shape, size, monkeypatch):
    batches = [
        batch_of(2, k, shape, size, scale=s, forbid=0.04) for k, s in enumerate([1, 10, 300])
    ]
    truth = jax.vmap(lambda lattice: curvature(lattice, both_modes=False))
    kernel, scan = both_ways(jax.vmap(curvature), batches[:1], monkeypatch, truth=truth)
    for batch in batches:
        assert_agree(kernel, scan, batch, 2e-5)


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(("shape", "size"), [((40, 45), 19), ((150, 600), 1)])
def test_best_paths_and_samples_are_the_scans(shape, size, monkeypatch, float64):
    def paths(lattice):
        best = jaxsp.viterbi(lattice)
        drawn = jaxsp.sample(lattice, jax.random.key(0))
        return path_score(check(lattice), *best[1:]), best.score, drawn

    def true_paths(lattice):
        _, best, drawn = paths(lattice)
        return best, best, drawn

    batches = [batch_of(2, k, shape, size, scale=s, forbid=0.03) for k, s in enumerate([1, 300])]
    kernel, scan = both_ways(jax.vmap(paths), batches[:1], monkeypatch, truth=jax.vmap(true_paths))
    for batch in batches:
        jax.tree.map(np.testing.assert_allclose, kernel(batch), scan(batch))


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(("shape", "size", "band"), [((100, 96), 19, 5), ((1200, 1190), 1, 40)])
def test_bands(shape, size, band, monkeypatch):
    def banded(seed, scale):
        batch = batch_of(1, seed, shape, size, scale=scale, forbid=0, marks=False)
        lengths = shape - np.random.default_rng(seed).integers(0, 6, (size, 2))
        return dataclasses.replace(batch, band=band, lengths=lengths)

    batches = [banded(seed, scale) for seed, scale in enumerate([0.3, 3, 100])]
    kernel, scan = both_ways(with_best_path, batches[:1], monkeypatch)
    for batch in batches:
        assert_agree(kernel, scan, batch, 2e-6)


@needs_compiler
def test_nested_batches_that_share_some_arrays_and_use_threads(monkeypatch):
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(3, 9, 7)), rng.normal(size=(700, 9)), rng.normal(size=7)
    lengths = rng.integers(0, [10, 8], (700, 2))
    lengths[5] = 10, 0

    def one(*inputs):
        return jaxsp.log_partition(jaxsp.Lattice.from_scores(*inputs))

    grid = jax.vmap(jax.vmap(jax.value_and_grad(one), (0, None, None, None)), (None, 0, None, 0))
    kernel, scan = both_ways(grid, (*arrays, lengths), monkeypatch)
    (value, gradient), (truth, true_gradient) = kernel(*arrays, lengths), scan(*arrays, lengths)
    np.testing.assert_allclose(value, truth, 1e-5, 1e-5)
    assert jnp.isnan(value[5]).all()
    np.testing.assert_allclose(gradient[6:], true_gradient[6:], atol=1e-5)


def test_without_a_compiler_it_scans_and_says_so_once(default_flags, monkeypatch, caplog):
    monkeypatch.setenv("JAXSP_SWEEP", "auto")
    monkeypatch.setenv("CXX", "no-such-compiler")
    warn_once.cache_clear()
    for n, paths in [(2, 13), (3, 63)]:
        lattice = jaxsp.Lattice.from_tokens([1] * n, [1] * n, gap=0.0)  # its kernel does not ship
        found = jax.jit(lambda lattice: jaxsp.log_partition(lattice))(lattice)
        assert np.exp(found) == pytest.approx(paths, 1e-5)
    (message,) = caplog.messages
    caplog.clear()  # or the check for a silent fall-back would see it
    assert "using the scan" in message and "no-such-compiler" in message


PROGRAM = """
import jax, jaxsp
from jaxsp.lattice.checked import check
from jaxsp.lattice.totals import total
lattice = jaxsp.Lattice.from_tokens([1, 2, 3], [2, 4])
print(jax.jit(lambda: total(check(lattice), best=True))())
"""


@pytest.mark.slow
@needs_compiler
@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG_CACHE_HOME")
def test_the_cache_is_shared_spares_the_compiler_and_is_repaired(tmp_path):
    wrapper, log = tmp_path / "logging-c++", tmp_path / "log"
    wrapper.write_text(f'#!/bin/sh\necho >> {log}\nexec {shlex.join(compiler())} "$@"\n')
    wrapper.chmod(0o700)
    settings = {"XDG_CACHE_HOME": str(tmp_path), "CXX": str(wrapper), "JAXSP_SWEEP": "auto"}
    options = {"env": os.environ | settings, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    def compilations(processes):
        log.write_text("")
        command = [sys.executable, "-c", PROGRAM]
        for process in [subprocess.Popen(command, text=True, **options) for _ in range(processes)]:
            output, errors = process.communicate()
            assert (output, "using the scan" in errors) == ("-2.0\n", False)
        return len(log.read_text())

    assert compilations(2) >= 1
    for library in (tmp_path / "jaxsp" / "kernels").iterdir():
        library.write_bytes(library.read_bytes()[: library.stat().st_size // 2])
    assert compilations(1) == 1
    assert compilations(1) == 0
