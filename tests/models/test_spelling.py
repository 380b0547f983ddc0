import collections
import itertools
import math

import jax
import numpy as np
import pytest

import jaxsp
from jaxsp import recipe
from jaxsp.models import Spelling, encode
from jaxsp.models.spelling import sweeps, traced
from jaxsp.models.spelling.learning import fitted
from jaxsp.models.spelling.respelling import respellings
from jaxsp.models.spelling.saving import PRETRAINED, pretrained
from jaxsp.models.spelling.table import EDIT, EditTable, romanised_table
from jaxsp.models.spelling.words import WordPairs, pair_words
from jaxsp.text.words import Rarity
from tests.conftest import needs_library
from tests.respelt import SHIPPED, names

XS, YS = ["fa", "phaf", "a", "hap", "é"], ["pha", "fa", "aaph", "f", "ж"]


def alignments(x, y):
    """Every way to cut two strings into pairs of up to two symbols."""
    if not x and not y:
        yield ()
    for a, b in itertools.product(range(min(len(x), 2) + 1), range(min(len(y), 2) + 1)):
        if a or b:
            yield from (((x[:a], y[:b]), *rest) for rest in alignments(x[a:], y[b:]))


def enumerated(probability, x, y):
    """The total, and each edit's expected count."""
    weights = {path: math.prod(probability[edit] for edit in path) for path in alignments(x, y)}
    total, counts = sum(weights.values()), collections.Counter()
    for path, weight in weights.items():
        for edit in path:
            counts[edit] += weight / total
    return total, counts


def by_name(table, left, right):
    cells = zip(itertools.product(left, right), np.ravel(table).tolist(), strict=True)
    return collections.defaultdict(float, cells)


def random_table():
    edits = list(itertools.product(["", " ", *"afhp", "ph", "a ", " f"], repeat=2))[1:]
    counts = np.random.default_rng(0).gamma(0.5, size=len(edits)) + 0.01
    return EditTable(np.array([(*e, c) for e, c in zip(edits, counts, strict=True)], EDIT))


@pytest.mark.parametrize("native", [pytest.param(True, marks=needs_library), False])
def test_totals_and_counts_against_enumeration(native):
    table, weights = random_table(), np.array([1, 0.5, -2])
    segments = table.left.names.tolist(), table.right.names.tolist()
    probability = by_name(table.probabilities[:-1, :-1], *segments)
    words, ids = (table.left.encode(XS), table.right.encode(YS)), np.array([[0, 0], [3, 1], [2, 3]])
    if native:
        totals = sweeps.totals(table.probabilities, *words, ids)
        counts = sweeps.expected_counts(table.probabilities, *words, ids, weights)
    else:
        totals, counts = traced.sweep(table.probabilities, *words, ids, weights)
    expected = [enumerated(probability, f" {XS[x]} ", f" {YS[y]} ") for x, y in ids]
    np.testing.assert_allclose(totals, [math.log(total) for total, _ in expected], rtol=1e-5)
    for edit, count in by_name(counts[:-1, :-1], *segments).items():
        of_pairs = [found[edit] for _, found in expected]
        assert count == pytest.approx(weights @ of_pairs, abs=1e-4)


def test_a_marginal_sums_over_every_other_word():
    """With one symbol on the right, the other words are few enough to list."""
    table = np.zeros((4, 4))
    table[:3, :3] = [[0, 0.1, 0.05], [0.1, 0.3, 0.1], [0.05, 0.2, 0.1]]

    def repeated(lengths):
        segments = [[0, 1 if i else 3, 2 if i > 1 else 3] for n in lengths for i in range(n + 1)]
        starts = np.cumsum([0, *(n + 1 for n in lengths)])
        return sweeps.Segmented(starts, np.array(segments, np.int32))

    xs, ys = repeated([3]), repeated(range(31))
    totals = sweeps.totals(table, xs, ys, np.array([[0, k] for k in range(31)]))
    assert sweeps.marginals(table, xs)[0] == pytest.approx(np.logaddexp.reduce(totals), abs=1e-4)


def test_the_model_against_enumeration():
    model = Spelling("afhp", digraphs=("ph", "fa"))
    shape = model.init()["edits"].shape
    params = model.normalize({"edits": np.random.default_rng(0).normal(size=shape)})
    probability = by_name(np.exp(params["edits"]), *[model.segment_names] * 2)
    left, right = (collections.Counter() for _ in range(2))
    stop = probability.pop(("", ""))
    for (a, b), value in probability.items():
        left[a] += value
        right[b] += value

    def alone(text, by_segment):
        loop = 1 / (1 - by_segment[""])
        deletions = collections.Counter({(a, ""): p * loop for a, p in by_segment.items()})
        return enumerated(deletions, text, "")[0] * loop * stop

    similarity = jax.jit(model.similarity)
    for x, y in zip(XS[:4], YS[:4], strict=True):
        joint = enumerated(probability, x, y)[0] * stop
        expected = math.log(joint / alone(x, left) / alone(y, right))
        assert similarity(params, (encode(x, 4), encode(y, 4))) == pytest.approx(expected, abs=1e-4)


