"""Each page's Python blocks run in order. A comment after a print is what it must print."""

import re
from pathlib import Path

import pytest

import jaxsp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))


def slow_if_long(page):
    """A page with much code takes long to compile."""
    return pytest.param(page, marks=[pytest.mark.slow] * (len(code_of(page)) > 1500))


@pytest.mark.parametrize(
    "page", [slow_if_long(p) for p in PAGES if code_of(p)], ids=lambda page: page.name
)
def test_examples_print_what_they_say(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    exec(compile(code_of(page), page.name, "exec"), {"__name__": __name__})
    expected = re.findall(r"^\s*print\(.*\)  # (.*)$", code_of(page), re.M)
    assert expected and capsys.readouterr().out.splitlines() == expected


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8")))
    modules = jaxsp, jaxsp.lattice, jaxsp.models, jaxsp.recipe
    assert {name for module in modules for name in module.__all__} - listed <= {
        "lattice",
        "models",
        "recipe",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)
    links = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
