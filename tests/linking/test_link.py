import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

import jaxsp
from tests.conftest import ON, id_pairs

EVERY = {"top": None, "threshold": 0}


def f1(links, truth):
    found, truth = id_pairs(links), id_pairs(truth)
    return 2 * len(found & truth) / (len(found) + len(truth))


@pytest.fixture(scope="module")
def scored(tables, link_model):
    return jaxsp.link(*tables[:2], ON, model=link_model, **EVERY)


def test_no_labels_and_a_saved_model(tables, link_model):
    links = jaxsp.link(*tables[:2], ON)
    assert f1(links, tables[2]) > 0.97
    assert list(links.columns[:4]) == ["left_id", "right_id", "probability", "left_name"]
    pd.testing.assert_frame_equal(jaxsp.link(*tables[:2], ON, model=link_model), links)


@pytest.mark.slow
@pytest.mark.parametrize("honest", [0, 30])
def test_matches_that_no_spelling_explains_do_little_harm(tables, honest):
    invoices, suppliers, truth = tables
    renamed = truth[30:45].assign(right_id=np.roll(truth["right_id"][30:45], 2))
    labels = pd.concat([truth[:honest], renamed])
    with pytest.warns(UserWarning, match=f"15 of {15 + honest} known matches are much less"):
        best = jaxsp.link(invoices, suppliers, "name", labels=labels, threshold=0)
    assert id_pairs(renamed) <= id_pairs(best)
    assert len(id_pairs(best) & id_pairs(truth[45:])) > 0.9 * len(truth[45:])


@pytest.mark.slow
def test_known_matches_teach_and_labels_overrule(tables):
    invoices, suppliers, truth = tables
    before = jaxsp.link(invoices, suppliers, "name")
    after = jaxsp.link(invoices, suppliers, "name", labels=truth[:60])
    rest = [links[~links["left_id"].isin(truth["left_id"][:60])] for links in (before, after)]
    assert f1(rest[1], truth[60:]) > max(f1(rest[0], truth[60:]) - 0.01, 0.93)
    (a, b), (c, _) = truth[:2].to_numpy()
    found = id_pairs(jaxsp.link(invoices, suppliers, "name", labels=[(a, b, "no"), (c, b, "yes")]))
    assert (a, b) not in found and (c, b) in found


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_each_library_gets_its_own_kind_back(tables, link_model, convert):
    expected = convert(jaxsp.link(*tables[:2], ON, model=link_model, how="outer"))
    found = jaxsp.link(*map(convert, tables[:2]), ON, model=link_model, how="outer")
    assert type(found) is type(expected)
    assert pl.DataFrame(found).rows() == pl.DataFrame(expected).rows()


def test_decisions_follow_from_the_scores(tables, link_model, scored):
    def link(**choices):
        return jaxsp.link(*tables[:2], ON, model=link_model, **choices)

    ranked = scored.sort_values("probability", ascending=False, kind="stable").groupby("left_id")
    assert id_pairs(link(top=3)) == id_pairs(ranked.head(3))
    assert id_pairs(link()) == id_pairs(ranked.head(1).query("probability >= 0.5"))
    assert id_pairs(link(top=None, threshold=0.01)) == id_pairs(scored.query("probability >= 0.01"))
    assert link(how="left")["left_id"].tolist() == tables[0]["id"].tolist()
    assert set(link(how="outer")["right_id"].dropna()) == set(tables[1]["id"])
    matrix = scored.pivot(index="left_id", columns="right_id", values="probability").fillna(0)
    best = matrix.to_numpy()[linear_sum_assignment(matrix, maximize=True)].sum()
    assigned = link(one_to_one=True, threshold=0)
    assert assigned["left_id"].is_unique and assigned["right_id"].is_unique
    assert assigned["probability"].sum() == pytest.approx(best, abs=1e-3)


def test_blocks_and_given_candidates(tables, link_model, scored):
    blocked = jaxsp.link(*tables[:2], ON, model=link_model, block="town", **EVERY)
    assert (blocked["left_town"].str.title() == blocked["right_town"]).all()
    assert id_pairs(blocked) >= id_pairs(tables[2])
    given = scored[["left_id", "right_id"]]
    again = jaxsp.link(*tables[:2], ON, model=link_model, candidates=given, **EVERY)
    pd.testing.assert_frame_equal(again, scored)


def test_short_strings_every_script_and_missing_values():
    names = ["東京都庁", "bp", "x", "किताब", "😀", "Москва"]
    left = pd.DataFrame({"name": [*names, None, ""]})
    links = jaxsp.link(left, left[::-1], "name", **EVERY).query("probability > 0.5")
    assert id_pairs(links) == {(k, 7 - k) for k in range(6)}
    assert len(jaxsp.link(left[:0], left, "name")) == len(jaxsp.link(left, left[:0], "name")) == 0


def probability(left, right, on, **options):
    left, right = (pd.DataFrame(rows, columns=on) for rows in (left, right))
    links = jaxsp.link(left, right, on, candidates=[(0, 0)], **EVERY, **options)
    return links["probability"].item()


