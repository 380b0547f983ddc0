import numpy as np
import pandas as pd
import pytest

import jaxsp
from experiments.data.spelt_names import SYSTEMS, respelt
from jaxsp.linking.model.saving import load_model
from jaxsp.linking.training.leads import excess_leads, standard_errors
from jaxsp.linking.training.self_training import LEAST_LEAD
from jaxsp.models.spelling.words import MOST_WORDS
from jaxsp.text.words import in_latin_letters
from tests.conftest import EXAMPLES, ON, id_pairs
from tests.respelt import SHIPPED, f1, name_tables, names


def learned(tmp_path, left, right, on="name", **options):
    """The links, and the pairs of scripts that each column learned a table for."""
    links = jaxsp.link(left, right, on, save_model=tmp_path / "model", **options)
    compared = [
        name if isinstance(name, str) else name[0] for name in np.array(on, object, ndmin=1)
    ]
    model = load_model(tmp_path / "model", compared)
    return links, [scripts for spellings in model.spellings for scripts in spellings.learned]


@pytest.mark.parametrize("script", SHIPPED)
def test_each_shipped_script_links_in_both_directions(script):
    foreign, latin = name_tables(script)
    assert f1(jaxsp.link(foreign, latin, "name", spelling="shipped")) > 0.9
    assert f1(jaxsp.link(latin, foreign, "name", spelling="shipped")) > 0.9


@pytest.mark.parametrize("script", ["Greek", "Hebrew"])
def test_a_script_is_learned_from_its_romanisation(tmp_path, script):
    tables = name_tables(script, 300, 400, 250)
    links, scripts = learned(tmp_path, *tables, spelling="learned")
    assert scripts == [(script, "Latin")]
    assert f1(links, 250) > 0.9 > f1(jaxsp.link(*tables, "name", spelling="off"), 250) + 0.1
    again = jaxsp.link(*tables, "name", model=tmp_path / "model")
    pd.testing.assert_frame_equal(again, links)


def under_a_system(system, partners):
    left, right = name_tables("Latin", 300, 400, partners)
    return left.assign(name=[name for name, _ in respelt(system, left["name"], 1)]), right


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_system_within_a_script_is_learned(tmp_path, system):
    links, scripts = learned(tmp_path, *under_a_system(system, 200))
    assert scripts == [("Latin", "Latin")]
    assert f1(links, 200) > 0.9


@pytest.mark.parametrize("system", SYSTEMS)
def test_nothing_is_learned_from_unrelated_tables(tmp_path, system):
    assert learned(tmp_path, *under_a_system(system, 0))[1] == []


