"""Files as people and programs really save them."""

import errno
import os
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.worksheet.formula import ArrayFormula

from jaxsp._io import atomic
from jaxsp.cli.main import run
from jaxsp.cli.reading import read_table
from jaxsp.cli.writing import write_table


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(path, columns=("name",), separator=None):
    return read_table(path, columns, "utf-8", separator).table.to_pylist()


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (
            'id,"Account\ntype",name,notes\n1,a,Acme,\n',
            {"id": "1", "Account\ntype": "a", "name": "Acme", "notes": ""},
        ),
        ("name;price, net, in EUR\nAcme;1,5\n", {"name": "Acme", "price, net, in EUR": "1,5"}),
        ("Firms, by town\n\nNAME|town\n\nAcme|Ely\n", {"NAME": "Acme", "town": "Ely"}),
    ],
)
def test_the_header_is_the_record_that_names_the_columns(tmp_path, text, row):
    (tmp_path / "a.csv").write_text(text)
    assert rows_of(tmp_path / "a.csv") == [row]


def test_a_separator_can_be_given(tmp_path):
    (tmp_path / "a.csv").write_text("name~town\nAcme, Ltd~Ely\n")
    assert rows_of(tmp_path / "a.csv", separator="~") == [{"name": "Acme, Ltd", "town": "Ely"}]


def test_a_short_row_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("name,town\nAcme,Ely\nOrb")
    with pytest.warns(UserWarning, match="row 2 after the header has fewer cells"):
        assert rows_of(tmp_path / "a.csv")[1] == {"name": "Orb", "town": ""}


def test_cells_are_read_as_the_sheet_shows_them(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("old")):
        sheet.append(["name", "zip", "number", "blank", "array"])
        sheet.append(["Acme_x000D_", 21341234, 1234567, '=IF(1,"","")'])
        sheet["B2"].number_format, sheet["C2"].number_format = "00000-0000", "000-00-0000"
        sheet["E2"] = ArrayFormula("E2", "=SUM(3,4)")
    book["old"].sheet_state = "veryHidden"
    book.save("uncalculated.xlsx")
    # openpyxl writes no results of formulas, so they go in as Excel would write them.
    with zipfile.ZipFile("uncalculated.xlsx") as given, zipfile.ZipFile("a.xlsx", "w") as made:
        for name in given.namelist():
            xml = given.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            xml = xml.replace('r="D2"', 'r="D2" t="str"').replace("4)</f><v>", "4)</f><v>7")
            made.writestr(name, xml)
    (row,) = rows_of(tmp_path / "a.xlsx")
    assert list(row.values()) == ["Acme\r", "02134-1234", "001-23-4567", "", "7"]


def test_any_text_survives_a_workbook(tmp_path):
    rows = [{"name": text} for text in ("a\uffffb", "a\x01b", "a\rb", "_x000D_")]
    write_table(tmp_path / "a.xlsx", pa.Table.from_pylist(rows), exact=False)
    assert rows_of(tmp_path / "a.xlsx") == rows


@pytest.mark.parametrize(
    ("index", "columns"),
    [
        (pd.Index(["x", "y"], name="id"), {"id", "name"}),
        (pd.RangeIndex(5, 7, name="id"), {"id", "name"}),
        (pd.Index([9, 4]), {"name"}),
    ],
)
def test_a_pandas_index_in_parquet_counts_if_it_has_a_name(tmp_path, index, columns):
    pd.DataFrame({"name": ["a", "b"]}, index).to_parquet("a.parquet")
    rows = rows_of(tmp_path / "a.parquet")
    assert set(rows[0]) == columns
    assert index.name is None or [row["id"] for row in rows] == list(index)


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code), ".a.partial")

    return fail


