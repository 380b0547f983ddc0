"""The index, against whole-table runs of the same model."""

import concurrent.futures
import os
import signal
import sqlite3
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxsp
from jaxsp import Index, Linker
from jaxsp.linking.index import row_changes
from tests.conftest import ON, id_pairs

COLUMNS = ["name", "address", "town"]


@pytest.fixture(scope="module")
def table(tables):
    both = [tables[0].drop(columns="amount"), tables[1].rename(columns={"street": "address"})]
    return pd.concat(both).sample(frac=1, random_state=0, ignore_index=True)


@pytest.fixture(scope="module")
def linker(table):
    return Linker(COLUMNS).fit(table)


@pytest.fixture
def saved(linker, table, tmp_path):
    linker.index(table[:300]).save(tmp_path / "index")
    return tmp_path / "index"


def partition(clusters):
    return {frozenset(ids) for _, ids in clusters.groupby("cluster_id")["id"]}


def small(names, **options):
    return Linker("name").fit_index(pd.DataFrame({"name": names}), **options)


def cluster_ids(index):
    return index.clusters()["cluster_id"].tolist()


def placed(added):
    return [(row["id"], row["cluster_id"]) for row in added]


def test_it_clusters_as_dedupe_does_and_keeps_the_rows(linker, table):
    found = linker.index(table).clusters()
    assert partition(found) == partition(jaxsp.dedupe(table, COLUMNS))
    pd.testing.assert_frame_equal(found.drop(columns=["cluster_id", "cluster_size"]), table)
    pd.testing.assert_frame_equal(Linker(COLUMNS).fit_index(table).clusters(), found)


def test_changes_in_steps_end_as_one_run_and_only_reported_ids_move(linker, table):
    index, rng = linker.index(table[:0]), np.random.default_rng(0)

    def step(change, *arguments):
        before, revision = index.clusters(), index.revision
        change(*arguments)
        both = before.merge(index.clusters(), on="id").query("cluster_id_x != cluster_id_y")
        moved = both.groupby(["cluster_id_x", "cluster_id_y"]).size().to_dict()
        assert moved == index.changes(revision).set_index(["old_id", "new_id"])["rows"].to_dict()

    for rows in np.array_split(np.arange(len(table)), 5):
        step(index.add, table.iloc[rows])
    step(index.remove, table["id"][:100])
    changed = table[100:130].assign(**table.iloc[rng.integers(500, size=30), 1:].to_dict("list"))
    step(index.update, changed)
    final = pd.concat([changed, table[130:]])
    assert len(index) == len(final) and set(index.changes()["change"]) == {"merge", "split"}
    assert len(partition(index.clusters()) ^ partition(linker.index(final).clusters())) <= 4


def test_a_new_model_keeps_the_labels_and_the_ids(linker, table, tmp_path):
    index = Linker(COLUMNS).fit_index(table[:20])
    index.add(table[20:])
    before, labels = index.clusters(), [(table["id"][0], table["id"][1], 1)]
    index.label(labels)
    linker.save(tmp_path / "model")
    index.refit(model=tmp_path / "model")
    assert partition(index.clusters()) == partition(linker.index(table, labels=labels).clusters())
    index.refit()
    assert partition(index.clusters()) == partition(jaxsp.dedupe(table, COLUMNS, labels=labels))
    assert np.mean(index.clusters()["cluster_id"] == before["cluster_id"]) > 0.8