def test_closed_form_em_learns_a_digraph():
    ys = names(200, "Latin")
    xs = [y.replace("f", "ph").replace("m", "rn") for y in ys]
    model = Spelling(digraphs=("ph", "rn", "ka")).adapt(xs + ys)

    def score(params, pair, _):
        return model.score(params, *pair)

    data = recipe.Examples((encode(xs, 16), encode(ys, 16)), np.ones(200), np.ones(200))
    objective = recipe.Objective(lambda *args: -score(*args), data, model.prior)
    result = recipe.closed_form_em(score, model.m_step, 15)(objective, model.init())
    assert np.all(np.diff(result.losses) < 1e-3)
    costs = sorted(model.costs(result.params), key=lambda row: row.cost)
    changes = [(row.left, row.right) for row in costs if row.left != row.right]
    assert set(changes[:2]) == {("ph", "f"), ("rn", "m")}


def test_em_on_tables_learns_it_too():
    ys = names(200, "Latin")
    xs = [y.replace("f", "ph") for y in ys]
    start, pairs = romanised_table(xs, ys), WordPairs.side_by_side(xs, ys)
    table = fitted(start, start, pairs, np.ones(200), 3, digraphs=False)
    edits = np.sort(fitted(table, start, pairs, np.ones(200), 6).edits, order="count")[::-1]
    with_f = [(left, right) for left, right, _ in edits.tolist() if "f" in right]
    assert with_f[0] == ("ph", "f")


def test_respellings_follow_the_conditional_distribution():
    edits = [(" ", " ", 20), ("f", "f", 2), ("f", "ph", 6), ("a", "a", 10), ("fa", "v", 1)]
    table = EditTable(np.array(edits, EDIT))
    drawn = collections.Counter(respellings(table, [["fa"]], 4000))
    words = table.left.encode(["fa"]), table.right.encode(["fa", "pha", "v"])
    joint = sweeps.totals(table.probabilities, *words, np.array([[0, 0], [0, 1], [0, 2]]))
    expected = np.exp(joint - sweeps.marginals(table.probabilities, words[0]))
    found = [drawn[f" {word} "] / 4000 for word in ("fa", "pha", "v")]
    np.testing.assert_allclose(found, expected, atol=0.02)
    assert respellings(table, [["a", "f"], ["fa"]], 8)[8:] == respellings(table, [["fa"]], 8)


def ratio(script, x, y, corpus=None):
    table, rarity = pretrained().spellings.tables[script, "Latin"], corpus and Rarity.of(corpus)
    return pair_words(table, [x, y], np.array([[0, 1]]), rarity).ratios[0]


@pytest.mark.parametrize("script", SHIPPED)
def test_whole_names_align_in_any_order_and_without_spaces(script):
    for seed in range(5):
        (a, b, c), (x, y, z) = names(3, script, seed), names(3, "Latin", seed)
        in_order = ratio(script, f"{a} {b}", f"{x} {y}")
        assert ratio(script, f"{a}·{b}", f"{y}, {x}") == pytest.approx(in_order)
        assert in_order > 10 + ratio(script, f"{a} {c}", f"{x} {y}")
        assert ratio(script, b + a, f"{x} {y}") > 10 + ratio(script, b + c, f"{x} {y}")
        assert ratio(script, f"{c} {a}{b}", f"{x}-{y} {z}") > 10
        assert in_order > ratio(script, f"{a} {b}", f"{x} {z} {y}") > 5


def test_words_out_of_order_count_for_less():
    (a, b, c), (x, y, z) = names(3, "Cyrillic"), names(3, "Latin")
    in_order = ratio("Cyrillic", f"{a} {b} {c}", f"{x} {y} {z}")
    assert ratio("Cyrillic", f"{a} {b} {c}", f"{z} {x} {y}") == pytest.approx(in_order)
    assert 10 < ratio("Cyrillic", f"{a} {b} {c}", f"{x} {z} {y}") < in_order - 1


def test_a_common_word_is_weak_evidence():
    corpus = [f"kama {name}" for name in names(100, "Latin")]
    pair = "кама ри", "kama ri"
    assert ratio("Cyrillic", *pair, corpus) < ratio("Cyrillic", *pair) - 3


@pytest.mark.parametrize("value", ["", "- -", "ка " * 17, "к" * 121, "🙂" * 120, "\0\ud800"])
def test_a_value_with_no_name_in_it_is_no_evidence(value):
    assert ratio("Cyrillic", value, "kama") < -5 > ratio("Cyrillic", "кама", value)


def test_the_shipped_tables_are_small():
    assert PRETRAINED.stat().st_size < 2_000_000
    assert {script for script, _ in jaxsp.Matcher.pretrained().spellings_.tables} == set(SHIPPED)
