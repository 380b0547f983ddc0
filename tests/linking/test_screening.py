"""Cells with alternatives, and searches that must hide no match."""

import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxsp
from tests.linking.planted import LEFT, RIGHT

NAMES = RIGHT["name"].tolist()
LISTED = [[NAMES[k + 60 * turn] for turn in range(1 + k % 4)] for k in range(60)]
QUERIES = [{"name": aliases[-1][:2] + aliases[-1][3:]} for aliases in LISTED]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model"
    jaxsp.link(QUERIES, [{"name": aliases} for aliases in LISTED], "name", save_model=path)
    return path


def scored(model, left, right, **options):
    options |= {"model": model, "screening": True, "threshold": 0, "explain": True}
    rows = ([{"name": cell} for cell in cells] for cells in (left, right))
    links = jaxsp.link(*rows, "name", **options)
    return [link["log_odds"] for link in sorted(links, key=lambda link: link["right_id"])]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, list])
def test_any_alias_finds_its_row_in_any_kind_of_table(convert):
    listed = convert([{"name": aliases} for aliases in LISTED])
    links = pl.DataFrame(jaxsp.link(convert(QUERIES), listed, "name"))
    assert (links["left_id"] == links["right_id"]).sum() >= 58
    found = pl.DataFrame(jaxsp.Linker("name").fit_index(listed).search(convert(QUERIES)))
    assert (found["query"] == found["id"]).sum() >= 55


def test_a_list_a_separator_and_any_order_give_the_same_result(model):
    def result(cells, **options):
        table = pd.DataFrame({"name": cells})
        return jaxsp.link(pd.DataFrame(QUERIES), table, "name", **options)["probability"].tolist()

    expected, shuffled = result(LISTED), [random.Random(0).sample(x, len(x)) for x in LISTED]
    untidy = [
        aliases[0] if len(aliases) == 1 else (*aliases, None, "", aliases[0]) for aliases in LISTED
    ]
    assert result(shuffled) == result(untidy) == expected
    assert result([" | ".join(x) + "|" for x in shuffled], alternatives={"name": "|"}) == expected


def test_a_cell_scores_as_its_best_alternative_less_an_allowance_for_the_tries(model):
    for name in NAMES[:5]:
        cells = [
            [name, *(f"{name[:3]} {other}" for other in NAMES[100 : 100 + k])] for k in (0, 1, 7)
        ]
        one, two, eight = scored(model, [name[:-2]], cells)
        assert one == scored(model, [name[:-2]], [name])[0]
        assert one > two > eight > one - 2 * np.log(8)


def test_aliases_are_no_rivals(model):
    spellings = ["mohammed karimov", "mohamed karimov", "muhammed karimov", "mohammad karimov"]
    rows = [{"name": spellings}, *({"name": [name]} for name in NAMES)]
    (link,) = jaxsp.link([{"name": "mohammed karimow"}], rows, "name", model=model)
    assert link["right_id"] == 0 and link["probability"] > 0.8


def test_dates_and_joined_columns_take_alternatives():
    def reasons(right, on):
        left = [{"name": "nora mercer", "born": "1980-03-25"}]
        return jaxsp.link(left, right, on, threshold=0, explain=True)[0]

    person = {"first": ["eleanor", "nora"], "last": ["vale", "mercer"]}
    on = [("name", ["first", "last"]), "born"]
    for born in (["2 May 1931", "25 March 1980"], ["26 March 1980", "25 March 1999"]):
        found = reasons([person | {"born": born}], on)
        assert (
            found["from_name"] > 0
            and found["from_born"] > reasons([person | {"born": "1931-05-02"}], on)["from_born"]
        )


