"""What became of new rows, the feed of changes, and one record for each cluster."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, logit

import jaxsp
from tests.linking.planted import LEFT, RIGHT

ON = ["name", "address", "city"]


def test_each_row_is_told_what_became_of_it():
    both = pd.concat([LEFT[ON], RIGHT[ON]], ignore_index=True)
    master = RIGHT[ON].assign(id=range(len(RIGHT)))
    index = jaxsp.Linker(ON).fit(both).index(master)
    found = index.add(LEFT[ON].assign(id=range(1000, 1000 + len(LEFT))))
    known, clusters = found[: len(RIGHT)], index.clusters(master["id"])["cluster_id"]
    assert (known["status"] == "joined").mean() > 0.85
    assert ((known["cluster_id"] == clusters) == (known["status"] == "joined"))[
        known["status"] != "review"
    ].all()
    assert (found["status"][len(RIGHT) :] == "began").mean() > 0.9
    ranges = found.groupby("status")["probability"].agg(["min", "max"])
    assert ranges.loc["began", "max"] <= 0.2 and ranges.loc["joined", "min"] >= 0.8

    revision, (a, b, c) = index.revision, master[:3].to_dict("records")
    stranger = {"name": "idris vale", "address": "52 kiln lane", "city": "ely"}
    rows = [a, b | {"city": None}, c | stranger, stranger | {"id": 5000}]
    assert [row["status"] for row in index.upsert(rows)] == [
        "unchanged",
        "stayed",
        "began",
        "joined",
    ]
    lines = index.changes(revision, by_row=True).dropna(subset="id")
    assert set(zip(lines["id"], lines["change"], strict=True)) >= {(1, "updated"), (5000, "added")}
    assert 0 not in set(lines["id"])


@pytest.mark.parametrize(
    ("odds", "status"), [(5, "joined"), (3, "review"), (1 / 3, "review"), (1 / 5, "began")]
)
def test_a_row_needs_review_near_the_threshold(odds, status):
    master, row = RIGHT[["name"]], {"name": RIGHT["name"][0][:-3]}
    linker = jaxsp.Linker("name").fit(master)
    log_odds = logit(linker.index(master[:1]).add(row)[0]["probability"])
    index = linker.index(master[:1], threshold=expit(log_odds - np.log(odds)))
    assert index.add(row)[0]["status"] == status


def test_a_row_that_joins_two_clusters_needs_review():
    rows = [{"name": "acme", "tax": "41-7"}, {"name": "zed bakery", "tax": "88-1"}]
    index = jaxsp.Linker("name", same_if="tax").fit_index(rows)
    (added,) = index.add({"name": "orbit", "tax": ["41-7", "88-1"]})
    assert (added["probability"], added["status"]) == (1, "review")


def test_an_index_that_numbers_its_rows_takes_no_new_id():
    index = jaxsp.Linker("name").fit_index([{"name": "acme"}])
    with pytest.raises(ValueError, match="'7' is not in the index"):
        index.upsert({"id": 7, "name": "zed"})


def test_the_feed_has_sources_erased_ids_and_the_lives_of_clusters():
    index = jaxsp.Linker("name").fit_index({"crm": [{"id": 1, "name": "acme tools"}]})
    index.add({"id": 1, "name": "zed bakery"}, source="shop")
    index.remove(1, source="shop")
    names = "revision", "change", "source", "id", "cluster_id", "old_cluster_id", "name"
    assert [tuple(map(line.get, names)) for line in index.changes(0, by_row=True)] == [
        (1, "new cluster", None, None, 1, None, None),
        (1, "added", "shop", 1, 1, None, None),
        (2, "removed", "shop", 1, None, 1, None),
        (2, "deleted cluster", None, None, None, 1, None),
    ]
    assert index.changes() == []
    with pytest.raises(ValueError, match="from revision 0 to 2, and not from 3"):
        index.changes(3, by_row=True)


CLUSTERS = [
    dict(zip(["cluster_id", "source", "id", "phone", "town", "seen"], cells, strict=True))
    for cells in [
        (0, "crm", "a", "n/a", "Ely", "2 May 2024"),
        (0, "web", "b", "N/A", "ely", "unknown"),
        (0, "shop", "c", "55", "Bath", "2024-11-01"),
        (0, "web", "d", "7", "Ely, Cambs", "25/12/2023"),
        (1, "web", "e", None, "York", None),
    ]
]


@pytest.mark.parametrize("convert", [list, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("rule", "town", "phone"),
    [
        ("commonest", "a", "c"),
        ("longest", "d", "c"),
        (("latest", "seen"), "c", "c"),
        (("source", ["web", "crm"]), "b", "d"),
        (("source", "crm"), "a", "c"),
    ],
)
def test_each_rule_takes_a_value_that_is_not_missing(convert, rule, town, phone):
    found = jaxsp.consolidate(
        convert(CLUSTERS), rules={"town": rule, "Phone": rule}, provenance=True
    )
    first, second = pl.DataFrame(found).to_dicts()
    row = {one["id"]: one for one in CLUSTERS}
    assert (first["town_from_id"], first["phone_from_id"]) == (town, phone)
    assert (first["town"], first["phone"]) == (row[town]["town"], row[phone]["phone"])
    assert first["town_from_source"] == row[town]["source"] and second["phone_from_id"] is None


@pytest.mark.parametrize(
    "moments",
    [
        [datetime.datetime(2024, 5, 2, hour) for hour in (9, 17, 3)],
        ["5/25/2024 11:00 am", "5/25/2024 1:00 pm", "5/25/2024 12:30 am"],
        ["2024-05-02T09:00:00Z", "2024-05-02T17:00:00Z", "2024-05-02T03:00:00Z"],
        [9, 10, -11],
        ["9", "10", ""],
        [1714640400, 1714669200, 1714618800],
    ],
)
def test_the_latest_goes_by_time_and_not_by_text(moments):
    rows = [{"cluster_id": 0, "k": k, "seen": seen} for k, seen in enumerate(moments)]
    assert jaxsp.consolidate(rows, ("latest", "seen"))[0]["k"] == 1


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"twon": "longest"}, "no column 'twon'"),
        ({"town": "latest"}, "A rule must be"),
        ({"town": ("latest", "town")}, "'ely' is no date or number"),
    ],
)
def test_a_mistaken_rule_is_named(rules, message):
    with pytest.raises(ValueError, match=message):
        jaxsp.consolidate(CLUSTERS, rules=rules)


@pytest.mark.filterwarnings("ignore:.*several types")
@pytest.mark.parametrize("ids", [[" a ", "b", "c"], [datetime.date(2020, 1, k) for k in (1, 2, 3)]])
def test_the_feed_has_ids_and_cells_as_clusters_does(ids):
    rows = [{"id": one, "name": name} for one, name in zip(ids, RIGHT["name"], strict=False)]
    index = jaxsp.Linker("name").fit_index(rows[:2])
    feed = index.changes(by_row=True)
    index.add([rows[2] | {"name": ["zed bakery", "crumbs"]}])
    copy = {line["id"]: line["name"] for line in feed + index.changes(0, by_row=True) if line["id"]}
    assert copy == {row["id"]: row["name"] for row in index.clusters()}


def test_a_day_with_no_rows_or_the_same_rows_changes_nothing():
    table = pl.DataFrame({"key": [1, 2], "name": ["acme", "zed"], "paid": [np.nan, 1.0]})
    index = jaxsp.Linker("name", id="key").fit_index({"crm": table})
    assert index.add([], source="crm") == index.upsert([], source="crm") == index.search([]) == []
    assert index.upsert(table, source="crm")["status"].to_list() == ["unchanged"] * 2
    assert len(index.changes(0, by_row=True)) == 0
    index.label([("crm", 1, "crm", 2, "yes")])
    assert index.clusters()["cluster_size"].to_list() == [2, 2]


def test_a_record_passes_over_fillers_and_minds_time_zones():
    seen = ["2020-01-02T01:00:00+00:00", "2020-01-01T23:00:00-05:00", "2020-01-02 09:00+0900"]
    table = pd.DataFrame({"cluster_id": 0, "seen": seen, "town": list("abc"), "debt": [0, 0, 5]})
    table["tax"] = ["99-9999999", "99-9999999", "671413050"]
    record = jaxsp.consolidate(table, rules={"town": ("latest", "seen")}).iloc[0]
    assert record[["town", "debt", "tax"]].tolist() == ["b", 0, "671413050"]
