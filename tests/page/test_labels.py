"""Labelling pairs, keeping the marks, and correcting a link."""

import re

import pandas as pd
import pytest

import jaxsp
from tests.conftest import ON, id_pairs
from tests.page.steps import downloaded, marks, page_of, press

pytestmark = pytest.mark.integration


def test_marks_become_the_next_runs_labels(show, tables):
    invoices, suppliers, truth = tables
    invoices = invoices.assign(id="=" + invoices["id"] + ',"')
    known = [(f'={a},"', b) for a, b in truth[:3].to_numpy()]
    _, page = show(jaxsp.link, invoices, suppliers, ON, labels=known)
    press(page, "ynjyu")
    page.click("text=Your labels")
    page.locator("#labels article").last.get_by_text("Not a match").click()
    labels = downloaded(page)
    assert labels["label"].tolist() == ["1", "1", "1", "0", "0"]
    assert labels["left_id"].str.startswith("'=").all()
    found = id_pairs(jaxsp.link(invoices, suppliers, ON, labels=labels, top=None))
    assert [str(int((a[1:], b) in found)) for a, b, _ in labels.to_numpy()] == list(labels["label"])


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


def test_skipped_questions_come_back_after_a_reload(page):
    press(page, "jyjn")
    page.reload()
    assert marks(page) == 2 and page.inner_text("#position") == "Pair 1 of 100"
    press(page, "y")
    assert page.inner_text("#position") == "Pair 3 of 100"


@pytest.mark.parametrize("change", ["nothing", "columns", "labels", "rows"])
def test_marks_survive_a_new_page(show, tables, change):
    invoices, suppliers, truth = tables
    _, page = show(jaxsp.link, invoices, suppliers, ON)
    press(page, "yny")
    made = {tuple(row) for row in downloaded(page).to_numpy()}
    more = pd.DataFrame([{"id": "new", "name": "Quill and Daughters"}])
    left = pd.concat([more, invoices[::-1]]) if change == "rows" else invoices
    others = truth[~truth["left_id"].isin([row[0] for row in made])][:2]
    labels = others if change == "labels" else None
    show(jaxsp.link, left, suppliers, ON[:2] if change == "columns" else ON, labels=labels)
    assert marks(page) == 3 and made <= {tuple(row) for row in downloaded(page).to_numpy()}


def test_a_mark_on_rows_that_have_changed_waits_to_be_asked_for(show):
    press(page_of(show, "acme tools", "acme tols"), "y")
    page = page_of(show, "zed bakery", "acme tols")
    assert marks(page) == 0 and "1 earlier mark" in page.inner_text("#set-aside")
    page.click("text=Use them")
    assert marks(page) == 1 and page.is_hidden("#set-aside")


def test_an_older_tab_keeps_its_marks_and_a_file_of_labels_can_be_edited(show, tables, page):
    press(page, "yn")
    labels, older = downloaded(page), page.context.new_page()
    older.goto(page.url)
    for given in (labels, labels[:1]):
        show(jaxsp.link, *tables[:2], ON, labels=given)
        assert marks(page) == 0 and downloaded(older).equals(labels)


def test_a_mark_taken_back_after_a_download_stays_so(show, tables, page):
    press(page, "yn")
    labels = downloaded(page)
    press(page, "u")
    show(jaxsp.link, *tables[:2], ON, labels=labels)
    assert downloaded(page).equals(labels[:1])


def test_the_outlook_counts_every_round_and_waits_for_enough(show, tables):
    invoices, suppliers, truth = tables

    def outlook(labels, keys):
        _, page = show(jaxsp.link, invoices, suppliers, ON, labels=labels)
        press(page, keys)
        page.click("[data-view=labels]")
        return page, page.inner_text("#progress")

    assert "labelled 0 pairs. That is too few" in outlook(None, "")[1]
    page, said = outlook(truth[:6], "nn")
    assert "labelled 8 pairs, 2 since this run. That is too few" in said
    page.click("#clear")
    page.locator("#labels article").first.get_by_role("button", name="Match", exact=True).click()
    assert "labelled 5 pairs." in page.inner_text("#progress")
    assert re.search("labelled 60 pairs.* So more labels", outlook(truth[-60:], "")[1])


@pytest.mark.parametrize("one_to_one", [False, True])
def test_a_link_is_corrected_to_any_row(show, tables, one_to_one):
    links, page = show(jaxsp.link, *tables[:2], ON, one_to_one=one_to_one)
    row, first, second = links["left_id"][0], *links["right_id"][[40, 41]]
    page.click("[data-view=records]")
    page.fill("#record-search", row)
    for chosen in (first, second):
        page.get_by_label("Not listed?").fill(chosen)
        page.get_by_role("button", name="Link to this").first.click()
    assert second in page.inner_text("#records article[data-label='1']")
    after = jaxsp.link(*tables[:2], ON, one_to_one=one_to_one, labels=downloaded(page))
    assert after.query("left_id == @row")["right_id"].tolist() == [second]


def test_a_second_match_is_refused_if_links_are_one_to_one(show):
    left, right = [{"name": "acme tools"}, {"name": "acme tols"}], [{"name": "acme tools"}]
    _, page = show(jaxsp.link, left, right, "name", one_to_one=True)
    first = page.inner_text("article")
    press(page, "yy")
    assert marks(page) == 1 and "one to one" in page.inner_text("#refusal")
    page.click("[data-view=records]")
    page.fill("#record-search", "tols" if "tols" not in first else "tools")
    page.locator("#records details").first.evaluate("details => details.open = true")
    page.get_by_label("Not listed?").first.fill("acme")
    page.get_by_role("button", name="Link to this").first.click()
    assert list(downloaded(page)["label"]) == ["1"]
