"""Compares the CUDA kernel with enumeration and the scan: on a GPU if there is one, or emulated."""

import dataclasses
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxsp
from experiments import accelerator
from jaxsp import Lattice, models
from jaxsp.lattice.checked import check
from jaxsp.lattice.dispatch import backends
from jaxsp.lattice.dispatch import cuda_kernel as backend
from jaxsp.lattice.dispatch import cuda_plan as plan
from jaxsp.lattice.path_score import path_score
from jaxsp.lattice.terms import map_arrays
from tests.back_ends import (
    assert_agree,
    batch_of,
    both_ways,
    stacked,
    value_and_counts,
    with_best_path,
    with_best_score,
)
from tests.conftest import example_pairs, needs_compiler
from tests.enumeration import all_paths, cell_marginals, key_of, log_sum, random_lattice
from tests.test_docs import code_of

pytestmark = [needs_compiler, pytest.mark.skipif(sys.platform != "linux", reason="for Linux")]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def switch(monkeypatch):
    """Turns the kernel on. JAX caches programs by the precision's name, which keeps these apart."""
    choice = "cuda" if jax.default_backend() == "gpu" else "emulated"
    monkeypatch.setenv("JAXSP_SWEEP", choice)
    with jax.default_matmul_precision("highest"):
        yield choice


@pytest.fixture
def launches(monkeypatch):
    """The plan of each launch that has been compiled."""
    plans, sweep = [], backend.Cuda.sweep

    def recorded(self, task, batch, extras):
        plans.append(plan.plan_launch(batch, task.for_kernel(), self.scratch_bytes))
        return sweep(self, task, batch, extras)

    monkeypatch.setattr(backend.Cuda, "sweep", recorded)
    return plans


def with_junk_in_the_padding(lattice):
    def spoil(array, axis, weight):
        if axis == "table":
            return array
        padding = np.arange(len(array)) > lattice.lengths["xy".index(axis)]
        return np.where(padding, np.nan if weight else -(10**9), array)

    edits = [
        dataclasses.replace(edit, weights=tuple(map_arrays(spoil, term) for term in edit.weights))
        for edit in lattice.edits
    ]
    return dataclasses.replace(lattice, edits=tuple(edits))


@pytest.mark.parametrize(
    ("machine", "band", "slanted"),
    [(2, None, False), slow(0, None, False), slow(1, 1, False), slow(1, 1, True)],
)
def test_against_enumeration(machine, band, slanted, switch, launches):
    lattices = [
        random_lattice(machine, seed, scale=[1.0, 1.0, 30.0][seed % 3], marks=band is None)
        for seed in range(30)
    ]
    lattices = [dataclasses.replace(one, band=band, slanted=slanted) for one in lattices]
    for k, lengths in enumerate([(0, 0), (0, 2), (3, 0)]):
        lattices[k] = dataclasses.replace(lattices[k], lengths=np.array(lengths))
    lattices = list(map(with_junk_in_the_padding, lattices))

    def everything(lattice):
        return jaxsp.log_partition(lattice), jaxsp.marginals(lattice), jaxsp.viterbi(lattice)

    together, alone = jax.jit(jax.vmap(everything))(stacked(lattices)), jax.jit(everything)
    with_paths = 0
    for k, lattice in enumerate(lattices):
        paths = all_paths(lattice)
        scores = {(path.start, path.steps): path.score for path in paths}
        with_paths += len(paths) > 1
        for value, marginals, best in (jax.tree.map(lambda a, k=k: a[k], together), alone(lattice)):
            np.testing.assert_allclose(value, log_sum(paths), 1e-5, 1e-5)
            np.testing.assert_allclose(marginals, cell_marginals(lattice, paths), atol=1e-4)
            np.testing.assert_allclose(
                best.score, max(scores.values(), default=-np.inf), 1e-5, 1e-5
            )
            if paths:
                assert scores[key_of(best)] == pytest.approx(max(scores.values()), abs=1e-4)
            else:
                assert (best.script(), best.start) == ([], -1)
    assert 10 < with_paths < len(lattices) and len(launches) >= 6  # three sweeps, twice


