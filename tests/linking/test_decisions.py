"""Labels and decisions change the clusters that they are about, and no others."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest

import jaxsp
from jaxsp.linking.tables.labels import Labels
from jaxsp.linking.training.examples import fact_weights
from tests.linking.planted import LEFT, RIGHT

ON, SIZE = ["name", "address"], 30


def _variants(name, address, count):
    """Some are copies of each other."""
    places = random.Random(0).choices(range(len(name)), k=count)
    return pd.DataFrame({"name": [name[:k] + name[k + 1 :] for k in places], "address": address})


TABLE = pd.concat(
    [
        _variants("northumberland maritime engineering", "14 harbour quay", SIZE),
        _variants("zephyr wholesale bakeries", "902 mill street", 5),
        LEFT[ON][:150],
        RIGHT[ON][:150],
    ],
    ignore_index=True,
)
LARGE, SMALL = frozenset(range(SIZE)), frozenset(range(SIZE, SIZE + 5))


def partition(clusters):
    return {frozenset(rows.index) for _, rows in clusters.groupby("cluster_id")}


@pytest.fixture(scope="module")
def linker():
    return jaxsp.Linker(ON).fit(TABLE)


@pytest.fixture(scope="module")
def others():
    found = partition(jaxsp.dedupe(TABLE, ON))
    assert {LARGE, SMALL} <= found
    return found - {LARGE, SMALL}


@pytest.mark.parametrize(
    ("decision", "rows", "expected"),
    [
        ("take out", [0], [{0}, LARGE - {0}, SMALL]),
        ("take out", [3, 7, SIZE], [{3}, {7}, LARGE - {3, 7}, {SIZE}, SMALL - {SIZE}]),
        ("split", [2, 4, 9], [{2, 4, 9}, LARGE - {2, 4, 9}, SMALL]),
        ("join", [5, SIZE + 1], [LARGE | SMALL]),
        ("confirm", [5], [LARGE, SMALL]),
    ],
)
def test_a_decision_changes_only_its_clusters_until_withdrawn(
    linker, others, decision, rows, expected
):
    index, expected = linker.index(TABLE), others | set(map(frozenset, expected))
    name = index.decide(decision, rows)
    assert partition(index.clusters()) == expected
    assert set(index.labels()["decision"]) == {name}
    assert partition(jaxsp.dedupe(TABLE, ON, labels=index.labels())) == expected
    assert partition(linker.index(TABLE, labels=index.labels()).clusters()) == expected
    index.update(TABLE[: SIZE + 5].assign(id=range(SIZE + 5), note="new"))
    assert partition(index.clusters()) == expected
    index.withdraw(name)
    assert partition(index.clusters()) == others | {LARGE, SMALL} and index.labels().empty


def test_plain_labels_that_take_a_row_out_are_that_decision(others):
    labels = [(4, row, 0) for row in LARGE - {4}]
    expected = others | {frozenset({4}), LARGE - {4}, SMALL}
    assert partition(jaxsp.dedupe(TABLE, ON, labels=labels)) == expected


def test_a_refit_on_a_take_out_keeps_the_rest_whole(linker):
    index = linker.index(TABLE)
    index.decide("take out", 4)
    index.refit()
    assert {frozenset({4}), LARGE - {4}, SMALL} <= partition(index.clusters())


@pytest.mark.parametrize("size", [2, 5, 40])
def test_a_fact_counts_once_whatever_its_size(size):
    cluster = np.array(list(itertools.combinations(range(size + 1), 2)))
    pairs = np.vstack([cluster, [[50, 51], [52, 53]]])
    star, lone = cluster[:size], pairs[-2:]
    for name, answers in [("", [0] * size), ("a", [0] * size), ("a", [0] + [1] * (size - 1))]:
        names = np.array([name] * size + ["", ""], object)
        labels = Labels(np.vstack([star, lone]), np.array([*answers, 1, 0]), False, names)
        weights = fact_weights(labels, labels.rows, pairs, np.ones(len(pairs)))
        np.testing.assert_allclose([weights[:size].sum(), *weights[size:]], 1)


def test_a_decision_outlives_any_of_its_rows(linker):
    index = linker.index(TABLE)
    index.decide("split", [0, 4, 9])
    index.remove([0, 1])
    found = index.clusters().set_index("id")
    assert {frozenset({4, 9}), LARGE - {0, 1, 4, 9}} <= partition(found)


def test_a_join_holds_when_its_named_rows_go_or_change(linker):
    index = linker.index(TABLE[:40])
    index.decide("join", [0, SIZE])
    index.update([{"id": SIZE, "name": "idris vale", "address": "52 kiln lane"}])
    index.remove(0)
    assert (LARGE | SMALL) - {0} in partition(index.clusters().set_index("id"))


@pytest.mark.parametrize("earlier", [("confirm", [0]), ("join", [0, SIZE])])
@pytest.mark.parametrize("later", [("take out", [0]), ("take out", [6]), ("split", [0, 6])])
def test_a_later_decision_frees_its_rows_of_an_earlier_one(linker, earlier, later):
    index = linker.index(TABLE[:40])
    index.decide(*earlier)
    before = next(rows for rows in partition(index.clusters()) if 0 in rows)
    index.decide(*later)
    index.update(TABLE[1:2].assign(id=1, note="seen"))
    assert {frozenset(later[1]), before - set(later[1])} <= partition(index.clusters())


def test_a_new_copy_joins_the_cluster_and_not_the_row_taken_out_of_it(linker):
    index = linker.index(pd.concat([TABLE[:1]] * 6, ignore_index=True))
    index.decide("take out", 0)
    index.add(TABLE[:1])
    assert index.clusters()["cluster_size"].tolist() == [1] + [6] * 6


def test_only_a_decisions_own_name_is_read_as_one(linker):
    first = linker.index(TABLE[:40])
    names = [first.decide("take out", 0)]
    mine = pd.DataFrame([{"left_id": 7, "right_id": 8, "label": 1, "decision": "approved"}])
    index = linker.index(TABLE[:40], labels=pd.concat([first.labels(), mine]))
    names.append(index.decide("take out", SIZE))
    assert set(index.labels()["decision"]) == {"", *names} and len(set(names)) == 2


def test_a_match_joins_whole_clusters_unless_that_is_forbidden(linker):
    def cluster_of(labels):
        return linker.index(TABLE, labels=labels).clusters()["cluster_id"]

    assert cluster_of([(0, SIZE, 1)])[: SIZE + 5].nunique() == 1
    found = cluster_of([(0, SIZE, 1), (1, SIZE + 1, 0)])
    assert found[0] == found[SIZE] and found[1] != found[SIZE + 1]
    index = linker.index(TABLE, labels=[(1, SIZE + 1, 0)])
    with pytest.raises(ValueError, match="cannot be joined whole"):
        index.decide("join", [0, SIZE])
    assert len(index.labels()) == 1

    names = ["acme tools", "acme tools", "zed bakery", "zed bakery"]
    table = pd.DataFrame({"name": names, "vat": [None, "gb-111", None, "gb-987"]})
    found = jaxsp.dedupe(table, ["name", "vat"], must_agree="vat", labels=[(0, 2)])["cluster_id"]
    assert found[0] == found[2] and found[1] != found[3]


@pytest.mark.parametrize("length", [2, 3, 6])
def test_a_contradiction_names_its_labels(linker, length):
    chain, apart = [(k, k + 1, 1) for k in range(length)], [(0, length, 0)]
    message = ", ".join(f"'{a}' = '{b}'" for a, b, _ in chain) + f", but '0' ≠ '{length}'"
    labels = [*chain, *apart, (0, 20, 1)]
    index = linker.index(TABLE[:40], labels=chain[1:] + apart)
    for call in (
        lambda: jaxsp.dedupe(TABLE, ON, labels=labels),
        lambda: linker.index(TABLE, labels=labels),
        lambda: index.label(chain[:1]),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    index.label([(0, length, "withdraw"), *chain[:1]])
    assert index.labels()["label"].tolist() == [1] * length


def test_mistaken_decisions_are_named(linker):
    index = linker.index(TABLE[:40])
    name = index.decide("confirm", 0)
    for call, message in [
        (lambda: index.label([(0, 3, 0)]), f"decision '{name}'"),
        (lambda: index.withdraw([(0, 3)]), f"part of '{name}'"),
        (lambda: index.withdraw([(3, 4)]), "no label on '3' and '4'"),
        (lambda: index.withdraw("confirm"), "no decision 'confirm'"),
        (lambda: index.decide("split", list(SMALL)), "leave some"),
        (lambda: index.decide("take out", 39), "not alone"),
        (lambda: index.decide("merge", [0, 39]), "A decision is one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert index.revision == 1
