import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jaxsp.csrc.cache import cache_folder

# One case for each of the kernel's tasks, since each takes long to compile.
KERNEL_TESTS = [
    "test_values_and_counts_at_every_scale[2-0-0]",
    "test_values_and_counts_at_every_scale[5-1-0]",
    "test_long_pairs_in_strips_and_alone_across_the_lanes[False]",
    "test_second_derivatives_at_every_scale[shape1-2]",
    "test_best_paths_and_samples_are_the_scans[shape0-19]",
    "test_bands[shape0-19-5]",
    "test_nested_batches_that_share_some_arrays_and_use_threads",
]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs GCC on Linux")
def test_the_cpp_is_clean_under_the_address_and_undefined_behaviour_sanitizers(tmp_path):
    def library(name):
        return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()

    if not Path(library("libasan.so")).is_absolute():
        pytest.skip("needs libasan")
    wrapper = tmp_path / "sanitizing-c++"
    flags = "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all"
    wrapper.write_text(f'#!/bin/sh\nLD_PRELOAD= exec g++ "$@" {flags}\n')
    wrapper.chmod(0o700)
    settings = {
        "CXX": shlex.quote(str(wrapper)),
        "XDG_CACHE_HOME": str(tmp_path),
        "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
        "JAXSP_TEST_OWN_BUILD": "1",
        # Python never frees everything, and a stack trace for each allocation slows XLA's compiler.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0",
    }
    folder = Path(__file__).parent
    kernel = ["-m", "", *(f"{folder / 'test_kernel.py'}::{name}" for name in KERNEL_TESTS)]
    native = [str(folder.parent / "native" / "test_against_jax.py")]
    for chosen in (kernel, native):
        command = [sys.executable, "-m", "pytest", "-qs", *chosen]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        assert done.returncode == 0 and "skipped" not in done.stdout, (
            done.stdout[-3000:] + done.stderr[-3000:]
        )
    assert len(list((tmp_path / "jaxsp" / cache_folder().name).iterdir())) >= 5