@pytest.mark.parametrize(
    ("machine", "best", "columns"),
    [(2, False, 4), slow(5, True, 2), slow(3, False, 1)],
)
def test_several_passes_and_several_pairs_for_each_block(
    machine, best, columns, switch, launches, monkeypatch
):
    monkeypatch.setattr(plan, "MOST_THREADS", 32)
    monkeypatch.setattr(plan, "BUSY_THREADS", 16)
    monkeypatch.setattr(plan, "_column_counts", lambda *_: [columns])
    shape = 23, 70 * columns
    batches = [
        stacked(
            with_junk_in_the_padding(random_lattice(machine, 100 * seed + k, shape, scale, 0.002))
            for k in range(11)
        )
        for seed, scale in enumerate([0.3, 3, 300])
    ]
    kernel, scan = both_ways(value_and_counts(best), batches[:1], monkeypatch, switch)
    for batch in batches:
        assert_agree(kernel, scan, batch, 2e-6)
    assert (launches[0].passes, launches[0].blocks) == (3, 2)


@pytest.mark.parametrize(
    ("band", "slanted", "function", "truth"),
    [
        (3, False, value_and_counts(False), None),
        slow(0, False, with_best_path, with_best_score),
        slow(2, True, with_best_path, with_best_score),
    ],
    ids=["straight", "one diagonal", "slanted"],
)
def test_a_band_in_narrow_passes(band, slanted, function, truth, switch, launches, monkeypatch):
    shape = 70, 66
    monkeypatch.setattr(plan, "NARROWEST_PASS", 1)

    def banded(seed, scale):
        batch = batch_of(1, seed, shape, 13, scale=scale, forbid=0, marks=False)
        rng = np.random.default_rng(seed)
        lengths = rng.integers(0, np.add(shape, 1), (13, 2))
        lengths[4:] = min(shape) - rng.integers(0, 30, (9, 1)) - rng.integers(0, 2, (9, 2))
        lengths[:3] = [shape, (22, 66), (70, 23)]
        return dataclasses.replace(batch, band=band, slanted=slanted, lengths=lengths)

    batches = [banded(seed, scale) for seed, scale in enumerate([0.3, 3, 100])]
    kernel, scan = both_ways(function, batches[:1], monkeypatch, switch, truth)
    for batch in batches:
        assert_agree(kernel, scan, batch, 2e-6)
    assert min(launch.passes for launch in launches) > 3


@pytest.mark.slow
@pytest.mark.parametrize("band", [None, 4])
def test_a_large_batch_whose_groups_straddle_warps(band, switch, launches, monkeypatch):
    monkeypatch.setattr(plan, "BUSY_THREADS", 64)
    monkeypatch.setattr(plan, "NARROWEST_PASS", 1)
    batch = batch_of(1, 0, (24, 24), 101, forbid=0.002, marks=False)
    batch = dataclasses.replace(batch, band=band)
    kernel, scan = both_ways(with_best_path, [batch], monkeypatch, switch, with_best_score)
    assert_agree(kernel, scan, batch, 2e-6)
    for launch in launches:
        assert launch.threads == plan.USUAL_THREADS and plan.WARP % launch.group
        assert (launch.passes > 1) == (band is not None)


def _plain(scores, labels, lengths, **options):
    return Lattice.from_scores(scores, scores[:, 0] - 1, scores[0] - 1, lengths, **options)


FAMILIES = {
    "plain": _plain,
    "affine": lambda *arrays: _plain(*arrays, gap_open=-2.0),
    "banded": lambda *arrays: _plain(*arrays, gap_open=-2.0, band=8),
    "local": lambda *arrays: jaxsp.local(_plain(*arrays)),
    "semi-global": lambda *arrays: jaxsp.semi_global(_plain(*arrays)),
    "dtw": lambda scores, labels, lengths: Lattice.dtw(scores, lengths),
    "monotonic": lambda scores, labels, lengths: Lattice.monotonic(scores, lengths),
    # The padding of the scores is NaN, so a label must name one of their real columns.
    "ctc": lambda scores, labels, lengths: Lattice.ctc(
        jnp.hstack([scores[:, :1], scores]), 1 + labels % lengths[1].clip(1), lengths
    ),
    "rnnt": lambda scores, labels, lengths: Lattice.rnnt(
        jnp.pad(scores, ((0, 0), (1, 0)))[..., None] * np.array([1, -1, 0.5]), labels, lengths
    ),
}


