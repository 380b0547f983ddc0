"""Needs the `integration` extra, and Java."""

import itertools
import os
import socket
import string

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import jaxsp
from tests.conftest import ON, id_pairs
from tests.linking.planted import LEFT, RIGHT
from tests.respelt import f1, name_tables

pytestmark = pytest.mark.integration
KEYS = ["left_id", "right_id"]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """A classic session, whose driver also serves Spark Connect on loopback."""
    from experiments.benchmarks.cluster import local_cluster

    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": free_port,
        # The tables are tiny, so compiling each query would take longer than running it.
        "spark.sql.codegen.wholeStage": False,
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with local_cluster(tmp_path_factory.mktemp("spark"), settings) as session:
        yield session


@pytest.fixture
def connect(spark, monkeypatch):
    from pyspark.sql.connect.session import SparkSession

    port = spark.conf.get("spark.connect.grpc.binding.port")
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")  # as the builder's `remote` does
    session = SparkSession(f"sc://127.0.0.1:{port}")
    yield session
    session.client.close()


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr("jaxsp.spark.workers.RECORDS_IN_A_PARTITION", 250)


def link(spark, left, right, on=ON, **options):
    from jaxsp.spark import link

    return link(spark.createDataFrame(left), spark.createDataFrame(right), on, **options).toPandas()


def test_a_failed_task_loses_and_repeats_no_row(spark, matcher, companies, tmp_path):
    from jaxsp.spark import score

    pairs = [*companies[1][0], (None, "acme")]
    matcher.save(tmp_path / "model")
    rows = [(k, *pair) for k, pair in enumerate(pairs)]
    scored = score(spark.createDataFrame(rows, ["a.b", "left", "right"]), tmp_path / "model")
    scored = scored.withColumnRenamed("a.b", "row")
    marker = str(tmp_path / "failed")

    def die_once_midway(batches):
        for batch in batches:
            yield batch[:10]
            if not os.path.exists(marker):
                open(marker, "w").close()
                os._exit(1)
            yield batch[10:]

    found = scored.mapInArrow(die_once_midway, scored.schema).toPandas().sort_values("row")
    assert os.path.exists(marker) and found["row"].tolist() == list(range(len(pairs)))
    np.testing.assert_allclose(found["probability"], matcher.predict_proba(pairs)[:, 1], atol=1e-4)


def test_its_search_finds_the_local_links_despite_a_common_key(
    spark, tables, link_model, small_partitions, monkeypatch
):
    monkeypatch.setattr("jaxsp.linking.search.candidates.TOTAL_POSTINGS", 0)
    monkeypatch.setattr(
        "jaxsp.linking.search.candidates.LEAST_POSTINGS", 500
    )  # under the 600 below
    invoices, suppliers, _ = tables
    copies = pd.concat([suppliers[:1]] * 600).assign(id=[f"copy {k}" for k in range(600)])
    alike = copies.assign(id="like " + copies["id"], name="Holdings " + copies["id"])
    both = invoices, pd.concat([suppliers, copies, alike])
    options = {"model": link_model, "block": "town", "how": "outer"}
    local, found = jaxsp.link(*both, ON, **options), link(spark, *both, **options)
    wanted = id_pairs(local.dropna(subset=KEYS))
    assert len(wanted & id_pairs(found)) >= 0.99 * len(wanted) > 200
    assert sorted(found["left_id"].dropna()) == sorted(invoices["id"])
    assert set(found["right_id"].dropna()) == set(both[1]["id"])


def test_an_empty_table_gives_no_links(spark, tables, link_model):
    from jaxsp.spark import link

    left, right = (spark.createDataFrame(table[:5]) for table in tables[:2])
    found = link(left, right.limit(0), ON, model=link_model, how="left").toPandas()
    assert sorted(found["left_id"]) == list(tables[0]["id"][:5]) and found["right_id"].isna().all()


def test_mistakes_are_named_on_the_driver(spark, tables, link_model):
    with pytest.raises(ValueError, match="no column 'nmae'"):
        link(spark, *tables[:2], "nmae", model=link_model)
    with pytest.raises(ValueError, match=r"the id '\w+' \d+ times in column 'town'"):
        link(spark, *tables[:2], id="town", model=link_model)


