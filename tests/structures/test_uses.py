"""The structures at real sizes, under transforms and in the recipe."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxsp
from experiments.baselines import textbook
from jaxsp import Chain, DependencyTree, Grammar, SemiMarkov, SpanTree, recipe

RNG = np.random.default_rng(0)
PROJECTIVE_FOREST = functools.partial(DependencyTree, projective=True, single_root=False)
# Each structure, its textbook log-partition, and its arrays' shapes for n positions and k labels.
KINDS = {
    "chain": (Chain, textbook.chain, lambda n, k: [(n, k), (k, k)]),
    "semi-Markov": (SemiMarkov, textbook.semi_markov, lambda n, k: [(n, 3, k), (k, k)]),
    "span tree": (SpanTree, textbook.span_tree, lambda n, k: [(n, n, k)]),
    "grammar": (Grammar, textbook.grammar, lambda n, k: [(n, k), (2, k + 2, k + 2), (2,)]),
    "projective": (PROJECTIVE_FOREST, textbook.eisner, lambda n, k: [(n, n)]),
    "spanning": (DependencyTree, textbook.matrix_tree, lambda n, k: [(n, n)]),
}
pytestmark = pytest.mark.slow


def weights_of(kind, n, labels):
    return [RNG.normal(size=shape).astype(np.float32) for shape in KINDS[kind][2](n, labels)]


def with_gradient(function, count):
    return jax.jit(jax.value_and_grad(function, range(count)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_sentence_agrees_with_the_textbook_in_float64(kind):
    build, total, _ = KINDS[kind]
    weights = weights_of(kind, 37, 30 if kind == "chain" else 4)
    found = with_gradient(lambda *w: jaxsp.log_partition(build(*w)), len(weights))(*weights)
    with jax.enable_x64():
        truth = with_gradient(total, len(weights))(*(array.astype(float) for array in weights))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-5), found, jax.device_get(truth)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_the_program_does_not_grow_with_length_or_labels(kind):
    def lines(n, labels):
        weights = weights_of(kind, n, labels)
        gradient = with_gradient(lambda *w: jaxsp.log_partition(KINDS[kind][0](*w)), len(weights))
        return gradient.lower(*weights).as_text().count("\n")

    assert lines(120, 100) <= 1.05 * lines(12, 30)


def test_heavy_cycles_cost_no_precision():
    """Words prefer each other in pairs, ever more, which takes each way to the total in turn."""
    pairs = np.pad(np.kron(np.eye(10), [[0, 1], [1, 0]]), (1, 0))
    for strength in (2, 6, 30, 1000):
        scores = (RNG.normal(size=pairs.shape) + strength * pairs).astype(np.float32)
        found = jaxsp.marginals(DependencyTree(scores))
        with jax.enable_x64():
            # Each pair keeps one of its two arcs, so a strength of 22 is as good as any larger.
            truth = jax.jit(jax.grad(textbook.matrix_tree))(scores - max(strength - 22, 0) * pairs)
        rounding = np.spacing(scores.max())  # of the scores themselves
        np.testing.assert_allclose(found, np.asarray(truth), atol=4e-5 + 5 * rounding)


def test_the_best_tree_of_a_long_sentence_is_edmonds():
    import networkx

    for seed in range(5):
        scores = 5 * np.random.default_rng(seed).normal(size=(40, 40)).astype(np.float32)
        graph = networkx.DiGraph()
        arcs = [(h, d, float(s)) for (h, d), s in np.ndenumerate(scores) if d not in (0, h)]
        graph.add_weighted_edges_from(arcs)
        truth = {d: h for h, d in networkx.maximum_spanning_arborescence(graph).edges}
        found = jaxsp.viterbi(DependencyTree(scores, single_root=False)).heads
        assert dict(enumerate(found[1:].tolist(), 1)) == truth


def everything(structure):
    drawn = jaxsp.sample(structure, jax.random.key(0))
    best = jaxsp.top_k(structure, 2)
    return jaxsp.entropy(structure), jaxsp.log_probability(structure, drawn), best.score


def losses(scores):
    labels, joint = jnp.array([1, 2]), scores[:, None] * scores[:3]
    return (
        jax.grad(jaxsp.ctc_loss)(scores, None, labels, None),
        jax.grad(jaxsp.rnnt_loss)(joint, None, labels, None),
        jax.grad(functools.partial(jaxsp.soft_dtw, band=1))(scores, scores[::-1]),
        jaxsp.forced_align(scores, None, labels, None).confidence,
        jaxsp.ctc_decode(scores).score,
        jaxsp.ctc_decode(scores, beam_width=2).score,
    )


@pytest.mark.parametrize("kind", [*list(KINDS)[1:], "losses"])
def test_meshes_and_export(kind):
    first, *shared = weights_of("spanning" if kind == "losses" else kind, 4, 2)
    rows = RNG.normal(size=(4, *first.shape)).astype(np.float32)
    mapped = jax.vmap(
        losses if kind == "losses" else lambda w: everything(KINDS[kind][0](w, *shared))
    )
    results = [jax.jit(mapped)(rows)]
    mesh = jax.make_mesh((2,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu")[:2])
    placed = jax.device_put(rows, NamedSharding(mesh, P("x")))
    results.append(jax.jit(mapped)(placed))
    results.append(
        jax.jit(jax.shard_map(mapped, mesh=mesh, in_specs=P("x"), out_specs=P("x")))(placed)
    )
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch,") + first.shape, np.float32)
    exported = jax.export.export(jax.jit(mapped), platforms=["cpu", "cuda", "tpu"])(shape)
    results.append(jax.export.deserialize(exported.serialize()).call(rows))
    for found in results[1:]:
        jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), found, results[0])


@pytest.mark.parametrize("kind", list(KINDS)[1:])
def test_the_recipe_learns_a_hidden_scorer(kind):
    first, *shared = weights_of(kind, 5, 2)

    def structure(params, x):
        return KINDS[kind][0](x @ params, *shared)

    def score(params, x, path):
        given = structure(params, x)
        return jaxsp.log_probability(
            given, path if len(path) > 1 else path[0]
        ) + jaxsp.log_partition(given)

    search = recipe.dynamic_program(
        score,
        lambda *arguments: jaxsp.viterbi(structure(*arguments))[1:],
        log_partition=lambda *arguments: jaxsp.log_partition(structure(*arguments)),
    )
    x, hidden = RNG.normal(size=(32, *first.shape, 3)), np.array([2.0, -1, 0.5])
    data = recipe.Examples(x, jax.vmap(search.predict, (None, 0))(hidden, x))
    for loss, learner in [
        (recipe.log_loss(search), recipe.lbfgs(8)),
        (recipe.perceptron_loss(search), recipe.minibatch(optax.sgd(0.02), 10, 8)),
    ]:
        found = learner(recipe.Objective(loss, data), jnp.zeros(3)).params
        assert found @ hidden > 0.97 * np.linalg.norm(found) * np.linalg.norm(hidden)


def test_arrays_of_one_position():
    for kind, (build, *_) in KINDS.items():
        structure = build(*weights_of(kind, 1, 2))
        if kind == "grammar":
            structure = dataclasses.replace(structure, root=np.zeros(4))
        ranked = jaxsp.top_k(structure, 3).score
        np.testing.assert_allclose(
            jaxsp.log_partition(structure), jax.nn.logsumexp(ranked), atol=1e-6
        )
