"""The page from file:// in Firefox, which must be on the path."""

import shutil
import time

import pandas as pd
import pytest

import jaxsp
from tests.conftest import ON
from tests.page.steps import FIRMS, partition

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def firefox(downloads):
    from marionette_driver.marionette import Marionette

    firefox = Marionette(
        bin=shutil.which("firefox-esr") or shutil.which("firefox"),
        port=0,
        headless=True,
        gecko_log=str(downloads / "firefox.log"),
        prefs={"browser.download.folderList": 2, "browser.download.dir": str(downloads)},
    )
    try:
        firefox.start_session()
        yield firefox
    finally:
        firefox.quit(in_app=False)


def downloaded(firefox, downloads):
    firefox.find_element("id", "download").click()
    saved, deadline = downloads / "labels.csv", time.monotonic() + 30
    while not (saved.exists() and saved.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.1)
    labels = pd.read_csv(saved, dtype=str)
    saved.unlink()
    return labels


def test_marks_survive_a_new_page_and_are_downloaded(firefox, downloads, tables, tmp_path):
    for keys, on in [("yny", ON), ("nn", ON[:2])]:
        jaxsp.link(*tables[:2], on, report=tmp_path / "report.html")
        firefox.navigate((tmp_path / "report.html").as_uri())
        firefox.find_element("tag name", "body").send_keys(keys)
    assert "".join(downloaded(firefox, downloads)["label"]) == "10100"


def test_corrections_hold_in_the_next_run(firefox, downloads, tmp_path):
    def use(path):
        found = firefox.find_element("xpath", path)
        firefox.execute_script("arguments[0].scrollIntoView({ block: 'center' })", [found])
        return found

    def press(row, name):
        use(f"//div[@class='part'][.//label/bdi='{row}']//button[starts-with(., '{name}')]").click()

    before = partition(jaxsp.dedupe(FIRMS, "name", report=tmp_path / "report.html"))
    firefox.navigate((tmp_path / "report.html").as_uri())
    use("//button[.='Clusters']").click()
    for row in ("w1", "g1"):
        use(f"//tr[.//bdi='{row}']//button").click()
    press("w0", "Confirm")
    press("g1", "Put back")
    for rows in (["n0", "n1"], ["n2", "n3"]):
        for row in rows:
            use(f"//input[@aria-label='Tick row {row}']").click()
        press(rows[0], "Split off")
    press("p0", "Join with")
    use("//div[@class='chooser']//input").send_keys("a0")
    use("//button[.='Join']").click()

    parts = ["n0 n1", "n2 n3", "n4 n5", "w0 w2 w3", "w1", "g0 g1 g2", "p0 p1 a0", "b0", "c0"]
    after = partition(jaxsp.dedupe(FIRMS, "name", labels=downloaded(firefox, downloads)))
    assert before != after == {frozenset(part.split()) for part in parts}
