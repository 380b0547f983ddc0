"""Options are declared once. These lists are what has been released, so they may only grow."""

import inspect

import pytest
import typer

import jaxsp
from jaxsp.cli.main import app

COLUMNS = "id model kinds missing swappable must_agree compare block block_any neighbours"
COLUMNS += " alternatives conventions same_if"
OF_LINKER = dict.fromkeys(COLUMNS.split()) | {"prior": "pretrained", "verbose": False}
OF_BOTH = OF_LINKER | dict.fromkeys(["labels", "truth", "report", "save_model"])
OF_BOTH |= {"explain": False, "complete_truth": False}
OF_LINK = {"candidates": None, "top": 1, "threshold": None, "one_to_one": False, "how": "inner"}

SHARED_FLAGS = (
    "on output id labels model save-model kind missing swappable must-agree compare block "
    "block-any neighbours threshold spelling encoding separator quiet alternatives same-if "
    "convention "
    "same-if-limit"
)
REVIEW_FLAGS = "explain truth complete-truth report exact"
PAIR_FLAGS = "left right corpus no-spelling encoding separator"
FLAGS = {
    "link": f"{SHARED_FLAGS} {REVIEW_FLAGS} candidates top all one-to-one how screening",
    "dedupe": f"{SHARED_FLAGS} {REVIEW_FLAGS} pairs records keep provenance one-per",
    "index": f"{SHARED_FLAGS} source one-per report",
    "search": "where output top all threshold explain screening compare encoding separator exact",
    "add": "output source update upsert labels changes report compare encoding separator exact "
    "quiet",
    "remove": "source changes compare quiet",
    "refit": "model spelling changes compare quiet",
    "score": f"{PAIR_FLAGS} model output exact",
    "suggest": f"{PAIR_FLAGS} model output exact count",
    "evaluate": f"{PAIR_FLAGS} model label precision",
    "train": f"{PAIR_FLAGS} output label model-type learner scoring sigma max-iter checkpoint",
    "mine": "output left right cluster text negatives-per-match encoding separator exact",
    "costs": "model output exact",
    "explain": "model no-spelling",
    "clusters": "output records keep provenance missing compare exact",
    "changes": "output since by-row compare exact",
    "labels": "output compare exact",
    "backup": "compare",
    "decide": "source changes compare quiet",
    "withdraw": "labels changes compare quiet",
}


@pytest.mark.parametrize(
    ("function", "released"),
    [
        (jaxsp.link, OF_BOTH | OF_LINK),
        (jaxsp.dedupe, OF_BOTH | {"threshold": 0.5, "return_pairs": False}),
        (jaxsp.Linker.__init__, OF_LINKER),
        (jaxsp.Linker.index, {"labels": None, "threshold": 0.5}),
        (jaxsp.Linker.fit_index, {"labels": None, "threshold": 0.5}),
        (jaxsp.Index.refit, {"model": None, "prior": "pretrained", "verbose": False}),
    ],
)
def test_help_shows_each_keyword_with_its_default(function, released):
    parameters = inspect.signature(function).parameters
    assert {name: parameters[name].default for name in released} == released
    assert all(f"\n    {name}: " in function.__doc__ for name in released)


@pytest.mark.parametrize("command", FLAGS)
def test_each_command_has_its_flags(command):
    parameters = typer.main.get_command(app).commands[command].params
    found = {flag[2:] for one in parameters for flag in one.opts if flag.startswith("--")}
    assert found == set(FLAGS[command].split())


@pytest.mark.parametrize("keyword", ["treshold", "one_to_one", "options"])
def test_a_keyword_of_no_option_or_of_another_function_is_refused(keyword):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
        jaxsp.dedupe([{"name": "a"}], "name", **{keyword: 1})
