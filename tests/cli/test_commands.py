import csv
import io
import shlex

import pytest

from jaxsp.cli.main import run
from tests.conftest import EXAMPLES

CLEAN = 'id,left,right\n007,"Bay, Iron",Iron Bay\n1e5,Café,"say ""cafe"""\n'


@pytest.fixture
def jaxsp(matcher, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    matcher.save("model")

    def call(line, content=None, encoding="utf-8"):
        if content is not None:
            (tmp_path / "in.csv").write_bytes(content.encode(encoding))
        status = run(shlex.split(line))
        return status, *capsys.readouterr()

    return call


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def test_train_evaluate_and_score(jaxsp, matcher, companies, tmp_path):
    status, _, errors = jaxsp("train in.csv -o new", (EXAMPLES / "train.csv").read_text())
    assert status == 0 and "stopped after" in errors
    _, report, _ = jaxsp("evaluate in.csv --model new", (EXAMPLES / "test.csv").read_text())
    assert f"accuracy          {matcher.score(*companies[1]):.3f}" in report
    assert jaxsp("score in.csv --model new -o out.csv")[:2] == (0, "")
    header, *scored = rows((tmp_path / "out.csv").read_text())
    assert header == ["left", "right", "label", "probability"]
    truth = matcher.predict_proba(companies[1][0])[:, 1]
    assert [float(row[3]) for row in scored] == pytest.approx(truth, rel=1e-4)


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        'id;left;right\n007;Bay, Iron;Iron Bay\n1e5;Café;"say ""cafe"""\n',
        'id\tleft\tright\n007\tBay, Iron\tIron Bay\n1e5\tCafé\t"say ""cafe"""',
        "Export of pairs\n\n" + CLEAN.replace("\n1e5", "\n\n,,\n1e5") + "\n\n",
        CLEAN.replace("left,right", "Left,RIGHT"),
    ],
)
def test_files_as_people_save_them(jaxsp, variant):
    clean = rows(jaxsp("score in.csv --model model", CLEAN)[1])
    assert [row[:3] for row in clean] == rows(CLEAN)
    assert rows(jaxsp("score in.csv --model model", variant)[1])[1:] == clean[1:]


def test_encodings(jaxsp):
    assert "--encoding cp1252" in jaxsp("score in.csv --model model", CLEAN, "cp1252")[2]
    assert "Café" in jaxsp("score in.csv --model model --encoding cp1252")[1]


def test_formulas_stay_text_unless_asked(jaxsp):
    content = "left,right\n=1+1,-5\n"
    assert rows(jaxsp("score in.csv --model model", content)[1])[1][:2] == ["'=1+1", "-5"]
    assert rows(jaxsp("score in.csv --model model --exact")[1])[1][:2] == ["=1+1", "-5"]


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("train in.csv -o new", "left,right,label\na,b,1\nc,d,maybe\n", "row 2 after the header"),
        ("train in.csv -o new", "left,right,label\na,b,1\n", "needs both classes"),
        ("train in.csv -o new", CLEAN, "no column 'label'. Its columns are 'id', 'left', 'right'"),
        ("train in.csv -o in.csv", CLEAN, "is an input"),
        ("train in.csv -o no/new", CLEAN, "no folder"),
        ("train in.csv -o new --learner sgd", CLEAN, "sgd"),
        ("train absent.csv -o new", "", "absent.csv"),
        ("score in.csv --model model", "", "is empty"),
        ("score in.csv --model model", "left,right\na,b,c\n", "more cells"),
        ("score in.csv --model model", 'left,right\n"a,b\nc,d\n', "quote"),
        ("score in.csv --model model", "left,right\na," + "b" * 5001, "limit is 5,000"),
        ("score in.csv --model in.csv", CLEAN, "not a jaxsp model"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_gets_one_line(jaxsp, line, content, message):
    status, output, errors = jaxsp(line, content)
    assert status != 0 and output == "" and errors.count("\n") == 1 and message in errors


def test_explain_shows_markup_as_text(jaxsp):
    status, output, _ = jaxsp("explain '[red]iron' '[red]ir0n' --model model")
    assert status == 0 and output.startswith("match probability") and "[red]ir" in output


def test_mine(jaxsp):
    output = jaxsp("mine in.csv --cluster id --text name", "id,name\n1,acme\n1,acme co\n2,acne\n")[
        1
    ]
    assert rows(output)[1:3] == [["acme", "acme co", "1"], ["acme", "acne", "0"]]


def test_info_says_which_sweep_and_why(jaxsp, monkeypatch):
    monkeypatch.setenv("JAXSP_SWEEP", "scan")
    assert "scan, because JAXSP_SWEEP=scan" in jaxsp("info")[1]
    monkeypatch.setenv("JAXSP_SWEEP", "auto")
    monkeypatch.setenv("CXX", "absent-compiler")
    assert "'absent-compiler' cannot be run" in jaxsp("info")[1]
