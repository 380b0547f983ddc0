import itertools
import json
import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score

import jaxsp
from jaxsp import Matcher
from jaxsp._runtime.budget import Budget
from jaxsp.matching import all_pairs, batches
from jaxsp.models import CHARACTER_EDITS, CRF, NeuralCRF
from jaxsp.recipe import Stop

SMALL = CRF(CHARACTER_EDITS, ("same", "different"), lexicon=(), alphabet="")


@pytest.fixture(scope="module")
def short(companies):
    """Training and test pairs that all fit batches of one shape, so that tests share programs."""

    def first_short(pairs, labels):
        rows = [k for k, pair in enumerate(pairs) if max(map(len, pair)) <= 32][:128]
        return [pairs[k] for k in rows], [labels[k] for k in rows]

    return [first_short(*part) for part in companies]


def probabilities(matcher, *pairs):
    return matcher.predict_proba(list(pairs))[:, 1]


def test_it_learns_and_says_why_it_stopped(matcher, companies, short):
    assert matcher.score(*companies[1]) > 0.95
    assert matcher.stop_ in (Stop.SMALL_CHANGE, Stop.SMALL_GRADIENT)
    assert np.all(np.diff(matcher.losses_) < 0)
    with pytest.warns(ConvergenceWarning, match="limit on steps"):
        assert Matcher(SMALL, max_iter=1).fit(*short[0]).stop_ is Stop.MAX_STEPS


@pytest.mark.filterwarnings("ignore:Training stopped early")
@pytest.mark.parametrize(
    "settings",
    [
        {"model": SMALL, "learner": "em", "max_iter": 3},
        {"model": SMALL, "learner": "adam", "max_iter": 10},
        {"model": SMALL, "scoring": "viterbi"},
        {"model": "ristad-yianilos"},
        {"model": "affine-gap"},
        pytest.param({"model": SMALL, "learner": "bfgs", "max_iter": 8}, marks=pytest.mark.slow),
        pytest.param({"model": "pair-hmm", "scoring": "viterbi"}, marks=pytest.mark.slow),
        pytest.param({"model": "pair-hmm", "learner": "lbfgs"}, marks=pytest.mark.slow),
        pytest.param({"model": NeuralCRF(width=8), "max_iter": 4}, marks=pytest.mark.slow),
    ],
)
def test_each_model_learner_and_scoring_learns_and_saves(settings, short, tmp_path):
    train, (pairs, labels) = short
    # In float64, Ristad and Yianilos's model shares its kernels with tests/models.
    with jax.enable_x64(settings["model"] == "ristad-yianilos"):
        fitted = Matcher(**settings).fit(*train)
        scores = fitted.decision_function(pairs)
        assert roc_auc_score(labels, scores) > 0.75
        fitted.save(tmp_path / "model")
        loaded = Matcher.load(tmp_path / "model")
        np.testing.assert_array_equal(loaded.decision_function(pairs), scores)


def test_scikit_learn_tools(matcher, short):
    pairs, labels = short[0]
    assert cross_val_score(Matcher(SMALL), pairs, labels, cv=2, scoring="roc_auc").min() > 0.85
    search = GridSearchCV(Matcher(SMALL), {"sigma": [0.01, 1.0]}, cv=2, scoring="neg_log_loss")
    assert search.fit(pd.DataFrame(pairs), labels).best_params_ == {"sigma": 1.0}
    copy = pickle.loads(pickle.dumps(matcher))
    np.testing.assert_array_equal(copy.predict_proba(pairs), matcher.predict_proba(pairs))
    with pytest.raises(NotFittedError):
        clone(matcher).predict(pairs)


def test_every_kind_of_table_gives_one_result(matcher, companies):
    pairs = companies[1][0]
    frames = pd.DataFrame(pairs, index=range(len(pairs), 0, -1)), pl.DataFrame(pairs, orient="row")
    for table in (np.array(pairs), list(map(list, pairs)), iter(pairs), *frames):
        np.testing.assert_array_equal(matcher.predict_proba(table), matcher.predict_proba(pairs))
    assert matcher.predict_proba([]).shape == (0, 2)


@pytest.fixture(scope="module")
def small(short):
    return Matcher(SMALL).fit(*short[0])