def test_missing_is_no_evidence_and_rare_agreement_is_more():
    def with_towns(a, b, others):
        crowd = [(f"firm {k}", town) for k, town in enumerate(others)]
        return probability([("acme tools", a)], [("acme tool co", b), *crowd], ["name", "town"])

    crowd = ["leeds"] * 60 + ["york"] * 3
    rare, common, missing, differing = (
        with_towns(*towns, crowd)
        for towns in [("ripon", "ripon"), ("leeds", "leeds"), ("ripon", None), ("ripon", "york")]
    )
    assert rare > common > missing > differing
    assert with_towns(None, None, crowd) == pytest.approx(missing, abs=0.01)


def test_an_equal_date_beats_one_with_its_day_and_month_exchanged():
    right = pd.DataFrame({"name": "acme", "day": ["2020-01-04", "2020-04-01"]})
    assert jaxsp.link(right, right, ["name", "day"], threshold=0)["right_id"].tolist() == [0, 1]


def test_numbers_and_dates_in_other_spellings():
    on, left = ["price", "day"], [("$1,200.50", "25 March 2020")]
    respelt, near, far = (
        probability(left, [right], on)
        for right in [("1200.5", "2020-03-25"), ("1199", "2020-03-25"), ("7.25", "2020-03-25")]
    )
    assert respelt == pytest.approx(probability(left, left, on)) and respelt > near > far


def test_a_close_rival_lowers_the_probability():
    left = pd.DataFrame({"name": ["acme tools"]})
    right = pd.DataFrame({"name": ["acme tools ltd", "acme tools inc", "zed bakery"]})
    contested, clear = (
        jaxsp.link(left, right, "name", candidates=[(0, 0), (0, k)], **EVERY)
        .query("right_id == 0")["probability"]
        .item()
        for k in (1, 2)
    )
    assert contested < clear


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"on": "nmae"}, r"no column 'nmae'. Its columns are 'id', 'name'"),
        ({"id": "town"}, r"the id '\w+' in column 'town' is repeated"),
        ({"labels": [("INV-001", "5")]}, r"right_id '5' is not in The right table"),
        ({"labels": [("INV-001", "0005", "maybe")]}, "'maybe'"),
        ({"labels": [("INV-001", "0005", 1), ("INV-001", "0005", 0)]}, "the other label"),
        ({"threshold": 50}, "from 0 to 1"),
        ({"top": 2, "one_to_one": True}, "top must be 1"),
    ],
)
def test_mistakes_are_named(tables, change, message):
    with pytest.raises(ValueError, match=message):
        jaxsp.link(*tables[:2], **{"on": "name"} | change)


def test_a_model_needs_its_own_columns(tables, link_model):
    with pytest.raises(ValueError, match="compares the columns"):
        jaxsp.link(*tables[:2], ON[::-1], model=link_model)


def test_large_integer_ids_survive_gaps():
    left = pd.DataFrame({"id": [2**60 + 1, 2**60 + 3], "name": ["acme ltd", "zed bakery"]})
    links = jaxsp.link(left, left[:1], "name", how="left")
    assert links["right_id"][0] == 2**60 + 1 and np.isnan(links["probability"][1])


def test_reasons_add_up_and_follow_the_evidence(tables, link_model):
    labels = [(tables[0]["id"][0], tables[1]["id"][300])]
    links = jaxsp.link(*tables[:2], ON, model=link_model, labels=labels, top=2, explain=True)
    np.testing.assert_allclose(links.filter(like="from_").sum(axis=1), links["log_odds"], atol=1e-4)
    assert links["probability"][0] == 1 and links["log_odds"][0] < 0
    np.testing.assert_allclose(expit(links["log_odds"][1:]), links["probability"][1:], atol=1e-5)
    assert (links.query("left_address == ''").filter(like="from_address") == 0).all(axis=None)
    same = links[links["left_town"].str.title() == links["right_town"]]
    assert (same["from_town_rarity"] > 0).all()


def test_a_label_covers_copies_and_two_matches_are_both_kept():
    left = pd.DataFrame({"name": ["acme", "acme", "zed bakery"]})
    right = pd.DataFrame({"name": ["acme", "apex group", "zed", "orbit", "apex group"]})
    labels = [(1, 0, 0), (1, 4, 1), (2, 2, 1), (2, 3, 1)]
    assert id_pairs(jaxsp.link(left, right, "name", labels=labels)) == {
        (0, 4),
        (1, 4),
        (2, 2),
        (2, 3),
    }
    labels = [(0, 0, 1), (1, 3, 1)]
    assert id_pairs(jaxsp.link(left[:2], right, "name", labels=labels)) == {(0, 0), (1, 3)}
    with pytest.raises(ValueError, match="left_id '2' with each of '2', '3'"):
        jaxsp.link(left, right, "name", labels=[(2, 2), (2, 3)], one_to_one=True)


def test_blocks_can_be_alternatives():
    left = pd.DataFrame({"name": ["acme"], "zip": ["a"], "town": ["x"], "land": ["uk"]})
    rows = [("a", "y", "uk"), ("b", "x", "uk"), ("x", "a", "uk"), ("a", "x", "fr"), ("a", "", "uk")]
    right = pd.DataFrame(rows, columns=["zip", "town", "land"]).assign(name="acme")
    links = jaxsp.link(left, right, "name", block="land", block_any=["zip", "town"], **EVERY)
    assert sorted(links["right_id"]) == [0, 1, 4]
