"""Files of every released format must open and answer as they did. Never rewrite a fixture."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxsp
from jaxsp.matching.model_file import MODELS

FOLDER = Path(__file__).parent / "fixtures" / "format-1"
SAVED = json.loads((FOLDER / "answers.json").read_text("utf-8"))


def test_every_model_has_a_fixture():
    assert set(SAVED["matchers"]) >= set(MODELS)


@pytest.mark.parametrize("name", SAVED["matchers"])
def test_matchers(name):
    found = jaxsp.Matcher.load(FOLDER / f"{name}.jaxsp").decision_function(SAVED["pairs"])
    np.testing.assert_allclose(found, SAVED["matchers"][name], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", SAVED["transducers"])
def test_transducers(name):
    found = jaxsp.Transducer.load(FOLDER / f"{name}.jaxsp").log_probability(*SAVED["spellings"])
    np.testing.assert_allclose(found, SAVED["transducers"][name], rtol=1e-3, atol=1e-3)


def test_table_models():
    table, on = pd.DataFrame(SAVED["table"]), list(SAVED["table"])
    every = [(a, b) for a in range(2) for b in range(2)]
    options = {"model": FOLDER / "link.jaxsp", "candidates": every, "top": None, "threshold": 0}
    links = jaxsp.link(table[::2], table[1::2], on, **options).sort_values(["left_id", "right_id"])
    np.testing.assert_allclose(links["probability"], SAVED["link"], rtol=1e-2)
    clusters = jaxsp.dedupe(table, on, model=FOLDER / "dedupe.jaxsp", threshold=0.01)
    np.testing.assert_allclose(clusters["probability"], SAVED["dedupe"], rtol=1e-3)
