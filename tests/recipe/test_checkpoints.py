import functools
import signal
import subprocess
import sys

import numpy as np
import optax
import pytest

from jaxsp import Matcher, recipe
from jaxsp.cli.main import run
from tests.conftest import EXAMPLES
from tests.recipe.test_learners import CHUNKS, LOSS, SEARCH

START = {"w": np.zeros(3)}
OBJECTIVE = recipe.Objective(LOSS, CHUNKS, recipe.gaussian_prior(2.0))


@pytest.mark.parametrize(
    "learner",
    [
        recipe.lbfgs,
        functools.partial(recipe.bfgs, iterations=1),
        functools.partial(recipe.em, SEARCH, recipe.lbfgs(max_steps=1)),
        functools.partial(recipe.minibatch, optax.adam(0.1), 6, 16),
    ],
    ids=["lbfgs", "bfgs", "em", "adam"],
)
def test_a_resumed_run_ends_where_an_unbroken_one_does(learner, tmp_path):
    steps = []

    def stop_every_other_step(params, loss):
        steps.append(loss)
        if len(steps) % 2 == 0:
            raise InterruptedError

    whole, result = learner()(OBJECTIVE, START), None
    while result is None:
        try:
            result = learner(checkpoint=tmp_path / "run")(OBJECTIVE, START, stop_every_other_step)
        except InterruptedError:
            continue
    assert len(steps) > 2 and steps == whole.losses[1:].tolist() == result.losses[1:].tolist()
    np.testing.assert_array_equal(result.params["w"], whole.params["w"])


def test_another_run_or_file_is_refused_and_kept(tmp_path):
    learner = recipe.lbfgs(checkpoint=(path := tmp_path / "run"))
    learner(OBJECTIVE, START)
    flipped = [chunk._replace(y=1 - chunk.y) for chunk in CHUNKS]
    with pytest.raises(ValueError, match="other data or settings"):
        learner(recipe.Objective(LOSS, flipped, OBJECTIVE.prior), START)
    path.write_text("precious")
    with pytest.raises(ValueError, match="not a jaxsp checkpoint"):
        learner(OBJECTIVE, START)
    assert path.read_text() == "precious"


KILLED_AT_THE_THIRD_SAVE = """
import os, sys
from jaxsp.cli.main import run
saves = iter([False, False, True])
os.fsync = lambda file: next(saves) and os.kill(os.getpid(), 9)
run(sys.argv[1:])
"""


@pytest.mark.slow
def test_a_killed_command_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = ["train", str(EXAMPLES / "train.csv"), "-o"]
    assert run([*train, "whole"]) == 0
    resumable = [*train, "resumed", "--checkpoint", "run"]
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_THIRD_SAVE, *resumable])
    assert killed.returncode == -signal.SIGKILL
    assert (tmp_path / "run").exists() and run(resumable) == 0
    whole, resumed = (Matcher.load(tmp_path / name) for name in ("whole", "resumed"))
    np.testing.assert_equal(resumed.params_, whole.params_)
