"""Needs the `integration` extra, and Chromium on the path."""

import io
import re
import shutil

import pandas as pd
import pytest

import jaxsp
from tests.conftest import ON, id_pairs

pytestmark = pytest.mark.integration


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


def page_of(show, left, right):
    return show(jaxsp.link, [{"name": left}], [{"name": right}], "name")[1]


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return pd.read_csv(io.BytesIO(download.value.path().read_bytes()), dtype=str)


def marks(page):
    return int(page.inner_text("#count").split()[0])


def test_marks_become_the_next_runs_labels(show, tables):
    invoices, suppliers, truth = tables
    invoices = invoices.assign(id="=" + invoices["id"] + ',"')
    known = [(f'={a},"', b) for a, b in truth[:3].to_numpy()]
    _, page = show(jaxsp.link, invoices, suppliers, ON, labels=known)
    press(page, "ynjyu")
    page.click("text=Your labels")
    page.locator("#labels article").last.get_by_text("Not a match").click()
    labels = downloaded(page)
    assert labels["label"].tolist() == ["0", "1", "1", "1", "0"]
    assert labels["left_id"].str.startswith("'=").all()
    found = id_pairs(jaxsp.link(invoices, suppliers, ON, labels=labels, top=None))
    assert [str(int((a[1:], b) in found)) for a, b, _ in labels.to_numpy()] == list(labels["label"])


def test_cells_stay_text(show):
    text = "</script><img src=x onerror=\"document.title='ran'\"> $title &amp;"
    left, right = ([{"id": text, "<i>": text + end}] for end in ("", " ltd"))
    _, page = show(jaxsp.link, left, right, "<i>")
    assert page.inner_text("article").count(text) == 4
    for view in ("records", "summary", "labels"):
        page.click(f"[data-view={view}]")
    assert page.locator("img, i").count() == 0 and page.title() == "Links"


def test_a_double_click_is_one_mark(page):
    page.get_by_role("button", name="Not a match").dblclick()
    assert marks(page) == 1


def test_a_pair_out_of_view_is_not_marked(page):
    page.evaluate("document.body.style.paddingBottom = '5000px'; scrollTo(0, 3000)")
    press(page, "n")
    assert marks(page) == 0
    press(page, "n")
    assert marks(page) == 1


def test_the_list_ends_and_a_mark_can_be_undone(show):
    page = page_of(show, "acme tools", "acme tols")
    press(page, "yn")
    assert page.inner_text("#position") == "The end" and list(downloaded(page)["label"]) == ["1"]
    page.click("#undo")
    assert marks(page) == 0 and page.inner_text("#position") == "Pair 1 of 1"


def test_marks_survive_a_reload(page):
    press(page, "yn" * 5)
    assert len(downloaded(page)) == 10
    page.reload()
    press(page, "y" * 5)
    assert len(downloaded(page)) == 15


def test_keys_work_on_a_russian_layout(page):
    page.dispatch_event("body", "keydown", {"key": "н", "code": "KeyY"})
    assert list(downloaded(page)["label"]) == ["1"]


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
    assert page.locator("mark").all_inner_texts() == shaded


def test_a_narrow_window_and_a_long_cell(show):
    page = page_of(show, "harbour oats " * 300, "harbour oat " * 300)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("article").bounding_box()["height"] < 800


def test_any_record_can_be_found_with_its_link(show, tables):
    links, page = show(jaxsp.link, *tables[:2], ON)
    page.click("[data-view=records]")
    page.select_option("select", label="Rows of the left table with no link")
    assert page.inner_text("#records .total") == f"{len(tables[0]) - len(links)} rows"
    page.select_option("select", index=0)
    page.fill("#records input", links["left_id"][7])
    page.wait_for_selector("#records article")
    first, runner_up, *_ = page.locator("#records article").all_inner_texts()
    assert links["right_id"][7] in first and "has a better link" in runner_up


@pytest.mark.parametrize("top", [1, 3])
def test_each_threshold_counts_what_its_flag_gives(show, tables, top):
    both = pd.concat([tables[0], tables[0][:20].assign(id=range(20))]), tables[1]
    _, page = show(jaxsp.link, *both, ON, top=top)
    page.click("[data-view=summary]")
    counts = re.findall(r"--threshold ([\d.]+)\D+(\d+)", page.inner_text("#summary .content"))
    for threshold, count in counts[::4]:
        assert len(jaxsp.link(*both, ON, top=top, threshold=float(threshold))) == int(count)
    assert len(counts) >= 10


@pytest.mark.parametrize(
    ("action", "clusters"),
    [("Confirm", [0, 0, 0, 0]), ("Split off", [0, 0, 1, 1]), ("Take out", [0, 1, 1, 1])],
)
def test_a_verdict_on_a_cluster_holds_in_the_next_run(show, action, clusters):
    ends = "Engineering Ltd", "Engineering Limited", "Engineering", "Enginering Ltd"
    table = pd.DataFrame({"name": [f"Northumberland Maritime {end}" for end in ends]})
    _, page = show(jaxsp.dedupe, table, "name")
    page.click("[data-view=clusters]")
    for row in (2, 3):
        page.get_by_label(f"Tick row {row}").check()
    page.get_by_role("button", name=action).first.click()
    assert jaxsp.dedupe(table, "name", labels=downloaded(page))["cluster_id"].tolist() == clusters


def test_decisions_on_an_index_page_replace_those_that_the_index_keeps(show):
    def decided(row, action):
        _, page = show(lambda report: index.report(report, since=0))
        page.click("[data-view=clusters]")
        scope = page.get_by_role("row").filter(has_text=row) if row else page
        scope.get_by_role("button", name=action).click()
        index.label(downloaded(page))
        return [found["cluster_id"] for found in index.clusters()]

    rows = [{"id": k, "name": "Northumberland Maritime Engineering"[k:]} for k in range(3)]
    index = jaxsp.Linker("name").fit_index({"crm": [*rows[:2], {"id": 9, "name": "Zed Bakery"}]})
    index.add(rows[2] | {"id": 0}, source="shop")
    assert decided("", "Confirm") == [0, 0, 1, 0]
    assert decided("crm 0", "Take out") == [2, 0, 1, 0]
    names = [label["decision"] for label in index.labels()]
    assert sorted(names) == ["confirm crm 0", "take out crm 0", "take out crm 0"]
