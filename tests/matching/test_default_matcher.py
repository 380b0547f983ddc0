"""The word CRF: pretrained, and after training."""

import random

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from jaxsp import Matcher


@pytest.fixture(scope="module")
def pretrained():
    return Matcher.pretrained()


def probabilities(matcher, *pairs):
    return matcher.predict_proba(list(pairs))[:, 1]


@pytest.mark.parametrize("length", [20, 500, pytest.param(2000, marks=pytest.mark.slow)])
def test_probabilities_do_not_drift_with_length(pretrained, matcher, length):
    rng = random.Random(length)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(length)]
    one, other = (" ".join(words[k::2])[:length] for k in (0, 1))
    for model in (pretrained, matcher):
        same, different = probabilities(model, (one, one), (one, other))
        assert same > 0.9 and different < 0.1


def test_what_needs_no_labels(pretrained):
    equal = probabilities(pretrained, *((text, text) for text in ("john smith", "東京都庁", "bp")))
    assert equal.min() > 0.9
    assert probabilities(pretrained, ("0000000001", "0000000002"))[0] < 0.5
    others = ["unit 12 high street", "unit 13 high st"]
    spelt_out, next_door = probabilities(pretrained, *(("unit 12 high st", b) for b in others))
    assert spelt_out > 0.5 > next_door


@pytest.mark.parametrize(
    "pair", [("mary jones", "jones, mary"), ("acme holdings ltd", "acme ltd")], ids=str
)
def test_word_edits_explain_and_contributions_add_up(pretrained, pair):
    explanation = pretrained.explain(*pair)
    assert any(step.edit.endswith("word") for step in explanation.steps)
    total = sum(value for _, value in explanation.contributions)
    assert total == pytest.approx(pretrained.decision_function([pair])[0], abs=1e-3)


def test_an_explanation_shows_markup_as_text(pretrained):
    page = pretrained.explain("<img src=x>", "a & <b>")._repr_html_()
    assert "<img" not in page and "<b>" not in page and "&lt;" in page


def test_it_learns_a_confusion_and_exports_its_cost():
    rng = random.Random(0)
    words = ["".join(rng.choices("bstnrl", k=4)) + "o" + rng.choice("nrl") for _ in range(60)]
    pairs = [(word, word.replace("o", c)) for word in words for c in "0x"]
    matcher = Matcher().fit(pairs, [1, 0] * 60)
    misread, other = probabilities(matcher, ("B0STON", "BOSTON"), ("BXSTON", "BOSTON"))
    assert misread > other
    costs = {(row.left, row.right): row.cost for row in matcher.costs()}
    assert costs["o", "0"] < costs["o", "x"]


def test_a_rare_word_counts_for_more(pretrained):
    others = [f"{chr(97 + k % 26)}{k}x" for k in range(300)]
    pair = ("quorn trading", "quorn holdings")
    rare = Matcher.pretrained(
        [*pair, *(f"{w} {e}" for w in others for e in ("trading", "holdings"))]
    )
    common = Matcher.pretrained([*pair, *(f"quorn {word}" for word in others)])
    assert probabilities(rare, pair) > probabilities(common, pair)


def test_the_threshold_reaches_the_precision(pretrained, companies):
    pairs, labels = companies[1]
    found, labels = probabilities(pretrained, *pairs), np.array(labels)
    reaching = [cut for cut in found if labels[found >= cut].mean() >= 0.9]
    assert pretrained.threshold(0.9, pairs, labels) == pytest.approx(min(reaching))


def test_suggestions_are_uncertain(pretrained, companies):
    pairs = companies[1][0]
    doubt, chosen = abs(pretrained.decision_function(pairs)), pretrained.suggest(pairs, 10)
    assert len(set(chosen)) == 10 and doubt[chosen].max() < np.median(doubt)


def test_a_blank_pair_does_not_upset_calibration(matcher, companies):
    pairs, labels = companies[1]
    pairs, labels = np.array([*pairs, ("", "acme")]), [*labels, 0]
    calibrated = CalibratedClassifierCV(FrozenEstimator(matcher)).fit(pairs, labels)
    assert calibrated.score(pairs, labels) > matcher.score(X=pairs, y=labels) - 0.02 > 0.8
