import numpy as np
import pandas as pd
import pytest

import jaxsp
from jaxsp.cli.main import run
from jaxsp.text.words import in_latin_letters
from tests.respelt import SHIPPED, names

LATIN = names(60, "Latin")


@pytest.fixture(scope="module")
def pretrained():
    return jaxsp.Matcher.pretrained()


@pytest.mark.parametrize("script", SHIPPED)
def test_the_pretrained_matcher_reads_each_script(pretrained, script):
    foreign = names(60, script)
    found = pretrained.cdist(foreign, LATIN)
    assert np.mean(found.diagonal() > 0.5) > 0.8
    assert np.mean(found[~np.eye(60, dtype=bool)] > 0.5) < 0.01
    np.testing.assert_allclose(pretrained.cdist(LATIN, foreign), found.T, atol=1e-6)
    best = [choices[0].position for choices in pretrained.extract(foreign, LATIN, 1)]
    assert best == found.argmax(axis=1).tolist()


@pytest.mark.parametrize("script", SHIPPED)
@pytest.mark.parametrize(("same", "other"), [("12", "13"), ("40417", "40477"), ("b7", "b72")])
def test_another_number_is_no_respelling(pretrained, script, same, other):
    foreign = [f"{name} {same}" for name in names(20, script)]
    for number, is_match in ((same, True), (other, False)):
        pairs = list(zip(foreign, (f"{name} {number}" for name in LATIN), strict=False))
        assert np.mean(pretrained.predict(pairs) == is_match) > 0.8


@pytest.mark.parametrize(
    "pairs",
    [
        [("ВЕТА", "BETA"), ("Х7ТМ", "X7TM"), ("Соре", "Cope")],
        [(f"ООО {a}", f"{b} LLC") for a, b in zip(names(60, "Cyrillic"), LATIN, strict=True)],
        [(name, in_latin_letters(name)) for name in [*"李王张吴", "Ли"]],
        [(name, " ".join(map(in_latin_letters, name))) for name in names(20, "Chinese")],
    ],
    ids=["look-alikes", "a translated word", "short and exact", "many syllables"],
)
def test_what_is_no_respelling_keeps_the_crfs_evidence(pretrained, pairs):
    off = jaxsp.Matcher.pretrained().set_params(spelling=False)
    assert np.all(pretrained.decision_function(pairs) >= off.decision_function(pairs))


def test_it_can_be_switched_off_and_leaves_one_script_alone(pretrained):
    off = jaxsp.Matcher.pretrained().set_params(spelling=False)
    pairs = list(zip(names(60, "Hebrew"), LATIN, strict=True))
    assert off.predict(pairs).mean() < 0.5 < pretrained.predict(pairs).mean()
    alike = [(LATIN[0], LATIN[0] + "n"), ("кама", "камар"), ("кама", None)]
    assert off.decision_function(alike).tolist() == pretrained.decision_function(alike).tolist()


@pytest.mark.parametrize("script", ["Arabic", "Korean"])
def test_an_explanation_adds_up_and_shows_every_word(pretrained, script):
    foreign, latin = " ".join(names(2, script)), " ".join(names(3, "Latin")[::-1])
    for pair, side in (((foreign, latin), "right"), ((latin, foreign), "left")):
        why = pretrained.explain(*pair)
        assert why.log_odds == pytest.approx(pretrained.decision_function([pair])[0])
        assert sum(value for _, value in why.contributions) == pytest.approx(why.log_odds)
        shown = "".join(getattr(step, side) for step in why.steps)
        assert sorted(shown.split()) == sorted(latin.split())


def test_labels_move_the_calibration_and_it_is_saved(pretrained, tmp_path):
    """Here names that differ in their last syllable are non-matches, however alike they sound."""
    foreign = names(60, "Cyrillic")
    near = [name[:-1] + ("a" if name[-1] != "a" else "o") for name in LATIN]
    pairs, labels = list(zip(foreign * 2, LATIN + near, strict=True)), [1] * 60 + [0] * 60
    fitted = jaxsp.Matcher().fit(pairs, labels)
    assert fitted.score(pairs, labels) > pretrained.score(pairs, labels) + 0.2
    fitted.save(tmp_path / "model")
    loaded = jaxsp.Matcher.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.decision_function(pairs), fitted.decision_function(pairs))


def test_a_choice_of_linking_is_refused():
    with pytest.raises(ValueError, match="spelling must be True or False"):
        jaxsp.Matcher.pretrained().set_params(spelling="off").predict([("a", "b")])


def test_the_commands_can_switch_it_off(tmp_path):
    pairs = pd.DataFrame({"left": names(60, "Hebrew"), "right": LATIN})
    pairs.to_csv(tmp_path / "pairs.csv", index=False)

    def mean_probability(*flags):
        run(["score", str(tmp_path / "pairs.csv"), "-o", str(tmp_path / "out.csv"), *flags])
        return pd.read_csv(tmp_path / "out.csv")["probability"].mean()

    assert mean_probability("--no-spelling") < 0.5 < mean_probability()
