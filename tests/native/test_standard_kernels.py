"""The kernels that ship are those of the calls here. Run this module to write their forms anew."""

import json
import os
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest

import jaxsp
from jaxsp import Lattice
from jaxsp.csrc import build
from jaxsp.lattice.dispatch import cpu_kernel
from tests.conftest import needs_library

LABELS, GAPS = np.array([1, 2]), np.zeros(3, np.float32)
LOSSES = {
    "ctc_loss": lambda a: jaxsp.ctc_loss(a, None, LABELS, None),
    "rnnt_loss": lambda a: jaxsp.rnnt_loss(a[:, None] * a, None, LABELS, None),
    "soft_dtw": lambda a: jaxsp.soft_dtw(a, a),
    "soft_dtw in a band": lambda a: jaxsp.soft_dtw(a, a, band=1),
    "log_partition, from_scores": lambda a: jaxsp.log_partition(Lattice.from_scores(a, GAPS, GAPS)),
}
CALLS = {
    **LOSSES,
    **{f"gradient of {name}": jax.grad(loss) for name, loss in LOSSES.items()},
    "forced_align": lambda a: jaxsp.forced_align(a, None, LABELS, None),
    "viterbi, from_scores": lambda a: jaxsp.viterbi(Lattice.from_scores(a, GAPS, GAPS)),
    "viterbi, from_tokens": lambda a: jaxsp.viterbi(
        Lattice.from_tokens(LABELS, LABELS, gap=a[0, 0])
    ),
    "viterbi, ctc": lambda a: jaxsp.viterbi(Lattice.ctc(a, LABELS)),
    "viterbi, dtw": lambda a: jaxsp.viterbi(Lattice.dtw(a)),
    "viterbi, monotonic": lambda a: jaxsp.viterbi(Lattice.monotonic(a)),
}


def form_of(call):
    with mock.patch.object(cpu_kernel, "load", return_value="unbuilt") as load:
        traced = jax.jit(lambda array: call(array)).trace(np.zeros((3, 3), np.float32))
        traced.lower(lowering_platforms=("cpu",))
    (headers,) = {arguments.args[0] for arguments in load.call_args_list}
    return headers


def test_the_listed_forms_are_those_that_the_calls_use(monkeypatch):
    monkeypatch.setenv("JAXSP_SWEEP", "auto")
    assert build.standard_forms() == {name: form_of(call) for name, call in CALLS.items()}


PROGRAM = """
import jax, numpy as np, jaxsp, optax
logits, labels = np.random.default_rng(0).normal(size=(2, 9, 4)), np.array([[1, 2], [3, 3]])
arguments = logits, np.zeros((2, 9)), labels, np.zeros((2, 2))
for loss in (jaxsp.ctc_loss, optax.ctc_loss):
    print(f"{jax.jit(jax.grad(lambda *a: loss(*a).sum()))(*arguments)[0, 0, 0]:.4f}")
print(jaxsp.viterbi(jaxsp.Lattice.from_tokens([1, 2, 3], [2, 4])).score)
"""


@needs_library
@pytest.mark.slow
def test_they_need_no_compiler():
    settings = {"CXX": "no-such-compiler", "JAXSP_CXXFLAGS": "", "JAXSP_SWEEP": "auto"}
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    ours, theirs, score = done.stdout.split()
    assert ours == theirs and score == "-2.0" and "using the scan" not in done.stderr


if __name__ == "__main__":
    forms = {
        name: {file: text.splitlines(keepends=True) for file, text in form_of(call)}
        for name, call in CALLS.items()
    }
    (build.KERNELS / "forms.json").write_text(json.dumps(forms, indent=1) + "\n")