def test_chunks_read_one_at_a_time_give_the_same_objective(small, short, monkeypatch):
    monkeypatch.setattr(batches, "RESIDENT_POSITIONS", 0)
    backend = SimpleNamespace(budget=Budget(16, 2**25, 1e12))
    monkeypatch.setattr(batches, "default_backend", lambda: backend)
    np.testing.assert_allclose(Matcher(SMALL).fit(*short[0]).losses_[:4], small.losses_[:4], 1e-4)


def test_a_weight_of_two_is_a_repeated_row(short):
    pairs, labels = short[0]
    weighted = Matcher(SMALL).fit(pairs, labels, sample_weight=[2] * 9 + [1] * (len(pairs) - 9))
    repeated = Matcher(SMALL).fit(pairs + pairs[:9], labels + labels[:9])
    np.testing.assert_allclose(weighted.losses_[:4], repeated.losses_[:4], 1e-4)


def test_missing_is_never_a_match(matcher, companies):
    gaps = ["", "  ", None, np.nan, pd.NA]
    holes = [pair for gap in gaps for pair in [(gap, "acme"), ("acme", gap), (gap, gap)]]
    assert probabilities(matcher, *holes).tolist() == [0] * 15
    pairs, labels = companies[0]
    with pytest.warns(UserWarning, match="15 of .* missing side"):
        fitted = Matcher().fit(pairs + holes, labels + [1] * 15)
    np.testing.assert_array_equal(fitted.losses_, matcher.losses_)


def test_numbers_unicode_and_symmetry(matcher):
    def same(a, b):
        return matcher.decision_function([a]) == pytest.approx(
            matcher.decision_function([b]), abs=1e-4
        )

    assert same((12, 12.0), ("12", "12")) and not same(("02134", "2134"), ("2134", "2134"))
    assert same(("josé", "jose\u0301"), ("josé", "josé"))
    assert same(("jon", "jonathan"), ("jonathan", "jon"))
    for a, b in [("😀", "🚗"), ("किताब", "कतब"), ("東京都庁", "京都府庁")]:
        equal, unequal = matcher.decision_function([(a, a), (a, b)])
        assert -1e3 < unequal < equal


def test_ragged_pairs_score_as_they_do_alone(matcher):
    pairs = [("abc", "abd"), ("iron gate " * 20, "iron gates " * 18), ("x", "iron gate " * 20)]
    alone = [matcher.decision_function([pair])[0] for pair in pairs]
    np.testing.assert_allclose(matcher.decision_function(pairs), alone, rtol=1e-4, atol=1e-3)


def test_the_limit_on_length(matcher):
    with pytest.raises(ValueError, match=r"Row 1 .*5,001 characters.*limit is 5,000"):
        matcher.predict([("a", "b"), ("a", "b" * 5001)])
    assert np.isfinite(matcher.decision_function([("ab", "b" * 5000)])).all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 1, 1], "All 3 pairs are labelled match"),
        ([1, " ", 0], r"Row 1 .*blank"),
        ([1, 0, np.nan], r"Row 2 .*blank"),
        (["yes", "no", "maybe"], r"Row 2 .*'maybe'"),
        ([1, 0], "one label for each of 3"),
    ],
)
def test_bad_labels_name_the_cause_and_row(labels, message):
    with pytest.raises(ValueError, match=message):
        Matcher().fit([("a", "b")] * 3, labels)


def test_labels_in_any_spelling(small, short):
    pairs, labels = short[0]
    truth = small.predict(pairs)
    words = Matcher(SMALL).fit(pairs, np.array(["No", "Yes"])[labels]).predict(pairs)
    assert words.tolist() == np.array(["No", "Yes"])[truth].tolist()
    mixed = [[("FALSE", 0, "no"), ("true", True, "1")][y][k % 3] for k, y in enumerate(labels)]
    np.testing.assert_array_equal(Matcher(SMALL).fit(pairs, mixed).predict(pairs), truth)


@pytest.mark.parametrize("pair", [("", "abc"), ("smith", "mr smith"), ("mr smith", "smith")])
def test_an_explanation_replays_to_both_strings(matcher, pair):
    explanation = matcher.explain(*pair)
    assert tuple("".join(step[k] for step in explanation.steps) for k in (1, 2)) == pair
    assert all(step.left for step in explanation.steps if step.edit.startswith("delete"))
    assert explanation.probability == pytest.approx(probabilities(matcher, pair)[0])


