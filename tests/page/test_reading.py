"""How cells, reasons and clusters look, in a wide window and a narrow one."""

import pandas as pd
import pytest

import jaxsp
from tests.conftest import ON
from tests.page.steps import page_of

pytestmark = pytest.mark.integration


def test_cells_stay_text(show):
    text = "</script><img src=x onerror=\"document.title='ran'\"> $title &amp;"
    left, right = ([{"id": text, "<i>": text + end}] for end in ("", " ltd"))
    _, page = show(jaxsp.link, left, right, "<i>")
    assert page.inner_text("article").count(text) == 4
    for view in ("records", "summary", "labels"):
        page.click(f"[data-view={view}]")
    assert page.locator("img, i").count() == 0 and page.title() == "Links"


@pytest.mark.parametrize(
    ("left", "right", "shaded"),
    [
        ("600 stockton st.", "600 stockton st.", []),
        ("600 stockton st.", "600 stokton st.", ["c"]),
        ("شركة النور 👨‍👩‍👧", "شركة النور 🇫🇷", ["👨‍👩‍👧", "🇫🇷"]),
    ],
)
def test_text_reads_as_typed_and_only_differences_are_shaded(show, left, right, shaded):
    page = page_of(show, left, right)
    assert page.locator("article .text").all_inner_texts() == [left, right]
    assert page.locator("article mark").all_inner_texts() == shaded


def test_a_narrow_window_and_a_long_cell(show):
    page = page_of(show, "harbour oats " * 300, "harbour oat " * 300)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("article").bounding_box()["height"] < 800


def test_the_bars_have_a_legend(page):
    assert "◂ against" in page.inner_text("article") and "for ▸" in page.inner_text("article")
    assert "evidence for a match" in page.inner_text("#legend")


LEFT_EDGES = """(texts) => texts.map((text) => {
  const walker = document.createTreeWalker(document.querySelector("section:not([hidden])"), 4);
  while (!walker.nextNode().data.includes(text[0]));
  const [range, at] = [new Range(), walker.currentNode.data.indexOf(text[0]) + text[1]];
  range.setStart(walker.currentNode, at);
  range.setEnd(walker.currentNode, at + 1);
  return range.getBoundingClientRect().left;
})"""


@pytest.mark.parametrize("name", ["شركة", "חברת"])
def test_each_cell_keeps_its_own_order(show, name):
    row = {"name": name, "day": "2020-02-01", "sum": "-300", f"{name}2": "-45"}
    _, page = show(jaxsp.link, [row], [row], ["name", "day", "sum"])
    first, second = page.evaluate(LEFT_EDGES, [("-45", 0), ("-45", 1)])
    assert first < second
    page.click("[data-view=records]")
    places = [(name, 0), ("2020-02-01", 0), ("2020-02-01", 9), ("-300", 0), ("-300", 1)]
    edges = page.evaluate(LEFT_EDGES, places)
    assert edges == sorted(edges)


CUT = """() => [...document.querySelectorAll("body *")]
  .filter((one) => one.checkVisibility() && !one.closest("svg"))
  .filter((one) => one.getBoundingClientRect().right > 390 ||
    (one.matches(".wide, article, td") && one.scrollWidth > one.clientWidth + 1))
  .map((one) => one.outerHTML.slice(0, 80))"""


@pytest.mark.parametrize("job", ["link", "dedupe"])
def test_nothing_is_cut_in_a_narrow_window(show, tables, job):
    invoices, suppliers, truth = tables
    wide = {"note": "x" * 90, "a_column_with_a_very_long_name": "Harbour oats " * 9}
    if job == "link":
        _, page = show(jaxsp.link, invoices.assign(**wide), suppliers, ON, truth=truth)
    else:
        table = pd.concat([invoices, invoices]).assign(**wide, id=lambda t: range(len(t)))
        _, page = show(jaxsp.dedupe, table.assign(id=table["id"].map("{:040}".format)), "name")
    page.set_viewport_size({"width": 390, "height": 800})
    page.keyboard.press("y")
    for tab in page.locator("nav button:visible").all():
        tab.click()
        if tab.inner_text() == "Records":
            page.locator("summary").first.click()
            page.wait_for_selector("#records article")
        if page.is_visible("#threshold"):
            page.fill("#threshold", "10")
        assert page.evaluate(CUT) == []