def test_an_index_and_a_model_keep_the_separator(tmp_path):
    table = pd.DataFrame({"name": list(map(";".join, LISTED))})
    linker = jaxsp.Linker("name", alternatives={"name": ";"})
    linker.fit_index(table).save(tmp_path / "index")
    linker.save(tmp_path / "model")
    row = {"name": f"idris vale; {LISTED[3][2]}"}
    for index in (
        jaxsp.Index.load(tmp_path / "index"),
        jaxsp.Linker("name", model=tmp_path / "model").index(table),
    ):
        assert index.add(row)[0]["cluster_id"] == index.clusters(3)["cluster_id"][0]
        assert index.search({"name": "idris vale"})[0]["name"] == row["name"]


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ([["a"]], {}, "plain lists"),
        (list(map(str, range(501))), {}, "501 alternatives"),
        (["a", "b"], {"block": "name"}, "but has a list"),
        ("a", {"alternatives": {"name": ""}}, "the text between them"),
    ],
)
def test_a_mistaken_list_is_named(cell, options, message):
    with pytest.raises(ValueError, match=message):
        jaxsp.dedupe([{"name": cell}], "name", **options)


@pytest.fixture(scope="module")
def namesakes():
    """Ninety people of one name, each in two rows, among ordinary ones."""
    people = LEFT[["name", "address"]].assign(person=range(len(LEFT)))
    people.loc[:89, "name"] = "ivan petrenko"
    again = people[:90].assign(name="ivan petrenko jr")
    return pd.concat([again, people], ignore_index=True)


@pytest.mark.filterwarnings("error")
def test_screening_gives_every_entity_once_by_its_best_row(namesakes, tmp_path):
    query, on = pd.DataFrame({"name": ["ivan petrenko"]}), "name"
    linker = jaxsp.Linker(on, same_if="person", same_if_limit=0).fit(LEFT[[on]].assign(person=""))
    index = linker.index(namesakes, threshold=1)
    found = index.search(query.assign(person=""), screening=True)
    assert sorted(found["person"]) == list(range(90)) and set(found["name"]) == {"ivan petrenko"}
    alone = linker.index(namesakes[90:91]).search(query.assign(person=""))
    np.testing.assert_allclose(found["probability"], alone["probability"][0], rtol=0.02)
    assert index.search(query.assign(person=""), 30, screening=True)["person"].nunique() == 30


@pytest.mark.parametrize("screening", [False, True])
def test_asking_for_every_match_finds_all_that_scoring_every_pair_does(tmp_path, screening):
    right = pd.DataFrame({"name": [*NAMES, *(f"ivan petrenko {name[:2]}" for name in NAMES)]})
    jaxsp.Linker("name").fit(right[: len(NAMES)]).save(path := tmp_path / "model")
    left = pd.DataFrame({"name": ["ivan petrenko"]})
    options = {"top": None, "threshold": 0.1, "screening": screening}
    every = [(0, k) for k in range(len(right))]
    expected = set(
        jaxsp.link(left, right, "name", model=path, candidates=every, **options)["right_id"]
    )
    assert len(expected) > 100
    assert set(jaxsp.link(left, right, "name", model=path, **options)["right_id"]) == expected
    index = jaxsp.Linker("name", model=path).index(right, threshold=1)
    assert set(index.search(left, **options)["id"]) == expected
    with pytest.warns(UserWarning, match="only among each row's nearest"):
        index.search(left, None, threshold=0)


def test_a_missing_value_hides_no_equal_name():
    born = [f"19{40 + k}-0{1 + k % 9}-1{k % 7}" for k in range(len(LISTED))]
    listed = pd.DataFrame({"name": LISTED, "born": born})
    customers = pd.DataFrame(
        {"name": [*LEFT["name"][240:300], *(names[-1] for names in LISTED[:8])]}
    )
    customers["born"] = [day[:-2] + "28" for day in born[::-1]] + [None] * 6 + born[6:8]
    on, hits = ["name", "born"], {(60 + k, k) for k in range(8)}
    links = jaxsp.link(customers, listed, on, screening=True)
    found = jaxsp.Linker(on).fit_index(listed, threshold=1).search(customers, screening=True)
    assert hits <= set(zip(links["left_id"], links["right_id"], strict=True))
    assert hits <= set(zip(found["query"], found["id"], strict=True))
    assert (links["probability"] >= np.where(links["left_born"].isna(), 0.1, 0.5)).all()
    assert (
        jaxsp.link(customers, listed, on, screening=True, threshold=0.5)["probability"].min() >= 0.5
    )
