"""Devices, export and accelerators, on the kernel and on the scan."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxsp
from jaxsp import Lattice, models
from jaxsp._runtime.switches import chosen_sweep
from jaxsp.lattice import Edit, OnX, Semiring, Table
from tests.enumeration import all_paths, cell_marginals, probabilities

SCORES = np.random.default_rng(0).normal(size=(8, 6, 5)).astype(np.float32)
COMMUNICATION = re.compile("all-gather|all-reduce|all-to-all|collective-permute")
LOG_SUMS = Semiring(jnp.asarray, jnp.add, functools.partial(functools.reduce, jnp.logaddexp))


def lattice_of(scores, gap=-1.0):
    return Lattice.from_scores(scores, gap * jnp.ones(scores.shape[0]), -jnp.ones(scores.shape[1]))


def total(scores, gap=-1.0):
    return jaxsp.log_partition(lattice_of(scores, gap))


def through_marginals(scores):
    return jnp.sum(jaxsp.marginals(lattice_of(scores)) ** 2)


def several(scores):
    return total(scores), jax.grad(total)(scores), jaxsp.viterbi(lattice_of(scores)).edits


def the_rest(scores):
    lattice = lattice_of(scores)
    drawn = jaxsp.sample(lattice, jax.random.key(0))
    chain = jaxsp.Chain(scores, jnp.eye(5))
    return (
        jaxsp.entropy(chain) + jaxsp.viterbi(chain).score,
        jaxsp.sample(chain, jax.random.key(0)).tags,
        jaxsp.log_partition(Lattice.ctc(scores, [1, 2])),
        jax.grad(through_marginals)(scores),
        jaxsp.log_probability(lattice, drawn),
        jaxsp.top_k(lattice, 2).score,
        jaxsp.entropy(lattice),
        jaxsp.kl_divergence(lattice, lattice_of(2 * scores)),
        jaxsp.expected_cost(lattice, 1.0),
        jaxsp.log_partition(jaxsp.diagonal_band(jaxsp.semi_global(lattice), 2)),
        jaxsp.semiring_sum(lattice, LOG_SUMS),
    )


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


def use(sweep, monkeypatch):
    if sweep == "auto" and chosen_sweep() == "scan":
        pytest.skip("this pass is without the kernel")
    monkeypatch.setenv("JAXSP_SWEEP", sweep)


def mesh_of(kind):
    return jax.make_mesh((2,), ("x",), (kind,), devices=jax.devices("cpu")[:2])


@functools.cache
def on_one_device(function):
    return jax.device_get(jax.jit(jax.vmap(function))(SCORES))


def assert_same(found, truth):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, truth)


# On any mesh the sweep itself runs inside shard_map, so the scan need not repeat every case.
@pytest.mark.parametrize(
    ("sweep", "function", "how"),
    [
        ("auto", several, "shard_map"),
        ("auto", several, "explicit"),
        ("auto", several, "explicit, in its context"),
        ("auto", several, "auto"),
        slow("auto", the_rest, "explicit"),
        slow("scan", several, "explicit"),
        slow("scan", several, "auto"),
        slow("scan", the_rest, "shard_map"),
    ],
)
def test_each_device_sweeps_only_its_rows(sweep, function, how, monkeypatch):
    truth = on_one_device(function)
    use(sweep, monkeypatch)
    mesh = mesh_of(AxisType.Explicit if how.startswith("explicit") else AxisType.Auto)
    mapped, rows = jax.vmap(function), jax.device_put(SCORES, NamedSharding(mesh, P("x")))
    if how == "shard_map":
        mapped = jax.shard_map(mapped, mesh=mesh, in_specs=P("x"), out_specs=P("x"))
    with jax.set_mesh(mesh if "context" in how else None):
        compiled = jax.jit(mapped).lower(rows).compile()
        found = compiled(rows)
    assert not COMMUNICATION.findall(compiled.as_text())
    assert {len(leaf.addressable_shards[0].data) for leaf in found} == {4}
    assert_same(found, truth)


@pytest.mark.parametrize(
    ("sweep", "how"), [("auto", "shard_map"), ("auto", "explicit"), slow("scan", "shard_map")]
)
def test_the_gradient_of_a_weight_that_devices_share(sweep, how, monkeypatch):
    def loss(gap, rows):
        return jax.vmap(total, (0, None))(rows, gap)

    mesh, spread = mesh_of(AxisType.Explicit), loss
    if how == "shard_map":
        spread = jax.shard_map(loss, in_specs=(P(), P("x")), out_specs=P("x"))
    truth = jax.jit(jax.grad(lambda *a: loss(*a).sum()))(-1.0, SCORES)
    use(sweep, monkeypatch)
    with jax.set_mesh(mesh):
        found = jax.jit(jax.grad(lambda *a: spread(*a).sum()))(-1.0, jax.device_put(SCORES, P("x")))
    np.testing.assert_allclose(found, truth, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [models.CRF(models.ALL_EDITS), models.NeuralCRF(width=4)], ids=["crf", "neural"]
)
def test_models_work_inside_shard_map(model):
    pairs = models.encode(["ab c", "b", "a", "cd"]), models.encode(["abc", "b d", "", "c"])
    mapped = jax.vmap(model.log_odds, (None, 0))
    spread = jax.shard_map(
        mapped, mesh=mesh_of(AxisType.Auto), in_specs=(P(), P("x")), out_specs=P("x")
    )
    np.testing.assert_allclose(*(jax.jit(g)(model.init(), pairs) for g in (spread, mapped)), 1e-5)


@pytest.mark.parametrize("function", [several, slow(the_rest)])
def test_an_export_with_an_open_batch_size_serialises_and_runs(function):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 6, 5"), np.float32)
    exported = jax.export.export(jax.jit(jax.vmap(function)), platforms=["cpu", "cuda"])(shape)
    reloaded = jax.export.deserialize(exported.serialize())
    first_three = jax.tree.map(lambda array: array[:3], on_one_device(function))
    assert_same(reloaded.call(SCORES[:3]), first_three)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "functions"), [("cuda", [several]), ("tpu", [several, the_rest])]
)
def test_every_function_lowers_for_accelerators(platform, functions):
    """The test of export lowers the rest for CUDA."""

    def lowered(function, *example):
        return jax.jit(function).trace(*example).lower(lowering_platforms=(platform,)).as_text()

    for function in functions:
        assert "custom_call @jaxsp" not in lowered(jax.vmap(function), SCORES)
    gradient = lowered(jax.vmap(jax.grad(total)), jax.ShapeDtypeStruct((256, 200, 200), np.float32))
    assert gradient.count("stablehlo.while") == 2


@pytest.mark.slow
def test_every_model_lowers_for_an_accelerator():
    """A GPU and a TPU get the same scan, and the test above lowers that for both."""
    pairs = models.encode(["ab c", "b"]), models.encode(["abc", "b d"])
    word_crf, speller = models.WordCRF(), models.NeuralTransduction("ab", "ab", width=4)
    cases = [(word_crf, word_crf.similarity, (word_crf.encode(["a", "b c"]),) * 2)]
    for model in (
        models.CRF(models.ALL_EDITS),
        models.NeuralCRF(),
        models.PairHMM(),
        models.RistadYianilos(),
    ):
        cases.append((model, model.similarity, pairs))
    cases.append((speller, lambda *a: speller.search(4, 2).hypotheses(*a).scores[0], pairs[0]))
    for model, function, inputs in cases:
        params = jax.eval_shape(model.init)
        traced = jax.jit(jax.vmap(jax.grad(function), (None, 0))).trace(params, inputs)
        assert "custom_call @jaxsp" not in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("sweep", "platform"), [("auto", "cpu"), ("auto", "cuda"), slow("scan", "cpu")]
)
def test_a_shared_tables_counts_are_added_up_once(sweep, platform, monkeypatch):
    use(sweep, monkeypatch)
    rng = np.random.default_rng(0)
    table, (x, y) = rng.normal(size=(500, 500)), rng.integers(500, size=(2, 256, 20))

    def by_codes(table):
        totals = jax.vmap(lambda x, y: jaxsp.log_partition(Lattice.from_tokens(x, y, table)))
        return totals(x, y).sum()

    lowered = jax.jit(jax.grad(by_codes)).trace(table).lower(lowering_platforms=(platform,))
    assert not re.search("256x500x500|500x500x256", lowered.as_text())
    if (platform == "cpu") == (jax.default_backend() == "cpu"):  # so it can run here
        dense = jax.grad(lambda table: jax.vmap(total)(table[x[:, :, None], y[:, None]]).sum())
        np.testing.assert_allclose(lowered.compile()(table), jax.jit(dense)(table), atol=1e-5)


@pytest.mark.parametrize("sweep", ["auto", slow("scan")])
def test_a_gradient_through_marginals_is_a_covariance_over_paths(sweep, monkeypatch, float64):
    use(sweep, monkeypatch)
    rng = np.random.default_rng(0)
    scores, costs = rng.normal(size=(3, 4)), rng.normal(size=(3, 4, 5))
    lattice = jax.jit(lattice_of)(scores)
    paths = all_paths(lattice)
    uses = np.array([cell_marginals(lattice, [path]) for path in paths])
    chances, path_costs = probabilities(paths), (uses * costs).sum((1, 2, 3))
    truth = np.einsum("p,pij", chances * (path_costs - chances @ path_costs), uses[:, 0, 1:, 1:])
    gradient = jax.jit(jax.grad(lambda s: jnp.sum(jaxsp.marginals(lattice_of(s)) * costs)))
    np.testing.assert_allclose(gradient(scores), truth, atol=1e-10)


@pytest.mark.slow
def test_a_third_derivative_is_the_third_cumulant(float64):
    scores = SCORES[0, :3, :3].astype(float)
    paths = all_paths(jax.jit(lattice_of)(scores))
    chances = probabilities(paths)
    deletions = np.array([sum(edit == 1 for edit, *_ in path.steps) for path in paths])
    third = jax.jit(jax.grad(jax.grad(jax.grad(lambda gap: total(scores, gap)))))(-1.0)
    assert third == pytest.approx(chances @ (deletions - chances @ deletions) ** 3)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda: (np.zeros(3),), "Wrap an array in OnX"),
        (lambda: OnX(np.zeros(3)), "a tuple of terms"),
        (lambda: (Table.dense(np.zeros((2, 2))),), r"jnp.pad\(array, \(1, 0\)\)"),
    ],
)
def test_misplaced_weights_name_the_cure(weights, message):
    with pytest.raises(ValueError, match=message):
        jaxsp.log_partition(Lattice((Edit(1, 1, weights()),), (2, 2)))


def test_a_model_refuses_raw_strings_and_unknown_labels():
    crf, pair = models.CRF(models.CHARACTER_EDITS, ("same",)), (models.encode("a"),) * 2
    for model in (crf, models.WordCRF()):
        with pytest.raises(ValueError, match=r"not a str. Use .*encode"):
            model.log_odds(model.init(), ("a", "b"))
    with pytest.raises(ValueError, match="but this is -1"):
        crf.score(crf.init(), pair, -1)
    scores = jax.jit(jax.vmap(crf.score, (None, None, 0)))(crf.init(), pair, np.arange(3))
    assert np.isnan(scores).tolist() == [False, False, True]
