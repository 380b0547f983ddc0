"""Compares the CRF with a second implementation, which works on Python strings."""

import functools
import re

import jax
import numpy as np
import pytest
from scipy.special import logsumexp

import jaxsp
from jaxsp import recipe
from jaxsp.models import ALL_EDITS, CHARACTER_EDITS, CRF, PAPER_FEATURES, encode
from tests.enumeration import all_paths, log_sum

LEXICON = ("st", "ab")
PAIRS = [
    ("ab st", "st, ba"),
    ("a (b) c", "(x a"),
    ("ibm", "i bu mo"),
    ("st. 1", "sat 12"),
    ("sat ab", "st  ab"),
    ("", "ab"),
    (" ((a))", "a"),
]


def word_at(text, i):
    """The word that begins at i, and the end of what trails it."""
    found = re.compile(r"(?<!\w)(\w+)\W*").match(text, i)
    return (found[1], found.end()) if found else ("", None)


def abbreviates(short, long):
    letters = iter(long)
    return (
        short.isalpha()
        and short != long
        and short[0] == long[:1]
        and all(c in letters for c in short)
    )


def moves(x, y, i, j):
    """Each edit that can begin at (i, j) and has no mirror listed here, and where it ends."""
    (word, end), (other, other_end) = word_at(x, i), word_at(y, j)
    bracket = re.compile(r"\([^()]*\)").match(x, i)
    allowed = {
        "delete": (i < len(x), i + 1, j),
        "delete word": (word, end, j),
        "delete lexicon word": (word in LEXICON, end, j),
        "delete shared word": (word in re.findall(r"\w+", y), end, j),
        "delete parenthesis": (bracket, bracket and bracket.end(), j),
        "expand abbreviation": (abbreviates(word, other), end, other_end),
        "expand initial": (
            len(other) > 1 and x[i : i + 1] == other[0] and x[i].isalpha(),
            i + 1,
            other_end,
        ),
    }
    return [(name, a, b) for name, (possible, a, b) in allowed.items() if possible]


def all_moves(x, y, i, j):
    mirrors = {"expand abbreviation": "abbreviate", "expand initial": "take initial"}
    found = moves(x, y, i, j)
    found += [
        (mirrors.get(n, n.replace("delete", "insert")), b, a) for n, a, b in moves(y, x, j, i)
    ]
    if i < len(x) and j < len(y):
        found.append(("substitute", i + 1, j + 1))
    if len(set(x[i : i + 2])) == 2 and x[i : i + 2] == y[j : j + 2][::-1]:
        found.append(("swap", i + 2, j + 2))
    (word, end), (other, other_end) = word_at(x, i), word_at(y, j)
    if word != other and word in LEXICON and other in LEXICON:
        found.append(("substitute word", end, other_end))
    return found


def batch(pairs, size=8):
    return tuple(encode(side, size) for side in zip(*pairs, strict=True))


def random_params(crf, seed=0):
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda a: rng.normal(size=a.shape), crf.init())


def test_every_edit_agrees_with_a_recursion_on_strings(float64):
    crf = CRF(ALL_EDITS, (), states=1, lexicon=LEXICON)
    params = random_params(crf)
    weight, used = dict(zip(ALL_EDITS, params["transitions"][1, 0], strict=True)), set()

    @functools.cache
    def rest(x, y, i, j):
        if (i, j) == (len(x), len(y)):
            return params["final"][1, 0]
        used.update(name for name, *_ in all_moves(x, y, i, j))
        return logsumexp([weight[name] + rest(x, y, a, b) for name, a, b in all_moves(x, y, i, j)])

    pairs = PAIRS + [(y, x) for x, y in PAIRS]
    found = jax.jit(jax.vmap(lambda pair: crf.score(params, pair, 1)))(batch(pairs))
    np.testing.assert_allclose(found, [rest(x, y, 0, 0) for x, y in pairs], rtol=1e-12)
    assert used == set(ALL_EDITS)


def active_features(x, y, edit, i, j):
    a, b = x[i - 1] if edit != "insert" else "", y[j - 1] if edit != "delete" else ""
    active = {
        "punctuation in x": a in [*".,"],
        "punctuation in y": b in [*".,"],
        "end of x": i == len(x),
        "end of y": j == len(y),
        "next same": x[i : i + 1] == y[j : j + 1],
        "next different": x[i : i + 1] != y[j : j + 1],
    }
    if edit == "substitute":
        active |= {"same": a == b, "different": a != b}
        for kind, has in (("letter", str.isalpha), ("digit", str.isdigit)):
            active[f"same {kind}"] = has(a) and a == b
            active[f"different {kind}"] = has(a) and has(b) and a != b
            active[f"{kind} mismatch"] = has(a) != has(b)
    return [name for name, holds in active.items() if holds]