@pytest.mark.parametrize("family", ["ctc", *map(slow, sorted(FAMILIES.keys() - {"ctc"}))])
def test_each_family_with_masks_and_nan_in_its_padding(family, switch, monkeypatch):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(24, 14, 9)).astype(np.float32)
    masks = np.resize([-np.inf, -1e9, -1e30, np.finfo(np.float32).min], 24)[:, None, None]
    scores[:, 1:, 1:] = np.where(rng.random((24, 13, 8)) < 0.04, masks, scores[:, 1:, 1:])
    if family == "rnnt":  # a mask would be negated
        scores = np.maximum(scores, -50)
    lengths = np.array([(0, 0), (0, 3), (3, 0), (14, 9), *rng.integers([9, 1], [15, 10], (20, 2))])
    small = range(4, 8)  # few enough paths to list
    lengths[small] = [(1, 1), (4, 2), (5, 3), (4, 4)]
    for one, (n, m) in zip(scores, lengths, strict=True):
        one[max(n, 1) :], one[:, max(m, 1) :] = np.nan, np.nan
    arrays = scores, rng.integers(1, 3, (24, 9)), lengths

    def results(*one):
        value, gradient = jax.value_and_grad(lambda *a: jaxsp.log_partition(lattice(*a)))(*one)
        best = jaxsp.viterbi(lattice(*one))
        return value, gradient, best.score, path_score(check(lattice(*one)), *best[1:])

    def true_results(*one):
        value, gradient, best, _ = results(*one)
        return value, gradient, best, best

    lattice = FAMILIES[family]
    kernel, scan = both_ways(jax.vmap(results), arrays, monkeypatch, switch, jax.vmap(true_results))
    found, truth = kernel(*arrays), scan(*arrays)
    assert not np.isnan(truth[0]).any() and np.sum(truth[0] > -1e3) > 12
    unmasked = ~((truth[0] < -1e3) & np.isfinite(truth[0]))  # or rounding picks among the paths
    np.testing.assert_allclose(found[0], truth[0], 1e-5, 1e-5)
    for ours, theirs in zip(found[1:], truth[1:], strict=True):
        np.testing.assert_allclose(ours[unmasked], theirs[unmasked], 1e-5, 1e-5)

    monkeypatch.setenv("JAXSP_SWEEP", switch)
    alone = jax.jit(results)
    for k in small:
        one = [array[k] for array in arrays]
        value, gradient, best, _ = alone(*one)
        paths = all_paths(jax.tree.map(np.asarray, lattice(*one)))
        best_listed = max((path.score for path in paths), default=-np.inf)
        np.testing.assert_allclose([value, best], [log_sum(paths), best_listed], 1e-5, 1e-5)
        np.testing.assert_allclose(gradient, found[1][k], 1e-5, 1e-5)


def test_nested_batches_that_share_arrays_and_bad_input_that_gives_nan(switch, monkeypatch):
    rng = np.random.default_rng(0)
    tables, (x, y) = rng.normal(size=(3, 5, 5)), rng.integers(0, 4, (2, 40, 8))
    lengths = rng.integers(1, 9, (40, 2))
    lengths[:2], x[2, 0], y[3, 0] = [(9, 0), (-1, 3)], 5, -1
    tables[:, 4], x[4, 0] = np.nan, 4

    def one(table, x, y, lengths):
        return jaxsp.log_partition(Lattice.from_tokens(x, y, table, lengths=lengths))

    grid = jax.vmap(jax.vmap(jax.value_and_grad(one), (0, None, None, None)), (None, 0, 0, 0))
    arrays = tables, x, y, lengths
    kernel, scan = both_ways(grid, arrays, monkeypatch, switch)
    (value, gradient), (truth, true_gradient) = kernel(*arrays), scan(*arrays)
    assert np.isnan(value[:5]).all() and np.isfinite(value[5:]).all()
    np.testing.assert_allclose(value, truth, 1e-5, 1e-5)
    np.testing.assert_allclose(gradient[5:], true_gradient[5:], atol=1e-5)


def _of_scores(scores):
    return _plain(scores, None, None)


def _total(scores):
    return jaxsp.log_partition(_of_scores(scores))


