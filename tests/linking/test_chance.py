"""Agreement is weighed against how often it happens by chance in the table at hand."""

import numpy as np
import pandas as pd
import pytest

import jaxsp
from experiments.data.namesakes import namesakes
from experiments.data.table_suite import pairs_within
from jaxsp.linking.model import saving
from jaxsp.linking.model.formulas import EQUAL
from tests.linking.families import Inventor, probabilities

TOWNS = [Inventor(seed).word() for seed in range(25)]


@pytest.mark.parametrize("one_table", [False, True])
def test_strangers_with_one_birth_date_and_town_are_apart(one_table):
    def person(rng):
        return rng.words(2), rng.day(), rng.choice(TOWNS)

    def strangers(rng):
        row = person(rng)
        return row, (rng.words(2), *row[1:])

    assert probabilities(person, strangers, one_table, rows=1500).max() < 0.5


@pytest.mark.parametrize("one_table", [False, True])
def test_one_name_birth_date_and_tax_id_at_a_new_address_are_together(one_table):
    def person(rng):
        return rng.words(2), rng.day(), rng.digits(9), rng.address(), f"(415) 555-{rng.digits(4)}"

    def moved(rng):
        row = person(rng)
        return row, (*row[:3], *person(rng)[3:])

    assert probabilities(person, moved, one_table).min() > 0.5


def test_namesakes_with_birth_dates_and_the_estimates_behind_them(tmp_path):
    job = namesakes(6000, seed=5)
    found = jaxsp.dedupe(job.tables[0], job.on, save_model=tmp_path / "model")
    assert job.f1(pairs_within(found["cluster_id"])) > 0.97
    # The generator copies 600 rows, and leaves a date as it was in two thirds of them.
    head = saving.load_model(tmp_path / "model", job.on).params["head"]
    assert head["prior"] == pytest.approx(np.log(600 / (6000**2 / 2)), abs=0.15)
    assert head["level"][2, EQUAL] == pytest.approx(np.log(2 / 3 * 25_000), abs=0.4)


def test_a_frequent_name_is_weak_evidence_and_can_be_found():
    rng = Inventor(2)
    rows = [{"name": rng.words(2), "born": rng.day(), "address": rng.address()} for _ in range(400)]
    for row in rows[:30]:
        row["name"] = "Lomira Vetakoth"
    copies = [row | {"address": rng.slipped(row["address"])} for row in rows[20:120]]
    index = jaxsp.Linker(list(rows[0])).fit_index(rows + copies)
    clusters = [row["cluster_id"] for row in index.clusters()]
    assert len(set(clusters[:30])) == 30 and clusters[400:] == clusters[20:120]
    common, rare = (index.search({"name": rows[k]["name"]}, top=5, explain=True) for k in (0, 200))
    assert {found["name"] for found in common} == {"Lomira Vetakoth"}

    def weight(found):
        return found[0]["from_name"] + found[0]["from_name_rarity"]

    assert 0 < weight(common) < weight(rare)


def test_unlike_long_values_are_not_aligned_and_slow_ones_are_announced(monkeypatch):
    monkeypatch.setattr("jaxsp.linking.search.long_values.PATIENCE", 0.01)
    rng = Inventor(3)
    texts = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=300)) for _ in range(60)]
    table = pd.DataFrame({"text": texts + list(map(rng.slipped, texts[:20]))})
    with pytest.warns(UserWarning, match="are not aligned"):
        quick = jaxsp.dedupe(table, "text")["cluster_id"].tolist()
    with pytest.warns(UserWarning, match="will take about"):
        assert jaxsp.dedupe(table, "text", neighbours=20)["cluster_id"].tolist() == quick
    assert quick[60:] == quick[:20] and len(set(quick)) == 60


@pytest.mark.parametrize("columns", [1, 2])
def test_tables_too_small_to_count_chance_in(columns):
    for seed in range(30):
        rng = Inventor(seed)
        rows = [[rng.words(2), rng.address()][:columns] for _ in range(rng.randint(2, 6))]
        table = pd.DataFrame([*rows, [rng.slipped(rows[0][0]), *rows[0][1:]]]).rename(columns=str)
        assert jaxsp.dedupe(table, list(table))["cluster_id"].tolist() == [*range(len(rows)), 0]
