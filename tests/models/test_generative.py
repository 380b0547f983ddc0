import functools
import itertools

import jax
import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein as RapidLevenshtein
from scipy.special import comb

from jaxsp import recipe
from jaxsp.models import AffineGap, Levenshtein, PairHMM, RistadYianilos, encode

pytestmark = pytest.mark.usefixtures("float64")

SYMBOLS = 7  # "a", "b", and five classes of unseen character


def known(model, stop):
    """Parameters that only ever emit "a" and "b"."""

    def padded(*rows):
        array = np.squeeze(np.array(rows))
        return np.pad(array, (0, SYMBOLS - 2))

    counts = {"substitute": padded([0.45, 0.05], [0.05, 0.25])}
    if isinstance(model, PairHMM):
        moves = np.array([[0.7, 0.2, stop], [0.7, 0.15, stop], [0.4, 0.4, stop]])
        counts |= {"gap": padded([0.3, 0.7]), "moves": moves}
    else:
        counts |= {"delete": padded([0.08, 0.02]), "insert": padded([0.03, 0.07]), "stop": stop}
    with np.errstate(divide="ignore"):
        return jax.jit(model.normalize)(jax.tree.map(np.log, counts))


def draw(model, probabilities, rng):
    """Samples a pair edit by edit, without a lattice."""

    def choose(p):
        cumulative = p.cumsum()
        return cumulative.searchsorted(rng.random() * cumulative[-1], side="right")

    x, y, last = "", "", "start"
    totals = np.array([p.sum() for p in probabilities.values()])
    while True:
        if isinstance(model, PairHMM):
            row = probabilities["moves"][{"start": 0, "substitute": 1}.get(last, 2)]
            gap = ["delete", "insert"][rng.integers(2)] if last[0] == "s" else last
            last = ["substitute", gap, "stop"][choose(row)]
        else:
            last = list(probabilities)[choose(totals)]
        if last == "stop":
            return x, y
        if last == "substitute":
            a, b = divmod(choose(probabilities[last]), SYMBOLS)
            x, y = x + "ab"[a], y + "ab"[b]
        else:
            symbol = "ab"[choose(probabilities.get(last, probabilities.get("gap")))]
            x, y = (x + symbol, y) if last == "delete" else (x, y + symbol)


@functools.partial(jax.jit, static_argnums=0)
def scores(model, params, pairs):
    return jax.vmap(model.score, (None, 0, 0))(params, *pairs)


def batch(pairs):
    return tuple(encode(side) for side in zip(*pairs, strict=True))


MODELS = [RistadYianilos("ab"), PairHMM("ab")]


@pytest.mark.parametrize("model", MODELS, ids=["Ristad-Yianilos", "pair HMM"])
def test_probabilities_sum_to_one(model):
    strings = ["".join(s) for n in range(7) for s in itertools.product("ab", repeat=n)]
    pairs = batch(itertools.product(strings, strings))
    mass = np.exp(scores(model, known(model, stop=8.0), pairs)).sum()
    assert 1 - 1e-6 < mass < 1 + 1e-12


@pytest.mark.parametrize("model", MODELS, ids=["Ristad-Yianilos", "pair HMM"])
def test_em_recovers_known_parameters_and_never_worsens(model):
    truth, rng = jax.tree.map(np.exp, known(model, stop=0.25)), np.random.default_rng(0)
    data = recipe.Examples(batch([draw(model, truth, rng) for _ in range(3000)]), None)

    def score(params, pair, _):
        return model.score(params, *pair)

    objective = recipe.Objective(lambda *a: -score(*a), jax.device_put(data), model.prior)
    result = recipe.closed_form_em(score, model.m_step, 60, 1e-6)(objective, model.init())
    assert np.all(np.diff(result.losses) < 1e-7)
    for name, probabilities in truth.items():
        np.testing.assert_allclose(np.exp(result.params[name]), probabilities, atol=0.045)

    unseen = scores(model, result.params, batch([("é", "é"), ("é", "ж")]))
    assert -np.inf < unseen[1] < unseen[0]


def test_unseen_characters_share_their_class_probability_exactly():
    model = RistadYianilos("")
    params = model.init() | {"delete": np.full(5, -np.inf), "insert": np.full(5, -np.inf)}
    same, different = np.exp(scores(model, params, batch(["aa", "ab"])))
    letters = np.exp(params["substitute"][2, 2] + params["stop"])
    assert 100 * same + 2 * comb(100, 2) * different == pytest.approx(float(letters))


def test_fixed_costs():
    rng = np.random.default_rng(0)
    pairs = [["".join(rng.choice([*"abc"], rng.integers(9))) for _ in "xy"] for _ in range(50)]
    truth = [RapidLevenshtein.normalized_distance(*pair) for pair in pairs]
    np.testing.assert_allclose(jax.vmap(Levenshtein().distance, (None, 0))({}, batch(pairs)), truth)
    one_gap = AffineGap(open=2.0, extend=0.5).distance({}, (encode("abcdefgh"), encode("abfgh")))
    assert one_gap == pytest.approx((2 + 2 * 0.5) / 8)