def test_a_search_is_a_link_of_that_row_alone(tables, link_model):
    invoices, suppliers, truth = tables
    index = Linker(ON, model=link_model).index(suppliers)
    found = index.search(invoices, top=3, explain=True)
    for row in range(3):
        alone = jaxsp.link(invoices[row : row + 1], suppliers, ON, model=link_model, top=3)
        answers = found[found["query"] == invoices["id"][row]]
        assert answers["id"].tolist() == alone["right_id"].tolist()
        np.testing.assert_allclose(answers["probability"], alone["probability"], rtol=1e-3)
    np.testing.assert_allclose(found.filter(like="from_").sum(axis=1), found["log_odds"], atol=1e-4)
    best = index.search(invoices).rename(columns={"query": "left_id", "id": "right_id"})
    assert len(id_pairs(best) ^ id_pairs(truth)) < 10
    name = suppliers["name"][7]
    assert index.search([{"Name": name[:-1]}], top=2)[0]["name"] == name


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame])
def test_a_saved_index_gives_back_its_kind_of_table_and_its_types(convert, tmp_path):
    days = pd.to_datetime(["2020-01-02", None])
    rows = pd.DataFrame({"id": [2**60 + 1, 5], "name": ["acme", "zed"], "day": days})
    Linker("name").fit_index(convert(rows)).save(tmp_path / "index")
    with Index.load(tmp_path / "index") as index:
        found = index.clusters()
        assert type(found) is type(convert(rows))
        assert pl.DataFrame(found).select(list(rows)).rows() == pl.from_pandas(rows).rows()
        with pytest.warns(UserWarning, match="'id' .* kept as text"):
            index.add({"ID": "007", "name": "orbit", "note": 1.5})
        found = pl.DataFrame(index.clusters())
    assert found["id"].to_list() == [str(2**60 + 1), "5", "007"]
    assert found["note"].to_list() == [None, None, 1.5]


def test_labels_merge_split_cover_copies_and_last(tmp_path):
    index = small(["acme tools", "acme tools ltd", "zed bakery", "acme tools ltd"])
    assert cluster_ids(index) == [0, 0, 1, 0]
    index.label([(0, 1, 0), (2, 0, 1)])
    assert cluster_ids(index) == [1, 0, 1, 0]
    index.save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    assert placed(index.add([{"name": "ACME TOOLS"}])) == [(4, 1)]
    assert index.labels().to_numpy().tolist() == [[0, 1, 0], [0, 2, 1]]
    index.label([(0, 2, 0)])
    assert cluster_ids(index) == [1, 0, 2, 0, 1]
    index.remove(0)
    assert len(index.labels()) == 0
    why = index.explain([(2, 1), (1, 3)])
    assert why["left_id"].tolist() == [2, 1] and why["probability"].round().tolist() == [0, 1]


def test_blank_rows_stay_apart_and_an_id_is_never_used_again():
    index = small(["", "acme", None])
    assert [row["cluster_id"] for row in index.add([{"name": ""}, {"name": "acme"}])] == [3, 1]
    index.remove([3, 1, 4])
    assert index.search({"name": "acme"}, threshold=0) == []
    assert placed(index.add({"name": "acme"})) == [(5, 4)]


def test_three_sources_resolve_through_one_index():
    crm = pd.DataFrame({"id": [1, 2], "name": ["Acme Tools Ltd", "Zed Bakery"]})
    shop = pd.DataFrame({"id": [1, 2], "name": ["zed bakery", "Orbit Labs"], "spent": [3, 4]})
    index = Linker("name").fit_index({"crm": crm, "shop": shop})
    added = index.add({"id": 1, "name": "ORBIT LABS"}, source="mail")
    assert placed(added) == [(1, 2)] and added[0]["source"] == "mail"
    label = {"left_source": "crm", "left_id": 1, "right_source": "mail", "right_id": 1, "label": 1}
    index.label([label])
    assert index.labels().to_dict("records") == [label]
    assert index.clusters()["source"].tolist() == ["crm", "crm", "shop", "shop", "mail"]
    assert cluster_ids(index)[0] == cluster_ids(index)[4]
    with pytest.raises(ValueError, match="name the rows' source"):
        index.remove(1)


def test_the_model_carries_its_conventions(tmp_path):
    days = pd.DataFrame({"day": ["25/03/2020", "01/04/2020", "04/01/2020"]})
    linker = Linker("day").fit(days)
    assert linker.index(days).search({"day": "1.4.2020"})[0]["id"] == 1
    linker.save(tmp_path / "model")
    both = (
        pd.DataFrame({"day": ["01/04/2020"]}),
        pd.DataFrame({"day": ["2020-01-04", "2020-04-01"]}),
    )
    assert jaxsp.link(*both, "day", model=tmp_path / "model")["right_id"].tolist() == [1]


