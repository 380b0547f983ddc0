"""Each kind of table, and each type of column, gives what a plain one would."""

import decimal
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import jaxsp
from jaxsp.linking.tables.frames import Frame

NAMES = {"name": ["Acme Tools Ltd", "Zed Bakery", "ACME TOOLS LIMITED"], "rank": [1, 2, 3]}


@pytest.mark.parametrize(
    "make",
    [
        lambda: pa.table(NAMES).to_pylist(),
        lambda: pl.LazyFrame(NAMES),
        lambda: duckdb.from_arrow(pa.table(NAMES)),
        lambda: pa.table(pl.DataFrame(NAMES)),
        lambda: pa.table(NAMES | {"name": pa.array(NAMES["name"], pa.string_view())}),
        lambda: pa.table(NAMES | {"name": pc.run_end_encode(pa.array(NAMES["name"]))}),
        lambda: pd.DataFrame(NAMES, index=[7, 7, 2]).astype({"name": "category"}),
    ],
    ids=["rows", "lazy", "duckdb", "from polars", "views", "run ends", "unnamed index"],
)
def test_each_is_read(make):
    found = Frame.of(jaxsp.dedupe(make(), "name"), "It").to_arrow()
    assert found.column_names == ["cluster_id", "cluster_size", "probability", "name", "rank"]
    assert found["cluster_id"].to_pylist() == [0, 1, 0]
    assert len(jaxsp.link(make(), make(), "name", how="outer")) >= 3


def test_an_index_named_id_holds_the_ids():
    table = pd.DataFrame(NAMES, pd.Index([2, 0, 1], name="id"))
    found = jaxsp.dedupe(table, "name", labels=[(2, 1, 0), (0, 1, 1)])
    assert found["cluster_id"].to_dict() == {2: 0, 0: 1, 1: 1}
    assert jaxsp.link(table[:1], table[1:], "name")[["left_id", "right_id"]].values.tolist() == [
        [2, 1]
    ]


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        (pa.array([19.99], pa.float32()), "19.99"),
        (pa.array([decimal.Decimal(0)], pa.decimal128(12, 8)), "0.00000000"),
        (pa.array([b"a"]), "a"),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
    ],
)
def test_a_cell_is_formatted_by_its_type(cells, text):
    assert Frame.of(pa.table({"a": cells}), "It").texts("a") == [text]


def test_the_same_in_pandas():
    ids = [uuid.UUID(int=k) for k in range(3)]
    table = pd.DataFrame(NAMES | {"id": ids, "price": np.float32([19.99] * 3)})
    assert Frame.of(table, "It").texts("price")[0] == "19.99"
    assert jaxsp.link(table[:1], table[1:], "name")["right_id"].tolist() == [ids[2]]


def test_one_column_against_several():
    left = [{"name": "Nora Mercer"}, {"name": "Hugh Quill"}]
    right = [{"first": "Hugh", "last": "Quill"}, {"first": "Nora", "last": "Mercer"}]
    for several in (["first", "last"], "first+last"):
        assert [row["right_id"] for row in jaxsp.link(left, right, [("name", several)])] == [1, 0]


@pytest.mark.parametrize(
    ("make", "cells"),
    [
        (pd.DataFrame, pd.cut([1, 9, 2], [0, 5, 10])),
        (pd.DataFrame, pd.PeriodIndex(["2020-01", "2021-05", "2020-01"], freq="M")),
        (pd.DataFrame, pd.to_timedelta([1, 2, 1], "D")),
        (pl.DataFrame, pl.Series([2**100, None, 2**100], dtype=pl.Int128)),
        (pl.DataFrame, pl.Series([uuid.UUID(int=k) for k in (7, 8, 7)], dtype=pl.Object)),
    ],
)
def test_a_rare_type_is_compared_and_kept(make, cells, tmp_path):
    table, on = make(NAMES | {"rare": cells}), ["name", "rare"]
    found = jaxsp.dedupe(table, on)
    assert list(found["cluster_id"]) == [0, 1, 0] and list(found["rare"]) == list(cells)
    assert jaxsp.link(table, table[:1], on, how="left")["right_rare"][0] == cells[0]
    jaxsp.Linker(on).fit_index(table).save(tmp_path / "index")
    with jaxsp.Index.load(tmp_path / "index") as index:
        index.add(table[:1])
        assert list(index.clusters()["cluster_id"]) == [0, 1, 0, 0]
        assert Frame.of(index.clusters(), "It").texts("rare")[3] == str(cells[0])
        index.save(tmp_path / "index")


def test_objects_that_cannot_be_stored_name_their_column():
    table = pl.DataFrame(NAMES | {"rare": pl.Series([object()] * 3, dtype=pl.Object)})
    with pytest.raises(ValueError, match="column 'rare'"):
        jaxsp.Linker("name").fit_index(table)