def test_an_output_that_cannot_be_written_is_refused_before_any_reading(monkeypatch, capsys):
    monkeypatch.setattr(atomic.tempfile, "TemporaryFile", failing(errno.EROFS))
    assert run(["dedupe", "absent.csv", "--on", "name", "-o", "out.csv"]) != 0
    said = capsys.readouterr().err
    assert "out.csv" in said and "Read-only" in said and "partial" not in said


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
def test_a_failed_report_does_not_lose_the_result(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("name\nAcme Tools\nacme tools\n")
    assert run(["dedupe", "a.csv", "--on", "name", "--report", "/dev/full", "-o", "out.csv"]) == 0
    assert "No space left on device: '/dev/full'" in capsys.readouterr().err
    assert pd.read_csv("out.csv")["cluster_id"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("number", "form", "shown"),
    [
        (0.15, "0%", "15%"),
        (0.07, "0.0%", "7.0%"),
        (2134, "00000;@", "02134"),
        (7, '"INV-"0000', "INV-0007"),
        (7, '"No. "General', "No. 7"),
        (4155550117, r"\(000\)\ 000\-0000", "(415) 555-0117"),
        (1200.5, r"#,##0.00\ [$€-407]", "1,200.50 €"),
        (-1200.5, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)', "$(1,200.50)"),
        # What a format would hide is kept.
        (0.155, "0%", "15.5%"),
        (-3, "0;[Red]0", "-3"),
        (-5, '0" (kg)";[Red]0" (kg)"', "-5 (kg)"),
        (-5, '0.00" CR";0.00" DR"', "5.00 DR"),
        (-12, "### ##0", "-12"),
        (1234, "#,##0", "1234"),  # beside a table of decimal commas, 1,234 would be misread
        (5012345678900, "0.00E+00", "5012345678900"),
        (12345, '#,##0,"K"', "12345"),
    ],
)
def test_a_number_has_its_format(tmp_path, number, form, shown):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "name", number
    book.active["A2"].number_format = form
    book.save("a.xlsx")
    assert rows_of(tmp_path / "a.xlsx") == [{"name": shown}]


def test_only_what_could_run_as_a_formula_is_guarded(tmp_path):
    plain = ["-1,200.50", "-$5", "-5%", "-1.200,50 €", "+3", "-1e5", "-", "-33.86, -70.1"]
    plain += ["+44 20 7946 0958", "+1 (415) 555-0117"]
    risky = ["=1+1", "-2+3", "+cmd|'/c calc'!A0", "@SUM(A1)", "-A1", "-$A$1", " =1", "-1,2+A1"]
    risky += ["-usd5", "-5 -3"]
    write_table(tmp_path / "a.csv", pa.table({"name": plain + risky}), exact=False)
    written = [row["name"] for row in rows_of(tmp_path / "a.csv")]
    assert written == plain + ["'" + cell for cell in risky]


@pytest.mark.parametrize(("width", "taken"), [(1, 6), (2, 60), (4, 1), (4, 60)])
def test_a_stray_quote_that_takes_in_rows_is_named(tmp_path, width, taken):
    rows = [[f"cell {k}"] * width for k in range(70)]
    rows[2][0], rows[2 + taken][0] = '"Acme', 'Pipe 6"'
    lines = [["name", "b", "c", "d"][:width], *rows]
    (tmp_path / "a.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    with pytest.warns(UserWarning, match=f"row 3 after the header: .* {taken + 1} lines"):
        rows_of(tmp_path / "a.csv")


@pytest.mark.filterwarnings("error")
def test_an_address_may_have_several_lines(tmp_path):
    (tmp_path / "a.csv").write_text('name,town,address\nAcme,,"Flat 2, 7 Kiln Lane,\nEly"\n')
    assert len(rows_of(tmp_path / "a.csv")) == 1


def run_after(preparation, arguments):
    """Standard error of the whole program. It writes no bytecode, which a limit would cut short."""
    program = f"{preparation}\nfrom jaxsp.__main__ import main\nmain()"
    command = [sys.executable, "-B", "-c", program, *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0
    return done.stderr.splitlines()


@pytest.mark.parametrize("rows", [3, 1500])  # the workbook fails, or openpyxl's temporary file
def test_a_workbook_that_does_not_fit_gets_one_line(tmp_path, rows):
    lines = "".join(f"{k},Acme,{k**9}\n" for k in range(rows))
    (tmp_path / "a.csv").write_text("id,name,note\n" + lines)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    said = run_after(limit, "dedupe a.csv --on name -q -o out.xlsx")
    assert said == ["error: out.xlsx: File too large."] and os.listdir() == ["a.csv"]


@pytest.mark.parametrize("module", ["typer", "numpy", "pyarrow.lib"])
def test_ctrl_c_during_an_import_gets_one_line(tmp_path, module):
    (tmp_path / "a.csv").write_text("name\nAcme\n")
    interrupting = f"""import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(event, details):
    if event == "import" and details[0] == {module!r}:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)"""
    assert run_after(interrupting, "dedupe a.csv --on name") == ["error: Interrupted."]