def test_tokens_are_compared_whole(short):
    fitted = Matcher(SMALL, tokens=True).fit(*short[0])
    pairs = [("iron gate", "iron gates"), (["iron", "gate"], ("iron", "zzz")), ([7, 300], [7, 301])]
    assert np.ptp(fitted.decision_function(pairs)) < 1e-5
    assert fitted.explain("iron gate", "iron").steps[0][:3] == ("copy", "iron ", "iron ")


def test_all_pairs_and_top_k_across_blocks(matcher, companies, monkeypatch):
    queries, choices = ([*side, None] for side in zip(*companies[1][0][:40:4], strict=True))
    truth = probabilities(matcher, *((q, c) for q in queries for c in choices)).reshape(11, 11)
    monkeypatch.setattr(all_pairs, "BLOCK_PAIRS", 4)
    np.testing.assert_allclose(matcher.cdist(queries, choices), truth, rtol=1e-3, atol=1e-30)
    *found, for_missing = matcher.extract(queries, pd.Series(choices), limit=3)
    assert for_missing == []
    for best, row in zip(found, truth, strict=False):
        assert [(c, k) for c, _, k in best] == [(choices[k], k) for k in np.argsort(-row)[:3]]
    sure = matcher.extract(queries, choices, limit=99, min_probability=0.5)
    assert list(map(len, sure)) == (truth >= 0.5).sum(axis=1).tolist()
    assert matcher.extract(["a"], []) == [[]]
    with pytest.raises(ValueError, match=r"Row 1 .*in choices"):
        matcher.cdist(["a"], ["b", "c" * 6000])


def test_mining_gives_near_misses_first_and_no_true_match():
    strings = ["acme ltd", "acme", "acme inc", "zeta one", "zeta 1", None, "quux", "fnord"]
    clusters = [1, 1, 2, 3, 3, 3, 4, 5]
    pairs, labels = jaxsp.pairs_from_clusters(strings, clusters, negatives_per_match=1)
    assert labels.tolist() == [1, 1, 0, 0, 0] and len(set(pairs)) == 5
    assert set(pairs[2:4]) == {("acme", "acme inc"), ("acme ltd", "acme inc")}
    cluster_of = dict(zip(strings, clusters, strict=True))
    assert [int(cluster_of[a] == cluster_of[b]) for a, b in pairs] == labels.tolist()
    pairs, labels = jaxsp.pairs_from_matches([("a b", "ab"), ("a b", "a-b"), ("c d", "cd")])
    assert set(pairs[3:]) == {("a b", "cd"), ("c d", "ab"), ("c d", "a-b")}


@pytest.mark.slow
def test_the_hash_seed_does_not_change_the_model(matcher, companies, tmp_path):
    matcher.save(tmp_path / "1")
    program = """
import json, sys, jaxsp
jaxsp.Matcher().fit(*json.load(sys.stdin)).save(sys.argv[1])
"""
    another_seed = {"PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"}
    command, data = [sys.executable, "-c", program, tmp_path / "2"], json.dumps(companies[0])
    subprocess.run(command, input=data, text=True, env=os.environ | another_seed, check=True)
    with np.load(tmp_path / "1") as one, np.load(tmp_path / "2") as other:
        assert [(k, v.tobytes()) for k, v in one.items()] == [
            (k, v.tobytes()) for k, v in other.items()
        ]


def test_importing_has_no_side_effects():
    program = """
import sys, jax
before = dict(jax.config.values)
import jaxsp
jaxsp.Lattice, jaxsp.recipe, jaxsp.models
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
assert all(jax.config.values[name] == value for name, value in before.items())
assert not {"duckdb", "typer", "pandas", "polars", "sklearn", "matplotlib"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_crf_does_not_take_a_gap_alone_for_a_match():
    streets = ["elm st", "oak ave", "mill rd", "high st", "park ln", "bay rd"]
    matches = [(street, f"{street} between first and second") for street in streets]
    misses = list(itertools.pairwise(streets))
    matcher = jaxsp.Matcher(SMALL).fit(matches + misses, [1] * 6 + [0] * 5)
    tests = [(street, "dock st between first and second") for street in ("dock st", "4")]
    assert matcher.predict(tests).tolist() == [1, 0]
