"""Kinds of pair that look alike and are not, or look unlike and are. All names are invented."""

import random
import string

import pandas as pd
import pytest

import jaxsp
from tests.linking.families import Inventor
from tests.linking.planted import LEFT, RIGHT, probability, with_rows

PERSON = ["name", "born", "address"]
TWINS = (
    [("Nora Mercer", "1984-03-02", "7 Kiln Lane")],
    [("Felix Mercer", "1984-03-02", "7 Kiln Lane")],
)


@pytest.mark.parametrize(
    ("column", "left", "right"),
    [
        ("name", "Jo Park", "James Oliver"),
        ("name", "GT Roofing", "Green Travel"),
        ("name", "Ashgrove Fund II", "Ashgrove Fund III"),
        ("name", "Ashgrove Fund XII", "Ashgrove Fund XIII"),
        ("name", "Sea Birds", "A Painter's Notes on Cliffs, Boats and Sea Birds"),
        ("name", "周明", "洲铭"),
        ("name", "Harbour Oats 2.5 kg", "Harbour Oats 25 kg"),
        ("address", "412 Elm Road", "414 Elm Road"),
        ("address", "Flat 5, Quarry Road", "Flat 6, Quarry Road"),
        ("code", "482913", "482914"),
    ],
)
def test_apart(column, left, right):
    assert probability([column], [left], [right]) < 0.5


@pytest.mark.parametrize(
    ("column", "left", "right"),
    [
        ("name", "NHBC", "North Hill Building Council"),
        ("name", "马伟东", "馬偉東"),
        ("name", "bob hale", "robert hale"),
        ("code", "00482913", "482913"),
        ("code", "07-1145-30", "7114530"),
        ("phone", "+1 415 555 0117", "(415) 555-0117"),
    ],
)
def test_together(column, left, right):
    assert probability([column], [left], [right]) > 0.5


@pytest.mark.parametrize(
    ("text", "nearer", "further"),
    [
        ("bob hale", "robert hale", "rod hale"),
        ("LONDON", "L0NDON", "LXNDON"),
        ("COPE", "СОРЕ", "CXPE"),
    ],
)
def test_nicknames_and_look_alikes_are_nearer(text, nearer, further):
    near, far = jaxsp.Matcher.pretrained().decision_function([(text, nearer), (text, further)])
    assert near > far + 1


def test_a_father_and_his_son():
    son, father = ("Hugh Mercer Jr", "1984-03-02"), ("Hugh Mercer Sr", "1955-11-20")
    assert probability(PERSON, [(*son, "7 Kiln Lane")], [(*father, "7 Kiln Lane")]) < 0.9


def test_twins_are_in_doubt_and_a_rule_parts_them():
    assert probability(PERSON, *TWINS) < 0.99
    assert probability(PERSON, *TWINS, must_agree="name") == 0


def test_five_labels_part_all_twins():
    given = ["nora felix", "ida tom", "carl ruth", "omar lena", "vera hugo", "pia emil", "max una"]
    homes = ["Mercer", "Quill", "Ostrow", "Danvers", "Yarrow", "Holcombe", "Tindall"]
    left, right = (
        [
            (f"{names.split()[side]} {home}", f"198{k}-0{k + 1}-12", f"{k + 3} {home[::-1]} Lane")
            for k, (names, home) in enumerate(zip(given, homes, strict=True))
        ]
        for side in (0, 1)
    )
    labels = [(len(LEFT) + k, len(RIGHT) + k, 0) for k in range(2, 7)]
    assert probability(PERSON, left, right, labels=labels) < 0.5


def test_another_name_in_a_tiny_table():
    names = ["Harbour Oats", "Lumen Print", "Kestrel Tyres", "Bluebell Dairy", "Nova Scaffolding"]
    days, amounts = [f"2024-0{k}-1{k}" for k in range(1, 6)], [12.5, 840.1, 77.3, 1200.4, 310.9]
    left = pd.DataFrame({"name": names, "day": days, "amount": amounts})
    right = left.assign(name=["Quincy Florists", *names[1:]])
    found = jaxsp.link(left, right, list(left), threshold=0)["probability"]
    assert found[0] < 0.99 and found[0] < found[1:].min() > 0.9


def test_names_in_each_others_column():
    left, right = [("mercer", "nora", "1984-03-02")], [("nora", "mercer", "1984-03-02")]
    assert probability(["first", "last", "born"], left, right) > 0.9


@pytest.mark.parametrize("marker", ["n/a", "Unknown"])
def test_markers_of_missing_values_link_nothing(marker):
    with pytest.warns(
        UserWarning, match=f"120 rows count as missing: they hold '{marker.lower()}'"
    ):
        assert probability(["name"], [marker] * 60, [marker] * 60) == 0


def test_a_placeholder_is_weak_evidence():
    rng = Inventor(0)
    table = with_rows(RIGHT, PERSON, [(rng.words(2), "1900-01-01", "") for _ in range(30)])
    assert jaxsp.dedupe(table, PERSON)["cluster_size"][-30:].max() == 1


def test_a_large_cluster_holds_together():
    rng, spellings = random.Random(0), []
    for _ in range(100):
        letters = list("northumberland maritime engineering")
        for k in rng.sample(range(len(letters)), 2):
            letters[k] = rng.choice(string.ascii_lowercase)
        spellings.append("".join(letters))
    found = jaxsp.dedupe(with_rows(RIGHT, ["name"], spellings), "name")["cluster_size"]
    assert 90 <= found[-100:].max() <= 100 and (found[:-100] == 1).mean() > 0.95
