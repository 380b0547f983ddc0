import dataclasses
import itertools

import jax
import numpy as np
import pytest
from Bio import Align
from matplotlib.figure import Figure
from scipy.special import logsumexp

import jaxsp
from jaxsp import Lattice
from jaxsp.lattice.dispatch import backends
from tests.enumeration import all_paths, cell_marginals, log_sum, random_lattice

MODES = {"global": lambda lattice: lattice, "semi-global": jaxsp.semi_global, "local": jaxsp.local}


@pytest.mark.parametrize("mode", MODES)
def test_affine_scores_agree_with_biopython(mode):
    matrix = Align.substitution_matrices.load("BLOSUM62")
    aligner = Align.PairwiseAligner(
        substitution_matrix=matrix, open_gap_score=-5, extend_gap_score=-1
    )
    aligner.mode = "local" if mode == "local" else "global"
    if mode == "semi-global":
        aligner.end_insertion_score = 0
    rng = np.random.default_rng(0)
    x, y, lengths = *rng.integers(6, size=(2, 60, 14)), rng.integers(1, 15, (60, 2))

    def best(x, y, lengths):
        lattice = Lattice.from_tokens(x, y, np.array(matrix), -1.0, lengths, gap_open=-4.0)
        return jaxsp.log_partition(MODES[mode](lattice), temperature=0)

    def protein(ids):
        return "".join(matrix.alphabet[k] for k in ids)

    truth = [
        aligner.score(protein(a[:n]), protein(b[:m]))
        for a, b, (n, m) in zip(x, y, lengths, strict=True)
    ]
    np.testing.assert_array_equal(jax.jit(jax.vmap(best))(x, y, lengths), truth)


@pytest.mark.parametrize("mode", ["semi-global", "local"])
def test_free_ends_count_each_alignment_of_each_stretch_once(mode, float64):
    rng = np.random.default_rng(0)
    substitute, delete, insert = rng.normal(size=(2, 3)), rng.normal(size=2), rng.normal(size=3)
    ends = {"initial": rng.normal(size=3), "final": rng.normal(size=3)}

    @jax.jit
    def padded(*arguments):
        return dataclasses.replace(Lattice.from_scores(*arguments, gap_open=-0.5), **ends)

    def stretch(x, y):
        """Moves the stretch to the front, so that every lattice has one shape."""
        gaps = np.roll(delete, -x.start), np.roll(insert, -y.start)
        lengths = x.stop - x.start, y.stop - y.start
        return padded(np.roll(substitute, (-x.start, -y.start), (0, 1)), *gaps, lengths)

    def slices(size):
        return [slice(*s) for s in itertools.combinations_with_replacement(range(size + 1), 2)]

    xs = slices(2) if mode == "local" else [slice(0, 2)]
    scores = [p.score for x in xs for y in slices(3) for p in all_paths(stretch(x, y)) if p.steps]
    if mode == "local":
        scores += list(ends["initial"] + ends["final"])
    whole = jax.jit(MODES[mode])(stretch(slice(0, 2), slice(0, 3)))
    assert jaxsp.log_partition(whole) == pytest.approx(logsumexp(scores))


@pytest.mark.parametrize("band", [0, 1])
def test_a_band_agrees_with_enumeration(band, float64):
    for seed in range(6):
        lattice = random_lattice(1, seed, (5, 5), forbid=0.03, marks=False)
        lattice = dataclasses.replace(lattice, band=band)
        paths = all_paths(lattice)
        assert jaxsp.log_partition(lattice) == pytest.approx(log_sum(paths))
        truth = cell_marginals(lattice, paths)
        np.testing.assert_allclose(jaxsp.marginals(lattice), truth, atol=1e-10)


def temporary_bytes(length, band=None):
    def value(gap, x):
        return jaxsp.log_partition(Lattice.from_tokens(x, x, gap=gap, gap_open=-1.0, band=band))

    compiled = jax.jit(jax.grad(value)).lower(-1.0, np.zeros(length, int)).compile()
    return compiled.memory_analysis().temp_size_in_bytes


def test_memory_of_the_scans_gradient(monkeypatch):
    monkeypatch.setenv("JAXSP_SWEEP", "scan")
    assert temporary_bytes(5000) < 200e6
    assert temporary_bytes(20_000, band=8) < 50e6


def test_checkpoints_change_nothing(monkeypatch, float64):
    monkeypatch.setenv("JAXSP_SWEEP", "scan")
    monkeypatch.setattr(backends, "CPU_SCAN", dataclasses.replace(backends.CPU_SCAN, chart_bytes=0))
    lattice = random_lattice(1, 1, (5, 3), forbid=0)  # a shape that no other test has compiled
    truth = cell_marginals(lattice, all_paths(lattice))
    np.testing.assert_allclose(jaxsp.marginals(lattice), truth, atol=1e-10)


def test_plot_shows_the_posterior_and_keeps_labels_as_text():
    x, y = ["$\\bad$", "b"], ["b"]
    lattice = Lattice.from_tokens([0, 1, 9], [1], np.eye(2) - 1, lengths=(2, 1))
    axes = jaxsp.plot_posterior(lattice, x, y, Figure().subplots())
    axes.figure.draw_without_rendering()
    truth = cell_marginals(lattice, all_paths(lattice)).sum(0)
    np.testing.assert_allclose(axes.images[0].get_array()[1:], truth[1:3], atol=1e-6)
    assert [label.get_text() for label in axes.get_yticklabels()] == x
