"""Needs the `integration` extra, and Chromium on the path."""

import shutil

import pandas as pd
import pytest

import jaxsp
from tests.conftest import ON, id_pairs

pytestmark = pytest.mark.integration


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page, problems = browser.new_context(offline=True).new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        yield page
        browser.close()
    assert problems == []


def test_marks_become_the_next_runs_labels(page, tables, tmp_path):
    invoices, suppliers, truth = tables
    invoices = invoices.assign(id="=" + invoices["id"] + ',"')
    known = [(f'={a},"', b) for a, b in truth[:3].to_numpy()]
    jaxsp.link(invoices, suppliers, ON, labels=known, report=tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("svg").count() == 2
    for key in "ynjykuk":
        page.keyboard.press(key)
    assert page.inner_text("#count").startswith("2 of 100")
    with page.expect_download() as download:
        page.keyboard.press("d")
    labels = pd.read_csv(download.value.path(), dtype=str)
    assert labels["label"].tolist() == ["1", "1", "1", "1", "0"]
    assert labels["left_id"].str.startswith("'=").all()
    *accepted, refused = ((a[1:], b) for a, b, _ in labels.to_numpy())
    found = id_pairs(jaxsp.link(invoices, suppliers, ON, labels=labels, top=None))
    assert found >= set(accepted) and refused not in found


def test_cells_stay_text(page, tmp_path):
    text = "</script><img src=x onerror=\"document.title='ran'\"> $title &amp;"
    left, right = (pd.DataFrame({"id": [text], "<b>": [text + end]}) for end in ("", " ltd"))
    jaxsp.link(left, right, "<b>", report=tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("img, b").count() == 0 and page.title() == "Links"
    assert page.inner_text("article").count(text) == 4