def test_the_papers_features_fire_where_they_should(float64):
    crf, x, y = CRF(CHARACTER_EDITS, PAPER_FEATURES), "ab1.2", "a,1c3"
    params = jax.tree.map(np.zeros_like, crf.init())
    rng = np.random.default_rng(0)
    weights = {name: rng.normal() for name in PAPER_FEATURES}
    params["features"] = {n: w + weights[n] for n, w in params["features"].items()}
    lattice = jax.jit(crf.lattice)(params, encode(x, 6), encode(y, 7), 1)
    paths = all_paths(jax.device_get(lattice))
    assert len(paths) == 1683  # the Delannoy number
    for path in paths[::7]:
        steps = [active_features(x, y, CHARACTER_EDITS[e], i, j) for e, i, j in path.steps]
        assert path.score == pytest.approx(sum(weights[name] for step in steps for name in step))


@pytest.mark.parametrize("settings", [{"order": 2}, {"states": 2}, {"states": "edit"}])
def test_other_machines_agree_with_enumeration(settings, float64, monkeypatch):
    monkeypatch.setenv("JAXSP_SWEEP", "scan")  # it compiles sooner than a kernel for one lattice
    crf = CRF((*CHARACTER_EDITS, "swap"), ("same", "different"), **settings)
    lattice = jax.jit(crf.lattice)(random_params(crf), encode("ab"), encode("ba"), 0)
    assert jaxsp.log_partition(lattice) == pytest.approx(
        log_sum(all_paths(jax.device_get(lattice)))
    )


def test_second_order_weights_depend_on_the_state_left():
    first, second = (CRF(CHARACTER_EDITS, ("same",), order=k).init()["features"] for k in (1, 2))
    assert (first["same"].shape, second["same"].shape) == ((2, 1), (2, 3))


@pytest.fixture(scope="module")
def problem():
    crf = CRF(CHARACTER_EDITS, ("same", "different"))
    search = recipe.enumeration(crf.score, np.arange(2))
    data = recipe.Examples(batch(PAIRS), np.arange(len(PAIRS)) % 2)
    return crf, search, recipe.Objective(recipe.log_loss(search), data, recipe.gaussian_prior(2.0))


def test_em_never_worsens_the_objective_and_meets_direct_training(problem, float64):
    crf, search, objective = problem
    result = recipe.em(search, max_steps=60)(objective, crf.init())
    assert np.all(np.diff(result.losses) <= 1e-9) and result.losses[-1] < result.losses[0] / 2
    direct = recipe.lbfgs()(objective, result.params)
    assert direct.losses[-1] == pytest.approx(result.losses[-1], rel=0.02)


def test_ems_surrogate_touches_the_objective_and_lies_above_it(problem, float64):
    crf, search, objective = problem
    params = random_params(crf)
    surrogate = recipe.em_surrogate(search, objective, params)
    touching = (jax.tree.leaves(f.value_and_gradient(params)) for f in (surrogate, objective))
    for ours, truth in zip(*touching, strict=True):
        np.testing.assert_allclose(ours, truth, atol=1e-9)
    elsewhere = random_params(crf, 1)
    assert surrogate.value_and_gradient(elsewhere)[0] > objective.value_and_gradient(elsewhere)[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edits": ["substitute"]}, "must include"),
        ({"features": ["sane"]}, "Unknown feature 'sane'"),
        ({"states": 0}, "states must be"),
        ({"lexicon": ["two words"]}, "not one word"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        CRF(**settings)


def test_per_character_log_odds_do_not_grow_with_length():
    def log_odds(crf, repeats):
        text = encode("abc" * repeats, 120)
        return compiled(crf, crf.init(), (text, text))

    compiled = jax.jit(CRF.log_odds, static_argnums=0)
    features = "same", "different"
    plain, scaled = (CRF(CHARACTER_EDITS, features, per_character=flag) for flag in (None, True))
    assert log_odds(plain, 40) > 1.9 * log_odds(plain, 20) > 0
    np.testing.assert_allclose(log_odds(scaled, 20), log_odds(plain, 20) * 24 / 132, rtol=1e-5)
    np.testing.assert_allclose(log_odds(scaled, 40), log_odds(scaled, 20), rtol=0.1)
