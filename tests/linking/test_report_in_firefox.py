"""Needs the `integration` extra, and Firefox on the path."""

import shutil
import time

import pandas as pd
import pytest

import jaxsp
from tests.conftest import ON

pytestmark = pytest.mark.integration


def test_marks_survive_a_reload_and_are_downloaded(tables, tmp_path):
    from marionette_driver.marionette import Marionette

    jaxsp.link(*tables[:2], ON, report=tmp_path / "report.html")
    firefox = Marionette(
        bin=shutil.which("firefox-esr") or shutil.which("firefox"),
        port=0,
        headless=True,
        gecko_log=str(tmp_path / "firefox.log"),
        prefs={"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)},
    )
    try:
        firefox.start_session()
        for keys in ("yny", "nn"):
            firefox.navigate((tmp_path / "report.html").as_uri())
            firefox.find_element("tag name", "body").send_keys(keys)
        firefox.find_element("id", "download").click()
        saved, deadline = tmp_path / "labels.csv", time.monotonic() + 30
        while not (saved.exists() and saved.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.1)
    finally:
        firefox.quit(in_app=False)
    assert pd.read_csv(saved)["label"].tolist() == [1, 0, 1, 0, 0]
