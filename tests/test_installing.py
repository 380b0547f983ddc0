"""Installs into a temporary folder. The dependencies are those of the tests' environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from jaxsp.csrc import build
from tests.conftest import EXAMPLES, needs_compiler

ROOT = EXAMPLES.parent
pytestmark = pytest.mark.integration


def python(*arguments, cwd, **environment):
    line, variables = [sys.executable, *map(str, arguments)], os.environ | environment
    done = subprocess.run(line, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout + done.stderr


def explained_with_no_compiler(folder):
    installed = {"PYTHONPATH": str(folder / "site"), "CXX": "no-such-compiler", "cwd": folder}
    script = """import importlib.metadata, jaxsp
print(jaxsp.__file__, jaxsp.__version__, importlib.metadata.version("jaxsp"), sep="\\n")"""
    file, version, installed_version = python("-c", script, **installed).splitlines()
    assert Path(file).is_relative_to(folder) and version == installed_version
    return python("-m", "jaxsp", "explain", "acme ltd", "acme limited", **installed)


@needs_compiler
def test_a_wheel_built_from_the_source_archive_needs_no_compiler(tmp_path):
    # Other tests run the optimised library. With -O0 it compiles several times as fast.
    python("-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path, JAXSP_CXXFLAGS="-O0")
    (wheel,) = tmp_path.glob("*.whl")
    assert not wheel.name.endswith("-any.whl")
    python("-m", "pip", "install", "--no-deps", "--target", "site", wheel, cwd=tmp_path)
    output = explained_with_no_compiler(tmp_path)
    assert output.startswith("match probability") and "compil" not in output


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a clone")
def test_a_git_url_installs_with_no_compiler_and_scores_in_jax(tmp_path):
    install = "-m", "pip", "install", "--no-deps", "--target", "site", f"git+{ROOT.as_uri()}"
    python(*install, cwd=tmp_path, CXX="no-such-compiler")
    output = explained_with_no_compiler(tmp_path)
    assert output.startswith("match probability") and "no native library" in output


@pytest.mark.skipif(sys.platform != "linux", reason="the CUDA kernel is for Linux")
def test_the_compiler_that_the_cuda_extra_brings_builds_the_launcher(tmp_path):
    bare = {"PATH": "", "CXX": "", "XDG_CACHE_HOME": str(tmp_path), "JAXSP_SWEEP": "emulated"}
    assert "emulated CUDA kernel" in python("-m", "jaxsp", "info", cwd=tmp_path, **bare)


@pytest.mark.skipif(not build.IS_X86, reason="names x86's instructions")
@pytest.mark.parametrize(("width", "widest"), [(16, "SSE2"), (32, "AVX2"), (64, "AVX512F")])
def test_that_compiler_uses_only_the_instructions_asked_for(width, widest, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CXX", "")
    (tmp_path / "empty.cc").touch()
    command = [*build.compiler(), *build.INSTRUCTIONS[width], "-dM", "-E", tmp_path / "empty.cc"]
    macros = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    used = [name for name in ("SSE2", "AVX2", "AVX512F") if f"__{name}__" in macros]
    assert used[-1] == widest
