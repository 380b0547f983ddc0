"""The cases whose pairs a second the speed experiment measures. Each runs in a new process.

A case takes pairs of strings and the pretrained matcher, sets up, and returns the call to time.
"""

import json
import sys
from collections.abc import Callable
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from rapidfuzz import distance, process

import jaxsp
from experiments.data import datasets
from experiments.support import timing
from jaxsp._optimize import descent
from jaxsp.models import CHARACTER_EDITS, CRF, Text, encode

Pairs = list[tuple[str, str]]
Timed = Callable[[], object]
Case = Callable[[Pairs, jaxsp.Matcher], Timed]

SMALL_CRF = CRF(CHARACTER_EDITS, ("same", "different"))
STRINGS = 20_000


def make_pairs(length: str, count: int, seed: int) -> Pairs:
    """Pairs of strings. ``length`` is a number of characters, "real" or "distinct".

    A number gives generated strings of that length, which recur as in a list of candidates. A tenth
    of those pairs are near matches. "distinct" is the same at 24 characters, but no string recurs.
    "real" gives random pairs of restaurant names and addresses.
    """
    rng = np.random.default_rng(seed)
    if length == "real":
        strings = [s for field in ("name", "address") for s in datasets.restaurant(field).strings]
        return [(strings[a], strings[b]) for a, b in rng.integers(len(strings), size=(count, 2))]
    distinct = length == "distinct"
    size, characters = (2 * count, 24) if distinct else (STRINGS, int(length))
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    originals = rng.choice(letters, (size // 2, characters))
    originals[:, 2:-1:3][rng.random(originals[:, 2:-1:3].shape) < 0.5] = " "
    typo = (rng.random(originals.shape) < 0.1) & (originals != " ")
    copies = np.where(typo, rng.choice(letters, originals.shape), originals)
    strings = ["".join(row) for row in np.concatenate([originals, copies])]
    if distinct:
        left, right = np.arange(count), count + np.arange(count)
        right[left % 10 > 0] = np.roll(right[left % 10 > 0], 1)
    else:
        left, right = rng.integers(size, size=(2, count))
        right[::10] = (left[::10] + size // 2) % size
    return [(strings[a], strings[b]) for a, b in zip(left, right, strict=True)]


def encoded_pairs(pairs: Pairs) -> tuple[Text, Text]:
    return jax.device_put(tuple(encode(side) for side in zip(*pairs, strict=True)))


def _labels(pairs: Pairs) -> np.ndarray:
    return (np.arange(len(pairs)) % 10 == 0).astype(np.int32)


def textbook_log_odds(params: dict, pair: tuple[Text, Text]) -> jax.Array:
    """The small CRF, written directly as nested scans with logsumexp."""
    x, y = pair
    low = -1e30  # -inf would make the gradient NaN

    def one_side(weights: dict) -> jax.Array:
        same, different = (weights["features"][name][0] for name in ("same", "different"))

        def enter(cell: jax.Array, edit: int) -> jax.Array:
            return jax.nn.logsumexp(cell + weights["transitions"][:, edit])

        def row(above: jax.Array, i: jax.Array) -> tuple[jax.Array, jax.Array]:
            def cell(left: jax.Array, column: tuple) -> tuple[jax.Array, jax.Array]:
                j, code, up, diagonal = column
                substitute = enter(diagonal, 0) + jnp.where(x.code[i] == code, same, different)
                substitute = jnp.where(i + j == 0, 0, substitute)
                states = jnp.stack([substitute, enter(up, 1), enter(left, 2)])
                return states, states

            none = jnp.full(3, low)
            columns = jnp.arange(len(y.code)), y.code, above, jnp.vstack([none, above[:-1]])
            cells = jax.lax.scan(cell, none, columns)[1]
            return cells, cells[y.length]

        ends = jax.lax.scan(row, jnp.full((len(y.code), 3), low), jnp.arange(len(x.code)))[1]
        return jax.nn.logsumexp(ends[x.length] + weights["final"])

    scores = jax.vmap(one_side)(params)
    return scores[1] - scores[0]


def _small(log_odds: Callable, gradient: bool) -> Case:
    def case(pairs: Pairs, _: jaxsp.Matcher) -> Timed:
        scores = jax.vmap(log_odds, (None, 0))
        function = jax.jit(jax.grad(lambda *a: scores(*a).sum()) if gradient else scores)
        params, encoded = SMALL_CRF.init(), encoded_pairs(pairs)
        return lambda: jax.block_until_ready(function(params, encoded))

    return case


def predict_proba(pairs: Pairs, matcher: jaxsp.Matcher) -> Timed:
    return lambda: matcher.predict_proba(pairs)


def training_gradient(pairs: Pairs, _: jaxsp.Matcher) -> Timed:
    """One evaluation of the default model's objective, as L-BFGS makes it."""
    caught = []

    def catch(
        objective: descent.ValueAndGradient, start: np.ndarray, *_: object
    ) -> descent.Descent:
        caught.append((objective, start))
        return descent.Descent(start, np.zeros(1), jaxsp.recipe.Stop.SMALL_CHANGE)

    with mock.patch.object(descent, "lbfgs", catch):
        jaxsp.Matcher().fit(pairs, _labels(pairs))
    ((objective, start),) = caught
    return lambda: objective(start)


def rapidfuzz(pairs: Pairs, _: jaxsp.Matcher) -> Timed:
    left, right = map(list, zip(*pairs, strict=True))
    weighted = {"scorer": distance.Levenshtein.distance, "scorer_kwargs": {"weights": (2, 3, 4)}}
    return lambda: process.cpdist(left, right, workers=-1, **weighted)


def highered(pairs: Pairs, _: jaxsp.Matcher) -> Timed:
    from highered import CRFEditDistance

    crf = CRFEditDistance()
    return lambda: [crf(left, right) for left, right in pairs]


def pyhacrf_gradient(pairs: Pairs, _: jaxsp.Matcher) -> Timed:
    from highered import CRFEditDistance
    from pyhacrf import pyhacrf

    # Disable its debug print. Redirecting it would still count the time spent formatting arrays.
    pyhacrf.print = lambda *_: None
    crf = CRFEditDistance()
    models = [
        crf.model._Model(crf.model._state_machine, features, crf.model.classes[1 - label])
        for features, label in zip(
            crf.feature_extractor.fit_transform(pairs), _labels(pairs), strict=True
        )
    ]
    return lambda: [model.forward_backward(crf.model.parameters) for model in models]


# For each case, its function and the number of pairs in one call at 24 characters.
CASES: dict[str, tuple[Case, int]] = {
    "textbook": (_small(textbook_log_odds, gradient=False), 4096),
    "sweep": (_small(SMALL_CRF.log_odds, gradient=False), 32768),
    "RapidFuzz (2, 3, 4)": (rapidfuzz, 100_000),
    "textbook gradient": (_small(textbook_log_odds, gradient=True), 1024),
    "sweep gradient": (_small(SMALL_CRF.log_odds, gradient=True), 8192),
    "highered": (highered, 4000),
    "predict_proba": (predict_proba, 100_000),
    "pyhacrf gradient": (pyhacrf_gradient, 200),
    "training gradient": (training_gradient, 8192),
}


def measure(name: str, length: str, seed: int, quick: bool) -> dict[str, float]:
    case, count = CASES[name]
    if length.isdigit() and int(length) > 24:
        count = max(count * 24**2 // int(length) ** 2, 64 if count >= 1024 else 2)
    count = max(count // 20, 2) if quick else count
    call = case(make_pairs(length, count, seed), jaxsp.Matcher.pretrained())
    first = timing.seconds_for(call)
    steady = float(np.median(timing.repeated_times(call, 2, 0.1 if quick else 1.0)))
    return {
        "rate": count / steady,
        "compile": max(first - steady, 0),
        "memory": timing.peak_megabytes(),
    }


if __name__ == "__main__":
    print(json.dumps(measure(*json.loads(sys.argv[1]))))
