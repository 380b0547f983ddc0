"""What goes into a wheel or a source archive. A script stands in for the compiler."""

import shlex
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import packaging.tags
import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.utils import parse_wheel_filename

from jaxsp.csrc import build

ROOT = Path(__file__).parents[1]
LIBRARIES = [
    f"jaxsp/csrc/word_crf/{build.library_path(width).name}" for width in build.INSTRUCTIONS
]
# The script's library cannot be asked for this processor's width, so the kernels get the narrowest.
KERNELS = [
    f"jaxsp/csrc/standard/{build.kernel_path(form, 16).name}"
    for form in build.standard_forms().values()
]


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """The files that a build reads, with no .gitignore, and with libraries from earlier builds."""
    (tmp_path / "jaxsp").mkdir()
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "jaxsp/__init__.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    unwanted = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "jaxsp" / "csrc", tmp_path / "jaxsp" / "csrc", ignore=unwanted)
    for name in (LIBRARIES[0], "jaxsp/csrc/word_crf/word-crf-0-16.so", "jaxsp/moved.so"):
        (tmp_path / name).write_text("stale")
    script = "import sys, pathlib; pathlib.Path(sys.argv[-1]).write_text('new')"
    monkeypatch.setenv("CXX", shlex.join([sys.executable, "-S", "-c", script]))
    return tmp_path


def wheel_of(tree):
    """Its tag, and the contents of each library in it."""
    (path,) = WheelBuilder(str(tree)).build(directory=str(tree / "dist"), versions=["standard"])
    with zipfile.ZipFile(path) as wheel:
        libraries = {name: wheel.read(name) for name in wheel.namelist() if name.endswith(".so")}
    (tag,) = parse_wheel_filename(Path(path).name)[-1]
    return tag, libraries


def test_a_wheel_has_only_new_libraries_and_a_tag_that_installs_here(tree):
    tag, libraries = wheel_of(tree)
    assert libraries == dict.fromkeys(LIBRARIES + KERNELS, b"new")
    assert tag in set(packaging.tags.sys_tags())
    assert (tag.interpreter, tag.abi) == ("py3", "none") and tag.platform != "any"


def test_without_a_compiler_a_wheel_is_pure_python(tree, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert wheel_of(tree) == (packaging.tags.Tag("py3", "none", "any"), {})


def test_a_source_archive_has_no_library(tree):
    (path,) = SdistBuilder(str(tree)).build(directory=str(tree / "dist"))
    with tarfile.open(path) as archive:
        suffixes = {Path(name).suffix for name in archive.getnames()}
    assert ".cc" in suffixes and ".so" not in suffixes


def test_on_macos_the_tag_names_one_architecture_and_a_major_version(tree, monkeypatch):
    accepted = list(packaging.tags.mac_platforms((14, 5), "arm64"))
    tags = [packaging.tags.Tag("cp312", "cp312", platform) for platform in accepted]
    monkeypatch.setattr(packaging.tags, "sys_tags", lambda: iter(tags))
    monkeypatch.setattr("sysconfig.get_platform", lambda: "macosx-14.5-universal2")
    assert wheel_of(tree)[0].platform == "macosx_14_0_arm64"


@pytest.mark.parametrize(
    ("platform", "line", "words"),
    [
        ("win32", r"C:\msys64\bin\g++.exe -m64", [r"C:\msys64\bin\g++.exe", "-m64"]),
        ("win32", r'"C:\Program Files\c++" -I"D:\a b"', [r"C:\Program Files\c++", r"-ID:\a b"]),
        ("win32", r"C:\Users\O'Neil\#1\c++", [r"C:\Users\O'Neil\#1\c++"]),
        ("linux", r"ccache /opt/my\ tools/c++", ["ccache", "/opt/my tools/c++"]),
    ],
)
def test_cxx_is_split_by_the_systems_rules(platform, line, words, monkeypatch):
    monkeypatch.setenv("CXX", line)
    monkeypatch.setattr(sys, "platform", platform)
    assert build.compiler() == words