def test_its_clusters_are_the_local_ones_and_leave_nothing_behind(
    spark, tables, tmp_path, small_partitions
):
    from jaxsp.spark import dedupe

    invoices, suppliers, truth = tables
    table = pd.concat([invoices, suppliers.rename(columns={"street": "address"})]).fillna("")
    again = table[:40].assign(id="copy of " + table["id"][:40])
    blanks = pd.DataFrame({"id": ["blank 1", "blank 2"]})
    table, on = pd.concat([table, again, blanks]).fillna(""), ["name", "address", "town"]
    jaxsp.dedupe(table, on, labels=truth[:30], save_model=tmp_path / "model")
    local = jaxsp.dedupe(table, on, model=tmp_path / "model")
    spark.catalog.clearCache()
    spark.sparkContext.setCheckpointDir(str(tmp_path / "checkpoints"))
    result = dedupe(spark.createDataFrame(table), on, model=tmp_path / "model")
    found = result.toPandas()
    result.unpersist(blocking=True)
    assert not spark.sparkContext._jsc.getPersistentRDDs()
    assert not [path for path in (tmp_path / "checkpoints").rglob("*") if path.is_file()]
    assert list(found) == list(local)
    found = found.set_index("id").loc[local["id"]]
    least = local.groupby("cluster_id")["id"].transform("min").to_numpy()
    assert np.mean(found["cluster_id"].to_numpy() == least) >= 0.99
    assert found["cluster_size"].tolist()[-2:] == [1, 1]
    gaps = np.abs(found["probability"].to_numpy() - local["probability"].to_numpy())
    assert np.nanmedian(gaps) < 1e-4


@pytest.mark.parametrize("rows_at_once", [1, 2, 7])
def test_a_records_pairs_may_span_batches(rows_at_once):
    from jaxsp.spark.scored import with_leaders

    def add_best_other(table):
        record, score = table["left"].to_numpy(), table["score"].to_numpy()
        others = (record[:, None] == record) & ~np.eye(len(table), dtype=bool)
        return table.append_column("rival", [np.max(others * score, axis=1)])

    rng = np.random.default_rng(0)
    pairs = pa.table({"left": rng.geometric(0.3, 60), "score": rng.random(60)})
    order = [("left", "ascending"), ("score", "descending")]
    pairs = pairs.sort_by(order)
    parts = (pairs.slice(start, rows_at_once) for start in range(0, 60, rows_at_once))
    found = pa.concat_tables(with_leaders(add_best_other, "left", parts))
    assert found.sort_by(order).equals(add_best_other(pairs))


def test_groups_are_the_connected_components(spark, monkeypatch):
    from jaxsp.spark import clusters

    rng = np.random.default_rng(0)
    chain = rng.permutation(60)  # long enough to need several rounds
    links = np.concatenate([np.stack([chain[:-1], chain[1:]], 1), rng.integers(60, 300, (120, 2))])
    graph = sparse.coo_array((np.ones(len(links)), links.T), shape=(300, 300))
    component = sparse.csgraph.connected_components(graph, directed=False)[1]
    wanted = {record: np.argmax(component == component[record]) for record in np.unique(links)}
    monkeypatch.setattr(clusters, "LINKED_RECORDS_IN_A_PARTITION", 100)
    frame = spark.createDataFrame(links.tolist(), "left long, right long")
    found = clusters.connected_groups(frame, 300, lambda frame: frame.persist()).collect()
    assert len(found) == len(wanted) and dict(found) == wanted


def test_spark_connect_deduplicates(connect, tables, tmp_path):
    from jaxsp.spark import dedupe

    suppliers = tables[1][:60]
    table = pd.concat([suppliers, suppliers[:20].assign(id="x" + suppliers["id"][:20], town="")])
    local = jaxsp.dedupe(table, ["name", "street", "town"], save_model=tmp_path / "model")
    found = dedupe(
        connect.createDataFrame(table), ["name", "street", "town"], model=tmp_path / "model"
    )
    found = found.toPandas().set_index("id").loc[local["id"]]
    assert found["cluster_size"].tolist() == local["cluster_size"].tolist()
    assert found["cluster_size"].max() > 1


