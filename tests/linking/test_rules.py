"""``same_if`` and ``one_per``, in one run and in an index that grows."""

import numpy as np
import pandas as pd
import pytest

import jaxsp
from tests.linking.planted import LEFT, RIGHT

ON, RULES = ["name", "address"], ["tax", ("email", "born")]
PEOPLE = RIGHT[ON][:80].assign(tax=None, email=None, born=None)


def people_with(**columns):
    """The first rows get these values."""
    return PEOPLE.assign(
        **{name: pd.Series(cells, dtype=object) for name, cells in columns.items()}
    )


def groups(clusters):
    found = (sorted(rows.index) for _, rows in clusters.groupby("cluster_id") if len(rows) > 1)
    return sorted(found)


def in_every_way(table, **options):
    """The clusters of one run, once it is checked that an index fed in parts has the same."""
    found = groups(jaxsp.dedupe(table, ON, **options))
    index = jaxsp.Linker(ON, **options).fit(table).index(table[:2])
    for rows in np.array_split(np.arange(2, len(table)), 4):
        index.add(table.iloc[rows])
    assert groups(index.clusters()) == found
    return found


def test_rows_that_agree_on_a_rule_are_one_entity():
    table = people_with(
        tax=["12-3407781", None, "123407781", "55-0192837", None, None, ["9-81", "55-0192837"]],
        email=[None, "ann@example.org", "Ann@example.org", "bo@example.org", "bo@example.org"],
        born=[None, "1980-03-25", "25 March 1980", "1971-01-05"],
    )
    assert in_every_way(table, same_if=RULES) == [[0, 1, 2], [3, 6]]
    assert groups(jaxsp.dedupe(table, ON, same_if=RULES, threshold=1)) == [[0, 1, 2], [3, 6]]
    _, pairs = jaxsp.dedupe(table, ON, same_if=RULES, return_pairs=True, explain=True)
    pairs = pairs.query("probability == 1")
    reasons = pairs[["left_id", "right_id"]].join(pairs.filter(like="same_if") > 0)
    assert reasons.to_numpy().tolist() == [[0, 2, 1, 0], [1, 2, 0, 1], [3, 6, 1, 0]]
    np.testing.assert_allclose(pairs.filter(like="from_").sum(axis=1), pairs["log_odds"], 1e-5)


def test_a_rule_beats_resemblance_in_a_link_and_a_search():
    right = people_with(tax=["12-3407781"])
    left = right[1:2].assign(tax="123407781")
    assert jaxsp.link(left, right, ON, same_if="tax")["right_id"].tolist() == [0]
    assert jaxsp.link(left, right, ON, same_if="tax", labels=[(0, 0, 0)])["right_id"].tolist() == [
        1
    ]
    index = jaxsp.Linker(ON, same_if="tax").fit_index(right)
    assert index.search(left, top=2)["id"].tolist() == [0, 1]
    (found,) = index.search({"tax": "12-3407781"}, explain=True)
    assert (found["id"], found["probability"]) == (0, 1) and found["from_same_if_tax"] > 0


@pytest.mark.filterwarnings("ignore:In column")
@pytest.mark.parametrize(
    "filler",
    "n/a unknown NULL - 0 000-00-0000 999999999 xxx 123456789 1900-01-01 none@a.org ask".split(),
)
def test_a_placeholder_never_fires_a_rule(filler):
    table = people_with(tax=[filler, filler, "12-3407781", "12-3407781"])[:20]
    assert groups(jaxsp.dedupe(table, ON, same_if="tax", missing=["ask"])) == [[2, 3]]


def test_a_value_in_too_many_rows_is_a_placeholder_while_it_is():
    table = people_with(tax=["78-0511207"] * 6)
    assert groups(jaxsp.dedupe(table, ON, same_if="tax")) == [list(range(6))]
    with pytest.warns(UserWarning, match="more than 5 different rows"):
        assert in_every_way(table, same_if="tax", same_if_limit=5) == []
        index = jaxsp.Linker(ON, same_if="tax", same_if_limit=5).fit_index(table)
    assert index.search({"tax": "78-0511207"}) == []
    index.remove(5)
    assert groups(index.clusters()) == [list(range(5))]


def test_guessing_placeholders_can_be_switched_off():
    table = people_with(tax=["11111"] * 25 + ["n/a"] * 2)
    assert in_every_way(table, same_if="tax", same_if_limit=0) == [list(range(25))]