def test_a_change_that_is_interrupted_or_not_saved_leaves_no_trace(saved, table, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = saved.read_bytes()
    with Index.load(saved) as index:
        index.add(table[300:310])
        clusters = index.clusters()
        monkeypatch.setattr(row_changes, "recluster", interrupt)
        with pytest.raises(KeyboardInterrupt):
            index.add(table[310:])
        pd.testing.assert_frame_equal(index.clusters(), clusters)
        assert table["id"][400] not in index.search(table[400:401], top=5)["id"].tolist()
    assert saved.read_bytes() == before


def test_a_second_writer_is_refused_while_readers_go_on(saved, linker, table):
    first, second = Index.load(saved), Index.load(saved)
    first.add(table[300:310])
    for write in (lambda: second.add(table[310:320]), lambda: linker.index(table[:5]).save(saved)):
        with pytest.raises(BlockingIOError, match="Another writer"):
            write()
    assert len(second) == 300
    first.save(saved)
    second.add(table[310:320])
    second.save(saved.with_name("copy"))
    assert (len(Index.load(saved)), len(Index.load(saved.with_name("copy")))) == (310, 320)
    first.add(table[320:330])


KILLED_WHILE_SAVING = """
import resource, signal, sys, jaxsp
index = jaxsp.Index.load(sys.argv[1])
index.add([{"id": k, "name": f"firm {k**3}", "address": "", "town": ""} for k in range(500)])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
index.save(sys.argv[1])
"""


def test_it_survives_a_kill_halfway_through_writing(saved):
    before, data = Index.load(saved).clusters(), saved.read_bytes()
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, saved, str(len(data) + 20_000)]
    assert subprocess.run(command).returncode == -signal.SIGXFSZ
    assert saved.read_bytes() != data
    pd.testing.assert_frame_equal(Index.load(saved).clusters(), before)
    assert os.listdir(saved.parent) == ["index"]


def test_sqlite_gets_only_the_database_by_position(saved, monkeypatch):
    """Python 3.15 refuses any other positional argument."""
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda database, **rest: connect(database, **rest))
    with jaxsp.Index.load(saved) as index:
        assert len(index) > 0


def test_searches_from_several_threads(saved, table):
    index, queries = Index.load(saved), table[300:340].to_dict("records")
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert list(threads.map(index.search, queries)) == list(map(index.search, queries))


def test_a_foreign_altered_or_cut_file_is_refused(saved, link_model):
    with pytest.raises(ValueError, match="is not a jaxsp index"):
        Index.load(link_model)
    (cut := saved.with_name("cut")).write_bytes(saved.read_bytes()[:50_000])
    with pytest.raises(ValueError, match="is damaged"):
        Index.load(cut)
    with sqlite3.connect(saved) as connection:
        connection.execute("CREATE TRIGGER t AFTER INSERT ON rows BEGIN DELETE FROM cells; END")
    with pytest.raises(ValueError, match="have been altered"):
        Index.load(saved)


def test_mistakes_are_named_and_change_nothing(saved, table):
    index = Index.load(saved)
    for call, message in [
        (lambda: index.add(table[299:301]), "is already in the index"),
        (lambda: index.update(table[299:301]), "is not in the index"),
        (lambda: index.remove("nobody"), "'nobody' is not in the index"),
        (
            lambda: index.label([(table["id"][0], "nobody")]),
            "right_id 'nobody' is not in the index",
        ),
        (lambda: index.search({"nmae": "acme"}), "no column 'name'"),
        (lambda: index.add(table[300:], source="crm"), "has no sources"),
        (lambda: Linker("name").index(table), "no model yet"),
        (lambda: Linker(["name", "twon"]).fit(table), "no column 'twon'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert (len(index), index.revision) == (300, 0)
    Index.load(saved).remove(table["id"][0])  # the refusals left no lock
