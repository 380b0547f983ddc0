import io
import json
import shlex
import signal

import openpyxl
import pandas as pd
import pytest

from jaxsp import Index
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
    added = rows("add firms new.csv --labels labels.csv --changes c.csv")
    assert [row[:2] for row in added] == [["a", "0"], ["b", "1"]]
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


def test_rules_decisions_and_the_feed_are_flags_too(jaxsp, tmp_path):
    def table(line):
        status, output, said = jaxsp(line)
        assert status == 0, said
        return pd.read_csv(io.StringIO(output), dtype=str) if output else None

    crm = "id,name,tax,seen\n1,Acme Tools;Apex Works,,2020-01-05\n2,Zed Bakery,41-7,2020-01-05\n"
    (tmp_path / "crm.csv").write_text(crm)
    rows = [
        {"id": "1", "name": ["Orbit Labs", "Apex Works"], "tax": None, "seen": "2024-03-01"},
        {"id": "2", "name": "Crumbs", "tax": ["88-1", "41-7"], "seen": "2019-03-01"},
    ]
    (tmp_path / "shop.jsonl").write_text("\n".join(map(json.dumps, rows)))
    rules = "--alternatives 'name=;' --same-if tax --one-per source"
    table(f"index crm.csv --source crm --on name {rules} -o firms --report built.html")
    added = table("add firms shop.jsonl --source shop --upsert --report added.html")
    assert added["cluster_id"].tolist() == ["0", "1"]
    assert all(
        "Zed Bakery" in (tmp_path / f"{name}.html").read_text() for name in ("built", "added")
    )
    assert table("search firms --where 'name=apex works' --screening")["cluster_id"].tolist() == [
        "0"
    ]
    table("clusters firms --records r.csv --keep latest:seen --keep tax=source:shop --provenance")
    records = pd.read_csv("r.csv")
    assert records["name_from_source"].tolist() == ["shop", "crm"]
    assert records["tax_from_source"][1] == "shop"

    table("clusters firms -o all.jsonl")
    lines = map(json.loads, (tmp_path / "all.jsonl").read_text().splitlines())
    assert [line["name"] for line in lines][2] == rows[0]["name"]
    assert len(table("search firms --where name=crumbs --where 'name=orbit labs' --screening")) == 2

    name = jaxsp("decide firms take-out 2 --source shop")[1].strip()
    assert table("labels firms")["decision"].tolist() == [name]
    assert table("changes firms --since 1 --by-row")["change"].tolist() == ["new cluster", "moved"]
    table("backup firms copy")
    table(f"withdraw firms '{name}'")
    assert [table(f"clusters {file}")["cluster_id"].nunique() for file in ("firms", "copy")] == [
        2,
        3,
    ]


def test_add_says_what_became_of_rows_after_its_labels_and_a_rebuild_is_warned_of(jaxsp, tmp_path):
    (tmp_path / "old.csv").write_text("id,name\n1,Acme Tools\n2,Zed Bakery\n")
    (tmp_path / "new.csv").write_text("id,name\n3,Acme Tools\n4,Zed Bakery\n")
    (tmp_path / "labels.csv").write_text("left_id,right_id,label\n1,3,0\n")
    assert "replaces" not in jaxsp("index old.csv --on name -o firms")[2]
    _, output, said = jaxsp("add firms new.csv --labels labels.csv")
    added = pd.read_csv(io.StringIO(output))
    assert added["status"].tolist() == ["began", "joined"] and "Began: 1. Joined: 1." in said
    assert added["probability"].isna().tolist() == [True, False]
    assert "replaces firms, an index at revision 2" in jaxsp("index old.csv --on name -o firms")[2]


def test_an_interrupt_during_the_commit_says_what_was_saved(jaxsp, tmp_path, monkeypatch):
    def interrupted(index, path, save=Index.save):
        signal.raise_signal(signal.SIGINT)
        save(index, path)

    (tmp_path / "new.csv").write_text("id,name\na,Orbit\n")
    jaxsp("index left.csv --on name -o firms")
    monkeypatch.setattr(Index, "save", interrupted)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & ignores it
    try:
        status, _, said = jaxsp("add firms new.csv --quiet")
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert status == 130 and "Saved firms as revision 1" in said
    assert "added,a," in jaxsp(said.split("`")[1].removeprefix("jaxsp"))[1]