def test_a_label_and_must_agree_overrule_a_rule():
    table = people_with(tax=["12-3407781"] * 3, born=["1980-03-25", None, "1955-11-02"])
    found = jaxsp.dedupe(table, ON, same_if="tax", labels=[(0, 1, 0), (1, 2, 0)])
    assert groups(found) == [[0, 2]]
    found = jaxsp.dedupe(table, [*ON, "born"], same_if="tax", must_agree="born")
    assert groups(found) in ([[0, 1]], [[1, 2]])


@pytest.fixture(scope="module")
def sources():
    """Each person is in both. Ten have a twin in each, and five have a copy in one."""
    crm, shop = RIGHT[ON][:80], LEFT[ON][:80]
    twins = crm[:10].assign(name=crm["name"][:10] + "a")
    return {"crm": pd.concat([crm, twins, crm[10:15]]), "shop": pd.concat([shop, twins])}


def test_no_cluster_has_two_rows_of_one_source(sources):
    table = pd.concat(sources, names=["source", None]).reset_index(0).reset_index(drop=True)
    assert jaxsp.dedupe(table, ON).duplicated(["cluster_id", "source"]).sum() >= 15
    index = jaxsp.Linker(ON, one_per="source").fit(sources).index({"crm": sources["crm"][:50]})
    index.add(sources["shop"], source="shop")
    index.add(sources["crm"][50:], source="crm")
    for found in (jaxsp.dedupe(table, ON, one_per="source"), index.clusters()):
        assert not found.duplicated(["cluster_id", "source"]).any()
        assert len(groups(found)) >= 84


def test_one_per_overrules_a_rule_spares_blanks_and_refuses_labels():
    table = people_with(tax=["12-3407781"] * 5, source=["crm", "CRM", "shop", None, "n/a"])
    index = jaxsp.Linker(ON, same_if="tax", one_per="source").fit_index(table[:1])
    index.add(table[1:])
    for found in (jaxsp.dedupe(table, ON, same_if="tax", one_per="source"), index.clusters()):
        assert found["cluster_id"][:2].nunique() == found["cluster_id"][:5].nunique() == 2
    with pytest.raises(ValueError, match="one_per keeps apart: '0' = '9', '1' = '9'"):
        jaxsp.dedupe(table, ON, one_per="source", labels=[(0, 9), (1, 9)])


@pytest.mark.parametrize("word", ["PENDING", "applied for", "no tax id", "see notes"])
def test_words_among_numbers_are_placeholders(word):
    table = people_with(tax=[f"41-{7700 + 13 * k}" for k in range(30)] + ["41-7700"] + [word] * 3)
    with pytest.warns(UserWarning, match="look like placeholders"):
        assert in_every_way(table, same_if="tax") == [[0, 30]]


def test_phones_agree_only_in_country_and_extension_too():
    phones = ["+1 207 946 0123", "(207) 946-0123", "+44 20 7946 0123", "0044 2079460123"]
    phones += ["(207) 946-0123 x12", "(207) 946-0123 x13", "0113 496 0123", "0114 496 0123"]
    table = people_with(phone=[*phones, "+1 000 000 0000", ["000-000-0000", "0114 4960123"]])
    with pytest.warns(UserWarning, match="look like placeholders"):
        found = in_every_way(table, same_if="phone", kinds={"phone": "phone"})
    assert found == [[0, 1], [2, 3], [7, 9]]


@pytest.mark.filterwarnings("ignore:1 match labels do not hold")
def test_a_match_holds_again_when_one_per_no_longer_forbids_it():
    table = PEOPLE[ON][:10].assign(id=range(10), shop=list("xy") * 5)
    index = jaxsp.Linker(ON, one_per="shop").fit_index(table, labels=[(0, 1, 1)])
    for shop, expected in (("y", []), ("x", [[0, 1]])):
        index.update(table[:1].assign(shop=shop))
        assert groups(index.clusters()) == expected


def test_the_rest_stay_together_when_the_row_that_bridged_them_is_taken_out():
    table = people_with(tax=["41-7", ["41-7", "52-8"], "52-8"])[:10].assign(id=range(10))
    index = jaxsp.Linker(ON, same_if="tax").fit_index(table)
    name = index.decide("take out", 1)
    index.update(table[:1].assign(note="seen"))
    assert groups(index.clusters()) == [[0, 2]]
    index.withdraw(name)
    assert groups(index.clusters()) == [[0, 1, 2]] and not len(index.labels())
