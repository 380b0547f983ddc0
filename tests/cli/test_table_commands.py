import io
import shlex

import openpyxl
import pandas as pd
import pytest

from jaxsp.cli import writing
from jaxsp.cli.main import run

LEFT = pd.DataFrame(
    {"id": ["007", "1e5"], "name": ["Acme Tools, Ltd", "Café Zed"], "note": ["=1+1", "02134"]}
)
LINK = "link left.{} right.csv --on name:firm"


@pytest.fixture
def jaxsp(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LEFT.to_csv("left.csv", index=False)
    (tmp_path / "right.csv").write_text("firm\ncafe zed\nOrbit\nACME TOOLS LTD\n", "utf-8")
    return lambda line: (run(shlex.split(line)), *capsys.readouterr())


def test_values_stay_as_typed(jaxsp):
    status, output, summary = jaxsp(LINK.format("csv"))
    found = pd.read_csv(io.StringIO(output), dtype=str)
    assert status == 0 and "links                2" in summary
    assert found[["left_id", "right_id", "left_note"]].to_numpy().tolist() == [
        ["007", "2", "'=1+1"],
        ["1e5", "0", "02134"],
    ]
    assert ",=1+1," in jaxsp(LINK.format("csv") + " --exact")[1]


def titled_workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in [["Suppliers"], [], list(LEFT), [7, *LEFT.iloc[0, 1:]], [], list(LEFT.iloc[1])]:
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(path)


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("tsv", lambda path: LEFT.to_csv(path, sep="\t", index=False)),
        ("parquet", LEFT.to_parquet),
        ("jsonl", lambda path: LEFT.to_json(path, orient="records", lines=True)),
        ("xlsx", titled_workbook),
    ],
)
def test_every_format_reads_and_writes_alike(jaxsp, suffix, save):
    save(f"left.{suffix}")
    assert jaxsp(LINK.format(suffix)) == jaxsp(LINK.format("csv"))
    jaxsp(LINK.format("csv") + f" --exact -o out.{suffix}")
    again = jaxsp(f"dedupe out.{suffix} --on left_name --exact")[1]
    found = pd.read_csv(io.StringIO(again), dtype=str)[["left_id", "left_name", "left_note"]]
    assert found.to_numpy().tolist() == LEFT.to_numpy().tolist()


def test_a_workbook_holds_no_formula(jaxsp):
    jaxsp(LINK.format("csv") + " -o out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["E2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_recall_counts_the_matches_that_the_search_lost(jaxsp, tmp_path):
    (tmp_path / "truth.csv").write_text("left_id,right_id\n007,2\n1e5,1\n")
    summary = jaxsp(LINK.format("csv") + " --truth truth.csv --neighbours 1")[2]
    assert "candidate recall     0.500" in summary and "\nrecall               0.500" in summary


def test_an_interrupt_leaves_no_output(jaxsp, tmp_path, monkeypatch):
    def interrupted(*_):
        yield ["left_id"]
        raise KeyboardInterrupt

    monkeypatch.setattr(writing, "_rows", interrupted)
    assert jaxsp(LINK.format("csv") + " -o out.csv")[0] != 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["left.csv", "right.csv"]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("--on nmae", "left.csv has no column 'nmae'. Its columns are 'id', 'name', 'note'"),
        ("-o right.csv", "is an input"),
        ("--report out.csv -o out.csv", "two outputs"),
        ("--labels right.csv", "no column 'left_id'"),
        ("--model left.csv", "not a jaxsp model"),
        ("--all --top 2", "not both"),
    ],
)
def test_a_mistake_gets_one_line(jaxsp, extra, message):
    status, output, errors = jaxsp(f"{LINK.format('csv')} {extra}")
    assert status != 0 and output == "" and errors.count("\n") == 1 and message in errors


def test_an_index_is_built_searched_and_changed(jaxsp, tmp_path):
    def rows(line):
        status, output, said = jaxsp(line)
        assert status == 0, said
        return [row.split(",")[:3] for row in output.splitlines()[1:]]

    (tmp_path / "new.csv").write_text("New firms\n\nID;Name\na;acme tools ltd\nb;Orbit\n")
    (tmp_path / "labels.csv").write_text("left_id,right_id\nb,1e5\n")
    rows("index left.csv --on firm:name -o firms")
    assert rows("search firms right.csv") == [["0", "1e5", "1"], ["2", "007", "0"]]
    assert rows("search firms --where name=acme --top 2")[0] == ["0", "007", "0"]
    assert rows("add firms new.csv --labels labels.csv --changes c.csv") == [["a", "0"], ["b", "1"]]
    assert pd.read_csv("c.csv").to_numpy().tolist() == [[2, 2, 1, "merge", 1]]
    assert "already in the index" in jaxsp("add firms new.csv")[2]
    rows("remove firms 007")
    rows("refit firms")
    assert rows("clusters firms --records r.csv") == [
        ["1e5", "1", "2"],
        ["a", "0", "1"],
        ["b", "1", "2"],
    ]
    assert len(pd.read_csv("r.csv")) == 2
    rows("index left.csv new.csv --on name -o both")
    assert rows("clusters both")[2] == ["new", "a", "0"]
