"""Corrections to clusters, all the way round: act, download, run again, and compare partitions."""

import random

import pandas as pd
import pytest

import jaxsp
from tests.page.steps import FIRMS, Corrections, downloaded, marks, partition

pytestmark = pytest.mark.integration


@pytest.fixture
def firms(show):
    found, page = show(jaxsp.dedupe, FIRMS, "name")
    assert sorted(map(len, partition(found))) == [1, 1, 1, 2, 3, 4, 6]
    return Corrections(page, partition(found))


def run_again(firms):
    found = jaxsp.dedupe(FIRMS, "name", labels=downloaded(firms.page))
    assert partition(found) == firms.expected
    return found.set_index("id")


def test_confirming_after_a_take_out_confirms_the_rest(firms):
    firms.take_out("n2")
    assert run_again(firms)["probability"]["n0"] < 1
    firms.confirm("n0")
    assert run_again(firms)["probability"]["n0"] == 1
    assert "Confirmed" in firms.part("n0").inner_text()


def test_two_splits_make_three_parts(firms):
    firms.split(["n0", "n1"])
    firms.split(["n2", "n3"])
    assert firms.page.locator("#clusters article").first.locator(".part").count() == 3
    assert run_again(firms)["cluster_id"].filter(like="n").nunique() == 3


@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_row_taken_out_is_still_shown_and_can_be_put_back(firms, show, after_a_run):
    firms.take_out("n2")
    if after_a_run:
        show(jaxsp.dedupe, FIRMS, "name", labels=downloaded(firms.page))
    firms.put_back("n2")
    assert after_a_run or marks(firms.page) == 0
    found, page = show(jaxsp.dedupe, FIRMS, "name", labels=downloaded(firms.page))
    assert partition(found) == firms.expected and marks(page) == 0


def test_only_the_rows_that_left_can_be_put_back(firms):
    def offered():
        return {row for row in FIRMS["id"] if firms.part(row).get_by_text("Put back").count()}

    firms.split(["n0", "n1", "n2", "n3"])
    firms.take_out("g0")
    firms.join("g0", "w0")
    assert offered() == {"n0", "n1", "n2", "n3"}
    firms.take_out("g0")
    firms.put_back("g0")
    assert frozenset(["g0", "g1", "g2"]) in firms.expected
    run_again(firms)


def test_withdrawing_an_earlier_runs_decisions_shows_the_models_clusters(firms, show):
    at_first = firms.expected
    firms.join("g0", "a0")
    firms.take_out("n2")
    _, page = show(jaxsp.dedupe, FIRMS, "name", labels=downloaded(firms.page))
    page.click("[data-view=labels]")
    for _ in range(2):
        page.get_by_role("button", name="Withdraw").first.click()
    shown = {frozenset(firms.part(row).locator("label").all_inner_texts()) for row in FIRMS["id"]}
    assert shown == at_first and downloaded(page).empty


def test_clusters_are_found_by_number_or_id_and_joined(show):
    ids = ["10", "11", "12", "1", "7"]
    names = ["Harbour Oats 1", "Harbour Oats 1", "Zed Bakery", "Quill Press", "Quill Press"]
    table = pd.DataFrame({"id": ids, "name": names})
    _, page = show(jaxsp.dedupe, table, "name")
    page.click("[data-view=clusters]")
    for query, first in [("1", "Cluster 2"), ("cluster 1", "Cluster 1"), ("0", "Cluster 0")]:
        page.fill("#cluster-search", query)
        assert page.locator("#clusters article b").first.inner_text().startswith(first)
    page.get_by_role("button", name="Join with").first.click()
    page.fill(".chooser input", "#2")
    page.get_by_role("button", name="Join", exact=True).click()
    found = jaxsp.dedupe(table, "name", labels=downloaded(page))
    assert found["cluster_id"].tolist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kept_in", ["a file", "an index"])
def test_any_corrections_hold_over_several_rounds(show, seed, kept_in):
    rng, index = random.Random(seed), jaxsp.Linker("name").fit_index(FIRMS)

    def run(labels, report):
        if kept_in == "a file":
            return jaxsp.dedupe(FIRMS, "name", labels=labels, report=report)
        if labels is not None:
            index.label(labels)
        index.report(report)
        return index.clusters()

    found, page = show(run, None)
    firms = Corrections(page, partition(found))
    for _ in range(3):
        for _ in range(5):
            firms.do_something(rng)
        assert partition(show(run, downloaded(page))[0]) == firms.expected
        assert marks(page) == 0


def test_what_the_next_run_would_refuse_is_refused_here(show):
    table = FIRMS.assign(source=["a", *FIRMS["id"][1:-1], "a"])
    found, page = show(jaxsp.dedupe, table, "name", one_per="source")
    firms = Corrections(page, partition(found))
    firms.join("n0", table["id"].iloc[-1])
    assert marks(page) == 0 and "one_per" in page.inner_text("#refusal")
    firms.confirm("n0")
    page.click("[data-view=records]")
    page.fill("#record-search", "n3")
    page.locator("#records article", has_not_text="n0").get_by_text("Not a match").first.click()
    assert marks(page) == 1 and "contradicts" in page.inner_text("#refusal")


def test_a_large_cluster_shows_its_odd_rows_first_and_keeps_its_buttons_in_reach(show):
    names = ["Northumberland Maritime Engineering Ltd"] * 140 + ["Zed Bakery", "Quill Press"]
    names[77] = "Northumberland Maritime Enginearing Ltd"
    _, page = show(jaxsp.dedupe, pd.DataFrame({"name": names}), "name")
    page.click("[data-view=clusters]")
    assert page.locator(".members label").first.inner_text() == "77"
    assert page.locator("#clusters mark").all_inner_texts() == ["a"]
    page.click("text=Show all 140 rows")
    page.get_by_label("Tick row 100", exact=True).check()
    box = page.get_by_role("button", name="Split off").bounding_box()
    assert page.evaluate("scrollY") > 1000 and 0 < box["y"] < 200
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    found = jaxsp.dedupe(pd.DataFrame({"name": names}), "name", labels=downloaded(page))
    assert found["cluster_size"][[0, 77, 100]].tolist() == [139, 139, 1]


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
    assert set(names) == {"take out crm 0"}
