"""The review page, in a browser. These tests need the `integration` extra, and Chromium."""

import shutil

import pytest

import jaxsp
from tests.conftest import ON


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Runs a job, and gives its result and its open page."""
    context, problems = browser.new_context(offline=True), []
    page = context.new_page()
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))

    def run(job, *arguments, **options):
        result = job(*arguments, report=tmp_path / "report.html", **options)
        page.goto((tmp_path / "report.html").as_uri())
        return result, page

    yield run
    context.close()
    assert problems == []


@pytest.fixture
def page(show, tables):
    return show(jaxsp.link, *tables[:2], ON)[1]
