"""The summary, the charts and the thresholds, against the outputs of real runs."""

import itertools
import re

import pandas as pd
import pytest

import jaxsp
from tests.conftest import ON, id_pairs

pytestmark = pytest.mark.integration


def listed(page, name):
    """The count in a list's title, and all its pairs of ids."""
    if not page.locator(f"#changes .{name}").count():
        return 0, set()
    while (more := page.locator(f"#changes .{name} > div > p > button:visible")).count():
        more.click()
    ids = page.locator(f"#changes .{name} .both b").all_inner_texts()
    count = int(page.inner_text(f"#changes .{name} h3").split()[0])
    return count, set(zip(ids[::2], ids[1::2], strict=True))


def moved_to(page, place):
    """The threshold in the flag that the page then gives."""
    page.click("[data-view=summary]")
    page.fill("#threshold", str(place))
    return float(re.search(r"--threshold ([\d.]+),", page.inner_text("#flag"))[1])


@pytest.mark.parametrize("options", [{}, {"top": 3}, {"one_to_one": True}, {"screening": True}])
def test_a_threshold_lists_the_links_that_come_go_and_are_missed(show, tables, options):
    invoices, suppliers, truth = tables
    both = pd.concat([invoices, invoices[:20].assign(id=list(map(str, range(20))))]), suppliers
    links, page = show(jaxsp.link, *both, ON, truth=truth, **options)
    for place in (1, 9):
        other = id_pairs(jaxsp.link(*both, ON, threshold=moved_to(page, place), **options))
        assert page.inner_text("#summary .chosen").split()[1] == str(len(other))
        now = id_pairs(links)
        lists = {"gained": other - now, "lost": now - other, "missed": id_pairs(truth) - other}
        for name, pairs in lists.items():
            count, shown = listed(page, name)
            assert count == len(pairs) and shown <= pairs and len(shown) == min(count, 100)
    assert other != now


def test_a_threshold_lists_the_pairs_that_clusters_lose(show, tables):
    def together(found):
        groups = found.groupby("cluster_id")["id"]
        return {pair for _, ids in groups for pair in itertools.combinations(ids, 2)}

    table = pd.concat([tables[0], tables[1].rename(columns={"street": "address"})])
    found, page = show(jaxsp.dedupe, table, ["name", "address"])
    other = jaxsp.dedupe(table, ["name", "address"], threshold=moved_to(page, 9))
    count, shown = listed(page, "lost")
    assert count == len(lost := together(found) - together(other)) and shown and shown <= lost


def test_one_to_one_charts_what_was_written_and_says_why(show, tables):
    invoices, suppliers, truth = tables
    left = pd.concat([invoices, invoices[:20].assign(id=invoices["id"][:20] + "b")])
    twice = truth[truth["left_id"].isin(invoices["id"][:20])]
    truth = pd.concat([truth, twice.assign(left_id=twice["left_id"] + "b")])
    links, page = show(jaxsp.link, left, suppliers, ON, truth=truth, one_to_one=True)
    recall = len(id_pairs(links) & id_pairs(truth)) / len(truth)
    titles = page.locator("svg title").all_text_contents()
    assert recall < 0.95 and f"recall {recall:.3f} at 0.5" in titles
    assert sum(int(text.split()[0]) for text in titles if " matched," in text) == len(links)
    row, _ = min(id_pairs(twice) - id_pairs(links))
    page.click("[data-view=records]")
    page.fill("#record-search", row)
    said = page.locator("#records article").first.inner_text()
    assert re.search(f"Not linked: links are one to one, and row .* link: {row}b", said)


def test_unjudged_links_are_counted_beside_the_precision(show, tables):
    links, page = show(jaxsp.link, *tables[:2], ON, truth=tables[2][:10])
    page.click("[data-view=summary]")
    unjudged = sum(~links["left_id"].isin(tables[2]["left_id"][:10]))
    assert re.search(f"precision.*not judged: {unjudged}\\b", page.inner_text("#overview"))
