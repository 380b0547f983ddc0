"""Independent truth: random machines, and every path through a lattice listed one by one."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp

from jaxsp import Lattice
from jaxsp.lattice import Compare, Edit, OnX, OnY, Table


class Path(NamedTuple):
    score: float
    start: int
    steps: tuple  # (edit, i, j) at the end of each step


def random_lattice(machine_seed, weight_seed=0, shape=None, scale=1.0, forbid=0.1, marks=True):
    """One machine seed gives one pytree structure, so many weight seeds share a compilation."""
    layout, rng = np.random.default_rng(machine_seed), np.random.default_rng(weight_seed)
    n, m = shape or [(3, 4), (4, 3), (4, 4)][machine_seed % 3]
    states = 1 + machine_seed % 3

    def weights(*size):
        return np.where(rng.random(size) < forbid, -np.inf, scale * rng.normal(size=size))

    def codes():
        return rng.integers(0, 3, n + 1), rng.integers(0, 3, m + 1)

    def span(kind, size):
        return rng.random(size + 1) < 0.5 if kind == "marks" else kind

    makers = [
        lambda: OnX(weights(n + 1)),
        lambda: OnY(weights(m + 1)),
        lambda: Compare(*codes(), weights(n + 1), weights(n + 1)),
        lambda: Table(*codes(), weights(3, 3)),
        lambda: Table.dense(weights(n + 1, m + 1)),
    ]
    rare = [(2, 2), (2, 1), (0, 2)]
    if marks:
        rare = [("marks", 0), (0, "marks"), ("marks", "marks"), (1, "marks"), ("marks", 2), *rare]
    kinds = [(1, 1), (1, 0), (0, 1), *(rare[(2 * machine_seed + k) % len(rare)] for k in (0, 1))]
    edits = tuple(
        Edit(
            span(x_kind, n),
            span(y_kind, m),
            tuple(makers[k]() for k in layout.choice(5, layout.integers(0, 3))),
            target=int(layout.integers(states)),
            sources=None if index < 4 else (int(layout.integers(states)),),
        )
        for index, (x_kind, y_kind) in enumerate(kinds)
    )
    lengths = np.array([rng.integers(size + 1) if rng.random() < 0.4 else size for size in (n, m)])
    return Lattice(edits, (n, m), weights(states, 5), weights(states), weights(states), lengths)


def _ends(span, begin, length):
    if isinstance(span, int):
        return [begin + span] if begin + span <= length else []
    span = np.asarray(span)
    return [
        e for e in range(begin + 1, length + 1) if span[begin] and not span[begin + 1 : e].any()
    ]


def _weight(term, i, j):
    def at(array, index):
        return float(np.asarray(array)[index] if np.ndim(array) else array)

    if isinstance(term, OnX | OnY):
        return at(term.score, i if isinstance(term, OnX) else j)
    x, y = int(at(term.x_code, i)), int(at(term.y_code, j))
    if isinstance(term, Compare):
        return at(term.equal if x == y else term.unequal, i)
    return at(term.table, (x, y))


def all_paths(lattice):
    """Every path with a finite score."""
    lattice = jax.device_get(lattice)
    n, m = map(int, lattice.shape if lattice.lengths is None else lattice.lengths)

    def lookup(array, *index):
        return 0.0 if array is None else float(np.asarray(array)[index])

    @functools.cache
    def steps_from(state, i, j):
        """Each step that can come next, with its log-weight and the state that it enters."""
        steps = []
        for index, edit in enumerate(lattice.edits):
            if edit.sources is not None and state not in edit.sources:
                continue
            for a in _ends(edit.x_span, i, n):
                for b in _ends(edit.y_span, j, m):
                    away = abs(a * m - b * n) / max(n, m) if lattice.slanted else abs(a - b)
                    if lattice.band is not None and away > lattice.band:
                        continue
                    gain = lookup(lattice.transitions, state, index)
                    gain += sum(_weight(term, a, b) for term in edit.weights)
                    steps.append(((index, a, b), gain, edit.target))
        return steps

    def extend(path, state, i, j):
        if path.score == -np.inf:
            return
        if (i, j) == (n, m):
            yield path._replace(score=path.score + lookup(lattice.final, state))
        for step, gain, target in steps_from(state, i, j):
            longer = Path(path.score + gain, path.start, (*path.steps, step))
            yield from extend(longer, target, *step[1:])

    initial = [0.0] if lattice.initial is None else np.asarray(lattice.initial).tolist()
    paths = [p for s, w in enumerate(initial) for p in extend(Path(w, s, ()), s, 0, 0)]
    return [path for path in paths if path.score > -np.inf]


def forward_algorithm(substitute, delete, insert, allowed=lambda i, j: True):
    """The log-partition of `Lattice.from_scores`, for pairs with too many paths to list."""
    n, m = len(delete), len(insert)
    chart = np.full((n + 1, m + 1), -np.inf)
    chart[0, 0] = 0
    for i, j in np.ndindex(chart.shape):
        if not allowed(i, j):
            continue
        if i and j:
            chart[i, j] = chart[i - 1, j - 1] + substitute[i - 1, j - 1]
        if i:
            chart[i, j] = np.logaddexp(chart[i, j], chart[i - 1, j] + delete[i - 1])
        if j:
            chart[i, j] = np.logaddexp(chart[i, j], chart[i, j - 1] + insert[j - 1])
    return chart[n, m]


def log_sum(paths):
    return logsumexp([path.score for path in paths]) if paths else -np.inf


def probabilities(paths):
    return np.exp(np.array([path.score for path in paths]) - log_sum(paths))


def cell_marginals(lattice, paths):
    counts = np.zeros((len(lattice.edits), lattice.shape[0] + 1, lattice.shape[1] + 1))
    for path, probability in zip(paths, probabilities(paths), strict=True):
        for step in path.steps:
            counts[step] += probability
    return counts


def key_of(alignment):
    """An alignment in the form of a path's (start, steps)."""
    return int(alignment.start), tuple((e, x.stop, y.stop) for e, x, y in alignment.script())