@pytest.mark.slow
@pytest.mark.parametrize("how", ["shard_map", "sharded rows"])
def test_each_device_launches_on_its_shard(how, switch, launches, monkeypatch):
    devices = jax.devices()[:2]
    mesh = jax.make_mesh((len(devices),), ("x",), (jax.sharding.AxisType.Auto,), devices=devices)
    scores = np.random.default_rng(0).normal(size=(8, 6, 40))
    rows = jax.device_put(scores, NamedSharding(mesh, P("x")))
    mapped = jax.vmap(jax.value_and_grad(_total))
    if how == "shard_map":
        mapped = jax.shard_map(mapped, mesh=mesh, in_specs=P("x"), out_specs=P("x"))
    kernel, scan = both_ways(mapped, [rows], monkeypatch, switch)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-5), kernel(rows), scan(rows)
    )
    assert {launch.blocks for launch in launches} == {8 // len(devices)}


def test_what_it_cannot_do_goes_to_the_scan(switch, launches, monkeypatch):
    scores = np.zeros((30, 30), np.float32)

    def lower(function, scores=scores):
        assert "custom_call @jaxsp" not in jax.jit(function).lower(scores).as_text()

    lower(lambda s: jaxsp.sample(_of_scores(s), jax.random.key(0)))
    lower(lambda s: jaxsp.top_k(_of_scores(s), 2))
    with jax.enable_x64():
        lower(jax.grad(_total), scores.astype(float))
    assert "jaxsp_" + switch not in jax.export.export(jax.jit(_total))(scores).mlir_module()
    for name in ("CUDA", "EMULATED"):
        cramped = dataclasses.replace(getattr(backends, name), scratch_bytes=1000)
        monkeypatch.setattr(backends, name, cramped)
    lower(jax.grad(_total))
    assert not launches


@pytest.mark.slow
def test_a_second_derivative_mixes_the_kernel_and_the_scan(switch, monkeypatch):
    scores = np.random.default_rng(0).normal(size=(5, 4))
    through = jax.grad(lambda s: jnp.sum(jaxsp.marginals(_of_scores(s)) ** 2))
    kernel, scan = both_ways(through, [scores], monkeypatch, switch)
    np.testing.assert_allclose(kernel(scores), scan(scores), atol=1e-5)


@pytest.mark.slow
def test_a_long_pair_as_it_is_planned_by_default(switch, launches, monkeypatch):
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(20, 20)), rng.integers(20, size=900), rng.integers(20, size=1100)

    def value(table, x, y):
        return jaxsp.log_partition(Lattice.from_tokens(x, y, table, gap_open=-2.0))

    kernel, scan = both_ways(jax.value_and_grad(value), arrays, monkeypatch, switch)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, 1e-3), kernel(*arrays), scan(*arrays)
    )
    assert launches[0].passes == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", ["auto", models.CRF(models.ALL_EDITS)], ids=["words", "all edits"]
)
def test_a_matcher_trains_and_scores_through_it(model, switch, launches, monkeypatch):
    pairs, labels = example_pairs("train")
    pairs, labels = pairs[::12], labels[::12]

    def trained():
        jax.clear_caches()
        with pytest.warns(match="limit on steps"):
            matcher = jaxsp.Matcher(model, max_iter=3).fit(pairs, labels)
        return matcher.decision_function(pairs)

    found = trained()
    assert {any(launch.scratch) for launch in launches} == {True, False}
    # The truth is the native library or the CPU kernel, which compile far sooner than the scan.
    monkeypatch.setenv("JAXSP_SWEEP", "auto")
    launches.clear()
    with jax.default_device(jax.devices("cpu")[0]):
        np.testing.assert_allclose(found, trained(), 1e-4, 1e-4)
    assert not launches


def test_the_readmes_lattice_example(switch, launches, capsys):
    example = code_of(Path(__file__).parents[2] / "README.md").split("matcher = ")[0]
    exec(example, {})
    assert capsys.readouterr().out == "-3.0 (3, 20, 8)\n" and launches


@pytest.mark.slow
def test_the_experiment_checks_and_times_beside_a_peer(switch, monkeypatch, capsys):
    name, case = next(iter(accelerator.CASES.items()))
    monkeypatch.setattr(accelerator, "CASES", {name: case})
    differences = accelerator.lattices(switch, 0, small=True, with_times=True)
    accelerator.require_agreement(switch, differences)
    output = capsys.readouterr().out
    assert output.count("optax") == 2 and f"compiled, on {jax.devices()[0].device_kind}" in output
    with pytest.raises(SystemExit, match="differs"):
        accelerator.require_agreement(
            switch, [0, accelerator.difference(np.array([np.nan]), np.ones(1))]
        )


@pytest.mark.slow
def test_the_emulator_refuses_an_access_out_of_bounds(switch, monkeypatch):
    if switch != "emulated":
        pytest.skip("it would spoil the CUDA context")

    def short_of_memory(*arguments):
        planned = plan.plan_launch(*arguments)
        return planned._replace(scratch=tuple(floats - 1 for floats in planned.scratch))

    monkeypatch.setattr(backend, "plan_launch", short_of_memory)
    with pytest.raises(jax.errors.JaxRuntimeError, match="out of bounds"):
        jax.block_until_ready(jax.jit(jax.grad(_total))(np.zeros((3, 3))))
