import numpy as np
import optax
import pytest
from sklearn.base import clone

from jaxsp import Transducer
from jaxsp.matching import batches
from jaxsp.models import NeuralTransduction


@pytest.fixture(autouse=True, scope="module")
def little_padding():
    """No string here has more than eight symbols, and most of the time goes on padded cells."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "SIZES", np.append(8, batches.SIZES))
        yield


def words(count, seed):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice([*"acex"], rng.integers(2, 5))) for _ in range(count)]


def respelt(word):
    """One rule needs context, and one makes two letters of one."""
    return word.replace("ce", "se").replace("c", "k").replace("x", "gz")


@pytest.fixture(scope="module")
def transducer():
    sources = words(200, 0)
    return Transducer(NeuralTransduction(width=24), epochs=30).fit(sources, map(respelt, sources))


def test_it_learns_rules_in_context(transducer):
    sources = words(60, 1)
    assert transducer.score(sources, list(map(respelt, sources))) > 0.9


def test_n_best_gives_distinct_outputs_with_their_probabilities(transducer, tmp_path):
    best, missing, unseen = transducer.n_best(["cace", None, "aж"], 4)
    outputs, probabilities = zip(*best, strict=True)
    assert outputs[0] == "kase" and len(set(outputs)) == 4 and missing == [] and unseen
    assert sorted(probabilities, reverse=True) == list(probabilities) and sum(probabilities) < 1.001
    scores = transducer.log_probability(["cace"] * 5, [*outputs, "ж"])
    np.testing.assert_allclose(np.exp(scores), [*probabilities, 0], rtol=1e-3)
    transducer.save(tmp_path / "model")
    assert Transducer.load(tmp_path / "model").n_best(["cace", None, "aж"], 4)[0] == best


@pytest.mark.slow
def test_a_memoryless_model_of_tokens():
    sources = [list(word) for word in words(100, 0)]
    targets = [[f"{symbol}{symbol}" for symbol in source] for source in sources]
    fitted = Transducer("memoryless", tokens=True, epochs=30).fit(sources, targets)
    assert fitted.predict(["x a"]) == ["xx aa"]


@pytest.mark.slow
def test_characters_to_tokens_with_validation_and_an_optimiser(tmp_path):
    def said(word):
        return [symbol.upper() * 2 for symbol in word]

    sources, held = words(100, 0), words(30, 1)
    wrong = [said(word.replace("x", "a")) for word in held]  # so that its loss must start to rise
    settings = {"optimizer": optax.adam(0.01), "batch_size": 16, "epochs": 200, "patience": 2}
    transducer = Transducer("memoryless", tokens="targets", **settings)
    with pytest.warns(UserWarning, match="1 of 31 validation pairs are left out"):
        transducer.fit(sources, map(said, sources), validation=([*held, "a"], [*wrong, "ZZ"]))
    assert len(transducer.losses_) < 100
    transducer.save(tmp_path / "model")
    assert Transducer.load(tmp_path / "model").predict(["ace"]) == ["AA CC EE"]


def test_mistakes_are_named(transducer):
    with pytest.raises(ValueError, match="2 sources but 1 targets"):
        clone(transducer).fit(["a", "b"], ["a"])
    with pytest.raises(ValueError, match=r"Row 1 .*limit is 256"):
        transducer.predict(["a", "a" * 300])
    with pytest.raises(ValueError, match="not a str"):
        transducer.predict("ace")
