"""Files of every released format must open and answer as they did. Never rewrite a fixture."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxsp
from jaxsp._io.archive import VERSION
from jaxsp.matching.comparers import MISSING_LOG_ODDS
from jaxsp.matching.model_file import MODELS

FORMATS = sorted((Path(__file__).parent / "fixtures").glob("format-*"))
ANSWERS = {folder: json.loads((folder / "answers.json").read_text("utf-8")) for folder in FORMATS}
FOLDER, SAVED = FORMATS[0], ANSWERS[FORMATS[0]]
EVERY_PAIR = {"top": None, "threshold": 0, "explain": True}


def files(kind):
    found = [(folder, name) for folder in FORMATS for name in ANSWERS[folder][kind]]
    return pytest.mark.parametrize("folder, name", found, ids=[f"{f.name} {n}" for f, n in found])


def test_every_model_and_format_has_a_fixture():
    assert {name for saved in ANSWERS.values() for name in saved["matchers"]} >= set(MODELS)
    assert len(FORMATS) == VERSION


@files("matchers")
def test_matchers(folder, name):
    saved = ANSWERS[folder]
    found = jaxsp.Matcher.load(folder / f"{name}.jaxsp").decision_function(saved["pairs"])
    # A pair with a missing side has probability zero, by whatever log-odds.
    recorded = np.maximum(saved["matchers"][name], MISSING_LOG_ODDS)
    np.testing.assert_allclose(found, recorded, rtol=1e-3, atol=1e-3)


@files("transducers")
def test_transducers(folder, name):
    saved = ANSWERS[folder]
    found = jaxsp.Transducer.load(folder / f"{name}.jaxsp").log_probability(*saved["spellings"])
    np.testing.assert_allclose(found, saved["transducers"][name], rtol=1e-3, atol=1e-3)


def test_table_models():
    table, on = pd.DataFrame(SAVED["table"]), list(SAVED["table"])
    every = [(a, b) for a in range(2) for b in range(2)]
    options = {"model": FOLDER / "link.jaxsp", "candidates": every, "top": None, "threshold": 0}
    links = jaxsp.link(table[::2], table[1::2], on, **options).sort_values(["left_id", "right_id"])
    np.testing.assert_allclose(links["probability"], SAVED["link"], rtol=1e-2)
    clusters = jaxsp.dedupe(table, on, model=FOLDER / "dedupe.jaxsp", threshold=0.01)
    np.testing.assert_allclose(clusters["probability"], SAVED["dedupe"], rtol=1e-3)


def test_an_index_answers_as_it_did_and_can_still_be_added_to(tmp_path):
    folder = FORMATS[1]
    saved = ANSWERS[folder]["index"]
    with jaxsp.Index.load(shutil.copy(folder / "index.jaxsp", tmp_path), kind="rows") as index:
        assert (index.clusters(), index.labels()) == (saved["clusters"], saved["labels"])
        assert index.changes() == saved["changes"]
        found = index.search(saved["queries"], top=2)
        assert [match["id"] for match in found] == saved["ids"]
        np.testing.assert_allclose([m["probability"] for m in found], saved["probabilities"], 1e-2)
        (added,) = index.add([saved["queries"][0] | {"id": "new"}], source="mail")
        assert added["cluster_id"] == found[0]["cluster_id"]


def test_an_index_of_format_2_takes_decisions_and_begins_a_feed(tmp_path):
    path, saved = shutil.copy(FORMATS[1] / "index.jaxsp", tmp_path), ANSWERS[FORMATS[1]]["index"]
    with jaxsp.Index.load(path, kind="rows") as index:
        index.backup(tmp_path / "copy")
        since, feed = index.revision, index.changes(by_row=True)
        assert [line["id"] for line in feed if line["change"] == "added"] == [
            row["id"] for row in saved["clusters"]
        ]
        with pytest.raises(ValueError, match=f"from revision {since} to"):
            index.changes(0, by_row=True)
        index.add([saved["queries"][0] | {"id": "new"}], source="mail")
        index.decide("take out", "new", source="mail")
        index.save(path)
    for file in (path, tmp_path / "copy"):
        with jaxsp.Index.load(file, kind="rows") as index:
            assert index.clusters()[: len(saved["clusters"])] == saved["clusters"]
    changes = [
        line["change"] for line in jaxsp.Index.load(path, kind="rows").changes(since, by_row=True)
    ]
    assert changes == ["added", "new cluster", "moved"]


def test_a_model_with_conventions():
    saved = ANSWERS[FORMATS[1]]["index"]
    linker = jaxsp.Linker(["name", "day"], model=FORMATS[1] / "dedupe.jaxsp")
    rows = [{"name": "acme", "day": day} for day in ("2020-01-04", "2020-04-01")]
    (found,) = linker.index(rows).search({"name": "acme", "day": "01/04/2020"})
    assert found["day"] == "2020-04-01"
    assert found["probability"] == pytest.approx(saved["by the model alone"], rel=1e-2)


def test_a_model_with_a_learned_spelling():
    saved = ANSWERS[FORMATS[2]]["link"]
    tables = (pd.DataFrame({"name": saved[side]}) for side in ("left", "right"))
    links = jaxsp.link(*tables, "name", model=FORMATS[2] / "link.jaxsp", threshold=0)
    np.testing.assert_allclose(links["probability"], saved["probabilities"], rtol=1e-3)


def test_an_index_with_a_learned_spelling_and_the_shipped_ones(tmp_path):
    saved = ANSWERS[FORMATS[2]]["index"]
    with jaxsp.Index.load(shutil.copy(FORMATS[2] / "index.jaxsp", tmp_path), kind="rows") as index:
        found = index.search(saved["queries"], threshold=0)
    assert [match["id"] for match in found] == saved["ids"]
    np.testing.assert_allclose([m["probability"] for m in found], saved["probabilities"], 1e-3)


def test_a_model_that_counts_chance():
    saved = ANSWERS[FORMATS[3]]["link"]
    tables = (pd.DataFrame(saved[side]) for side in ("left", "right"))
    links = jaxsp.link(*tables, list(saved["left"]), model=FORMATS[3] / "link.jaxsp", **EVERY_PAIR)
    np.testing.assert_allclose(links["log_odds"], saved["log_odds"], atol=1e-2)


def test_an_index_that_counts_chance(tmp_path):
    saved = ANSWERS[FORMATS[3]]["index"]
    with jaxsp.Index.load(shutil.copy(FORMATS[3] / "index.jaxsp", tmp_path), kind="rows") as index:
        found = index.search(saved["queries"], threshold=0, explain=True)
    assert [match["id"] for match in found] == saved["ids"]
    np.testing.assert_allclose([match["log_odds"] for match in found], saved["log_odds"], atol=1e-2)


def test_an_index_with_alternatives_rules_a_decision_and_a_feed(tmp_path):
    saved = json.loads((FORMATS[3] / "master.json").read_text("utf-8"))
    with jaxsp.Index.load(shutil.copy(FORMATS[3] / "master.jaxsp", tmp_path), kind="rows") as index:
        assert (index.clusters(), index.labels()) == (saved["clusters"], saved["labels"])
        assert index.changes(0, by_row=True) == saved["feed"]
        found = index.search(saved["queries"], screening=True, threshold=0.5)
        row = {"id": "copy", "name": "Pell Ansgar Works", "town": "Brexley", "tax": None}
        (copy,) = index.add([row], source="crm")
        together = [row for row in index.clusters() if row["cluster_id"] == copy["cluster_id"]]
    assert [[match["source"], match["id"]] for match in found] == saved["found"]
    np.testing.assert_allclose([m["probability"] for m in found], saved["probabilities"], 1e-3)
    assert [row["source"] for row in together].count("crm") == 1  # by one_per="source"


@pytest.mark.parametrize("path", [FOLDER / "link.jaxsp", FOLDER / "dedupe.jaxsp"])
def test_an_earlier_model_keeps_its_answers_when_it_is_saved_again(path, tmp_path):
    table, on, again = pd.DataFrame(SAVED["table"]), list(SAVED["table"]), tmp_path / "again"
    before = jaxsp.link(table[::2], table[1::2], on, model=path, save_model=again, **EVERY_PAIR)
    after = jaxsp.link(table[::2], table[1::2], on, model=again, **EVERY_PAIR)
    pd.testing.assert_frame_equal(after, before)
