import csv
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

# The arrays here are tiny, so compiling is most of the time.
jax.config.update("jax_disable_most_optimizations", True)
# XLA's older code generator compiles in two thirds of the time. An unknown flag aborts the process,
# so only the versions that are known to have it get it.
if jax.__version_info__ < (0, 11):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
jax.config.update("jax_num_cpu_devices", 3)


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture(autouse=True)
def no_silent_fall_back(caplog):
    """C++ that failed to compile would leave every test passing, in JAX."""
    yield
    if HAS_COMPILER:
        records = caplog.get_records("call")
        assert not [
            r.message for r in records if r.name == "jaxsp" and r.levelno >= logging.WARNING
        ]


@pytest.fixture(autouse=True, scope="module")
def forget_compiled_programs():
    """Each holds memory maps, and a process may have only so many."""
    yield
    if (
        len(Path("/proc/self/maps").read_text().splitlines() if Path("/proc").exists() else [])
        > 30_000
    ):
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
