"""Compiling and loading the CUDA kernel, and falling back to the scan. No test needs a GPU."""

import logging
import re
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsp
from jaxsp import Lattice
from jaxsp._runtime.switches import warn_once
from jaxsp.csrc import cache, nvrtc
from jaxsp.lattice.checked import check, log_weights
from jaxsp.lattice.dispatch import cuda_driver
from jaxsp.lattice.dispatch import cuda_kernel as backend
from jaxsp.lattice.dispatch.cuda_plan import plan_launch
from jaxsp.lattice.scan.tasks import Totals
from jaxsp.lattice.scan.traces import BestPath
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


def test_the_widest_gradient_spills_no_registers():
    assert_compiles_with_no_spill(headers_of(FORMS["ctc"](), "counts", 4), "sm_90")


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_no_task_spills_registers(form):
    """Four columns need the most registers."""
    tasks = [("total", "sm_80"), ("counts", "sm_80"), ("counts", "sm_90"), ("path", "sm_90")]
    for task, architecture in tasks:
        assert_compiles_with_no_spill(headers_of(FORMS[form](), task, 4), architecture)


@pytest.mark.slow
@pytest.mark.parametrize("machine", range(4))
def test_any_machine_compiles(machine):
    headers = headers_of(random_lattice(machine), "counts", 1, rank=1 + machine % 3)
    binary, log = nvrtc.compile_sweep(headers, "sm_90")
    assert binary.startswith(b"\x7fELF") and "warning" not in log


def test_long_gradients_fill_a_card_within_their_memory():
    job, limit = Totals(False, (True,)).for_kernel(), 2**31

    def planned(pairs, length):
        def one(x):
            return check(Lattice.from_tokens(x, x, gap_open=-1.0))

        batch = jax.eval_shape(jax.vmap(one), jax.ShapeDtypeStruct((pairs, length), np.int32))
        return plan_launch(batch, job, limit)

    for pairs, length in [(2**20, 24), (4096, 300), (1024, 1000), (256, 2000)]:
        plan = planned(pairs, length)
        assert plan.blocks >= 132 and 4 * sum(plan.scratch) <= limit
    assert planned(1, 50_000).blocks == 1 and planned(1, 10**6) is None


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


def two_gpus(capability):
    return [mock.Mock(compute_capability=capability, local_hardware_id=k) for k in range(2)]


@pytest.fixture
def as_if_on_a_gpu(monkeypatch):
    monkeypatch.setenv("JAXSP_SWEEP", "auto")
    monkeypatch.setattr(cuda_driver, "gpus", lambda: two_gpus("9.0"))
    cuda_driver.load.cache_clear()
    warn_once.cache_clear()
    yield
    cuda_driver.load.cache_clear()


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


def driver_of(status):
    """Stands in for libcuda. Loading a kernel onto a device gives this status."""
    succeeding = "LibraryLoadData LibraryGetKernel DeviceGet DevicePrimaryCtxRetain".split()
    succeeding += ["CtxPushCurrent_v2", "CtxPopCurrent_v2"]
    driver = mock.Mock(**{f"cu{name}.return_value": 0 for name in succeeding}, cuLaunchKernel=None)
    driver.cuKernelGetFunction.return_value = status
    if status == 0:
        driver.cuGetErrorName = None  # the launcher takes a null pointer, but not a mock
    return driver


@needs_compiler
def test_a_program_for_a_gpu_calls_the_launcher(as_if_on_a_gpu, monkeypatch):
    driver = driver_of(0)
    monkeypatch.setattr(cuda_driver, "_driver", lambda: driver)
    text = lowered_for_a_gpu()
    assert text.count("custom_call @jaxsp_cuda") == 2 and "stablehlo.while" not in text
    assert [call.args[1][:4] for call in driver.cuLibraryLoadData.mock_calls] == [b"\x7fELF"] * 2
    assert [call.args[1] for call in driver.cuDeviceGet.mock_calls] == [0, 1] * 2
    assert driver.cuCtxPushCurrent_v2.call_count == driver.cuCtxPopCurrent_v2.call_count == 4


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda patch: patch.setitem(sys.modules, "cuda.bindings", None), "NVRTC is missing"),
        (lambda patch: patch.setattr(cuda_driver, "gpus", lambda: two_gpus("1.0")), "NVRTC failed"),
        (
            lambda patch: patch.setattr(cuda_driver, "_driver", lambda: driver_of(209)),
            "driver refused",
        ),
    ],
    ids=["no NVRTC", "a failed compile", "a refusal"],
)
def test_a_fault_gives_one_warning_and_the_scan(fault, cause, as_if_on_a_gpu, monkeypatch, caplog):
    fault(monkeypatch)
    assert "custom_call @jaxsp" not in lowered_for_a_gpu()
    (message,) = warnings_of(caplog)
    assert "scan instead of its CUDA kernel" in message and cause in message


def test_a_gpu_that_is_not_nvidias_uses_the_scan_with_no_warning(as_if_on_a_gpu, monkeypatch):
    monkeypatch.setattr(cuda_driver, "gpus", list)
    assert "custom_call @jaxsp" not in lowered_for_a_gpu()


def test_asking_for_it_on_a_cpu_gives_one_warning_and_the_right_answer(monkeypatch, caplog):
    monkeypatch.setenv("JAXSP_SWEEP", "cuda")
    warn_once.cache_clear()
    with jax.default_device(jax.devices("cpu")[0]):
        for n, paths in [(2, 13), (3, 63)]:
            lattice = Lattice.from_scores(np.zeros((n, n)), np.zeros(n), np.zeros(n))
            total = jax.jit(lambda lattice: jaxsp.log_partition(lattice))(lattice)
            assert np.exp(total) == pytest.approx(paths, 1e-5)
    (message,) = [message for message in warnings_of(caplog) if "using the scan" not in message]
    assert "not running this on an NVIDIA GPU" in message
