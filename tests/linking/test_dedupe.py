import itertools

import numpy as np
import pandas as pd

import jaxsp


def together(found):
    groups = found.groupby("cluster_id")["id"]
    return {pair for _, ids in groups for pair in itertools.combinations(sorted(ids), 2)}


def test_it_finds_the_duplicates_and_keeps_the_rows(tables):
    invoices, suppliers, truth = tables
    table = pd.concat(
        [invoices.drop(columns="amount"), suppliers.rename(columns={"street": "address"})]
    )
    found = jaxsp.dedupe(table, ["name", "address", "town"])
    pd.testing.assert_frame_equal(found.iloc[:, 3:], table)
    pairs, truth = together(found), {(b, a) for a, b in truth.to_numpy()}
    assert 2 * len(pairs & truth) / (len(pairs) + len(truth)) > 0.9
    assert (found["cluster_size"] == found.groupby("cluster_id")["id"].transform("size")).all()
    assert (found["probability"].isna() == (found["cluster_size"] == 1)).all()


def test_one_link_does_not_chain_two_groups():
    names = ["acme tools", "acme tool", None, None, "acme tools"]
    phones = [None, None, "hx 555 0134", "hx 555-0134", "hx 555 0134"]
    table = pd.DataFrame({"name": names, "trading as": names, "phone": phones, "fax": phones})
    clusters = jaxsp.dedupe(table, list(table))["cluster_id"]
    assert clusters[0] == clusters[1] != clusters[2] == clusters[3]
    assert clusters[4] in (clusters[0], clusters[2])


def test_copies_blanks_and_labels():
    table = pd.DataFrame({"name": ["Acme Ltd", "", "acme ltd", None, "Zed Bakery", "ACME LTD"]})
    assert jaxsp.dedupe(table, "name")["cluster_id"].tolist() == [0, 1, 0, 2, 3, 0]
    clusters = jaxsp.dedupe(table, "name", labels=[(0, 2, 0), (4, 1, 1)])["cluster_id"]
    assert clusters[0] != clusters[2] and clusters[1] == clusters[4] != clusters[3]
    assert len(jaxsp.dedupe(table[:0], "name")) == 0


def test_its_scored_pairs_and_one_record_for_each_cluster():
    names = ["Acme Tools", "zed bakery", "Acme Tools Ltd", "ACME TOOLS"]
    table = pd.DataFrame({"id": list("abcd"), "name": names, "town": [None, None, "Ely", None]})
    found, pairs = jaxsp.dedupe(table, "name", return_pairs=True, explain=True)
    assert sorted(pairs["left_id"] + pairs["right_id"]) == ["ac", "ad", "cd"]
    assert pairs["same_cluster"].all()
    np.testing.assert_allclose(pairs.filter(like="from_").sum(axis=1), pairs["log_odds"], atol=1e-4)
    for rule, name in {"commonest": "Acme Tools", "longest": "Acme Tools Ltd"}.items():
        records = jaxsp.consolidate(found, rule).fillna("").to_numpy().tolist()
        assert records == [[0, 3, "a", name, "Ely"], [1, 1, "b", "zed bakery", ""]]
