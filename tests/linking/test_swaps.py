"""Two columns count as swappable only on evidence beyond chance, or on the user's word."""

import functools

import pandas as pd
import pytest

import jaxsp
from tests.linking.families import Inventor

# Invented words look like a system of spelling, which takes seconds to rule out.
dedupe = functools.partial(jaxsp.dedupe, spelling="off")


@pytest.fixture(scope="module")
def transfers():
    """The last thirty are the first thirty, paid back."""
    rng = Inventor(0)
    rows = [(rng.words(2), rng.words(2), rng.randint(10, 9000)) for _ in range(300)]
    rows += [(payee, payer, amount) for payer, payee, amount in rows[:30]]
    return pd.DataFrame(rows, columns=["payer", "payee", "amount"])


def test_a_swap_is_named_in_the_summary_and_the_reasons(transfers, capsys):
    options = {"return_pairs": True, "explain": True, "verbose": True}
    pairs = dedupe(transfers, list(transfers), **options)[1].query("same_cluster")
    assert len(pairs) == 30 and pairs["swapped_payer_payee"].all()
    assert "may be swapped       payer and payee" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options", [{"swappable": "off"}, {"must_agree": ["payer", "payee"]}, {"must_agree": "payee"}]
)
def test_swaps_give_way_to_the_user_even_in_a_saved_model(transfers, options, tmp_path):
    on, path = list(transfers), tmp_path / "model"
    assert dedupe(transfers, on, **options)["cluster_size"].max() == 1
    dedupe(transfers, on, save_model=path)
    assert dedupe(transfers, on, model=path, **options)["cluster_size"].max() == 1


def test_a_rule_overrules_a_swap_that_was_asked_for_and_says_so(transfers):
    with pytest.warns(UserWarning, match="are not swapped, since one must agree"):
        found = dedupe(transfers, list(transfers), swappable=("payer", "payee"), must_agree="payer")
    assert found["cluster_size"].max() == 1


def test_an_index_keeps_swaps_off_when_it_is_fitted_again(transfers, tmp_path):
    jaxsp.Linker(list(transfers), swappable="off", spelling="off").fit_index(transfers).save(
        tmp_path / "index"
    )
    with jaxsp.Index.load(tmp_path / "index") as index:
        index.refit()
        assert index.clusters()["cluster_size"].max() == 1


@pytest.mark.parametrize("columns", [2, 36])
def test_columns_of_a_few_answers_are_not_swappable(columns, capsys):
    rng = Inventor(columns)
    answers = rng.words(5).split()
    rows = [[rng.words(2), rng.day(), *rng.choices(answers, k=columns)] for _ in range(400)]
    table = pd.DataFrame(rows + [[rng.slipped(row[0]), *row[1:]] for row in rows[:100]])
    table = table.rename(columns=str)
    clusters = dedupe(table, list(table), verbose=True)["cluster_id"].tolist()
    assert "swapped" not in capsys.readouterr().err
    assert clusters == [*range(400), *range(100)]
