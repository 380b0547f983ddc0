import csv
import gc
import logging
import os
import shutil
from pathlib import Path

import jax
import pandas as pd
import pytest

import jaxsp
from jaxsp.csrc.build import compiler
from jaxsp.csrc.library import why_no_library

EXAMPLES = Path(__file__).parents[1] / "examples"
HAS_COMPILER = shutil.which(compiler()[0]) is not None
needs_compiler = pytest.mark.skipif(not HAS_COMPILER, reason="no compiler")
needs_library = pytest.mark.skipif(why_no_library() is not None, reason="no native library")

# The arrays here are tiny, so compiling is most of the time. These settings make it quicker.
jax.config.update("jax_disable_most_optimizations", True)
# Kernels built with -Og run fast enough. test_kernel.py also tests them with the default flags.
os.environ.setdefault("JAXSP_CXXFLAGS", "-Og")
# XLA's older code generator is quicker, and quicker again on one module for each program.
# An unknown flag aborts the process, so only versions that are known to have these get them.
if jax.__version_info__ < (0, 11):
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    )
jax.config.update("jax_num_cpu_devices", 3)
# A GPU's matrix products would otherwise round their inputs to ten bits.
jax.config.update("jax_default_matmul_precision", "float32")
# Tracing makes many small objects, and by default every 700 start a collection.
gc.set_threshold(100_000)


def pytest_configure(config):
    """Workers and later runs share compiled programs. `pytest --cache-clear` deletes them.

    JAX reports a program that it loads from there as a compilation, so tests can still count those.
    """
    if hasattr(config, "cache"):
        jax.config.update("jax_compilation_cache_dir", str(config.cache.mkdir("xla")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture(autouse=True)
def no_silent_fall_back(caplog):
    """Fails on jaxsp's warnings. Otherwise C++ that did not compile would fall back unnoticed."""
    yield
    if HAS_COMPILER:
        records = caplog.get_records("call")
        assert not [
            r.message for r in records if r.name == "jaxsp" and r.levelno >= logging.WARNING
        ]


@pytest.fixture(autouse=True, scope="module")
def forget_compiled_programs():
    """Each compiled program holds memory maps, and Linux limits how many a process may have."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and len(maps.read_text().splitlines()) > 30_000:
        jax.clear_caches()


def example_pairs(name):
    with (EXAMPLES / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return [(left, right) for left, right, _ in rows], [int(label) for *_, label in rows]


@pytest.fixture(scope="session")
def companies():
    return example_pairs("train"), example_pairs("test")


@pytest.fixture(scope="session")
def matcher(companies):
    return jaxsp.Matcher().fit(*companies[0])


ON = ["name", ("address", "street"), "town"]


@pytest.fixture(scope="session")
def tables():
    """Invoices, suppliers, and the true links between them."""
    files = (EXAMPLES / f"{name}.csv" for name in ("invoices", "suppliers", "matches"))
    return [pd.read_csv(file, dtype=str, keep_default_na=False) for file in files]


@pytest.fixture(scope="session")
def link_model(tables, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "link.jaxsp"
    jaxsp.link(*tables[:2], ON, save_model=path)
    return path


def id_pairs(links):
    return set(zip(links["left_id"], links["right_id"], strict=True))
