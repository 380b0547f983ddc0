"""What a GPU would be given, and what happens when it cannot be. None of this needs a GPU."""

import logging
import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsp
from jaxsp import Lattice
from jaxsp.lattice.checked import check, log_weights
from jaxsp.lattice.cuda import backend, build, nvrtc
from jaxsp.lattice.cuda.plan import plan_launch
from jaxsp.lattice.kernel import cache
from jaxsp.lattice.tasks import Totals
from jaxsp.lattice.traces import BestPath
from jaxsp.switches import warn_once
from tests.conftest import needs_compiler
from tests.enumeration import random_lattice

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is for Linux")

FORMS = {
    "plain": lambda: Lattice.from_scores(np.zeros((5, 5)), np.zeros(5), np.zeros(5)),
    "affine": lambda: Lattice.from_tokens([1], [2], np.zeros((3, 3)), gap_open=-1.0),
    "ctc": lambda: Lattice.ctc(np.zeros((5, 3)), [1, 2]),
    "banded": lambda: Lattice.from_tokens([1], [2], np.zeros((3, 3)), gap_open=-1.0, band=1),
}


def headers_of(lattice, task, columns, rank=1):
    form = check(lattice)
    everything = (True,) * len(log_weights(form))
    tasks = {"total": Totals(False), "counts": Totals(False, everything), "path": BestPath()}
    job = tasks[task].for_kernel()
    plan = plan_launch(form, job, 2**30)
    variant = plan.variant._replace(columns=columns, rank=rank)
    return backend.headers_for(form, job, plan._replace(variant=variant))


def assert_compiles_with_no_spill(headers, architecture):
    binary, log = nvrtc.compile_sweep(headers, architecture)
    assert binary.startswith(b"\x7fELF") and "warning" not in log
    assert re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log) == ["0"] * 3, (
        log
    )


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("form", ["plain", "affine", "ctc"])
def test_the_widest_gradient_spills_no_registers(form, architecture):
    assert_compiles_with_no_spill(headers_of(FORMS[form](), "counts", 4), architecture)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("form", FORMS)
def test_no_task_spills_registers(form, architecture):
    for task in ("total", "counts", "path"):
        for columns in (1, 2, 4):
            assert_compiles_with_no_spill(headers_of(FORMS[form](), task, columns), architecture)


@pytest.mark.slow
@pytest.mark.parametrize("machine", range(5))
def test_any_machine_compiles(machine):
    headers = headers_of(random_lattice(machine), "counts", 1, rank=1 + machine % 3)
    binary, log = nvrtc.compile_sweep(headers, "sm_90")
    assert binary.startswith(b"\x7fELF") and "warning" not in log


def test_a_binary_is_cached_and_repaired(tmp_path, monkeypatch):
    compiled, compile_sweep = [], nvrtc.compile_sweep
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(nvrtc, "compile_sweep", lambda *a: compiled.append(a) or compile_sweep(*a))
    headers = headers_of(FORMS["plain"](), "total", 1)
    first = nvrtc.cached_binary(headers, "sm_90")
    assert nvrtc.cached_binary(headers, "sm_90") == first and len(compiled) == 1
    (path,) = tmp_path.iterdir()
    path.write_bytes(b"damaged")
    assert nvrtc.cached_binary(headers, "sm_90")[1].startswith(b"\x7fELF") and len(compiled) == 2
    assert nvrtc.cached_binary(headers, "sm_80")[0] != first[0]


@pytest.fixture
def as_if_on_a_gpu(monkeypatch):
    monkeypatch.setenv("JAXSP_SWEEP", "cuda")
    monkeypatch.setattr(build, "architecture", lambda: "sm_90")
    build.load.cache_clear()
    warn_once.cache_clear()
    yield
    build.load.cache_clear()


def lowered_for_a_gpu():
    def several(scores):
        lattice = Lattice.dtw(scores)
        return jaxsp.log_partition(lattice), jaxsp.marginals(lattice)

    traced = jax.jit(jax.vmap(several)).trace(jnp.zeros((2, 3, 4)))
    return traced.lower(lowering_platforms=("cuda",)).as_text()


def warnings_of(caplog):
    """Takes them, so that the check for a silent fall-back does not see them."""
    messages = [r.message for r in caplog.records if r.levelno == logging.WARNING]
    caplog.clear()
    return messages


class Driver:
    """Stands in for libcuda, whose functions return a status."""

    cuLaunchKernel = cuGetErrorName = None

    def __init__(self, status):
        self.status, self.binaries = status, []
        self.cuLibraryGetKernel = lambda *_: 0
        if status:
            self.cuGetErrorName = lambda *_: 0

    def cuLibraryLoadData(self, library, binary, *options):
        self.binaries.append(binary)
        return self.status


@needs_compiler
def test_a_program_for_a_gpu_calls_the_launcher(as_if_on_a_gpu, monkeypatch):
    driver = Driver(status=0)
    monkeypatch.setattr(build, "_driver", lambda: driver)
    text = lowered_for_a_gpu()
    assert text.count("custom_call @jaxsp_cuda") == 2 and "stablehlo.while" not in text
    assert [binary[:4] for binary in driver.binaries] == [b"\x7fELF"] * 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda patch: patch.setitem(sys.modules, "cuda.bindings", None), "NVRTC is missing"),
        (lambda patch: patch.setattr(build, "architecture", lambda: "sm_10"), "NVRTC failed"),
        (lambda patch: patch.setattr(build, "_driver", lambda: Driver(209)), "driver refused"),
    ],
    ids=["no NVRTC", "a failed compile", "a refusal"],
)
def test_a_fault_gives_one_warning_and_the_scan(fault, cause, as_if_on_a_gpu, monkeypatch, caplog):
    fault(monkeypatch)
    assert "custom_call @jaxsp" not in lowered_for_a_gpu()
    (message,) = warnings_of(caplog)
    assert "scan instead of its CUDA kernel" in message and cause in message


def test_asking_for_it_on_a_cpu_gives_one_warning_and_the_right_answer(as_if_on_a_gpu, caplog):
    with jax.default_device(jax.devices("cpu")[0]):
        for n, paths in [(2, 13), (3, 63)]:
            lattice = Lattice.from_scores(np.zeros((n, n)), np.zeros(n), np.zeros(n))
            total = jax.jit(lambda lattice: jaxsp.log_partition(lattice))(lattice)
            assert np.exp(total) == pytest.approx(paths, 1e-5)
    (message,) = [message for message in warnings_of(caplog) if "slower scan" not in message]
    assert "ignoring JAXSP_SWEEP=cuda" in message