@pytest.mark.parametrize("rows", [100, 200, 400])
@pytest.mark.parametrize("seed", range(2))
def test_a_pattern_that_all_values_share_is_no_spelling(tmp_path, rows, seed):
    """These names all alternate consonants and vowels, which makes any two look related."""
    table = pd.DataFrame({"name": names(2 * rows, "Latin", seed)})
    assert learned(tmp_path, table[: rows // 2], table[rows // 2 :])[1] == []
    pd.testing.assert_frame_equal(
        jaxsp.dedupe(table[:rows], "name"), jaxsp.dedupe(table[:rows], "name", spelling="off")
    )


def test_duplicates_that_tie_still_teach_their_spelling():
    spelt = [name for name, _ in respelt("nine letters misread", names(200, "Latin") * 2, 1)]
    table = pd.DataFrame({"name": names(200, "Latin") + spelt})
    clusters = jaxsp.dedupe(table, "name")["cluster_id"].to_numpy().reshape(3, 200)
    assert np.mean(clusters[1:] == clusters[0]) > 0.9


def test_an_ordinary_table_is_linked_as_without_spellings(tmp_path, tables):
    links, scripts = learned(tmp_path, *tables[:2], ON)
    assert scripts == []
    pd.testing.assert_frame_equal(links, jaxsp.link(*tables[:2], ON, spelling="off"))


@pytest.mark.parametrize("script", ["Chinese", "Korean"])
@pytest.mark.parametrize("partners", [30, 100])
def test_plain_romanisation_needs_no_table(capsys, script, partners):
    left, right = name_tables(script, partners=partners)
    right["name"] = [in_latin_letters(name) for name in names(550, script)[150 - partners :][:400]]
    links = jaxsp.link(left, right, "name", verbose=True)
    assert f"name, {script} ↔ Latin: plain romanisation" in capsys.readouterr().err
    pd.testing.assert_frame_equal(links, jaxsp.link(left, right, "name", spelling="off"))


def test_a_saved_model_searches_in_either_direction_and_can_be_switched_off(tmp_path):
    foreign, latin = name_tables("Hebrew", 400, 400, 300)
    learned(tmp_path, foreign, latin)
    assert f1(jaxsp.link(latin, foreign, "name", model=tmp_path / "model"), 300) > 0.9
    off = jaxsp.link(latin, foreign, "name", model=tmp_path / "model", spelling="off")
    assert f1(off, 300) < 0.5
    index = jaxsp.Linker("name", model=tmp_path / "model").index(foreign)
    assert index.search(latin[:50]).eval("query == id").sum() > 45


def test_names_of_common_words_are_linked():
    """Each word is in many rows, and only the two together tell a row."""
    pairs = np.random.default_rng(0).permutation(60 * 60)[:500]

    def table(script):
        words = names(120, script)
        joined = [f"{words[k // 60]} {words[60 + k % 60]}" for k in pairs]
        return pd.DataFrame({"id": range(500), "name": joined})

    assert f1(jaxsp.link(table("Arabic")[:200], table("Latin")[100:], "name")) > 0.9


def test_labels_teach_a_spelling_that_no_guess_would_find():
    left, right = name_tables("keys", 200, 300, 150)
    labels = [(k, k) for k in range(50, 90)]
    assert f1(jaxsp.link(left, right, "name", labels=labels), 150) > 0.9


def test_so_does_another_column():
    """Three rows share each birthday, so the date alone decides little."""
    left, right = name_tables("keys", 200, 300, 150)
    for table in (left, right):
        table["born"] = (
            pd.Timestamp("1950-01-01") + pd.to_timedelta(table["id"] % 100 * 97, "D")
        ).dt.date
    on = ["name", "born"]
    assert f1(jaxsp.link(left, right, on), 150) > 0.9
    assert f1(jaxsp.link(left, right, on, spelling="off"), 150) < 0.6


def test_given_candidates_are_all_that_is_scored():
    left, right = name_tables("Greek")
    given = [(k, 50 + (k + step) % 400) for k in range(150) for step in (-50, 7, 99)]
    links = jaxsp.link(left, right, "name", candidates=given)
    assert id_pairs(links) <= set(given)
    assert f1(links) > 0.9


def test_a_column_that_mixes_scripts_is_deduplicated():
    rows = [name for k, script in enumerate(SHIPPED) for name in names(120, script)[k::6]]
    order = [at for k in range(6) for at in range(k, 120, 6)]
    found = jaxsp.dedupe(pd.DataFrame({"name": names(200, "Latin") + rows}), "name")["cluster_id"]
    assert np.mean(found[200:].to_numpy() == found[order].to_numpy()) > 0.85
    assert found[:200].nunique() > 195


def test_an_index_of_latin_names_answers_one_query_in_any_script(tmp_path):
    table = pd.DataFrame({"name": names(2000, "Latin")})
    jaxsp.Linker("name").fit_index(table).save(tmp_path / "index")
    with jaxsp.Index.load(tmp_path / "index", kind="rows") as index:
        for script in SHIPPED:
            queries = [{"name": name} for name in names(10, script)]
            together = index.search(queries, threshold=0)
            assert sum(match["id"] == match["query"] for match in together) >= 8
            (alone,) = index.search(queries[3], threshold=0)
            assert alone["probability"] == pytest.approx(together[3]["probability"], rel=1e-4)
        (added,) = index.add([{"name": names(1, "Cyrillic")[0]}])
        assert added["cluster_id"] == index.clusters([0])[0]["cluster_id"]


def test_the_summary_and_the_page_list_the_edits(tmp_path, capsys):
    tables = [pd.read_csv(EXAMPLES / f"{name}.csv") for name in ("register", "members")]
    jaxsp.link(*tables, "surname", verbose=True, report=tmp_path / "page.html")
    for text in (capsys.readouterr().err, (tmp_path / "page.html").read_text("utf-8")):
        assert "surname, Latin ↔ Latin, learned: " in text
        assert "ph ↔ f (" in text and "rn ↔ m (" in text


def test_leads_average_zero_by_chance_and_more_with_partners():
    scores = np.random.default_rng(0).exponential(3, (2000, 50))
    queries = np.arange(2000).repeat(50)
    assert abs(standard_errors(excess_leads(queries, scores.ravel()))) < LEAST_LEAD
    scores[:200, 0] = scores[:200].max(axis=1) + 8
    assert standard_errors(excess_leads(queries, scores.ravel())) > LEAST_LEAD


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("script", ["Cyrillic", "Greek"])
def test_values_past_the_limit_are_compared_by_their_romanisation(tmp_path, script):
    def sentences(script):
        words = np.reshape(names(40 * (MOST_WORDS + 1), script), (40, -1))
        return pd.DataFrame({"id": range(40), "name": list(map(" ".join, words))})

    links, scripts = learned(tmp_path, sentences(script), sentences("Latin"))
    assert scripts == []
    pd.testing.assert_frame_equal(
        links, jaxsp.link(sentences(script), sentences("Latin"), "name", spelling="off")
    )


def test_an_unknown_choice_is_refused():
    with pytest.raises(ValueError, match="spelling must be one of"):
        jaxsp.link(*name_tables("Greek"), "name", spelling=False)
