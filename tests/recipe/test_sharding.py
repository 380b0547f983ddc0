"""Training and scoring on several devices. Run as a program, it is one process of two."""

import multiprocessing
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxsp
from jaxsp import models, recipe
from tests.conftest import EXAMPLES, example_pairs, needs_library
from tests.recipe.test_learners import CHUNKS, LOSS, SEARCH, X, Y

SMALL_CRF = models.CRF(models.CHARACTER_EDITS, ("same",))


def fitted(*learners):
    """Neither 50 nor 2 examples divide among three devices."""
    chunks = [CHUNKS[0], recipe.Examples(X[:2], Y[:2])]
    objective, start = recipe.Objective(LOSS, chunks, recipe.gaussian_prior(2.0)), {"w": np.ones(3)}
    return np.concatenate([learner(objective, start).params["w"] for learner in learners])


def recipe_results():
    return fitted(recipe.lbfgs(5), recipe.bfgs(), recipe.em(SEARCH))


def matcher_results(model="word-crf"):
    """The pairs are cut to one size of batch, so that each program is compiled once."""
    pairs, labels = example_pairs("train")
    pairs = [(left[:16], right[:16]) for left, right in pairs]
    matcher = jaxsp.Matcher(model, learner=recipe.lbfgs(max_steps=4)).fit(pairs[:61], labels[:61])
    return np.append(matcher.losses_, matcher.decision_function(pairs[61:122]))


def results_of_a_process():
    return np.append(fitted(recipe.lbfgs(5), recipe.em(SEARCH)), matcher_results(SMALL_CRF))


@pytest.mark.parametrize("results", [recipe_results, matcher_results])
@pytest.mark.slow
def test_three_devices_agree_with_one(results):
    with jaxsp.sharded(jax.make_mesh((3, 1), ("a", "b"), devices=jax.devices("cpu"))):
        found = results()
    np.testing.assert_allclose(found, results(), rtol=1e-3, atol=2e-3)


def test_devices_share_only_sums_and_a_loss_may_hold_a_loop():
    def loss(table, x, y):
        looped = jax.lax.scan(lambda total, code: (total + table[code, 0], None), 0.0, x)[0]
        return looped + jaxsp.log_partition(jaxsp.Lattice.from_tokens(x, y, table))

    def gradient(table, x, y):
        return jax.grad(recipe.Objective(loss, recipe.Examples(x, y)))(table)

    inputs = np.eye(4), *np.random.default_rng(0).integers(4, size=(2, 21, 5))
    with jaxsp.sharded(jax.sharding.Mesh(jax.devices("cpu"), ("rows",))):
        compiled = jax.jit(lambda *arrays: gradient(*arrays)).lower(*inputs).compile()
    assert "[7,6]" in compiled.as_text() and "all-gather" not in compiled.as_text()
    np.testing.assert_allclose(compiled(*inputs), jax.jit(gradient)(*inputs), rtol=1e-5)


def test_a_sharded_objective_can_be_jitted_and_differentiated():
    def gradient():
        def total(w, x):
            return recipe.Objective(LOSS, recipe.Examples(x, Y[:50]))({"w": w})

        return jax.jit(jax.grad(total))(np.ones(3), X[:50])

    with jaxsp.sharded():
        found = gradient()
    np.testing.assert_allclose(found, gradient(), rtol=1e-5)


@pytest.mark.slow
def test_linking_on_three_devices(tables):
    invoices, suppliers, matches = tables
    left = invoices[:20].assign(name=invoices["name"].str[:16])
    labels = matches[matches["left_id"].isin(left["id"][:10])]
    right = suppliers[suppliers["id"].isin(matches["right_id"][:20])]
    right = right.assign(name=right["name"].str[:16])

    def link():
        return jaxsp.link(left, right, "name", labels=labels, how="left")

    with jaxsp.sharded():
        found = link()
    np.testing.assert_allclose(found["probability"], link()["probability"], atol=0.02)


@pytest.mark.slow
def test_two_processes_agree_with_one(tmp_path):
    truth = results_of_a_process()  # first, so that the processes find its kernels in the cache
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    commands = [
        [sys.executable, "-m", "tests.recipe.test_sharding", address, k, tmp_path / k] for k in "01"
    ]
    processes = [subprocess.Popen(command, cwd=EXAMPLES.parent) for command in commands]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    one, other = (np.load(tmp_path / f"{k}.npy") for k in "01")
    np.testing.assert_array_equal(one, other)
    np.testing.assert_allclose(one, truth, 1e-3, 2e-3)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error_from_jax_and_does_not_hang():
    matcher = jaxsp.Matcher("levenshtein").fit([("a", "a"), ("a", "b")], [1, 0])
    pool = multiprocessing.get_context("fork").Pool(1)
    with pool, pytest.raises(RuntimeError, match="forked"):
        pool.apply_async(matcher.predict, [[("a", "b")]]).get(60)


@needs_library
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_score_with_the_default_model(matcher, companies):
    pairs = companies[1][0] * 50
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(matcher.predict_proba, [pairs]).get(60)
    np.testing.assert_array_equal(found, matcher.predict_proba(pairs))


if __name__ == "__main__":
    address, process, path = sys.argv[1:]
    jax.distributed.initialize(address, 2, int(process), coordinator_bind_address=address)
    with jaxsp.sharded():
        np.save(path, results_of_a_process())
