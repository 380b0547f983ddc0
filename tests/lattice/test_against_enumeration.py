import jax
import numpy as np
import pytest

import jaxsp
from tests.enumeration import all_paths, cell_marginals, key_of, log_sum, random_lattice


def cases(machine):
    """Lattices of one form, at small and large scales, each with all its paths."""
    lattices = [random_lattice(machine, k, scale=[1.0, 1.0, 2000.0][k % 3]) for k in range(24)]
    listed = [(lattice, all_paths(lattice)) for lattice in lattices]
    assert sum(len(paths) > 1 for _, paths in listed) > 10
    return listed


@pytest.mark.parametrize("machine", range(4))  # between them they have every kind of span
def test_marginals(machine, float64):
    for lattice, paths in cases(machine):
        truth = cell_marginals(lattice, paths)
        np.testing.assert_allclose(jaxsp.marginals(lattice), truth, atol=1e-10)


@pytest.mark.parametrize("machine", [0, 1, 2])  # only 0 skips words
def test_value_and_best_path(machine, float64):
    for lattice, paths in cases(machine):
        np.testing.assert_allclose(jaxsp.log_partition(lattice), log_sum(paths), 1e-12, 1e-12)
        best = jaxsp.viterbi(lattice)
        np.testing.assert_allclose(best.score, max((p.score for p in paths), default=-np.inf))
        if paths:
            scores = {(path.start, path.steps): path.score for path in paths}
            assert scores[key_of(best)] == pytest.approx(float(best.score))
        else:
            assert best.script() == []


def shifted(lattice, direction, step):
    return jax.tree.map(lambda a, d: a + step * d if a.dtype.kind == "f" else a, lattice, direction)


@pytest.mark.parametrize("machine", [1, 2])
def test_gradient_of_every_weight_matches_finite_differences(machine, float64):
    rng = np.random.default_rng(0)
    gradient_of = jax.jit(jax.grad(jaxsp.log_partition, allow_int=True))
    for seed in range(5):
        lattice = jax.tree.map(np.asarray, random_lattice(machine, seed, forbid=0.03))
        direction = jax.tree.map(lambda array: rng.normal(size=array.shape), lattice)
        gradient = jax.device_get(gradient_of(lattice))
        pairs = zip(jax.tree.leaves(gradient), jax.tree.leaves(direction), strict=True)
        slope = sum(np.sum(g * d) for g, d in pairs if g.dtype.kind == "f")
        up, down = (log_sum(all_paths(shifted(lattice, direction, h))) for h in (1e-6, -1e-6))
        assert slope == pytest.approx((up - down) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("scale", [1.0, 100.0, 1e12])
def test_float32_batch_with_weights_of_any_size(scale):
    lattices = [random_lattice(2, seed, scale=scale) for seed in range(20)]
    batch = jax.tree.map(lambda *arrays: np.stack(arrays), *lattices)
    values = jax.vmap(jaxsp.log_partition)(batch)
    assert values.dtype == np.float32
    truth = [log_sum(all_paths(lattice)) for lattice in lattices]
    np.testing.assert_allclose(values, truth, rtol=1e-5, atol=1e-5 * scale)
