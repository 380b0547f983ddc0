"""Checks the CUDA kernel against the scan, and times it beside the scan and other libraries.

With no NVIDIA GPU, the emulator runs small batches. That checks results, and times nothing.
"""

import contextlib
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import numpy as np
from sklearn.exceptions import ConvergenceWarning

import jaxsp
from experiments.benchmarks.accelerator_cases import CASES, Case
from experiments.benchmarks.speed_cases import encoded_pairs
from experiments.data import datasets
from experiments.data.protocol import splits
from experiments.support import report, timing
from jaxsp import recipe
from jaxsp.models import CRF

TOLERANCE = 1e-4
SMALL_BATCH = 1024  # divides each batch's size, under the emulator or --quick
QUICK_STEP = 3  # a quick run takes every third case, since each compiles two programs


@contextlib.contextmanager
def sweeping_by(choice: str) -> Iterator[None]:
    """The switch is read when a program is compiled, so earlier programs are forgotten."""
    jax.clear_caches()
    with mock.patch.dict(os.environ, JAXSP_SWEEP=choice):
        yield


def compiled(case: Case, choice: str) -> Callable[[], Any]:
    with sweeping_by(choice):
        lowered = jax.jit(case.function).lower(*case.arguments)
    if choice != "scan" and f"jaxsp_{choice}" not in lowered.as_text():
        sys.exit("error: The CUDA kernel is not in use. The warning above says why.")
    program = lowered.compile()
    return lambda: program(*case.arguments)


def difference(found: Any, truth: Any) -> float:
    """The largest difference in any array, as a share of that array's largest entry or of 1."""
    shares = []
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(truth), strict=True):
        ours = np.asarray(ours.cpu() if hasattr(ours, "cpu") else ours)
        largest = np.abs(ours - np.asarray(theirs)).max(initial=0)
        shares.append(largest / np.abs(theirs).max(initial=1))
    return float(np.max(shares))


def milliseconds(call: Callable[[], Any]) -> float:
    """The median time of a call, over at least three calls and at least half a second."""
    times = timing.repeated_times(lambda: jax.block_until_ready(call()), 3, 0.5)
    return 1e3 * float(np.median(times))


def lattices(kernel: str, seed: int, small: bool, with_times: bool, step: int = 1) -> list[float]:
    checks, timings, differences = [], [], []
    for name, (count, make) in list(CASES.items())[::step]:
        print(f"{name}...", file=sys.stderr)
        count = max(count // SMALL_BATCH, min(count, 2)) if small else count
        case = make(np.random.default_rng(seed), count)
        case = case._replace(arguments=jax.device_put(case.arguments))
        calls = {"scan": compiled(case, "scan"), "kernel": compiled(case, kernel)}
        calls |= {peer: prepare(*case.arguments) for peer, prepare in case.peers}
        truth = calls["scan"]()
        found = {who: difference(call(), truth) for who, call in calls.items() if who != "scan"}
        differences.append(found.pop("kernel"))
        of_peers = ", ".join(f"{peer} {value:.0e}" for peer, value in found.items())
        checks.append([name, f"{count:,}", f"{differences[-1]:.0e}", of_peers])
        if with_times:
            timings.append([name, f"{count:,}", *timed(calls, count)])
    report.print_table("Difference from the scan", ["Call", "Batch", "Kernel", "Peers"], checks)
    if with_times:
        header = ["Call", "Batch", "Scan", "Kernel", "Speed-up", "Pairs a second", "Peers"]
        report.print_table(f"Milliseconds once compiled, on {machine()}", header, timings)
    return differences


def timed(calls: dict[str, Callable[[], Any]], count: int) -> list[str]:
    times = {who: milliseconds(call) for who, call in calls.items()}
    scan, kernel = times.pop("scan"), times.pop("kernel")
    peers = ", ".join(f"{peer} {value:.2f}" for peer, value in times.items())
    rate = f"{1e3 * count / kernel:,.0f}"
    return [f"{scan:.2f}", f"{kernel:.2f}", f"{scan / kernel:.1f}x", rate, peers]


def restaurants(kernel: str, seed: int, small: bool, with_times: bool) -> list[float]:
    """Each back end trains the edit CRF from strings, and scores the held-out pairs."""
    try:
        records = datasets.restaurant("name")
    except OSError:
        sys.exit("error: The Restaurant data cannot be downloaded. Set JAXSP_DATA to a copy of it.")
    limits = {"max_matches": 4, "max_test": 30} if small else {}
    (split,) = splits(records, seed, 1, **limits)
    model = CRF().adapt([string.lower() for string in split.strings])
    loss = jax.vmap(recipe.log_loss(recipe.enumeration(model.score, np.arange(2))), (None, 0, 0))
    examples = encoded_pairs(split.train_pairs), split.train_labels
    steps, matchers, results, seconds = 5, {}, {}, {}
    for choice in ("scan", kernel):
        with sweeping_by(choice), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            start = time.perf_counter()
            matchers[choice] = jaxsp.Matcher(model, max_iter=steps)
            matchers[choice].fit(split.train_pairs, split.train_labels)
            trained = matchers[choice].decision_function(split.test_pairs)
            seconds[choice] = time.perf_counter() - start
            mean_loss = jax.jit(jax.value_and_grad(lambda *arrays: loss(*arrays).mean()))
            scores = trained
            if choice != "scan":
                scores = matchers["scan"].decision_function(split.test_pairs)
            results[choice] = scores, mean_loss(matchers["scan"].params_, *examples), trained
    names = (
        f"Log-odds of {len(split.test_pairs):,} pairs, at the same weights",
        f"Loss and gradient on {len(split.train_pairs):,} pairs, at the same weights",
        f"Log-odds after each has trained for {steps} steps",
    )
    found = dict(zip(names, map(difference, results[kernel], results["scan"]), strict=True))
    rows = [[name, f"{value:.0e}"] for name, value in found.items()]
    report.print_table("The edit CRF on Restaurant names", ["", "Difference from the scan"], rows)
    if with_times:
        print(
            f"\nTraining and scoring from strings, with compiling, took {seconds[kernel]:.1f} s "
            f"on the kernel and {seconds['scan']:.1f} s on the scan."
        )
    return list(found.values())


def require_agreement(kernel: str, differences: list[float]) -> None:
    if not np.max(differences) <= TOLERANCE:  # NaN fails too
        sys.exit(f"error: The kernel differs from the scan by more than {TOLERANCE}.")
    where = f"On {machine()}" if kernel == "cuda" else "Under the emulator, and not on a GPU"
    print(f"\n{where}, the kernel agrees with the scan within {TOLERANCE}.")


def machine() -> str:
    return f"{jax.devices()[0].device_kind}, with JAX {jax.__version__}"


def main() -> None:
    args = report.options(__doc__).parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs memory too
    # A GPU's matrix products would otherwise round their inputs to ten bits.
    jax.config.update("jax_default_matmul_precision", "highest")
    has_gpu = jax.default_backend() == "gpu"
    kernel = "cuda" if has_gpu else "emulated"
    print(machine() if has_gpu else "No NVIDIA GPU: the emulator checks, and times nothing.")
    small, step = args.quick or not has_gpu, QUICK_STEP if args.quick else 1
    require_agreement(kernel, lattices(kernel, args.seed, small, has_gpu, step))
    require_agreement(kernel, restaurants(kernel, args.seed, args.quick, with_times=has_gpu))


if __name__ == "__main__":
    main()
