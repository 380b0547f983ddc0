import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jaxsp.lattice.kernel import build


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs GCC on Linux")
def test_the_cpp_is_clean_under_the_address_and_undefined_behaviour_sanitizers(tmp_path):
    def library(name):
        return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()

    if not Path(library("libasan.so")).is_absolute():
        pytest.skip("needs libasan")
    wrapper = tmp_path / "sanitizing-c++"
    flags = "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"
    wrapper.write_text(f'#!/bin/sh\nLD_PRELOAD= exec g++ "$@" {flags}\n')
    wrapper.chmod(0o700)
    settings = {
        "CXX": shlex.quote(str(wrapper)),
        "XDG_CACHE_HOME": str(tmp_path),
        "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
        "JAXSP_TEST_OWN_BUILD": "1",
        "ASAN_OPTIONS": "detect_leaks=0",  # Python itself never frees everything
    }
    chosen = ["-k", "every_scale or strips or scans or bands or nested or test_against_jax"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qs",
        str(Path(__file__).with_name("test_kernel.py")),
        str(Path(__file__).parents[1] / "native" / "test_against_jax.py"),
    ]
    done = subprocess.run(
        [*command, *chosen], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0 and "skipped" not in done.stdout, (
        done.stdout[-3000:] + done.stderr[-3000:]
    )
    assert len(list((tmp_path / "jaxsp" / build.cache_folder().name).iterdir())) >= 5