def test_given_candidates_and_rules_get_the_local_probabilities(connect, tables, tmp_path):
    invoices, suppliers, _ = tables
    invoices = invoices.assign(town=invoices["town"].mask(invoices.index % 9 == 0, "ask"))
    swapped = invoices[:30].rename(columns={"name": "address", "address": "name"})
    both = pd.concat([swapped, invoices[30:]]), suppliers
    compare = {"name": lambda left, right: [a[0] == b[0] for a, b in zip(left, right, strict=True)]}
    jaxsp.link(*both, ON, compare=compare, save_model=tmp_path / "model")
    options = {"model": tmp_path / "model", "compare": compare, "top": None, "threshold": 0}
    options |= {"missing": "ask", "swappable": ("name", "address"), "must_agree": "town"}
    pairs = jaxsp.link(*both, ON, **options)[KEYS]
    local = jaxsp.link(*both, ON, candidates=pairs, **options)
    found = link(connect, *both, candidates=connect.createDataFrame(pairs), **options)
    found, local = (links.sort_values(KEYS, ignore_index=True) for links in (found, local))
    pd.testing.assert_frame_equal(found, local, atol=1e-4, check_dtype=False)


def test_spellings_serve_spark(spark, small_partitions, tmp_path):
    for script in ("Hebrew", "Greek"):  # a shipped table, and a learned one
        left, right = name_tables(script)
        local = jaxsp.link(left, right, "name", save_model=tmp_path / script)
        assert f1(local) > 0.9
        assert id_pairs(link(spark, left, right, "name", model=tmp_path / script)) == id_pairs(
            local
        )


@pytest.mark.filterwarnings("ignore:.*placeholders")
def test_alternatives_and_rules_are_as_on_one_machine(spark, tmp_path):
    from jaxsp.spark import dedupe

    people = pd.concat([RIGHT[:60], LEFT[:60], RIGHT[:5]], ignore_index=True)
    table = people[["address"]].assign(
        id=range(len(people)),
        name=[[name, RIGHT["name"][100 + k % 60]] for k, name in enumerate(people["name"])],
        source=["crm"] * 60 + ["shop"] * 60 + ["crm"] * 5,
        tax="",
    )
    table.loc[[20, 81], "tax"], table.loc[[22, 83], "tax"] = ["41-7", "5-2;41-7"], "00000"
    table.loc[[24, 85, 26, 87], "tax"] = "78-0511207"
    table = table.drop([80, 21])
    on, model = ["name", "address"], tmp_path / "model"
    rules = {"same_if": "tax", "same_if_limit": 3, "alternatives": {"tax": ";"}}

    def clusters(found):
        return {frozenset(ids) for _, ids in found.groupby("cluster_id")["id"]}

    expected = clusters(jaxsp.dedupe(table, on, save_model=model, one_per="source", **rules))
    found = dedupe(spark.createDataFrame(table), on, model=model, one_per="source", **rules)
    assert clusters(found.toPandas()) == expected and {20, 81} in expected and {120} in expected
    left, right = table.query("source == 'shop'"), table[:59]
    found = link(spark, left, right, on, model=model, **rules)
    assert (
        id_pairs(found) == id_pairs(jaxsp.link(left, right, on, model=model, **rules)) >= {(81, 20)}
    )


def test_screening_is_lenient_where_a_value_is_missing(spark, tmp_path):
    on, model = ["name", "address", "city"], tmp_path / "model"
    left, right = (table[on].reset_index(names="id") for table in (LEFT, RIGHT))
    jaxsp.link(left, right, on, save_model=model)
    left.loc[::2, ["address", "city"]] = ""
    right["name"] = [[name, "zed bakery"] for name in right["name"]]
    expected = jaxsp.link(left, right, on, model=model, screening=True)
    assert expected["probability"].min() < 0.5
    found = link(spark, left, right, on, model=model, screening=True)
    assert len(id_pairs(found) ^ id_pairs(expected)) <= 0.01 * len(expected)


def test_screening_is_not_capped(spark, tmp_path):
    initials = map("".join, itertools.product(string.ascii_lowercase, repeat=2))
    names = [*RIGHT["name"], *(f"ivan petrenko {letters}" for letters in initials)]
    left, right = (
        pd.DataFrame({"name": x}).reset_index(names="id") for x in (["ivan petrenko"], names)
    )
    jaxsp.Linker("name").fit(right[: len(RIGHT)]).save(tmp_path / "model")
    options = {"model": tmp_path / "model", "screening": True, "threshold": 0.1}
    expected = id_pairs(jaxsp.link(left, right, "name", **options))
    assert len(expected) > 400 and id_pairs(link(spark, left, right, "name", **options)) == expected
