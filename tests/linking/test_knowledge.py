"""What users can say of their columns."""

import io

import numpy as np
import pandas as pd
import pytest

import jaxsp
from jaxsp.cli.main import run
from tests.linking.planted import LEFT, RIGHT, probability, with_rows

EVERY = {"top": None, "threshold": 0, "explain": True}


def kinds_read(capsys, left, right, **options):
    jaxsp.link(pd.DataFrame({"a": left}), pd.DataFrame({"a": right}), "a", verbose=True, **options)
    return capsys.readouterr().err.split("compared")[1].split()[1].strip("(:)")


@pytest.mark.parametrize(
    ("left", "right", "kind"),
    [
        (["1.2E+03", "1e-05"], ["1200", "0.00001"], "number"),
        (["2024-03-25", "2024-01-02"], ["45376", "45293"], "date"),
        (["02134", "10001"], ["2134", "10001"], "code"),
        (["+1 415 555 0117"], ["(415) 555-0117"], "phone"),
        (["Ann@Example.org"], ["ann@example.org"], "email"),
        (["51.5074, -0.1278"], ["51.50740,-0.12780"], "coordinates"),
    ],
)
def test_a_kind_is_guessed_and_can_be_overridden(capsys, left, right, kind):
    assert kinds_read(capsys, left, right) == kind
    assert kinds_read(capsys, left, right, kinds={"a": "text"}) == "text"
    links = jaxsp.link([{"a": a} for a in left], [{"a": a} for a in right], "a", threshold=0)
    assert [row["right_id"] for row in links] == list(range(len(left)))


def test_a_name_may_put_its_surname_first():
    plain, told = (
        probability(["name"], ["Mercer, Dr Nora"], ["Nora Mercer"], kinds={"name": kind})
        for kind in ("text", "name")
    )
    assert told > max(plain, 0.9)


def test_the_users_own_marker_is_missing():
    assert probability(["name"], ["see notes"], ["see notes"]) > 0.5
    assert probability(["name"], ["see notes"], ["See Notes"], missing="see notes") == 0


def test_swapped_columns_with_typos_need_saying():
    on, rows = ["first", "last", "born"], ([("mercr", "nora", "")], [("nora", "mercer", "")])
    assert probability(on, *rows, swappable=("first", "last")) > 0.2 + probability(on, *rows)


def test_a_rule_holds_within_a_cluster_and_in_a_saved_model(tmp_path):
    on = ["name", "address", "code"]
    rows = [("Nora Mercer", "7 Kiln Lane", code) for code in ("482913", "", "482914")]
    table = with_rows(RIGHT, on, rows)
    assert jaxsp.dedupe(table, on)["cluster_id"][-3:].nunique() == 1
    told = jaxsp.dedupe(table, on, must_agree="code", save_model=tmp_path / "model")
    assert sorted(told["cluster_size"][-3:]) == [1, 2, 2] and told["cluster_size"].iloc[-2] == 2
    assert jaxsp.dedupe(table, on, model=tmp_path / "model")["cluster_id"].equals(
        told["cluster_id"]
    )


def same_code(left, right):
    """Stands for an embedding: it knows what the spellings do not show."""
    return [float(a == b[::-1] or a == b) for a, b in zip(left, right, strict=True)]


def test_an_own_comparison_is_weighed_by_its_worth(tmp_path):
    left, right = LEFT.assign(code="k" + LEFT["code"]), RIGHT.assign(code="k" + RIGHT["code"])
    right["code"], on = right["code"].str[::-1], ["name", "code"]
    rng = np.random.default_rng(0)

    def lead(**options):
        links = jaxsp.link(left, right, on, kinds={"code": "text"}, **EVERY, **options)
        means = links.groupby(links["left_id"] == links["right_id"])["from_code"].mean()
        return means[True] - means[False]

    plain, noise = lead(), lead(compare={"code": lambda a, _: rng.random(len(a))})
    useful = lead(compare={"code": same_code}, save_model=tmp_path / "model")
    assert useful > plain + 2 and abs(noise - plain) < 0.3
    with pytest.raises(ValueError, match="has a comparison of your own"):
        jaxsp.link(left, right, on, model=tmp_path / "model")


def test_the_flags_say_the_same(tmp_path, capsys):
    on = ["first", "last", "code"]
    table = with_rows(RIGHT, on, [("nora", "mercer", "x"), ("mercr", "nora", "482913")] * 2)
    table.to_csv(tmp_path / "a.csv", index=False)
    flags = "--on first --on last --on code --kind code=code --missing x --swappable first:last"
    flags += f" --must-agree code --compare code={__name__}:same_code"
    assert run(["dedupe", str(tmp_path / "a.csv"), *flags.split()]) == 0
    options = {"kinds": {"code": "code"}, "missing": "x", "swappable": ("first", "last")}
    wanted = jaxsp.dedupe(table, on, must_agree="code", compare={"code": same_code}, **options)
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(found["probability"], wanted["probability"], rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": {"name": "nmae"}}, "A kind is one of"),
        ({"must_agree": "town"}, "must_agree names 'town'"),
        ({"swappable": ("name", "born")}, "must be of one kind"),
        ({"compare": {"name": lambda left, right: 1.0}}, "must give a finite number"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jaxsp.link(LEFT, RIGHT, ["name", "born"], **options)
