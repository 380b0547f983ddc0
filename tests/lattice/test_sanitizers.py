"""Runs the CPU kernel and the native library under GCC's sanitizers, in a second process."""

import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxsp.csrc.cache import cache_folder
from jaxsp.lattice.checked import check, log_weights
from jaxsp.lattice.dispatch.batching import sweep
from jaxsp.lattice.scan.tasks import Curvature, Totals
from jaxsp.lattice.scan.traces import BestPath, RandomPath
from tests.back_ends import batch_of

ROOT = Path(__file__).parents[2]


def counts_and_a_sample(lattice):
    wanted = (True,) * len(log_weights(lattice))
    draws = np.random.default_rng(0).random((sum(lattice.shape) + 1, 2), np.float32)
    return sweep(Totals(False, wanted), lattice)[0], sweep(RandomPath(), lattice, draws)[-1]


def curvature_and_the_best_path(lattice):
    weights = log_weights(lattice)
    wanted = (True,) * len(weights)
    found = sweep(Curvature(wanted, wanted), lattice, *weights)
    return found[-1].sum(), sweep(BestPath(), lattice)[-1]


def sweep_every_task():
    """Each kernel takes long to compile, so these four see every layout and kind of number."""
    for tasks, machine, band in [
        (counts_and_a_sample, 2, None),
        (curvature_and_the_best_path, 4, 9),
    ]:
        one = jax.jit(lambda lattice, tasks=tasks: tasks(check(lattice)))
        for scale in (0.3, 30, 1e4):  # plain floats, doubles, and then wide exponents
            # Short pairs fill the lanes together. A long one is swept alone, in several passes.
            batch = batch_of(machine, 0, (140, 530), 37, scale=scale, forbid=0, marks=band is None)
            lengths = np.random.default_rng(0).integers(33, 41, (37, 2))
            lengths[:3] = [(140, 530), (140, 140), (0, 0)]
            batch = dataclasses.replace(batch, band=band, lengths=lengths)
            number, start = jax.vmap(one)(batch)
            assert np.isfinite(number[1:]).all() and (start[1:] >= 0).all()
    # A second batch axis makes the pairs share every array but their lengths.
    first = jax.tree.map(lambda array: array[0], batch)
    one_of = jax.vmap(lambda lengths: one(dataclasses.replace(first, lengths=lengths)))
    _, start = jax.vmap(one_of)(np.stack([lengths[1:], lengths[1:]]))
    assert (start >= 0).all()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs GCC on Linux")
def test_the_cpp_is_clean_under_the_address_and_undefined_behaviour_sanitizers(tmp_path):
    def library(name):
        return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()

    if not Path(library("libasan.so")).is_absolute():
        pytest.skip("needs libasan")
    settings = {
        "CXX": "env LD_PRELOAD= g++",
        "JAXSP_CXXFLAGS": "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all",
        "JAXSP_SWEEP": "auto",
        "XDG_CACHE_HOME": str(tmp_path),
        "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
        "JAXSP_TEST_OWN_BUILD": "1",
        # Python never frees everything, and a stack trace for each allocation slows XLA's compiler.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0",
    }
    chosen = [f"{__file__}::sweep_every_task", "tests/native/test_against_jax.py"]
    options = ["-qs", "-o", "python_functions=test sweep_every_task"]
    command, variables = [sys.executable, "-m", "pytest", *options, *chosen], os.environ | settings
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, (
        done.stdout[-3000:] + done.stderr[-3000:]
    )
    assert len(list((tmp_path / "jaxsp" / cache_folder().name).iterdir())) == 4  # one for each task
