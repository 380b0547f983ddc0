"""Needs the `integration` extra, and Java."""

import os

import numpy as np
import pandas as pd
import pytest

import jaxsp
from tests.conftest import ON, id_pairs

pytestmark = pytest.mark.integration
KEYS = ["left_id", "right_id"]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from experiments.benchmarks.cluster import local_cluster

    with local_cluster(tmp_path_factory.mktemp("spark")) as session:
        yield session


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


def test_given_candidates_get_the_local_probabilities(spark, tables, link_model):
    every = {"model": link_model, "top": None, "threshold": 0}
    local = jaxsp.link(*tables[:2], ON, **every)
    found = link(spark, *tables[:2], candidates=spark.createDataFrame(local[KEYS]), **every)
    found, local = (links.sort_values(KEYS, ignore_index=True) for links in (found, local))
    pd.testing.assert_frame_equal(found, local, atol=1e-4, check_dtype=False)


def test_its_search_finds_the_local_links_despite_a_common_key(spark, tables, link_model):
    invoices, suppliers, _ = tables
    copies = pd.concat([suppliers[:1]] * 3000).assign(id=[f"copy {k}" for k in range(3000)])
    alike = copies.assign(id="like " + copies["id"], name="Holdings " + copies["id"])
    both = invoices, pd.concat([suppliers, copies, alike])
    options = {"model": link_model, "block": "town", "how": "outer"}
    local, found = jaxsp.link(*both, ON, **options), link(spark, *both, **options)
    wanted = id_pairs(local.dropna(subset=KEYS))
    assert len(wanted & id_pairs(found)) >= 0.99 * len(wanted) > 200
    assert sorted(found["left_id"].dropna()) == sorted(invoices["id"])
    assert set(found["right_id"].dropna()) == set(both[1]["id"])


def test_mistakes_are_named_on_the_driver(spark, tables, link_model):
    with pytest.raises(ValueError, match="no column 'nmae'"):
        link(spark, *tables[:2], "nmae", model=link_model)
    with pytest.raises(ValueError, match=r"the id '\w+' \d+ times in column 'town'"):
        link(spark, *tables[:2], id="town", model=link_model)


def test_its_clusters_are_the_local_ones(spark, tables, tmp_path):
    from jaxsp.spark import dedupe

    invoices, suppliers, truth = tables
    table = pd.concat([invoices, suppliers.rename(columns={"street": "address"})]).fillna("")
    again = table[:40].assign(id="copy of " + table["id"][:40])
    blanks = pd.DataFrame({"id": ["blank 1", "blank 2"]})
    table, on = pd.concat([table, again, blanks]).fillna(""), ["name", "address", "town"]
    jaxsp.dedupe(table, on, labels=truth[:30], save_model=tmp_path / "model")
    local = jaxsp.dedupe(table, on, model=tmp_path / "model")
    found = dedupe(spark.createDataFrame(table), on, model=tmp_path / "model").toPandas()
    assert list(found) == list(local)
    found = found.set_index("id").loc[local["id"]]
    least = local.groupby("cluster_id")["id"].transform("min").to_numpy()
    assert np.mean(found["cluster_id"].to_numpy() == least) >= 0.99
    assert found["cluster_size"].tolist()[-2:] == [1, 1]
    gaps = np.abs(found["probability"].to_numpy() - local["probability"].to_numpy())
    assert np.nanmedian(gaps) < 1e-4


def test_what_the_user_knows_holds_there_too(spark, tables, tmp_path):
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
    found = link(spark, *both, candidates=spark.createDataFrame(pairs), **options)
    found, local = (links.sort_values(KEYS, ignore_index=True) for links in (found, local))
    pd.testing.assert_frame_equal(found, local, atol=1e-3, check_dtype=False)
